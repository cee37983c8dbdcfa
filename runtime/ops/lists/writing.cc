// Operators that make and change lists. A write past the end lengthens the list, which is how a
// TensorArray of dynamic size grows.
#include <algorithm>
#include <cstring>

#include "runtime/ops/expect.h"
#include "runtime/ops/lists/tensor_list.h"
#include "runtime/ops/op.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

// An input's type and shape, kept from Prepare so that Run can see it as a tensor.
struct Argument {
  int k = kAbsent;
  DType type{};
  Shape shape;

  Argument() = default;
  Argument(const NodeShapes& node, int input)
      : k(input), type(node.input(input).type), shape(node.shape(input)) {}

  TensorView operator()(const Operands& io) const {
    const int64_t bytes =
        type == DType::kString ? io.Strings(k).byte_size() : ByteSize(type, shape.Count());
    return {type, shape, std::span(io.In(k), bytes)};
  }
};

// Sets an item to the elements of `source` from `first` on.
Status SetFromPart(ListWriter& list, int64_t index, const TensorView& source, int64_t first,
                   const Shape& shape) {
  const int64_t count = shape.Count();
  if (source.type != DType::kString) {
    const int width = ByteWidth(source.type);
    return list.Set(index,
                    {source.type, shape, source.bytes.subspan(first * width, count * width)});
  }
  const StringsView strings(source.bytes.data());
  int64_t text_bytes = 0;
  for (int64_t i = 0; i < count; ++i) text_bytes += std::ssize(strings[first + i]);
  ASSIGN_OR_RETURN(std::byte * to,
                   list.Place(index, source.type, shape, StringTensorBytes(count, text_bytes)));
  StringsWriter writer(to, count);
  for (int64_t i = 0; i < count; ++i) writer.Append(strings[first + i]);
  return OkStatus();
}

// The operators below differ in which input is what. kAbsent stands for one that they lack.
struct Places {
  int item_shape = kAbsent;  // Without it, the operator changes the list of input 0.
  int size = kAbsent;
  int source = kAbsent;
  int indices = kAbsent;
};

// The list that an operator starts from.
struct Base {
  Argument item_shape;
  int size_input = kAbsent;

  static StatusOr<Base> Prepare(NodeShapes& node, const Places& places) {
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    if (places.size != kAbsent) RETURN_IF_ERROR(ExpectOneElement(node, places.size, "size"));
    if (places.item_shape != kAbsent) return Base{{node, places.item_shape}, places.size};
    node.AllowInPlace(0);
    return Base{{}, places.size};
  }

  StatusOr<ListWriter> Open(const Operands& io, int64_t size_if_new = 0) const {
    if (item_shape.k == kAbsent) return ListWriter::Continue(io);
    ASSIGN_OR_RETURN(const PartialShape shape, PartialShape::Of(item_shape(io)));
    return ListWriter::Start(io, shape, size_if_new);
  }

  int64_t Size(const Operands& io) const {
    return size_input == kAbsent ? 0 : *io.In<int32_t>(size_input);
  }
};

template <Places kPlaces>
struct SetSize {
  Base base;

  static StatusOr<SetSize> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const Base base, Base::Prepare(node, kPlaces));
    return SetSize{base};
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(ListWriter list, base.Open(io));
    return list.Resize(base.Size(io));
  }
};

using Empty = SetSize<Places{.item_shape = 0}>;
using Reserve = SetSize<Places{.item_shape = 0, .size = 1}>;
using Resize = SetSize<Places{.size = 1}>;

// Sets the item at an index, or without one a new last item.
struct SetItem {
  Argument item;

  static StatusOr<SetItem> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(Base::Prepare(node, {}).status());
    if (node.input_count() == 3) RETURN_IF_ERROR(ExpectOneElement(node, 1, "index"));
    return SetItem{{node, node.input_count() - 1}};
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(ListWriter list, ListWriter::Continue(io));
    return list.Set(item.k == 2 ? *io.In<int32_t>(1) : list.size(), item(io));
  }
};

// Makes an item of each row of a tensor: at given indices, or in order.
struct RowWriter {
  Base base;
  Argument source;
  int indices;

  static StatusOr<RowWriter> Prepare(NodeShapes& node, const Places& places) {
    const Shape& shape = node.shape(places.source);
    RETURN_IF_ERROR(ExpectLeastRank(node, places.source, 1, "tensor"));
    if (places.indices != kAbsent) {
      RETURN_IF_ERROR(node.ExpectShape(places.indices, {shape[0]}, "indices"));
    }
    ASSIGN_OR_RETURN(const Base base, Base::Prepare(node, places));
    return RowWriter{base, {node, places.source}, places.indices};
  }

  Status Run(const Operands& io) const {
    const int64_t rows = source.shape[0];
    const int64_t size = indices == kAbsent ? rows : std::max<int64_t>(base.Size(io), 0);
    ASSIGN_OR_RETURN(ListWriter list, base.Open(io, size));
    const TensorView tensor = source(io);
    const Shape shape = source.shape.From(1);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t index = indices == kAbsent ? row : io.In<int32_t>(indices)[row];
      RETURN_IF_ERROR(SetFromPart(list, index, tensor, row * shape.Count(), shape));
    }
    return OkStatus();
  }
};

template <Places kPlaces>
struct SetRows : RowWriter {
  static StatusOr<SetRows> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const RowWriter writer, RowWriter::Prepare(node, kPlaces));
    return SetRows{writer};
  }
};

using FromTensor = SetRows<Places{.item_shape = 1, .source = 0}>;
using Scatter = SetRows<Places{.item_shape = 2, .source = 0, .indices = 1}>;
using ScatterV2 = SetRows<Places{.item_shape = 2, .size = 3, .source = 0, .indices = 1}>;
using ScatterInto = SetRows<Places{.source = 1, .indices = 2}>;

