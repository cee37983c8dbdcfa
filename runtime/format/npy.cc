#include "runtime/format/npy.h"

#include <algorithm>
#include <charconv>

#include "runtime/base/arithmetic.h"
#include "runtime/graph/strings.h"

namespace tflserve {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// The text between `open` and `close` that follows `key` in the header's dictionary.
StatusOr<std::string_view> Field(std::string_view header, std::string_view key, char open,
                                 char close) {
  const size_t at = header.find(fmt::format("'{}':", key));
  const size_t start = at == std::string_view::npos ? at : header.find(open, at + key.size() + 3);
  const size_t end = start == std::string_view::npos ? start : header.find(close, start + 1);
  if (end == std::string_view::npos) return Invalid("its header has no {}", key);
  return header.substr(start + 1, end - start - 1);
}

StatusOr<Shape> ParseDimensions(std::string_view text) {
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", ", at)) != std::string_view::npos;) {
    int64_t dim = 0;
    const auto [next, error] = std::from_chars(text.data() + at, text.data() + text.size(), dim);
    if (error != std::errc()) return Invalid("its shape is {}; expected sizes", Quoted(text));
    shape.Append(dim);
    at = next - text.data();
  }
  RETURN_IF_ERROR(shape.Check());
  return shape;
}

// The type, and the bytes that an element takes in the file.
StatusOr<std::pair<DType, int64_t>> ParseType(std::string_view descr) {
  using enum DType;
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"|b1", kBool},      {"|i1", kInt8},       {"|u1", kUint8},   {"<i2", kInt16},
      {"<u2", kUint16},    {"<i4", kInt32},      {"<u4", kUint32},  {"<i8", kInt64},
      {"<u8", kUint64},    {"<f2", kFloat16},    {"<f4", kFloat32}, {"<f8", kFloat64},
      {"<c8", kComplex64}, {"<c16", kComplex128}};
  for (const auto& [name, type] : kTypes) {
    if (descr == name) return std::pair<DType, int64_t>(type, ByteWidth(type));
  }
  int64_t width = 0;
  if (descr.starts_with("|S")) {
    std::from_chars(descr.data() + 2, descr.data() + descr.size(), width);
  }
  if (width > 0) return std::pair(kString, width);
  return Invalid("its type is {}; expected little-endian numbers, bools or byte strings",
                 Quoted(descr));
}

// NumPy fills each string up to the common width with zeros.
StatusOr<Bytes> UnpadStrings(std::string_view data, int64_t width) {
  if (StringTensorBytes(std::ssize(data) / width, std::ssize(data)) > kMaxStringTensorBytes) {
    return Invalid("its strings take more than {} bytes", kMaxStringTensorBytes);
  }
  std::vector<std::string_view> strings;
  for (; !data.empty(); data.remove_prefix(width)) {
    const std::string_view padded = data.substr(0, width);
    strings.push_back(padded.substr(0, padded.find_last_not_of('\0') + 1));
  }
  return PackStrings(strings);
}

}  // namespace

StatusOr<Tensor> ParseNpy(std::string_view file) {
  constexpr size_t kLengthAt = 8;
  if (!file.starts_with(kMagic) || file.size() < kLengthAt + 4) {
    return Invalid("it is not a .npy file");
  }
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + kLengthAt, length_bytes);
  file.remove_prefix(kLengthAt + length_bytes);
  const std::string_view header = file.substr(0, length);
  const std::string_view data = file.substr(header.size());

  ASSIGN_OR_RETURN(const std::string_view descr, Field(header, "descr", '\'', '\''));
  ASSIGN_OR_RETURN(const std::string_view dimensions, Field(header, "shape", '(', ')'));
  ASSIGN_OR_RETURN(const auto element, ParseType(descr));
  const auto [type, width] = element;
  Tensor tensor{.type = type};
  ASSIGN_OR_RETURN(tensor.shape, ParseDimensions(dimensions));
  if (!header.contains("'fortran_order': False")) {
    return Invalid("it is in Fortran order; save numpy.ascontiguousarray of it");
  }
  if (SaturatingMul(tensor.shape.Count(), width) != std::ssize(data)) {
    return Invalid("it has {} bytes of data for {} {}", data.size(), type, tensor.shape);
  }
  if (type == DType::kBool && std::ranges::any_of(data, [](char c) { return c != 0 && c != 1; })) {
    return Invalid("it has a bool that is neither 0 nor 1");
  }
  ASSIGN_OR_RETURN(tensor.data,
                   type == DType::kString ? UnpadStrings(data, width) : Bytes::Of(data));
  return tensor;
}

}  // namespace tflserve
