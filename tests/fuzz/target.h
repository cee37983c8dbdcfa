// What a fuzz target defines, and what it may call. The names are libFuzzer's. In a build without
// libFuzzer, replay.cc stands in for it.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// Optional. Both return the size of what they have made.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                 size_t second_size, uint8_t* out, size_t max_size, unsigned seed);
}
