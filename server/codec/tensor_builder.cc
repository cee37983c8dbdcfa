#include "server/codec/tensor_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/graph/strings.h"
#include "runtime/kernels/convert.h"

namespace tflserve::server {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors travel little-endian");

bool IsSigned(DType type) {
  using enum DType;
  return type == kInt8 || type == kInt16 || type == kInt32 || type == kInt64;
}

uint64_t Highest(DType type) {
  if (type == DType::kBool) return 1;
  return ~uint64_t{0} >> (64 - BitWidth(type) + (IsSigned(type) ? 1 : 0));
}

int64_t Lowest(DType type) { return IsSigned(type) ? -static_cast<int64_t>(Highest(type)) - 1 : 0; }

template <typename T>
Status OutOfRange(int64_t index, T value, DType type) {
  return Invalid("value {} is {}; {} takes {} to {}", index, value, type, Lowest(type),
                 Highest(type));
}

bool AllZeroOrOne(ByteRun bytes) {
  int bits = 0;
  bytes.ForEachPiece([&](std::string_view piece) {
    for (const char byte : piece) bits |= static_cast<uint8_t>(byte);
  });
  return bits <= 1;
}

wire::Type UnpackedType(Listing listing) {
  if (listing == Listing::kFixed32) return wire::Type::kFixed32;
  if (listing == Listing::kFixed64) return wire::Type::kFixed64;
  return listing == Listing::kBytes ? wire::Type::kDelimited : wire::Type::kVarint;
}

}  // namespace

TensorBuilder::TensorBuilder(Request& request, Input& input)
    : request_(&request),
      input_(&input),
      wanted_(input.shape.Count()),
      width_(ByteWidth(input.type)) {}

StatusOr<TensorBuilder> TensorBuilder::For(Request& request, Input& input) {
  RETURN_IF_ERROR(input.shape.Check());
  const int64_t count = input.shape.Count();
  RETURN_IF_ERROR(request.CheckRoomFor(input.type == DType::kString ? StringTensorBytes(count, 0)
                                                                    : ByteSize(input.type, count)));
  return TensorBuilder(request, input);
}

int64_t TensorBuilder::count() const {
  return width_ == 0 ? std::ssize(string_ends_) : size() / width_;
}

Status TensorBuilder::WrongCount(std::string_view found) const {
  return Invalid("it has {}; {} of shape {} takes {} values{}", found, type(), input_->shape,
                 wanted_, width_ == 0 ? "" : fmt::format(" ({} bytes)", wanted_ * width_));
}

void TensorBuilder::Own() { std::exchange(borrowed_, {}).AppendTo(bytes_); }

Status TensorBuilder::AddRaw(ByteRun elements) {
  if (size() + elements.size() > wanted_ * width_) {
    return WrongCount(fmt::format("{} bytes of values", size() + elements.size()));
  }
  if (type() == DType::kBool && !AllZeroOrOne(elements)) {
    return Invalid("a bool's byte must be 0 or 1");
  }
  if (size() == 0) {
    borrowed_ = elements;
  } else {
    Own();
    elements.AppendTo(bytes_);
  }
  return OkStatus();
}

Status TensorBuilder::Append(const void* element) {
  if (!borrowed_.empty()) Own();
  if (size() + width_ > wanted_ * width_) return WrongCount("too many values");
  bytes_.append(static_cast<const char*>(element), width_);
  return OkStatus();
}

Status TensorBuilder::AddSigned(int64_t value) {
  if (value >= 0) return AddUnsigned(value);
  return value < Lowest(type()) ? OutOfRange(count(), value, type()) : Append(&value);
}

Status TensorBuilder::AddUnsigned(uint64_t value) {
  return value > Highest(type()) ? OutOfRange(count(), value, type()) : Append(&value);
}

Status TensorBuilder::AddReal(double value) {
  if (type() == DType::kFloat64) return Append(&value);
  const auto single = static_cast<float>(value);
  float stored = single;
  uint16_t half = 0;
  if (type() != DType::kFloat32) {
    FromFloats({.type = type()}, &single, &half, 1);
    ToFloats({.type = type()}, &half, &stored, 1);
  }
  if (std::isinf(stored) && !std::isinf(value)) {
    return Invalid("value {} is {}, which is too large for {}", count(), value, type());
  }
  return type() == DType::kFloat32 ? Append(&single) : Append(&half);
}

