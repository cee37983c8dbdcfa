#include "runtime/kernels/targets.h"

#include <absl/strings/match.h>
#include <fmt/ranges.h>
#include <hwy/targets.h>

#include "runtime/base/text.h"

namespace tflserve {
namespace {

// Asked once, since after a choice Highway reports only that.
const std::vector<int64_t>& Available() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string_view> SimdTargets() {
  std::vector<std::string_view> names;
  for (const int64_t target : Available()) names.emplace_back(hwy::TargetName(target));
  return names;
}

Status UseSimdTarget(std::string_view name) {
  for (const int64_t target : Available()) {
    if (!absl::EqualsIgnoreCase({name.data(), name.size()}, hwy::TargetName(target))) continue;
    hwy::SetSupportedTargetsForTest(target);
    return OkStatus();
  }
  return Invalid("this CPU has no instruction set {}; expected one of {}", Quoted(name),
                 fmt::join(SimdTargets(), ", "));
}

}  // namespace tflserve
