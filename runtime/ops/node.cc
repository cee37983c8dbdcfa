#include "runtime/ops/node.h"

#include "runtime/base/poison.h"
#include "runtime/memory/arena.h"

namespace tflserve {
namespace {

template <typename T>
void AppendAll(const std::byte* data, int64_t count, Shape& list) {
  for (int64_t k = 0; k < count; ++k) {
    list.Append(static_cast<int64_t>(reinterpret_cast<const T*>(data)[k]));
  }
}

}  // namespace

StatusOr<TensorView> NodeShapes::Values(int k) {
  needs_.read_values |= !input(k).constant();
  if (!inputs_[k].known) {
    needs_.wants_values = true;
    return Status(absl::StatusCode::kUnavailable, "");  // With no message, it allocates nothing.
  }
  return TensorView{input(k).type, shape(k), {inputs_[k].data, inputs_[k].size}};
}

StatusOr<Shape> NodeShapes::Ints(int k) {
  const int64_t count = shape(k).Count();
  if (count > kMaxRank) {
    return Invalid("input {} has {} elements; expected at most {}, one for each dimension", k,
                   count, kMaxRank);
  }
  ASSIGN_OR_RETURN(const TensorView view, Values(k));
  Shape list;
  switch (view.type) {
    case DType::kInt32:
      AppendAll<int32_t>(view.bytes.data(), count, list);
      return list;
    case DType::kInt64:
      AppendAll<int64_t>(view.bytes.data(), count, list);
      return list;
    case DType::kInt16:
      AppendAll<int16_t>(view.bytes.data(), count, list);
      return list;
    case DType::kUint32:
      AppendAll<uint32_t>(view.bytes.data(), count, list);
      return list;
    default:
      return Invalid("input {} is {}; expected int32 or int64", k, view.type);
  }
}

StatusOr<int64_t> NodeShapes::Int(int k) {
  if (shape(k).Count() != 1) {
    return Invalid("input {} has shape {}; expected a single number", k, shape(k));
  }
  ASSIGN_OR_RETURN(const Shape list, Ints(k));
  return list[0];
}

Status NodeShapes::ExpectRank(int k, int rank, std::string_view role) const {
  if (shape(k).rank() == rank) return OkStatus();
  return Invalid("the {} has shape {}; expected {} dimension{}", role, shape(k), rank,
                 rank == 1 ? "" : "s");
}

Status NodeShapes::ExpectShape(int k, const Shape& expected, std::string_view role) const {
  if (shape(k) == expected) return OkStatus();
  return Invalid("the {} has shape {}; expected {}", role, shape(k), expected);
}

StatusOr<std::byte*> Operands::Resize(int k, int64_t bytes) const {
  RETURN_IF_ERROR(arena_->Resize(outputs_[k].block, bytes, Arena::Contents::kKeep));
  if constexpr (kPoisons) arena_->Expose(outputs_[k], bytes);
  return Out(k);
}

Status Operands::WriteStrings(int k, int64_t count,
                              absl::FunctionRef<std::string_view(int64_t)> text) const {
  int64_t bytes = StringTensorBytes(count, 0);
  for (int64_t index = 0; index < count && bytes <= kMaxStringTensorBytes; ++index) {
    bytes += std::ssize(text(index));
  }
  if (bytes > kMaxStringTensorBytes) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "output {} needs more than {} bytes, the limit for strings", k,
                 kMaxStringTensorBytes);
  }
  ASSIGN_OR_RETURN(std::byte* const data, Resize(k, bytes));
  StringsWriter writer(data, count);
  for (int64_t index = 0; index < count; ++index) writer.Append(text(index));
  return OkStatus();
}

}  // namespace tflserve
