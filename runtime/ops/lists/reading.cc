// Operators that read lists. An item that was never set reads as zeros, or as empty strings.
#include <algorithm>
#include <cstring>

#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/lists/tensor_list.h"
#include "runtime/ops/op.h"

namespace tflserve {
namespace {

// Which items to read: `count` of them, at `indices` if there are any, else in order from `first`.
struct Picks {
  int64_t count = 0;
  int64_t first = 0;
  const int32_t* indices = nullptr;

  int64_t operator[](int64_t k) const { return indices != nullptr ? indices[k] : first + k; }
};

StatusOr<PartialShape> ShapeInput(NodeShapes& node, int k) {
  if (!node.has_input(k)) return PartialShape{};
  ASSIGN_OR_RETURN(const TensorView value, node.Values(k));
  return PartialShape::Of(value);
}

// The shape of the first of these items that is set, if one is.
StatusOr<PartialShape> FirstShape(const ListView& list, const Picks& picks) {
  for (int64_t k = 0; k < picks.count; ++k) {
    RETURN_IF_ERROR(list.CheckIndex(picks[k]));
    if (const auto item = list[picks[k]]) return PartialShape{true, item->shape};
  }
  return PartialShape{};
}

// The shape of the items that an operator reads. Where its last input says it all, the list is not
// looked at, so that the plan stays static.
StatusOr<Shape> ItemShape(NodeShapes& node, absl::FunctionRef<StatusOr<Picks>(int64_t size)> pick) {
  ASSIGN_OR_RETURN(PartialShape shape, ShapeInput(node, node.input_count() - 1));
  if (shape.complete()) return shape.dims;
  ASSIGN_OR_RETURN(const ListView list, ListView::Of(node, 0));
  ASSIGN_OR_RETURN(shape, list.item_shape().Merge(shape));
  ASSIGN_OR_RETURN(const Picks picked, pick(list.size()));
  for (const Picks& picks : {picked, Picks{.count = list.size()}}) {
    if (shape.complete()) break;
    ASSIGN_OR_RETURN(const PartialShape found, FirstShape(list, picks));
    ASSIGN_OR_RETURN(shape, found.Merge(shape));
  }
  if (!shape.complete()) return Invalid("the list has no item set, and their shape is not known");
  return shape.dims;
}

// Copies items into an output, one after another.
struct Reader {
  using ShapeOf = absl::FunctionRef<Shape(int64_t k)>;

  int output;
  DType type;

  // `shape_of` is what each item must have.
  Status Read(const Operands& io, const ListView& list, const Picks& picks,
              ShapeOf shape_of) const {
    std::byte* out = io.Out(output);
    int64_t strings = 0;
    int64_t text_bytes = 0;
    for (int64_t k = 0; k < picks.count; ++k) {
      RETURN_IF_ERROR(list.CheckIndex(picks[k]));
      const std::optional<TensorView> item = list[picks[k]];
      const Shape shape = shape_of(k);
      if (item && (item->type != type || item->shape != shape)) {
        return Invalid("item {} is {}{}; expected {}{}", picks[k], item->type, item->shape, type,
                       shape);
      }
      if (type == DType::kString) {
        strings += shape.Count();
        if (item) text_bytes += std::ssize(item->bytes) - StringTensorBytes(shape.Count(), 0);
        if (StringTensorBytes(strings, text_bytes) > kMaxStringTensorBytes) {
          return Invalid("the strings take over {} bytes", kMaxStringTensorBytes);
        }
      } else if (item) {
        out = std::copy(item->bytes.begin(), item->bytes.end(), out);
      } else {
        out = std::fill_n(out, ByteSize(type, shape.Count()), std::byte{0});
      }
    }
    if (type != DType::kString) return OkStatus();
    ASSIGN_OR_RETURN(out, io.Resize(output, StringTensorBytes(strings, text_bytes)));
    ReadStrings(list, picks, shape_of, StringsWriter(out, strings));
    return OkStatus();
  }

  static void ReadStrings(const ListView& list, const Picks& picks, ShapeOf shape_of,
                          StringsWriter writer) {
    for (int64_t k = 0; k < picks.count; ++k) {
      const std::optional<TensorView> item = list[picks[k]];
      for (int64_t i = 0, count = shape_of(k).Count(); i < count; ++i) {
        writer.Append(item ? StringsView(item->bytes.data())[i] : "");
      }
    }
  }
};

// Reads the items at the indices of input 1: one for TensorListGetItem, a vector for Gather.
struct Gather {
  Reader reader;
  Shape shape;
  int64_t count;

  static StatusOr<Gather> Prepare(NodeShapes& node) {
    const int64_t count = node.shape(1).Count();
    const bool single = node.op().ends_with("GetItem");
    if (single) RETURN_IF_ERROR(ExpectOneElement(node, 1, "index"));
    const auto pick = [&](int64_t /*size*/) -> StatusOr<Picks> {
      ASSIGN_OR_RETURN(const TensorView indices, node.Values(1));
      return Picks{.count = count, .indices = indices.values<int32_t>().data()};
    };
    ASSIGN_OR_RETURN(const Shape shape, ItemShape(node, pick));
    RETURN_IF_ERROR(node.SetOutputShape(0, single ? shape : Join(count, shape)));
    return Gather{{0, node.output(0).type}, shape, count};
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(io, 0));
    const Picks picks{.count = count, .indices = io.In<int32_t>(1)};
    return reader.Read(io, list, picks, [&](int64_t) { return shape; });
  }
};

struct Stack {
  Reader reader;
  Shape shape;

