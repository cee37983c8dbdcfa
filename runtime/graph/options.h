#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace tflserve {

// An operator's settings, by name. For builtin operators the names are those of the option tables
// in format/tflite.fbs. A setting that is absent reads as zero or empty, as it does in LiteRT.
class Options {
 public:
  using Value = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>>;
  using Entry = std::pair<std::string, Value>;

  // The getters convert between integers and floats.
  int64_t Int(std::string_view name, int64_t absent = 0) const;
  float Float(std::string_view name, float absent = 0) const;
  bool Flag(std::string_view name) const { return Int(name) != 0; }
  std::string_view Text(std::string_view name) const;
  std::span<const int64_t> Ints(std::string_view name) const;
  std::span<const float> Floats(std::string_view name) const;

  // Null if absent.
  const Value* Find(std::string_view name) const;
  // In the order of their names.
  std::span<const Entry> entries() const { return entries_; }

  Options& SetInt(std::string_view name, int64_t value);
  Options& SetFloat(std::string_view name, float value);
  Options& SetText(std::string_view name, std::string value);
  Options& SetInts(std::string_view name, std::vector<int64_t> values);
  Options& SetFloats(std::string_view name, std::vector<float> values);

  bool operator==(const Options& other) const;

 private:
  Options& Set(std::string_view name, Value value);

  std::vector<Entry> entries_;
};

// Values of the "padding" and "activation" options.
enum class Padding : uint8_t { kSame, kValid };
enum class Activation : uint8_t { kNone, kRelu, kReluN1To1, kRelu6, kTanh, kSignBit };

}  // namespace tflserve
