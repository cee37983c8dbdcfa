#include "runtime/base/text.h"

#include <fmt/format.h>

namespace tflserve {

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 120;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace tflserve
