// A TensorFlow list of tensors, as the bytes of a variant tensor.
//
// The bytes are a header, then a heap that holds a table of slots and the items. They have no
// pointers, so the executor may copy and move them. Whatever outgrows its place gets one at least
// twice as large at the end of the heap, so a change costs only its item, and at most half of the
// heap is waste.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/ops/node.h"

namespace tflserve {

// What is known of a shape: perhaps its rank, and then perhaps some dimensions, the rest being -1.
struct PartialShape {
  bool ranked = false;
  Shape dims;

  // From the value of a shape input, where a scalar stands for an unknown rank.
  static StatusOr<PartialShape> Of(const TensorView& value);

  bool complete() const { return ranked && dims.IsFullyKnown(); }
  // All that the two know. Fails if they disagree.
  StatusOr<PartialShape> Merge(const PartialShape& other) const;
};

namespace list_internal {

struct Header {
  PartialShape item_shape;
  int64_t size = 0;
  int64_t table = 0;  // Where the slots are. Those from `size` on are unset, but keep their room.
  int64_t slots = 0;
};

struct ItemSlot {
  int64_t start = 0;
  int64_t bytes = 0;
  int64_t room = 0;
  std::array<int32_t, kMaxRank> dims{};
  uint8_t rank = 0;
  DType type{};
  bool set = false;
};

}  // namespace list_internal

// Reads a list.
class ListView {
 public:
  static StatusOr<ListView> Of(std::span<const std::byte> bytes);
  static StatusOr<ListView> Of(NodeShapes& node, int input);
  static StatusOr<ListView> Of(const Operands& io, int input) {
    return Of({io.In(input), io.InputSize(input)});
  }

  int64_t size() const { return header_.size; }
  // What every item's shape agrees with.
  const PartialShape& item_shape() const { return header_.item_shape; }

  Status CheckIndex(int64_t index) const;
  // Empty if the item was never set. The index must be in range.
  std::optional<TensorView> operator[](int64_t index) const;

 private:
  explicit ListView(const std::byte* data);

  const std::byte* data_;
  list_internal::Header header_;
};

// Makes or changes the list that is an operator's output 0.
class ListWriter {
 public:
  // A list of `size` items, none of them set.
  static StatusOr<ListWriter> Start(const Operands& io, const PartialShape& item_shape,
                                    int64_t size);
  // The list of input 0, which is copied unless the operator runs in place.
  static StatusOr<ListWriter> Continue(const Operands& io);

  int64_t size() const { return header_.size; }
  Status Resize(int64_t size);
  // Sets an item, lengthening the list if need be, and returns its `bytes` for the caller to fill.
  // They stay where they are until the next change.
  StatusOr<std::byte*> Place(int64_t index, DType type, const Shape& shape, int64_t bytes);
  Status Set(int64_t index, const TensorView& item);

 private:
  ListWriter(const Operands& io, int64_t end) : io_(&io), end_(end) {}

  // Returns the offset of `bytes` new bytes.
  StatusOr<int64_t> Allocate(int64_t bytes);
  int64_t SlotOffset(int64_t index) const;

  const Operands* io_;
  int64_t end_;
  list_internal::Header header_;
};

// The two rows of a list operator: one as Flex spells it, and one as a custom operator.
#define TFL_LIST_OP(Struct, name, ...) \
  Op<Struct>(name, __VA_ARGS__).Custom(), Op<Struct>("Flex" name, __VA_ARGS__).Custom()

}  // namespace tflserve
