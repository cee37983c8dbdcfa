// Choosing between two values, element by element.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tflserve {

// A row of elements, or one element that stands for a whole row.
struct Choice {
  const std::byte* data;
  bool repeated;
};

// out[i] = conditions[i] ? yes[i] : no[i], on elements of `width` bytes. `out` may be either row.
void SelectElements(const uint8_t* conditions, Choice yes, Choice no, std::byte* out, int64_t count,
                    int64_t width);

}  // namespace tflserve
