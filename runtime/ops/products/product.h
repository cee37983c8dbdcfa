// Weights, bias and quantization, made ready for the matrix kernel.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/ops/products/arithmetic.h"
#include "runtime/ops/weight_store.h"

namespace tflserve {

// The weights as `count` matrices that follow one another: the groups of a convolution, or the
// batch of a BATCH_MATMUL.
struct Matrices {
  int64_t count = 1;
  int64_t columns = 0;
  int64_t runs = 1;  // See MatrixLayout.
  int64_t run_length = 0;
  bool depth_major = false;  // Each is stored [depth][columns], and not [columns][depth].
  // How many scales and biases there are. Counting through all the matrices, column c uses number
  // c % channels.
  int64_t channels = 0;
};

// The kernel's view of packed Matrices.
struct ReadyMatrices {
  Matmul first;
  int64_t column_bytes = 0;  // Of each matrix's scales and biases.

  Matmul operator[](int64_t index) const;
};

// Constant weights are packed once, at load. Others are packed into scratch on each run.
class Product {
 public:
  explicit Product(Arithmetic arithmetic) : arithmetic_(std::move(arithmetic)) {}

  const Arithmetic& arithmetic() const { return arithmetic_; }

  // `bias` may have no bytes. Its size and the scales must have been checked against `matrices`.
  Status PackConstants(const Matrices& matrices, const Bytes& weights, const Bytes& bias,
                       WeightStore& store);
  bool packed() const { return weights_ != nullptr; }
  int64_t packed_bytes() const { return packed() ? static_cast<int64_t>(weights_->size()) : 0; }

  // Scratch for Ready: none once packed.
  int64_t PackingBytes(const Matrices& matrices) const;
  // Scratch for Multiply.
  int64_t KernelBytes(const Matrices& matrices) const;

  // Once packed, this is always ready().
  ReadyMatrices Ready(const Matrices& matrices, const std::byte* weights, const std::byte* bias,
                      std::byte* scratch) const;
  const ReadyMatrices& ready() const { return ready_; }

 private:
  Matmul Describe(const Matrices& matrices) const;
  int64_t WeightBytes(const Matrices& matrices) const;
  int64_t ColumnBytes(const Matrices& matrices) const;
  void PackWeights(const Matrices& matrices, const std::byte* weights, std::byte* to) const;
  ReadyMatrices FillColumns(const Matrices& matrices, const std::byte* packed,
                            const std::byte* bias, std::byte* to) const;

  Arithmetic arithmetic_;
  std::shared_ptr<const Bytes> weights_;
  Bytes columns_;
  ReadyMatrices ready_;
};

}  // namespace tflserve
