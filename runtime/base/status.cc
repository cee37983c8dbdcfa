#include "runtime/base/status.h"

#include <cstdio>
#include <cstdlib>

namespace tflserve {

Status MakeError(absl::StatusCode code, fmt::string_view format, fmt::format_args args) {
  return {code, fmt::vformat(format, args)};
}

Status Within(std::string_view place, const Status& status) {
  return status.ok() ? status : Error(status.code(), "{}: {}", place, Message(status));
}

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: check failed: {}\n", file, line, condition);
  std::abort();
}

}  // namespace tflserve
