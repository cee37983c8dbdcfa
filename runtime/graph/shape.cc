#include "runtime/graph/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/base/arithmetic.h"

namespace tflserve {

Shape Shape::Strides() const {
  Shape strides = *this;
  int64_t stride = 1;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= dims_[axis];
  }
  return strides;
}

Status Shape::Check() const {
  if (too_long_) return Invalid("a shape has more than {} dimensions, the limit", kMaxRank);
  int64_t count = 1;
  for (const int64_t dim : *this) {
    if (dim < 0 || dim > kMaxDimension) {
      return Invalid("shape {} has a dimension of {}; expected 0 to {}", *this, dim, kMaxDimension);
    }
    count = SaturatingMul(count, std::max<int64_t>(dim, 1));
  }
  if (count > kMaxElements) {
    return Invalid("shape {} is too large; the limit is {} elements", *this, kMaxElements);
  }
  return OkStatus();
}

std::string ToString(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ","));
}

StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (rank == 0) return Invalid("axis is {}, but a scalar has no axes", axis);
  if (axis < -rank || axis >= rank) {
    return Invalid("axis is {}; expected {} to {}", axis, -rank, rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dim = result[result.rank() - shorter.rank() + axis];
    if (dim == 1) {
      dim = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != dim) {
      return Invalid("shapes {} and {} do not broadcast; dimensions must be equal or 1", a, b);
    }
  }
  return result;
}

}  // namespace tflserve
