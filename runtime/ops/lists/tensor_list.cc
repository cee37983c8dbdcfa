#include "runtime/ops/lists/tensor_list.h"

#include <algorithm>
#include <cstring>

namespace tflserve {
namespace {

using list_internal::Header;
using list_internal::ItemSlot;

constexpr int64_t kItemAlignment = 16;
constexpr int64_t kSlotBytes = sizeof(ItemSlot);

template <typename T>
T Load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void Store(const T& value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace

StatusOr<PartialShape> PartialShape::Of(const TensorView& value) {
  if (value.shape.rank() == 0) return PartialShape{};
  if (value.shape.rank() > 1 || value.shape[0] > kMaxRank) {
    return Invalid("the item shape is a tensor of shape {}; expected up to {} numbers", value.shape,
                   kMaxRank);
  }
  const Shape dims = value.type == DType::kInt64 ? Shape::Of(value.values<int64_t>())
                                                 : Shape::Of(value.values<int32_t>());
  if (std::any_of(dims.begin(), dims.end(),
                  [](int64_t d) { return d < -1 || d > kMaxDimension; })) {
    return Invalid("the item shape is {}; expected dimensions from -1 to {}", dims, kMaxDimension);
  }
  return PartialShape{true, dims};
}

StatusOr<PartialShape> PartialShape::Merge(const PartialShape& other) const {
  if (!ranked) return other;
  PartialShape merged = *this;
  if (!other.ranked) return merged;
  bool agree = dims.rank() == other.dims.rank();
  for (int axis = 0; agree && axis < dims.rank(); ++axis) {
    merged.dims[axis] = std::max(dims[axis], other.dims[axis]);
    agree = dims[axis] == other.dims[axis] || std::min(dims[axis], other.dims[axis]) < 0;
  }
  if (!agree) return Invalid("the list's items have shape {}, not {}", dims, other.dims);
  return merged;
}

ListView::ListView(const std::byte* data) : data_(data), header_(Load<Header>(data)) {}

StatusOr<ListView> ListView::Of(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Header)) return Invalid("the variant input holds no list");
  return ListView(bytes.data());
}

StatusOr<ListView> ListView::Of(NodeShapes& node, int input) {
  ASSIGN_OR_RETURN(const TensorView value, node.Values(input));
  return Of(value.bytes);
}

Status ListView::CheckIndex(int64_t index) const {
  if (index >= 0 && index < size()) return OkStatus();
  return Invalid("there is no item {} in a list of {}", index, size());
}

std::optional<TensorView> ListView::operator[](int64_t index) const {
  const auto slot = Load<ItemSlot>(data_ + header_.table + index * kSlotBytes);
  if (!slot.set) return std::nullopt;
  return TensorView{slot.type, Shape::Of(std::span(slot.dims.data(), slot.rank)),
                    std::span(data_ + slot.start, slot.bytes)};
}

StatusOr<ListWriter> ListWriter::Start(const Operands& io, const PartialShape& item_shape,
                                       int64_t size) {
  ListWriter list(io, 0);
  list.header_.item_shape = item_shape;
  RETURN_IF_ERROR(list.Allocate(sizeof(Header)).status());
  RETURN_IF_ERROR(list.Resize(size));
  return list;
}

StatusOr<ListWriter> ListWriter::Continue(const Operands& io) {
  RETURN_IF_ERROR(ListView::Of(io, 0).status());
  ListWriter list(io, static_cast<int64_t>(io.InputSize(0)));
  ASSIGN_OR_RETURN(std::byte * data, io.Resize(0, list.end_));
  CopyBytes(data, io.In(0), list.end_);
  list.header_ = Load<Header>(data);
  return list;
}

Status ListWriter::Resize(int64_t size) {
  if (size < 0 || size > kMaxDimension) {
    return Invalid("a list cannot have {} items; expected 0 to {}", size, kMaxDimension);
  }
  if (size > header_.slots) {
    const int64_t slots = std::max(size, 2 * header_.slots);
    ASSIGN_OR_RETURN(const int64_t table, Allocate(slots * kSlotBytes));
    const int64_t kept = header_.slots * kSlotBytes;
    CopyBytes(io_->Out(0) + table, io_->Out(0) + header_.table, kept);
    std::memset(io_->Out(0) + table + kept, 0, slots * kSlotBytes - kept);
    header_.table = table;
    header_.slots = slots;
  }
  for (int64_t index = size; index < header_.size; ++index) {
    Store(false, io_->Out(0) + SlotOffset(index) + offsetof(ItemSlot, set));
  }
  header_.size = size;
  Store(header_, io_->Out(0));
  return OkStatus();
}

StatusOr<std::byte*> ListWriter::Place(int64_t index, DType type, const Shape& shape,
                                       int64_t bytes) {
  if (index < 0) return Invalid("the index is {}; expected 0 or more", index);
  RETURN_IF_ERROR(header_.item_shape.Merge({true, shape}).status());
  if (index >= size()) RETURN_IF_ERROR(Resize(index + 1));
  auto slot = Load<ItemSlot>(io_->Out(0) + SlotOffset(index));
  if (bytes > slot.room) {
    slot.room = std::max(bytes, 2 * slot.room);
    ASSIGN_OR_RETURN(slot.start, Allocate(slot.room));
  }
  slot.bytes = bytes;
  std::copy(shape.begin(), shape.end(), slot.dims.begin());
  slot.rank = shape.rank();
  slot.type = type;
  slot.set = true;
  Store(slot, io_->Out(0) + SlotOffset(index));
  return io_->Out(0) + slot.start;
}

Status ListWriter::Set(int64_t index, const TensorView& item) {
  ASSIGN_OR_RETURN(std::byte * to, Place(index, item.type, item.shape, std::ssize(item.bytes)));
  CopyBytes(to, item.bytes.data(), item.bytes.size());
  return OkStatus();
}

StatusOr<int64_t> ListWriter::Allocate(int64_t bytes) {
  const int64_t start = RoundUp(end_, kItemAlignment);
  RETURN_IF_ERROR(io_->Resize(0, start + bytes).status());
  end_ = start + bytes;
  return start;
}

int64_t ListWriter::SlotOffset(int64_t index) const { return header_.table + index * kSlotBytes; }

}  // namespace tflserve
