// The one loop nest behind the operators that only move elements.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/workspace.h"
#include "runtime/graph/shape.h"
#include "runtime/kernels/copy.h"

namespace tflserve {

// Nested loops that each step through a source and a destination, in elements. A source step may be
// negative, or zero to repeat. Loops of one trip are dropped and neighbours that continue each
// other are merged as they are added, so the copies are as few and as long as can be.
class StridedCopy {
 public:
  // Tiling needs two loops for each axis of a tensor.
  static constexpr int kMaxAxes = 2 * kMaxRank;

  // A box of shape `extent`, between tensors whose axes have these strides.
  static StridedCopy Box(const Shape& extent, const Shape& from_strides, const Shape& to_strides);

  // Adds a loop inside those so far.
  StridedCopy& Loop(int64_t count, int64_t from_step, int64_t to_step);
  // The same for a destination that is written in order, whose steps follow from the counts.
  StridedCopy& Read(int64_t count, int64_t from_step);
  // Moves the first element read and the first written.
  StridedCopy& Skip(int64_t from, int64_t to = 0) {
    from_ += from;
    to_ += to;
    return *this;
  }

  int64_t from() const { return from_; }
  // Whether it copies one unbroken run.
  bool contiguous() const {
    return !empty_ && (rank_ == 0 || (rank_ == 1 && axes_[0].from == 1 && axes_[0].to == 1));
  }

  // Copies elements of `width` bytes. What it reads and what it writes must not overlap.
  void Run(const std::byte* from, std::byte* to, int64_t width,
           const Workspace& workspace = {}) const;

  // Calls `visit(from, to, row)` with the start of each pass of the innermost loop.
  void ForEachRow(absl::FunctionRef<void(int64_t, int64_t, CopyAxis)> visit) const;

 private:
  std::array<CopyAxis, kMaxAxes> axes_;
  int64_t from_ = 0;
  int64_t to_ = 0;
  int rank_ = 0;
  bool empty_ = false;
};

// Steps `index` to the next position within `extent`, in row-major order. False after the last.
inline bool Advance(Shape& index, const Shape& extent) {
  for (int axis = extent.rank() - 1; axis >= 0; --axis) {
    if (++index[axis] < extent[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

// The position of the element at `index`.
inline int64_t Offset(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// The strides with which `shape` is read when it is broadcast to `rank` axes.
Shape BroadcastStrides(const Shape& shape, int rank);

}  // namespace tflserve
