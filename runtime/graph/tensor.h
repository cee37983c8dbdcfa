// What a model says about a tensor, and a view of a tensor's value.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/bytes.h"
#include "runtime/graph/dtype.h"
#include "runtime/graph/shape.h"

namespace tflserve {

struct Tensor;

// real = scale * (stored - zero point). The loader ensures that there are as many zero points as
// scales, that scales are finite and not negative, and that zero points fit in 32 bits. Where there
// are several and the tensor is a constant, `axis` is one of its axes, with that many entries.
struct Quantization {
  std::vector<float> scales;  // Empty: not quantized, or blockwise.
  std::vector<int64_t> zero_points;
  int axis = 0;

  // Blockwise: each `block_size` neighbours along the last axis share one entry of these constants.
  int64_t block_size = 0;
  std::shared_ptr<const Tensor> block_scales;
  std::shared_ptr<const Tensor> block_zero_points;  // May be null.

  bool empty() const { return scales.empty() && block_scales == nullptr; }
  float scale() const { return scales.empty() ? 0 : scales[0]; }
  int32_t zero_point() const { return scales.empty() ? 0 : static_cast<int32_t>(zero_points[0]); }

  bool operator==(const Quantization&) const = default;
};

// How the stored values of a sparse constant map onto its dense shape.
struct Sparsity {
  struct Level {
    bool compressed = false;
    int64_t size = 0;               // If not compressed.
    std::vector<int32_t> segments;  // If compressed: where each parent's `indices` start.
    std::vector<int32_t> indices;
  };
  std::vector<int32_t> traversal_order;
  std::vector<int32_t> block_map;
  std::vector<Level> levels;  // In traversal order.
};

struct Tensor {
  std::string name{};
  DType type = DType::kFloat32;
  // As declared, with -1 for a dimension that is left open. It binds a model's inputs and is exact
  // for constants and variables. For every other tensor it is only a hint.
  Shape shape{};
  bool ranked = true;   // False: any rank, and `shape` is empty.
  bool proven = false;  // The passes have shown that `shape` holds in every call.
  Quantization quantization{};
  // Set for constants: exactly ByteSize(type, count) bytes, unless sparse or strings.
  Bytes data{};
  std::shared_ptr<const Sparsity> sparsity{};  // Operators only ever see the dense form.
  bool variable = false;                       // State that an operator updates in place.

  bool constant() const { return static_cast<bool>(data); }
};

// A tensor's value, in memory that someone else owns.
struct TensorView {
  DType type = DType::kFloat32;
  Shape shape;
  std::span<const std::byte> bytes;

  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

}  // namespace tflserve
