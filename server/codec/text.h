// Reading untrusted text.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tflserve::server {

// Nothing unless all of `text` is one number, which T can hold.
template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

bool IsUtf8(std::string_view text);

inline std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace tflserve::server
