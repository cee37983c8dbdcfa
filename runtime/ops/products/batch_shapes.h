#pragma once

#include <cstdint>

#include "runtime/base/status.h"
#include "runtime/graph/shape.h"

namespace tflserve {

// Which item of a tensor goes with each item of the batch that it is broadcast to.
class BatchIndex {
 public:
  BatchIndex() = default;
  // `own` must broadcast to `batch`.
  BatchIndex(const Shape& own, const Shape& batch) {
    if (own.Count() == batch.Count()) return;
    batch_ = batch;
    steps_ = own.PaddedTo(batch.rank()).Strides();
    for (int axis = 0; axis < batch.rank(); ++axis) {
      if (own.PaddedTo(batch.rank())[axis] == 1) steps_[axis] = 0;
    }
  }

  int64_t operator()(int64_t item) const {
    if (batch_.rank() == 0) return item;
    int64_t index = 0;
    for (int axis = batch_.rank() - 1; axis >= 0; item /= batch_[axis--]) {
      index += item % batch_[axis] * steps_[axis];
    }
    return index;
  }

 private:
  Shape batch_;  // Empty if nothing is broadcast.
  Shape steps_;
};

// The sizes in a batched matrix product.
struct BatchShapes {
  // With `adj_x` or `adj_y`, that operand's matrices are transposed.
  static StatusOr<BatchShapes> Of(const Shape& left, const Shape& right, bool adj_x, bool adj_y) {
    if (left.rank() < 2 || right.rank() < 2) {
      return Invalid("the operands have shapes {} and {}; expected at least 2 dimensions", left,
                     right);
    }
    const int l = left.rank() - 2;
    const int r = right.rank() - 2;
    if (left[adj_x ? l : l + 1] != right[adj_y ? r + 1 : r]) {
      return Invalid("the operands have shapes {} and {}; their inner dimensions must be equal",
                     left, right);
    }
    ASSIGN_OR_RETURN(const Shape batch, Broadcast(left.Before(l), right.Before(r)));
    return BatchShapes{batch, left[adj_x ? l + 1 : l], left[adj_x ? l : l + 1],
                       right[adj_y ? r : r + 1]};
  }

  Shape output() const { return Join(batch, rows, columns); }

  Shape batch;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

// All but the last two dimensions.
inline Shape BatchOf(const Shape& shape) { return shape.Before(shape.rank() - 2); }

}  // namespace tflserve
