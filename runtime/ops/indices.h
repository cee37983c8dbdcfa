// Reading and checking indices, which may come straight from a client.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/ops/op.h"

namespace tflserve {

// The elements of a tensor of signed integers of any width.
class Indices {
 public:
  Indices(const std::byte* data, DType type) : data_(data), type_(type) {}
  explicit Indices(const TensorView& view) : Indices(view.bytes.data(), view.type) {}

  int64_t operator[](int64_t i) const {
    if (type_ == DType::kInt32) return reinterpret_cast<const int32_t*>(data_)[i];
    if (type_ == DType::kInt64) return reinterpret_cast<const int64_t*>(data_)[i];
    if (type_ == DType::kInt16) return reinterpret_cast<const int16_t*>(data_)[i];
    return reinterpret_cast<const int8_t*>(data_)[i];
  }

 private:
  const std::byte* data_;
  DType type_;
};

constexpr bool IsBelow(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

// "indices[1] is 3; expected 0 to 2", where `name` is "indices" and `limit` is 3.
[[gnu::cold]] Status OutOfRange(std::string_view name, int64_t position, int64_t index,
                                int64_t limit);

// The length of the tuples along the last axis of `indices`. They address the first axes of `data`.
StatusOr<int> TupleLength(const Shape& indices, const Shape& data);

// The tuple that starts at `first` and has an entry for each of `dims`, as a row-major position.
inline StatusOr<int64_t> Locate(Indices indices, int64_t first, const Shape& dims) {
  int64_t row = 0;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    const int64_t position = first + axis;
    const int64_t index = indices[position];
    if (!IsBelow(index, dims[axis])) return OutOfRange("indices", position, index, dims[axis]);
    row = row * dims[axis] + index;
  }
  return row;
}

// Sets element `i` of an int16, int32 or int64 tensor.
inline void StoreIndex(std::byte* out, DType type, int64_t i, int64_t value) {
  if (type == DType::kInt64) {
    reinterpret_cast<int64_t*>(out)[i] = value;
  } else if (type == DType::kInt16) {
    reinterpret_cast<int16_t*>(out)[i] = static_cast<int16_t>(value);
  } else {
    reinterpret_cast<int32_t*>(out)[i] = static_cast<int32_t>(value);
  }
}

// The base of operators whose output is a few integers that Prepare has worked out.
struct IntegerList {
  Shape values;
  DType type;

  void Run(const Operands& io) const {
    for (int i = 0; i < values.rank(); ++i) StoreIndex(io.Out(0), type, i, values[i]);
  }
};

// The values of input `k`, which must have one for each of `rank` axes.
StatusOr<Shape> IntsPerAxis(NodeShapes& node, int k, int rank, std::string_view role);

// A list option with one entry for each of `rank` axes. If it is left out, each is `absent`.
StatusOr<Shape> OptionPerAxis(const NodeInfo& node, std::string_view name, int rank,
                              int64_t absent);

// Amounts for the two ends of each axis, none of them negative.
struct Margins {
  Shape before;
  Shape after;

  // Reads input `k`, which must have shape [rank, 2].
  static StatusOr<Margins> Of(NodeShapes& node, int k, int rank, std::string_view role);
};

}  // namespace tflserve
