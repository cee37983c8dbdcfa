// Pooling with windows that overlap a lot: one axis at a time, each in linear time.
#include <algorithm>

#include "runtime/kernels/binary.h"
#include "runtime/kernels/convert.h"
#include "runtime/kernels/pool.h"
#include "runtime/kernels/reduce.h"
#include "runtime/kernels/unary.h"

namespace tflserve {
namespace {

// Folds each window of `items`, which are `size` floats each and are used up. A window is a front
// part, in which each item has been combined with all after it, and a back part with a running
// total. When the front runs out, the window becomes the new front. Nothing is ever subtracted.
void Slide(ElementwiseKernel combine, const Window& window, float* items, int64_t size, float* back,
           float* out) {
  const Coefficients none;
  const auto item = [&](int64_t index) { return items + index * size; };
  int64_t front_end = 0;
  int64_t back_end = 0;
  for (int64_t position = 0; position < window.output; ++position, out += size) {
    const Covered covered(window, position);
    if (covered.begin >= front_end) {
      for (int64_t i = covered.end - 1; i > covered.begin; --i) {
        combine(item(i - 1), item(i), item(i - 1), size, none);
      }
      front_end = back_end = covered.end;
    }
    for (; back_end < covered.end; ++back_end) {
      if (back_end == front_end) {
        std::copy_n(item(back_end), size, back);
      } else {
        combine(item(back_end), back, back, size, none);
      }
    }
    if (back_end == front_end) {
      std::copy_n(item(covered.begin), size, out);
    } else {
      combine(item(covered.begin), back, out, size, none);
    }
  }
}

void FinishRow(const Pooling& p, int64_t row, float* totals, void* out) {
  const int64_t count = p.x.output * p.channels;
  for (int64_t column = 0; column < p.x.output && p.kind != PoolKind::kMax; ++column) {
    const int64_t taps = Covered(p.y, row).size() * Covered(p.x, column).size();
    ShiftAndDivide(totals + column * p.channels, p.channels, 0, static_cast<float>(taps));
  }
  if (p.kind == PoolKind::kRootMeanSquare) ApplyUnary(Unary::kSqrt, totals, totals, count);
  ApplyUnary(Unary::kClamp, totals, totals, count, {.low = p.low, .high = p.high});
  FromFloats({p.type}, totals, out, count);
}

}  // namespace

// The image, its rows once pooled, and one more row.
int64_t SlidingScratchBytes(const Pooling& p) {
  return (p.y.input + p.y.output + 1) * p.x.input * p.channels * int64_t{sizeof(float)};
}

void PoolBySliding(const Pooling& p, const void* image, void* out, std::byte* scratch) {
  const int64_t row_size = p.x.input * p.channels;
  const int64_t count = p.y.input * row_size;
  auto* values = reinterpret_cast<float*>(scratch);
  float* pooled_rows = values + count;
  float* back = pooled_rows + p.y.output * row_size;
  const ElementwiseKernel combine =
      BinaryKernel(p.kind == PoolKind::kMax ? Binary::kMax : Binary::kAdd, DType::kFloat32);

  ToFloats({p.type}, image, values, count);
  if (p.kind == PoolKind::kRootMeanSquare) ApplyUnary(Unary::kSquare, values, values, count);
  // As in PoolRow, NaN is passed over.
  if (p.kind == PoolKind::kMax) {
    for (int64_t i = 0; i < count; ++i) values[i] = values[i] > p.low ? values[i] : p.low;
  }
  Slide(combine, p.y, values, row_size, back, pooled_rows);
  for (int64_t row = 0; row < p.y.output; ++row) {
    Slide(combine, p.x, pooled_rows + row * row_size, p.channels, back, values);
    FinishRow(p, row, values,
              static_cast<std::byte*>(out) + ByteSize(p.type, row * p.x.output * p.channels));
  }
}

}  // namespace tflserve
