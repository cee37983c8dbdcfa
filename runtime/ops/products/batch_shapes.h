#pragma once

#include <cstdint>

#include "runtime/base/status.h"
#include "runtime/graph/shape.h"

namespace tflserve {

// The matrices of one operand of a batched product.
struct MatrixBatch {
  // A vector is one row, and a scalar one element.
  static MatrixBatch Of(const Shape& shape) {
    MatrixBatch batch{.rows = shape.rank() < 2 ? 1 : shape[shape.rank() - 2],
                      .columns = shape.Last()};
    for (int axis = shape.rank() - 3, bit = 1; axis >= 0; --axis, bit *= 2) {
      if (shape[axis] != 1) batch.own_axes |= bit;
    }
    return batch;
  }

  // How many elements come before the matrix that goes with `item` of the broadcast `batch`.
  int64_t Offset(const Shape& batch, int64_t item) const {
    int64_t offset = 0;
    int64_t step = rows * columns;
    for (int axis = batch.rank() - 1, left = own_axes; left != 0;
         item /= batch[axis--], left /= 2) {
      if (left % 2 == 0) continue;
      offset += item % batch[axis] * step;
      step *= batch[axis];
    }
    return offset;
  }

  int64_t rows = 0;
  int64_t columns = 0;
  int own_axes = 0;  // A bit for each batch axis that is not broadcast, the last one lowest.
};

// Widens `batch` to what it and all but the last two dimensions of `operand` broadcast to.
inline Status BroadcastBatch(const Shape& operand, Shape& batch) {
  if (operand.rank() <= 2) return OkStatus();
  ASSIGN_OR_RETURN(batch, Broadcast(batch, operand.Before(operand.rank() - 2)));
  return batch.Check();
}

// Whether two operands of a product are matrices, or batches of them, whose inner sizes agree.
inline Status CheckInnerSizes(const Shape& left, int64_t left_size, const Shape& right,
                              int64_t right_size) {
  if (left.rank() >= 2 && right.rank() >= 2 && left_size == right_size) return OkStatus();
  return Invalid("the operands have shapes {} and {}; expected matrices with equal inner sizes",
                 left, right);
}

}  // namespace tflserve
