// Putting untrusted text into messages.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace tflserve {

// `text` in double quotes, with control characters and invalid UTF-8 escaped, cut if it is long.
std::string Quoted(std::string_view text);

// Base of the fmt::formatter of any type that has a `ToString(value)`.
struct FormatByToString {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <typename T>
  static auto format(const T& value, fmt::format_context& context) {
    return fmt::format_to(context.out(), "{}", ToString(value));
  }
};

}  // namespace tflserve