// Cuts a tensor along its first axis into items of given lengths.
struct Split {
  RowWriter rows;
  int64_t items;

  static StatusOr<Split> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectRank(2, 1, "lengths"));
    ASSIGN_OR_RETURN(const RowWriter rows,
                     RowWriter::Prepare(node, {.item_shape = 1, .source = 0}));
    return Split{rows, node.shape(2)[0]};
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(ListWriter list, rows.base.Open(io, items));
    const TensorView tensor = rows.source(io);
    const int64_t row_size = tensor.shape.From(1).Count();
    int64_t done = 0;
    for (int64_t k = 0; k < items; ++k) {
      const int64_t length = io.In<int64_t>(2)[k];
      if (length < 0 || length > tensor.shape[0] - done) {
        return Invalid("lengths[{}] is {}; expected 0 to {}", k, length, tensor.shape[0] - done);
      }
      RETURN_IF_ERROR(SetFromPart(list, k, tensor, done * row_size, tensor.shape.With(0, length)));
      done += length;
    }
    if (done == tensor.shape[0]) return OkStatus();
    return Invalid("the lengths add up to {}; expected {}", done, tensor.shape[0]);
  }
};

template <typename T>
void AddTo(std::byte* sum, const TensorView& term) {
  auto* to = reinterpret_cast<T*>(sum);
  for (const T value : term.values<T>()) *to++ += value;
}

// Adds lists item by item. With kZeros it gives zeros in the shapes of its one list's items.
template <bool kZeros>
struct Sum {
  int lists;

  static StatusOr<Sum> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    RETURN_IF_ERROR(SetWork(node));
    return Sum{node.input_count()};
  }

  // One list may be named any number of times, so memory alone does not bound the time.
  static Status SetWork(NodeShapes& node) {
    constexpr int kFewLists = 8;  // These are not looked at, so that the plan stays static.
    if (node.input_count() <= kFewLists) return OkStatus();
    int64_t bytes = 0;
    for (int k = 0; k < node.input_count(); ++k) {
      ASSIGN_OR_RETURN(const TensorView list, node.Values(k));
      bytes = SaturatingAdd(bytes, std::ssize(list.bytes));
    }
    node.SetWork(ScalarWork(bytes / int64_t{sizeof(float)}));
    return OkStatus();
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(const ListView first, ListView::Of(io, 0));
    PartialShape shape;
    for (int k = 0; k < lists; ++k) {
      ASSIGN_OR_RETURN(const ListView list, ListView::Of(io, k));
      if (list.size() != first.size()) {
        return Invalid("list {} has {} items; expected {}", k, list.size(), first.size());
      }
      ASSIGN_OR_RETURN(shape, shape.Merge(list.item_shape()));
    }
    ASSIGN_OR_RETURN(ListWriter sums, ListWriter::Start(io, shape, first.size()));
    for (int64_t index = 0; index < first.size(); ++index) RETURN_IF_ERROR(Add(io, index, sums));
    return OkStatus();
  }

  Status Add(const Operands& io, int64_t index, ListWriter& sums) const {
    std::optional<TensorView> first;
    std::byte* sum = nullptr;
    for (int k = 0; k < lists; ++k) {
      const std::optional<TensorView> term = (*ListView::Of(io, k))[index];
      if (!term) continue;
      if (term->type == DType::kString) {
        return Invalid("item {} is of strings; expected numbers", index);
      }
      if (!first) {
        first = term;
        ASSIGN_OR_RETURN(sum, sums.Place(index, term->type, term->shape, std::ssize(term->bytes)));
        std::memset(sum, 0, term->bytes.size());
      }
      if (kZeros) break;
      const bool real = term->type == DType::kFloat32;
      if (term->shape != first->shape || term->type != first->type ||
          (!real && term->type != DType::kInt32)) {
        return Invalid("item {} of list {} is {}{}; expected float32 or int32, alike in all lists",
                       index, k, term->type, term->shape);
      }
      if (real) {
        AddTo<float>(sum, *term);
      } else {
        AddTo<uint32_t>(sum, *term);
      }
    }
    return OkStatus();
  }
};

}  // namespace

OpRows ListWritingOps() {
  constexpr Slot kItem = kWholeBytes | kString;
  return {
      TFL_LIST_OP(Empty, "EmptyTensorList", {kIndex, kI32}, {kVariant}),
      TFL_LIST_OP(Reserve, "TensorListReserve", {kIndex, kI32}, {kVariant}),
      TFL_LIST_OP(Resize, "TensorListResize", {kVariant, kI32}, {kVariant}),
      TFL_LIST_OP(SetItem, "TensorListSetItem", {kVariant, kI32, kItem}, {kVariant}),
      TFL_LIST_OP(SetItem, "TensorListPushBack", {kVariant, kItem}, {kVariant}),
      TFL_LIST_OP(FromTensor, "TensorListFromTensor", {kItem, kIndex}, {kVariant}),
      TFL_LIST_OP(Scatter, "TensorListScatter", {kItem, kI32, kIndex}, {kVariant}),
      TFL_LIST_OP(ScatterV2, "TensorListScatterV2", {kItem, kI32, kIndex, kI32}, {kVariant}),
      TFL_LIST_OP(ScatterInto, "TensorListScatterIntoExistingList", {kVariant, kItem, kI32},
                  {kVariant}),
      TFL_LIST_OP(Split, "TensorListSplit", {kItem, kIndex, kI64}, {kVariant}),
      Op<Sum<false>>("VariantAddN", {Repeated(kVariant)}, {kVariant}).Custom(),
      Op<Sum<true>>("VariantZerosLike", {kVariant}, {kVariant}).Custom(),
  };
}

}  // namespace tflserve
