// The daemon's log, on standard error. Any thread may write to it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace tflserve::server {

enum class LogLevel : uint8_t { kInfo, kWarning, kError };

// Called before any other thread starts.
void ConfigureLog(LogLevel least, bool json);

// A name and a value: `name="value"` in text, and a member in JSON. Empty values are left out.
using LogField = std::pair<std::string_view, std::string_view>;

void LogWithFields(LogLevel level, std::string_view message,
                   std::initializer_list<LogField> fields);

template <typename... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  LogWithFields(level, fmt::vformat(format, fmt::make_format_args(args...)), {});
}

// For lines that clients can cause: true a few times a second at most.
bool MayLogClientError();

}  // namespace tflserve::server
