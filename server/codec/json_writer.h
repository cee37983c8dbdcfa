#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tflserve::server {

// Writes JSON as both protocols spell it, which allows NaN, Infinity and -Infinity.
class JsonWriter {
 public:
  explicit JsonWriter(int64_t expected_bytes = 0);
  ~JsonWriter();
  JsonWriter(const JsonWriter&) = delete;
  JsonWriter& operator=(const JsonWriter&) = delete;

  template <typename Write>
  void Object(const Write& members) {
    OpenObject();
    members();
    CloseObject();
  }
  template <typename Write>
  void Array(const Write& items) {
    OpenArray();
    items();
    CloseArray();
  }

  JsonWriter& Key(std::string_view key);
  // Text that is not UTF-8 is written with its bad bytes escaped.
  void String(std::string_view text);
  void Bool(bool value);
  void Signed(int64_t value);
  void Unsigned(uint64_t value);
  // The fewest digits that read back exactly; whole numbers end in ".0".
  void Real(float value);
  void Real(double value);

  std::string Take();

 private:
  struct Parts;

  void OpenObject();
  void CloseObject();
  void OpenArray();
  void CloseArray();

  std::unique_ptr<Parts> parts_;
};

}  // namespace tflserve::server
