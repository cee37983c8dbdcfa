// Loops that move runs of bytes. Sources and destinations need no alignment, and must not overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tflserve {

// A loop of `count` trips, and how far each trip moves in the source and in the destination.
struct CopyAxis {
  int64_t count = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Copies a run of `bytes` for each trip of the two nested loops, whose steps are in bytes. Fills
// and transpositions are told by their steps, and use vectors.
void CopyGrid(const std::byte* from, std::byte* to, CopyAxis outer, CopyAxis inner, int64_t bytes);

// For each of `blocks`, lays the source's runs numbered `picks` end to end. A run is `bytes` long.
void PickRuns(const std::byte* from, std::byte* to, CopyAxis blocks, std::span<const int64_t> picks,
              int64_t bytes);

// Writes `count` copies of the `bytes` at `value`.
void FillRuns(const std::byte* value, std::byte* to, int64_t count, int64_t bytes);

}  // namespace tflserve
