#include "runtime/tools/inputs.h"

#include <algorithm>
#include <charconv>

#include "runtime/base/names.h"
#include "runtime/graph/strings.h"

namespace tflserve {
namespace {

constexpr int64_t kMostInputBytes = int64_t{2} << 30;

StatusOr<Shape> ParseShape(std::string_view text) {
  Shape shape;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    int64_t dim = 0;
    const auto [next, error] = std::from_chars(at, end, dim);
    if (error != std::errc() || (next != end && (*next != ',' || next + 1 == end))) {
      return Invalid("the shape is {}; expected sizes with commas between, such as 1,128",
                     Quoted(text));
    }
    shape.Append(dim);
    at = next == end ? end : next + 1;
  }
  RETURN_IF_ERROR(shape.Check());
  return shape;
}

// A linear congruential generator, whose high bits are plenty for this.
class Noise {
 public:
  explicit Noise(uint32_t seed) : state_(seed) {}
  uint8_t Byte() { return static_cast<uint8_t>(Next() >> 24); }
  float Real() { return static_cast<float>(Next() >> 8) * 0x1p-23F - 1; }

 private:
  uint32_t Next() { return state_ = state_ * 1664525 + 1013904223; }

  uint32_t state_;
};

template <typename T, typename Next>
Bytes Generate(int64_t count, const Next& next) {
  return Bytes::Make<T>(count, [&](T* values) { std::generate_n(values, count, next); });
}

Bytes Words(int64_t count, Noise& noise) {
  constexpr std::string_view kText = "abcdefghijklmnopqrstuvwxyz";
  std::vector<std::string_view> words(count);
  for (std::string_view& word : words) word = kText.substr(noise.Byte() % kText.size(), 4);
  return PackStrings(words);
}

Bytes Values(const TensorSpec& spec, int64_t count, Noise noise) {
  using enum DType;
  const int64_t size = ByteSize(spec.type, count);
  switch (spec.type) {
    case kFloat32:
    case kComplex64:
      return Generate<float>(size / 4, [&] { return noise.Real(); });
    case kFloat64:
    case kComplex128:
      return Generate<double>(size / 8, [&] { return noise.Real(); });
    case kInt32:
    case kUint32:
      return Generate<int32_t>(count, [] { return 1; });
    case kInt64:
    case kUint64:
      return Generate<int64_t>(count, [] { return 1; });
    case kBool:
      return Generate<uint8_t>(count, [&] { return noise.Byte() & 1; });
    case kString:
      return Words(count, noise);
    case kFloat16:
    case kBfloat16:
    case kFloat8E4m3:
    case kFloat8E5m2:
      // Without the top bit of its exponent, any such float is finite and below 2.
      return Generate<uint8_t>(size, [&] { return noise.Byte() & ~0x40; });
    default:
      return Generate<uint8_t>(size, [&] { return noise.Byte(); });
  }
}

}  // namespace

StatusOr<int> FindSignature(const Program& program, std::string_view key) {
  if (key.empty()) return program.default_signature();
  const std::span<const Signature> all = program.signatures();
  const auto found = std::ranges::find(all, key, &Signature::key);
  if (found != all.end()) return static_cast<int>(found - all.begin());
  return Invalid("there is no signature {}; the model has {}", Quoted(key),
                 ListNames(all, &Signature::key));
}

StatusOr<InputArgument> ParseInputArgument(const Signature& signature, std::string_view argument) {
  for (int k = 0; k < std::ssize(signature.inputs); ++k) {
    const std::string prefix = signature.inputs[k].name + "=";
    if (argument.starts_with(prefix)) {
      return InputArgument{k, std::string(argument.substr(prefix.size()))};
    }
  }
  if (signature.inputs.size() == 1 && !argument.contains('=')) {
    return InputArgument{0, std::string(argument)};
  }
  return Invalid("{} does not start with an input's name and \"=\"; the inputs are {}",
                 Quoted(argument), ListNames(signature.inputs, &TensorSpec::name));
}

StatusOr<std::vector<Shape>> ChooseShapes(const Signature& signature,
                                          std::span<const std::string> arguments) {
  std::vector<Shape> shapes;
  for (const TensorSpec& spec : signature.inputs) {
    Shape& shape = shapes.emplace_back();
    for (const int64_t dim : spec.shape) shape.Append(dim < 0 ? 1 : dim);
  }
  for (const std::string& text : arguments) {
    ASSIGN_OR_RETURN(const InputArgument argument, ParseInputArgument(signature, text));
    ASSIGN_OR_RETURN(shapes[argument.input], ParseShape(argument.value));
  }
  for (size_t k = 0; k < shapes.size(); ++k) {
    RETURN_IF_ERROR(shapes[k].Check());
    RETURN_IF_ERROR(signature.inputs[k].Accepts(shapes[k]));
  }
  return shapes;
}

StatusOr<Tensor> MakeUpInput(const TensorSpec& spec, const Shape& shape, uint32_t seed) {
  constexpr int64_t kBytesPerWord = 8;
  const int64_t count = shape.Count();
  if ((spec.type == DType::kString ? StringTensorBytes(0, kBytesPerWord * count)
                                   : ByteSize(spec.type, count)) >= kMostInputBytes) {
    return Invalid("input {} of shape {} is too large; the limit is {} bytes", Quoted(spec.name),
                   shape, kMostInputBytes);
  }
  return Tensor{.type = spec.type, .shape = shape, .data = Values(spec, count, Noise(seed))};
}

}  // namespace tflserve
