#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "runtime/base/status.h"
#include "runtime/base/text.h"

namespace tflserve {

inline constexpr int kMaxRank = 10;

// Neither a dimension nor the product of a shape's non-zero dimensions may be larger. Sizes derived
// from any part of a checked shape therefore cannot overflow.
inline constexpr int64_t kMaxDimension = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// A tensor's dimensions, or any other list with one number per axis. It never allocates.
//
// Appending past kMaxRank is safe: the extra dimension is dropped, and Check reports it.
class Shape {
 public:
  constexpr Shape() = default;  // A scalar.
  constexpr Shape(std::initializer_list<int64_t> dims) {
    for (const int64_t dim : dims) Append(dim);
  }
  template <typename Range>
  static Shape Of(const Range& dims) {
    Shape shape;
    for (const auto dim : dims) shape.Append(dim);
    return shape;
  }
  static Shape Filled(int rank, int64_t dim) {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) shape.Append(dim);
    return shape;
  }

  constexpr int rank() const { return rank_; }
  constexpr int64_t operator[](int axis) const { return dims_[axis]; }
  constexpr int64_t& operator[](int axis) { return dims_[axis]; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + rank_; }
  // The last dimension; 1 for a scalar.
  int64_t Last() const { return rank_ == 0 ? 1 : dims_[rank_ - 1]; }

  // The number of elements: 1 for a scalar.
  int64_t Count() const { return Count(0, rank_); }
  // The product of the dimensions from `first` up to, not including, `last`.
  int64_t Count(int first, int last) const {
    int64_t count = 1;
    for (int axis = first; axis < last; ++axis) count *= dims_[axis];
    return count;
  }

  Shape Before(int axis) const { return Part(0, axis); }
  Shape From(int axis) const { return Part(axis, rank_); }
  Shape After(int axis) const { return Part(axis + 1, rank_); }
  Shape With(int axis, int64_t dim) const {
    Shape shape = *this;
    shape[axis] = dim;
    return shape;
  }
  // Leading ones bring it up to `rank`.
  Shape PaddedTo(int rank) const { return Filled(rank - rank_, 1).Append(*this); }
  // How many elements apart neighbours along each axis are, in row-major order.
  Shape Strides() const;

  constexpr Shape& Append(int64_t dim) {
    if (rank_ < kMaxRank) {
      dims_[rank_++] = dim;
    } else {
      too_long_ = true;
    }
    return *this;
  }
  Shape& Append(const Shape& other) {
    for (const int64_t dim : other) Append(dim);
    too_long_ |= other.too_long_;
    return *this;
  }

  // Whether a tensor may have this shape: no negative dimension, and within the limits above.
  Status Check() const;
  // False where a declared shape has a -1.
  bool IsFullyKnown() const {
    return std::all_of(begin(), end(), [](int64_t dim) { return dim >= 0; });
  }

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (dims_[axis] != other.dims_[axis]) return false;
    }
    return true;
  }

 private:
  Shape Part(int first, int last) const {
    Shape part;
    for (int axis = std::max(first, 0); axis < std::min(last, rank_); ++axis) {
      part.Append(dims_[axis]);
    }
    return part;
  }

  std::array<int64_t, kMaxRank> dims_{};
  int rank_ = 0;
  bool too_long_ = false;
};

inline constexpr Shape kScalar{};

// Shapes and single dimensions, one after another.
template <typename... Parts>
Shape Join(const Parts&... parts) {
  Shape shape;
  (shape.Append(parts), ...);
  return shape;
}

// "[2,3]"
std::string ToString(const Shape& shape);

// An axis of `rank` axes that may count from the end, as one from 0 to rank - 1.
StatusOr<int> ResolveAxis(int64_t axis, int rank);

// The shape that both broadcast to, by NumPy's rules.
StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

}  // namespace tflserve

template <>
struct fmt::formatter<tflserve::Shape> : tflserve::FormatByToString {};
