#include "runtime/ops/math/interpolated_table.h"

#include <algorithm>
#include <cmath>

namespace tflserve {

InterpolatedTable::InterpolatedTable(const Encoding& from, const Encoding& to,
                                     absl::FunctionRef<void(float*, int64_t)> function) {
  // The ends of the lines, and the middle of each. LiteRT spreads them over 65,535 steps and not
  // 65,536, and stretches the results to match.
  constexpr float kSteps = 65535;
  std::array<float, 2 * kLines + 1> samples{};
  const float first = from.scale * static_cast<float>(INT16_MIN - from.zero_point);
  const float half_line = from.scale * kSteps / (2 * kLines);
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] = first + static_cast<float>(i) * half_line;
  }
  function(samples.data(), samples.size());
  for (float& sample : samples) {
    constexpr float kFarOutside = 1e30F;
    sample = std::clamp(sample * ((kSteps + 1) / kSteps) / to.scale, -kFarOutside, kFarOutside);
  }

  // Each start moves by half of what its line misses in the middle.
  std::array<float, kLines + 1> ends{};
  for (size_t line = 0; line < kLines; ++line) {
    const float start = std::round(samples[2 * line]);
    const float middle = std::round((start + samples[2 * line + 2]) / 2);
    ends[line] = start - std::round((middle - std::round(samples[2 * line + 1])) / 2);
  }
  ends.back() = samples.back();
  FromFloats({DType::kInt16, 1, to.zero_point}, ends.data(), ends_.data(), ends.size());
}

}  // namespace tflserve
