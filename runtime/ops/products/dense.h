// A product applied to the rows of plain row-major tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/workspace.h"
#include "runtime/kernels/unary.h"
#include "runtime/ops/products/product.h"

namespace tflserve {

// Rows in the types that the Arithmetic names.
struct DenseRows {
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  int64_t count = 0;
  const float* addend = nullptr;  // Shaped like `out`, and may be it. Only for a float32 output.
  std::byte* scratch = nullptr;   // Dense::ScratchBytes(count), aligned.
};

// Quantizes or converts the rows where the kernel needs that, and shares large products among
// idle cores.
struct Dense {
  const Arithmetic* arithmetic = nullptr;
  bool asymmetric = false;          // How kScaled quantizes each row.
  std::optional<Unary> function{};  // Applied last, to a float32 output.

  // `kernel_bytes` is Product::KernelBytes.
  int64_t ScratchBytes(int64_t rows, int64_t depth, int64_t columns, int64_t kernel_bytes) const;

  void Run(const Matmul& matmul, const DenseRows& rows, Crew* crew = nullptr) const;

  // Reads the weights once for all the sets, which have at most kMaxMatmulRows rows in all.
  void RunTogether(const Matmul& matmul, std::span<const DenseRows> sets, Crew* crew) const;
};

}  // namespace tflserve
