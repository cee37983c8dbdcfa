// Errors that a model or a request can cause. The place that finds a fault says what is wrong, and
// its callers add where.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace tflserve {

using Status = absl::Status;
template <typename T>
using StatusOr = absl::StatusOr<T>;
using absl::OkStatus;

[[gnu::cold]] Status MakeError(absl::StatusCode code, fmt::string_view format,
                               fmt::format_args args);

template <typename... Args>
Status Error(absl::StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(code, format, fmt::make_format_args(args...));
}

// The model or the request is malformed.
template <typename... Args>
Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(absl::StatusCode::kInvalidArgument, format, fmt::make_format_args(args...));
}

// The model is well formed, but asks for something that this runtime does not do.
template <typename... Args>
Status Unsupported(fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(absl::StatusCode::kUnimplemented, format, fmt::make_format_args(args...));
}

// `status` with "`place`: " in front of its message. An OK status stays OK.
Status Within(std::string_view place, const Status& status);

// The message as a standard string view, which Abseil's own may not be.
inline std::string_view Message(const Status& status) {
  return {status.message().data(), status.message().size()};
}

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace tflserve

// For our own bugs only: nothing that a model or a request can cause may fail a check.
#define TFL_CHECK(condition) \
  ((condition) ? void() : ::tflserve::CheckFailed(#condition, __FILE__, __LINE__))

#define RETURN_IF_ERROR(expression)                                          \
  do {                                                                       \
    if (::absl::Status failure_ = (expression); !failure_.ok()) [[unlikely]] \
      return failure_;                                                       \
  } while (false)

#define TFL_JOIN_(a, b) a##b
#define TFL_JOIN(a, b) TFL_JOIN_(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TFL_ASSIGN_OR_RETURN_(result, target, expression) \
  auto result = (expression);                             \
  if (!result.ok()) [[unlikely]]                          \
    return std::move(result).status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  TFL_ASSIGN_OR_RETURN_(TFL_JOIN(result_, __LINE__), target, expression)
