#include "runtime/kernels/reduce.h"

#include <algorithm>
#include <limits>

#include "runtime/kernels/plain_reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/reduce.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

// How many rows are combined in registers before the result meets the total. Reading a few rows
// side by side suits the prefetcher, and a sum made in parts has a smaller rounding error.
constexpr int64_t kBandRows = 64;
// Narrower rows are joined into ones of up to this length, to fill the vectors.
constexpr int64_t kWideRow = 16 * kLanes;

template <typename Fold, int kVectors, typename T, typename Length>
HWY_INLINE void FoldStrip(const T* in, int64_t rows, int64_t stride, Length length, bool first,
                          float* totals) {
  VF32 folded[kVectors];
  for (VF32& v : folded) v = Splat(Fold::kIdentity);
  for (int64_t r = 0; r < rows; ++r, in += stride) {
    for (int v = 0; v < kVectors; ++v) {
      folded[v] = Fold::Combine(LoadAsFloats(in + v * kLanes, length), folded[v]);
    }
  }
  for (int v = 0; v < kVectors; ++v, totals += kLanes) {
    StoreLanes(first ? folded[v] : Fold::Combine(folded[v], LoadLanes(totals, length)), totals,
               length);
  }
}

// Folds `rows` rows into `totals`, which is only written if they are the `first`.
template <typename Fold, typename T>
HWY_NOINLINE void FoldColumns(const T* in, int64_t rows, int64_t columns, bool first,
                              float* totals) {
  for (int64_t r = 0; r < rows; r += kBandRows, first = false) {
    const int64_t band = std::min(kBandRows, rows - r);
    int64_t c = 0;
    for (; c + 4 * kLanes <= columns; c += 4 * kLanes) {
      FoldStrip<Fold, 4>(in + c, band, columns, Whole(), first, totals + c);
    }
    ForEachVector(columns - c, [&](int64_t i, auto length) HWY_ATTR {
      FoldStrip<Fold, 1>(in + c + i, band, columns, length, first, totals + c + i);
    });
    in += band * columns;
  }
}

template <typename Fold, typename T>
void FoldNarrowColumns(const T* in, int64_t rows, int64_t columns, float* out) {
  HWY_ALIGN float wide[kWideRow];
  int64_t joined = kLanes;
  while (joined * columns > kWideRow) joined /= 2;
  while (joined * columns < 4 * kLanes) joined *= 2;
  const int64_t left = rows % joined;
  FoldColumns<Fold>(in, rows / joined, joined * columns, true, wide);
  FoldColumns<Fold>(wide, joined, columns, true, out);
  FoldColumns<Fold>(in + (rows - left) * columns, left, columns, false, out);
}

template <typename Fold, typename T>
void Reduce(const void* values, void* results, AroundAxis shape) {
  const auto [outer, length, inner] = shape;
  const auto* in = static_cast<const T*>(values);
  auto* out = static_cast<float*>(results);
  const bool narrow = inner < 4 * kLanes && length >= 4 * kLanes;
  for (int64_t o = 0; o < outer; ++o, in += length * inner, out += inner) {
    if (inner == 1) {
      *out = FoldRow<Fold>(in, length, [](VF32 x) HWY_ATTR { return x; });
    } else if (narrow) {
      FoldNarrowColumns<Fold>(in, length, inner, out);
    } else {
      FoldColumns<Fold>(in, length, inner, true, out);
    }
  }
}

template <typename T>
HWY_INLINE int32_t FindInRow(const T* row, int64_t count, VF32 sign) {
  const auto oriented = [&](VF32 x) HWY_ATTR { return hn::Xor(x, sign); };
  const VF32 best = oriented(Splat(FoldRow<MaxFold>(row, count, oriented)));
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    const VF32 x = left >= kLanes ? LoadAsFloats(row + i, Whole()) : LoadAsFloats(row + i, left);
    const int64_t lane = hn::FindFirstTrue(F32(), hn::Eq(x, best));
    if (lane >= 0 && lane < left) return static_cast<int32_t>(i + lane);
  }
  return 0;
}

template <typename T>
void FindInRowsOf(const void* in, int32_t* out, AroundAxis shape, bool max) {
  const VF32 sign = Splat(max ? 0.0F : -0.0F);
  for (int64_t r = 0; r < shape.outer; ++r) {
    out[r] = FindInRow(static_cast<const T*>(in) + r * shape.length, shape.length, sign);
  }
}

}  // namespace

ReduceKernel ChooseReduction(Reduction reduction, DType type) {
  if (type == DType::kInt8) return &Reduce<SumFold, int8_t>;
  if (type == DType::kUint8) return &Reduce<SumFold, uint8_t>;
  if (type == DType::kInt16) return &Reduce<SumFold, int16_t>;
  if (reduction == Reduction::kSum) return &Reduce<SumFold, float>;
  if (reduction == Reduction::kProduct) return &Reduce<ProductFold, float>;
  return reduction == Reduction::kMax ? &Reduce<MaxFold, float> : &Reduce<MinFold, float>;
}

void FindInRows(DType type, const void* in, int32_t* out, AroundAxis shape, bool max) {
  if (type == DType::kInt8) return FindInRowsOf<int8_t>(in, out, shape, max);
  if (type == DType::kUint8) return FindInRowsOf<uint8_t>(in, out, shape, max);
  FindInRowsOf<float>(in, out, shape, max);
}

void ShiftAndDivideRun(float* values, int64_t count, float offset, float divisor) {
  ForEachVector(count, [&](int64_t i, auto length) HWY_ATTR {
    const VF32 shifted = hn::Sub(LoadLanes(values + i, length), Splat(offset));
    StoreLanes(hn::Div(shifted, Splat(divisor)), values + i, length);
  });
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(ChooseReduction);
HWY_EXPORT(FindInRows);
HWY_EXPORT(ShiftAndDivideRun);

ReduceKernel FindReduceKernel(Reduction reduction, DType type) {
  if (type != DType::kFloat32) return PlainReduceKernel(reduction, type);
  return HWY_DYNAMIC_DISPATCH(ChooseReduction)(reduction, type);
}

ReduceKernel WideningSumKernel(DType type) {
  return HWY_DYNAMIC_DISPATCH(ChooseReduction)(Reduction::kSum, type);
}

void ShiftAndDivide(float* values, int64_t count, float offset, float divisor) {
  HWY_DYNAMIC_DISPATCH(ShiftAndDivideRun)(values, count, offset, divisor);
}

void FindExtremes(Reduction reduction, DType type, const void* in, int32_t* out, AroundAxis shape) {
  constexpr int64_t kShortestVectorRow = 8;
  const bool has_vectors = type == DType::kFloat32 || type == DType::kInt8 || type == DType::kUint8;
  if (!has_vectors || shape.inner != 1 || shape.length < kShortestVectorRow) {
    return FindExtremesPlainly(reduction, type, in, out, shape);
  }
  HWY_DYNAMIC_DISPATCH(FindInRows)(type, in, out, shape, reduction == Reduction::kMax);
}

}  // namespace tflserve
#endif