Status TensorBuilder::AddString(ByteRun text) {
  if (count() == wanted_) return WrongCount("too many values");
  RETURN_IF_ERROR(request_->CheckRoomFor(StringTensorBytes(wanted_, size() + text.size())));
  text.AppendTo(bytes_);
  string_ends_.push_back(static_cast<uint32_t>(bytes_.size()));
  return OkStatus();
}

Status TensorBuilder::AddListed(Listing listing, const wire::Field& field) {
  if (field.type() != wire::Type::kDelimited && field.type() != UnpackedType(listing)) {
    return wire::Malformed();
  }
  if (listing == Listing::kBytes) return AddString(field.bytes);
  if (UnpackedType(listing) != wire::Type::kVarint) return AddRaw(field.bytes);
  return wire::ForEachVarint(field.bytes, [&](uint64_t value) {
    if (listing == Listing::kInt32) return AddSigned(static_cast<int32_t>(value));
    if (listing == Listing::kInt64) return AddSigned(static_cast<int64_t>(value));
    return AddUnsigned(value);
  });
}

Status TensorBuilder::RepeatLast() {
  const int64_t given = count();
  if (given == wanted_) return OkStatus();
  if (width_ == 0) {
    const std::string last = bytes_.substr(given < 2 ? 0 : string_ends_[given - 2]);
    const int64_t added = SaturatingMul(wanted_ - given, std::ssize(last));
    RETURN_IF_ERROR(request_->CheckRoomFor(StringTensorBytes(wanted_, size() + added)));
    while (count() < wanted_) RETURN_IF_ERROR(AddString(ByteRun(last)));
    return OkStatus();
  }
  if (size() % width_ != 0) return Invalid("its last value is incomplete");
  Own();
  bytes_.resize(wanted_ * width_);
  if (given == 0) return OkStatus();
  for (size_t at = given * width_; at < bytes_.size(); ++at) bytes_[at] = bytes_[at - width_];
  return OkStatus();
}

std::string TensorBuilder::PackedStrings() const {
  std::string packed(StringTensorBytes(wanted_, size()), '\0');
  StringsWriter writer(reinterpret_cast<std::byte*>(packed.data()), wanted_);
  uint32_t start = 0;
  for (const uint32_t end : string_ends_) {
    writer.Append(std::string_view(bytes_).substr(start, end - start));
    start = end;
  }
  return packed;
}

Status TensorBuilder::Finish() {
  if (count() != wanted_) {
    return WrongCount(borrowed_.empty() ? fmt::format("{} values", count())
                                        : fmt::format("{} bytes of values", size()));
  }
  if (width_ == 0) {
    input_->data = request_->Keep(PackedStrings());
  } else {
    input_->data = bytes_.empty() ? borrowed_ : request_->Keep(std::move(bytes_));
  }
  return OkStatus();
}

Status SetRawContents(Request& request, Input& input, ByteRun raw) {
  ASSIGN_OR_RETURN(TensorBuilder builder, TensorBuilder::For(request, input));
  if (input.type != DType::kString) {
    RETURN_IF_ERROR(builder.AddRaw(raw));
    return builder.Finish();
  }
  while (!raw.empty()) {
    uint32_t length = std::numeric_limits<uint32_t>::max();
    if (raw.size() >= sizeof length) raw.Take(sizeof length).CopyTo(&length);
    if (length > raw.size()) {
      return Invalid("a string is cut short; each is a 4-byte length and then that many bytes");
    }
    RETURN_IF_ERROR(builder.AddString(raw.Take(length)));
  }
  return builder.Finish();
}

void AppendRawContents(const TensorView& tensor, std::string& out) {
  if (tensor.type != DType::kString) {
    out += AsText(tensor.bytes);
    return;
  }
  const StringsView strings(tensor.bytes.data());
  for (int64_t index = 0; index < strings.size(); ++index) {
    const auto length = static_cast<uint32_t>(strings[index].size());
    out.append(reinterpret_cast<const char*>(&length), sizeof length);
    out += strings[index];
  }
}

}  // namespace tflserve::server
