#include "runtime/graph/options.h"

#include <algorithm>
#include <cmath>

namespace tflserve {

const Options::Value* Options::Find(std::string_view name) const {
  for (const auto& [key, value] : entries_) {
    if (key == name) return &value;
  }
  return nullptr;
}

int64_t Options::Int(std::string_view name, int64_t absent) const {
  const Value* value = Find(name);
  if (const auto* integer = std::get_if<int64_t>(value)) return *integer;
  const auto* real = std::get_if<float>(value);
  return real != nullptr && std::abs(*real) < 0x1p62F ? static_cast<int64_t>(*real) : absent;
}

float Options::Float(std::string_view name, float absent) const {
  const Value* value = Find(name);
  if (const auto* real = std::get_if<float>(value)) return *real;
  const auto* integer = std::get_if<int64_t>(value);
  return integer != nullptr ? static_cast<float>(*integer) : absent;
}

std::string_view Options::Text(std::string_view name) const {
  const auto* text = std::get_if<std::string>(Find(name));
  return text != nullptr ? *text : std::string_view();
}

std::span<const int64_t> Options::Ints(std::string_view name) const {
  const auto* values = std::get_if<std::vector<int64_t>>(Find(name));
  return values != nullptr ? *values : std::span<const int64_t>();
}

std::span<const float> Options::Floats(std::string_view name) const {
  const auto* values = std::get_if<std::vector<float>>(Find(name));
  return values != nullptr ? *values : std::span<const float>();
}

Options& Options::Set(std::string_view name, Value value) {
  const auto place = std::ranges::lower_bound(entries_, name, {}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
  return *this;
}

Options& Options::SetInt(std::string_view name, int64_t value) { return Set(name, value); }
Options& Options::SetFloat(std::string_view name, float value) { return Set(name, value); }
Options& Options::SetText(std::string_view name, std::string value) {
  return Set(name, std::move(value));
}
Options& Options::SetInts(std::string_view name, std::vector<int64_t> values) {
  return Set(name, std::move(values));
}
Options& Options::SetFloats(std::string_view name, std::vector<float> values) {
  return Set(name, std::move(values));
}

bool Options::operator==(const Options& other) const = default;

}  // namespace tflserve
