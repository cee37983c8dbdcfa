// The weights of a recurrent node, in the forms that its kernels read.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/kernels/matmul.h"
#include "runtime/ops/node.h"

namespace tflserve::recurrent {

// Where some of the weights are. It is false if the node has none such.
template <typename T>
struct Vector {
  int64_t offset = -1;

  explicit operator bool() const { return offset >= 0; }
  // Null if the node has none.
  const T* In(const std::byte* weights) const {
    return *this ? reinterpret_cast<const T*>(weights + offset) : nullptr;
  }
};

// What a product takes, and so what it gives.
struct Rows {
  enum Kind : uint8_t {
    kReal,   // Floats to floats. They are quantized on the way if the weights are.
    kBytes,  // 8-bit integers, of the weights' type, to int32 sums with no scale applied.
    kWhole,  // Whole numbers, as floats, to sums as floats with no scale applied.
  };

  Kind kind = kReal;
  int32_t zero_point = 0;

  // `role` is what a message calls the tensor.
  static StatusOr<Rows> Of(const Tensor& tensor, std::string_view role);
};

// Neighbouring inputs of a node, each a matrix of shape [units, depth].
struct GateMatrices {
  int first = 0;
  int count = 0;
  int64_t units = 0;
  int64_t depth = 0;
};

// A product with the matrices of several gates, side by side.
class GateProduct {
 public:
  static constexpr int kMaxRows = 48;

  bool empty() const { return columns() == 0; }
  int64_t columns() const { return matmul_.layout.columns; }
  int64_t depth() const { return matmul_.layout.run_length; }
  int64_t WorkPerRow() const { return 2 * columns() * depth(); }
  int64_t ScratchBytes(int64_t rows) const { return StagedBytes(rows) + matmul_.ScratchBytes(); }

  // Writes columns() results of four bytes for each row. `scratch` must be aligned.
  void Apply(const std::byte* weights, std::span<const void* const> rows, void* out,
             std::byte* scratch) const;

 private:
  friend class Weights;

  int64_t StagedBytes(int64_t rows) const;

  Matmul matmul_;  // Without its pointers.
  Vector<std::byte> packed_;
  Vector<float> scales_;
  Vector<int32_t> initial_;
  bool asymmetric_ = false;
};

// The shape of input `k`, which must be a matrix with some elements.
StatusOr<Shape> MatrixShape(const NodeInfo& node, int k);

// Lays a node's weights out in one block. If they are all constants the block is filled at load,
// and nodes with the same weights share it. Otherwise each run fills it, at the start of its
// scratch; the weights must then have the shapes that the model declares for them.
class Weights {
 public:
  StatusOr<GateProduct> AddProduct(const NodeInfo& node, const GateMatrices& matrices, Rows rows);
  // These two leave `vector` alone if input `k` is absent. AddReals dequantizes it.
  Status AddReals(const NodeInfo& node, int k, const Shape& shape, Vector<float>& vector);
  template <typename T>
  Status AddIntegers(const NodeInfo& node, int k, const Shape& shape, Vector<T>& vector) {
    return AddCopy(node, k, shape, kDTypeOf<T>, vector.offset);
  }
  // Call once all have been added.
  Status Finish(NodeSetup& node);

  Status Check(const NodeShapes& node) const;
  // One of these two is 0.
  int64_t packed_bytes() const { return packed_ != nullptr ? bytes_ : 0; }
  int64_t scratch_bytes() const { return packed_ != nullptr ? 0 : bytes_ + staging_bytes_; }
  // The block.
  const std::byte* Ready(const Operands& io) const;

 private:
  using DataOf = absl::FunctionRef<const std::byte*(int k)>;
  using Step = std::function<void(DataOf data, std::byte* block, std::byte* staging)>;

  Status AddCopy(const NodeInfo& node, int k, const Shape& shape, DType type, int64_t& offset);
  Status Use(const NodeInfo& node, int k, const Shape& shape, bool right_type);
  int64_t Allocate(int64_t bytes);
  void Fill(DataOf data, std::byte* block, std::byte* staging) const;

  std::vector<int> inputs_;
  std::vector<Step> steps_;
  std::string form_;  // All that the block's contents depend on.
  int64_t bytes_ = 0;
  int64_t staging_bytes_ = 0;
  std::shared_ptr<const Bytes> packed_;
};

}  // namespace tflserve::recurrent
