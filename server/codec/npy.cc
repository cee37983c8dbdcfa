#include "server/codec/npy.h"

#include <array>
#include <charconv>
#include <utility>

#include "server/codec/tensor_builder.h"

namespace tflserve::server {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"|b1", DType::kBool},
    {"|i1", DType::kInt8},
    {"<i2", DType::kInt16},
    {"<i4", DType::kInt32},
    {"<i8", DType::kInt64},
    {"|u1", DType::kUint8},
    {"<u2", DType::kUint16},
    {"<u4", DType::kUint32},
    {"<u8", DType::kUint64},
    {"<f2", DType::kFloat16},
    {"<f4", DType::kFloat32},
    {"<f8", DType::kFloat64},
});

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
StatusOr<std::string_view> Between(std::string_view header, std::string_view before, char after) {
  const size_t start = header.find(before);
  const size_t end = start == header.npos ? start : header.find(after, start + before.size());
  if (end == header.npos) return Invalid("its header has no {}", Quoted(before));
  return header.substr(0, end).substr(start + before.size());
}

StatusOr<DType> ReadType(std::string_view header) {
  ASSIGN_OR_RETURN(const std::string_view code, Between(header, "'descr': '", '\''));
  for (const auto& [known, type] : kTypes) {
    if (known == code) return type;
  }
  return Unsupported("its dtype is {}; expected little-endian numbers or bools", Quoted(code));
}

StatusOr<Shape> ReadShape(std::string_view header) {
  ASSIGN_OR_RETURN(const std::string_view list, Between(header, "'shape': (", ')'));
  Shape shape;
  for (const char* at = list.begin(); at != list.end();) {
    if (*at == ',' || *at == ' ') {
      ++at;
      continue;
    }
    int64_t size = 0;
    const auto [end, error] = std::from_chars(at, list.end(), size);
    if (error != std::errc()) return Invalid("its shape is {}", Quoted(list));
    shape.Append(size);
    at = end;
  }
  return shape;
}

}  // namespace

Status DecodeNpy(std::string_view file, Request& request, Input& input) {
  constexpr size_t kShortestPreamble = 12;
  if (!file.starts_with(kMagic) || file.size() < kShortestPreamble) {
    return Invalid("it is not a .npy file");
  }
  ByteRun rest(file.substr(kMagic.size() + 2));
  uint32_t header_size = 0;
  rest.Take(file[kMagic.size()] == 1 ? 2 : 4).CopyTo(&header_size);
  if (header_size > rest.size()) return Invalid("it is cut short");
  const std::string header = rest.Take(header_size).ToString();
  if (header.find("'fortran_order': False") == std::string::npos) {
    return Unsupported("it is in Fortran order; save numpy.ascontiguousarray of it");
  }
  ASSIGN_OR_RETURN(input.type, ReadType(header));
  ASSIGN_OR_RETURN(input.shape, ReadShape(header));
  return SetRawContents(request, input, rest);
}

}  // namespace tflserve::server
