#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/kernels/matmul.h"

namespace tflserve {

// A product of two float32 matrices that are both only known at run time. It packs the right one
// only where that pays.
class FloatProduct {
 public:
  FloatProduct() = default;
  // The right matrix is [depth][columns] if `depth_major`, and [columns][depth] otherwise.
  // `rows` is how many will be multiplied with it in all.
  FloatProduct(int64_t rows, int64_t depth, int64_t columns, bool depth_major);

  // A multiple of kAlignment.
  int64_t ScratchBytes() const { return way_ == Way::kPacked ? layout_.bytes() : 0; }

  // Returns what Multiply takes as `right`.
  const float* Take(const float* right, std::byte* scratch) const;

  // For row-major `left` and `out`.
  void Multiply(const float* left, int64_t rows, const float* right, float* out) const;

 private:
  enum class Way : uint8_t { kPacked, kInPlace, kByDots };

  MatrixLayout layout_;
  bool depth_major_ = false;
  Way way_ = Way::kPacked;
};

}  // namespace tflserve
