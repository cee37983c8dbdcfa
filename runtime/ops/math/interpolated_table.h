#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>

#include "runtime/kernels/convert.h"

namespace tflserve {

// A function from int16 to int16, drawn as 512 straight lines. This is how LiteRT computes EXP,
// LOG, RSQRT, GELU and SOFTMAX of int16. Where a function bends sharply the lines are thousands of
// steps off, and those are the answers that a model has been checked with.
class InterpolatedTable {
 public:
  InterpolatedTable() = default;
  // `function` replaces each of `count` real numbers with its result.
  InterpolatedTable(const Encoding& from, const Encoding& to,
                    absl::FunctionRef<void(float* values, int64_t count)> function);

  int16_t operator()(int16_t x) const {
    const int line = kLines / 2 + (x >> kLineBits);
    const int along = x & (kLineLength - 1);
    const int rise = ends_[line + 1] - ends_[line];
    return static_cast<int16_t>(ends_[line] + ((rise * along + kLineLength / 2) >> kLineBits));
  }

 private:
  static constexpr int kLines = 512;
  static constexpr int kLineBits = 7;
  static constexpr int kLineLength = 1 << kLineBits;

  std::array<int16_t, kLines + 1> ends_{};
};

}  // namespace tflserve
