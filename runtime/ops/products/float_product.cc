#include "runtime/ops/products/float_product.h"

#include <algorithm>
#include <array>

namespace tflserve {

FloatProduct::FloatProduct(int64_t rows, int64_t depth, int64_t columns, bool depth_major)
    : layout_{.columns = columns, .run_length = depth},
      depth_major_(depth_major),
      way_(Way::kByDots) {
  if ((!depth_major && rows <= 2) || columns == 1) return;
  layout_ = MatrixLayout::Make(32, columns, 1, depth);
  // Rows that are far apart compete for a few sets of the cache, if they are read more than once.
  const bool reads_well = rows <= 8 || columns <= 128;
  way_ =
      depth_major && columns == layout_.padded_columns && reads_well ? Way::kInPlace : Way::kPacked;
}

const float* FloatProduct::Take(const float* right, std::byte* scratch) const {
  if (way_ != Way::kPacked) return right;
  PackMatrix(layout_,
             {.data = right,
              .column_step = depth_major_ ? 1 : layout_.depth(),
              .depth_step = depth_major_ ? layout_.columns : 1},
             scratch);
  return reinterpret_cast<const float*>(scratch);
}

void FloatProduct::Multiply(const float* left, int64_t rows, const float* right, float* out) const {
  const int64_t depth = layout_.depth();
  const int64_t columns = layout_.columns;
  if (way_ == Way::kByDots) {
    if (columns == 1) return DotWithRows(right, left, rows, depth, out);
    for (int64_t r = 0; r < rows; ++r) {
      DotWithRows(left + r * depth, right, columns, depth, out + r * columns);
    }
    return;
  }
  const Matmul matmul{.layout = layout_,
                      .weights = reinterpret_cast<const std::byte*>(right),
                      .unpacked_step = way_ == Way::kInPlace ? columns : 0};
  std::array<MatmulRow, kMaxMatmulRows> block;
  for (int64_t first = 0; first < rows; first += kMaxMatmulRows) {
    const int64_t count = std::min(kMaxMatmulRows, rows - first);
    for (int64_t r = 0; r < count; ++r) {
      block[r] = {left + (first + r) * depth, out + (first + r) * columns};
    }
    tflserve::Multiply(matmul, std::span(block).first(count), nullptr);
  }
}

}  // namespace tflserve