  static StatusOr<Stack> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(node, 0));
    ASSIGN_OR_RETURN(const Shape shape, ItemShape(node, [](int64_t) { return Picks{}; }));
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(list.size(), shape)));
    return Stack{{0, node.output(0).type}, shape};
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(io, 0));
    return reader.Read(io, list, {.count = list.size()}, [&](int64_t) { return shape; });
  }
};

struct PopBack {
  Reader reader;
  Shape shape;

  static Picks Last(int64_t size) { return {.count = 1, .first = size - 1}; }

  static StatusOr<PopBack> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const Shape shape, ItemShape(node, [](int64_t size) { return Last(size); }));
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    RETURN_IF_ERROR(node.SetOutputShape(1, shape));
    node.AllowInPlace(0);
    return PopBack{{1, node.output(1).type}, shape};
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(io, 0));
    RETURN_IF_ERROR(reader.Read(io, list, Last(list.size()), [&](int64_t) { return shape; }));
    ASSIGN_OR_RETURN(ListWriter rest, ListWriter::Continue(io));
    return rest.Resize(rest.size() - 1);
  }
};

// Joins the items along their first axis, and gives their lengths too.
struct Concat {
  Reader reader;
  Shape shape;            // Of an item. Its first dimension is -1 unless they all share it.
  int64_t given_lengths;  // How many input 2 has, for items that are not set.

  static StatusOr<Concat> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(node, 0));
    ASSIGN_OR_RETURN(PartialShape shape, ShapeInput(node, 1));
    ASSIGN_OR_RETURN(shape, list.item_shape().Merge(shape));
    ASSIGN_OR_RETURN(PartialShape found, FirstShape(list, {.count = list.size()}));
    found.dims[0] = -1;
    ASSIGN_OR_RETURN(shape, shape.Merge(found));
    if (shape.dims.rank() == 0 || !shape.dims.From(1).IsFullyKnown()) {
      return Invalid("the items have shape {}; expected rank 1 or more, and known but for axis 0",
                     shape.dims);
    }
    TensorView given;
    if (node.has_input(2)) {
      ASSIGN_OR_RETURN(given, node.Values(2));
    }
    const Concat op{{0, node.output(0).type}, shape.dims, std::ssize(given.values<int64_t>())};
    int64_t total = 0;
    for (int64_t k = 0; k < list.size(); ++k) {
      const int64_t length = op.Length(list, k, given.values<int64_t>().data());
      if (length < 0) return Invalid("item {} is not set, and its length is not known", k);
      total = SaturatingAdd(total, length);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, shape.dims.With(0, total)));
    RETURN_IF_ERROR(node.SetOutputShape(1, {list.size()}));
    return op;
  }

  int64_t Length(const ListView& list, int64_t k, const int64_t* given) const {
    if (const auto item = list[k]) return item->shape[0];
    return shape[0] < 0 && k < given_lengths ? given[k] : shape[0];
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(io, 0));
    const int64_t* given = given_lengths > 0 ? io.In<int64_t>(2) : nullptr;
    auto* lengths = io.Out<int64_t>(1);
    for (int64_t k = 0; k < list.size(); ++k) lengths[k] = Length(list, k, given);
    return reader.Read(io, list, {.count = list.size()},
                       [&](int64_t k) { return shape.With(0, lengths[k]); });
  }
};

struct Length {
  static StatusOr<Length> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    return Length{};
  }

  static Status Run(const Operands& io) {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(io, 0));
    *io.Out<int32_t>(0) = static_cast<int32_t>(list.size());
    return OkStatus();
  }
};

// A scalar -1 where the rank is not known.
struct ElementShape : IntegerList {
  static StatusOr<ElementShape> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const ListView list, ListView::Of(node, 0));
    const auto& [ranked, dims] = list.item_shape();
    RETURN_IF_ERROR(node.SetOutputShape(0, ranked ? Shape{dims.rank()} : Shape{}));
    return ElementShape{{ranked ? dims : Shape{-1}, node.output(0).type}};
  }
};

}  // namespace

OpRows ListReadingOps() {
  constexpr Slot kItem = kWholeBytes | kString;
  return {
      TFL_LIST_OP(Gather, "TensorListGetItem", {kVariant, kI32, kIndex}, {kItem}),
      TFL_LIST_OP(Gather, "TensorListGather", {kVariant, kI32, kIndex}, {kItem}),
      TFL_LIST_OP(Stack, "TensorListStack", {kVariant, kIndex}, {kItem}),
      TFL_LIST_OP(PopBack, "TensorListPopBack", {kVariant, kIndex}, {kVariant, kItem}),
      TFL_LIST_OP(Concat, "TensorListConcat", {kVariant}, {kItem, kI64}),
      TFL_LIST_OP(Concat, "TensorListConcatV2", {kVariant, kIndex, kI64}, {kItem, kI64}),
      TFL_LIST_OP(Length, "TensorListLength", {kVariant}, {kI32}),
      TFL_LIST_OP(ElementShape, "TensorListElementShape", {kVariant}, {kIndex}),
  };
}

}  // namespace tflserve
