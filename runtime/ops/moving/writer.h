// Filling an output with the elements of other tensors, whatever their type.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/ops/moving/strided_copy.h"
#include "runtime/ops/op.h"

namespace tflserve {

// What a Writer can move.
inline constexpr Slot kMovable = kWholeBytes | kSubByte | kString;

// The type and size of an output that a Writer will fill.
struct Target {
  int64_t count = 0;
  DType type = DType::kFloat32;
  uint8_t width = 0;  // In bytes; 0 for strings and for packed types.

  // Gives output 0 this shape, and asks for the scratch that a Writer needs.
  static StatusOr<Target> Prepare(NodeShapes& node, const Shape& shape);
  // The same for any outputs, of at most `count` elements each, whose shapes the caller sets.
  static Target Reserve(NodeShapes& node, int64_t count);
};

// Fills one output in any order. Positions and steps are in elements, and a `source` is the start
// of a tensor of the output's type. Whole bytes move in blocks; packed elements move one by one;
// strings are noted in the scratch and laid out by Finish.
class Writer {
 public:
  Writer(const Operands& io, Target target, int output = 0)
      : io_(io), target_(target), output_(output) {}

  void Copy(const std::byte* source, const StridedCopy& copy, int64_t from = 0,
            int64_t to = 0) const {
    const int64_t width = target_.width;
    if (width == 0) return CopySingly(source, copy, from, to);
    copy.Run(source + from * width, io_.Out(output_) + to * width, width, io_.workspace());
  }

  // Copies `rows.count` runs of `length` elements.
  void CopyRows(const std::byte* source, int64_t from, int64_t to, CopyAxis rows,
                int64_t length) const {
    const int64_t width = target_.width;
    if (width == 0 || rows.count != 1) return CopyManyRows(source, from, to, rows, length);
    CopyBytes(io_.Out(output_) + to * width, source + from * width, length * width);
  }

  // For each of `blocks`, lays the runs numbered `picks`, of `length` elements, end to end.
  void Pick(const std::byte* source, int64_t from, int64_t to, CopyAxis blocks,
            std::span<const int64_t> picks, int64_t length) const;

  // Call once every element has been written.
  Status Finish() const { return target_.width != 0 ? OkStatus() : FinishSingles(); }

 private:
  void CopyManyRows(const std::byte* source, int64_t from, int64_t to, CopyAxis rows,
                    int64_t length) const;
  void CopySingly(const std::byte* source, const StridedCopy& copy, int64_t from, int64_t to) const;
  void CopyRowSingly(const std::byte* source, int64_t from, int64_t to, CopyAxis row) const;
  Status FinishSingles() const;

  const Operands& io_;
  Target target_;
  int output_;
};

// The base of operators whose output is one strided read of one input.
struct Rearrangement {
  Target target;
  StridedCopy copy;
  int source = 0;

  // Checks the output's shape. Call it first: a checked shape keeps steps from overflowing.
  Status SetShape(NodeShapes& node, const Shape& shape);
  // Call once `copy` is complete: where it is one run, the output need not be copied at all.
  void OfferSlice(NodeShapes& node) const;

  Status Run(const Operands& io) const;
};

// One element of any fixed width.
using Element = std::array<std::byte, 16>;

// The element that stands for zero in a tensor: its zero point, if it has one.
Element ZeroOf(const Tensor& tensor);

}  // namespace tflserve
