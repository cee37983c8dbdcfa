#include "server/codec/json_writer.h"

#include <absl/strings/escaping.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "server/codec/text.h"

namespace tflserve::server {
namespace {

// RapidJSON's stream concept.
struct StringSink {
  using Ch = char;
  void Put(char c) { text += c; }
  void Flush() {}

  std::string text;
};

template <typename T>
void WriteReal(T value, rapidjson::Writer<StringSink>& writer) {
  std::array<char, 40> digits{};
  std::string_view text = std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
  if (std::isfinite(value)) {
    char* end = std::to_chars(digits.begin(), digits.end(), value).ptr;
    const bool whole =
        std::none_of(digits.data(), end, [](char c) { return c == '.' || c == 'e'; });
    if (whole) end = std::copy_n(".0", 2, end);
    text = {digits.data(), end};
  }
  writer.RawValue(text.data(), text.size(), rapidjson::kNumberType);
}

}  // namespace

struct JsonWriter::Parts {
  StringSink sink;
  rapidjson::Writer<StringSink> writer{sink};
};

JsonWriter::JsonWriter(int64_t expected_bytes) : parts_(std::make_unique<Parts>()) {
  parts_->sink.text.reserve(expected_bytes);
}
JsonWriter::~JsonWriter() = default;

void JsonWriter::OpenObject() { parts_->writer.StartObject(); }
void JsonWriter::CloseObject() { parts_->writer.EndObject(); }
void JsonWriter::OpenArray() { parts_->writer.StartArray(); }
void JsonWriter::CloseArray() { parts_->writer.EndArray(); }

JsonWriter& JsonWriter::Key(std::string_view key) {
  String(key);
  return *this;
}

void JsonWriter::String(std::string_view text) {
  std::string escaped;
  if (!IsUtf8(text)) text = escaped = absl::CHexEscape({text.data(), text.size()});
  parts_->writer.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
}

void JsonWriter::Bool(bool value) { parts_->writer.Bool(value); }
void JsonWriter::Signed(int64_t value) { parts_->writer.Int64(value); }
void JsonWriter::Unsigned(uint64_t value) { parts_->writer.Uint64(value); }
void JsonWriter::Real(float value) { WriteReal(value, parts_->writer); }
void JsonWriter::Real(double value) { WriteReal(value, parts_->writer); }

std::string JsonWriter::Take() { return std::move(parts_->sink.text); }

}  // namespace tflserve::server
