#include "runtime/kernels/plain_reduce.h"

#include <algorithm>

#include "runtime/kernels/number_types.h"

namespace tflserve {
namespace {

template <Reduction kReduction, typename T>
T Combine(T a, T b) {
  if constexpr (kReduction == Reduction::kSum) return static_cast<T>(Wrapping(a) + Wrapping(b));
  if constexpr (kReduction == Reduction::kProduct) return static_cast<T>(Wrapping(a) * Wrapping(b));
  return kReduction == Reduction::kMax ? std::max(a, b) : std::min(a, b);
}

template <Reduction kReduction, typename T>
void Reduce(const void* values, void* results, AroundAxis shape) {
  const auto [outer, length, inner] = shape;
  const T* __restrict in = static_cast<const T*>(values);
  T* __restrict out = static_cast<T*>(results);
  for (int64_t o = 0; o < outer; ++o, in += length * inner, out += inner) {
    if (inner == 1) {
      T result = in[0];
      for (int64_t k = 1; k < length; ++k) result = Combine<kReduction>(result, in[k]);
      *out = result;
      continue;
    }
    std::copy_n(in, inner, out);
    for (int64_t k = 1; k < length; ++k) {
      for (int64_t i = 0; i < inner; ++i) out[i] = Combine<kReduction>(out[i], in[k * inner + i]);
    }
  }
}

template <bool kMax, typename T>
bool IsBetter(T value, T best) {
  // NOLINTNEXTLINE(misc-redundant-expression): a test for NaN that integers compile away.
  const bool replaces_nan = (best != best) & (value == value);
  return (kMax ? value > best : value < best) | replaces_nan;
}

template <bool kMax, typename T>
int32_t FindInRow(const T* row, int64_t length) {
  int32_t found = 0;
  T best = row[0];
  for (int32_t k = 1; k < length; ++k) {
    const bool better = IsBetter<kMax>(row[k], best);
    found += better * (k - found);  // Not a branch, which would be unpredictable.
    best = row[found];
  }
  return found;
}

// Neighbouring columns advance together, so that memory is read in order.
template <bool kMax, typename T>
void FindInColumns(const T* in, int32_t* __restrict out, int64_t length, int64_t stride,
                   int64_t columns, T* __restrict best) {
  std::copy_n(in, columns, best);
  std::fill_n(out, columns, 0);
  for (int32_t k = 1; k < length; ++k) {
    for (int64_t i = 0; i < columns; ++i) {
      const T value = in[k * stride + i];
      const bool better = IsBetter<kMax>(value, best[i]);
      best[i] = better ? value : best[i];
      out[i] = better ? k : out[i];
    }
  }
}

template <bool kMax, typename T>
void Find(const T* in, int32_t* out, AroundAxis shape) {
  constexpr int64_t kColumns = 512;
  const auto [outer, length, inner] = shape;
  T best[kColumns];
  for (int64_t o = 0; o < outer; ++o, in += length * inner, out += inner) {
    if (inner == 1) {
      *out = FindInRow<kMax>(in, length);
      continue;
    }
    for (int64_t i = 0; i < inner; i += kColumns) {
      FindInColumns<kMax>(in + i, out + i, length, inner, std::min(kColumns, inner - i), best);
    }
  }
}

// The types that models reduce.
template <typename T>
constexpr bool kReducible =
    std::is_same_v<T, uint8_t> || (std::is_signed_v<T> && !std::is_same_v<T, double>);

}  // namespace

ReduceKernel PlainReduceKernel(Reduction reduction, DType type) {
  return WithNumberType(type, [&]<typename T>(T /*zero*/) -> ReduceKernel {
    if constexpr (kReducible<T> && std::is_integral_v<T>) {
      if (reduction == Reduction::kMax) return &Reduce<Reduction::kMax, T>;
      if (reduction == Reduction::kMin) return &Reduce<Reduction::kMin, T>;
      if constexpr (sizeof(T) >= 4) {
        return reduction == Reduction::kSum ? &Reduce<Reduction::kSum, T>
                                            : &Reduce<Reduction::kProduct, T>;
      }
    }
    return nullptr;
  });
}

void FindExtremesPlainly(Reduction reduction, DType type, const void* in, int32_t* out,
                         AroundAxis shape) {
  WithNumberType(type, [&]<typename T>(T /*zero*/) {
    if constexpr (kReducible<T>) {
      const auto find = reduction == Reduction::kMax ? &Find<true, T> : &Find<false, T>;
      find(static_cast<const T*>(in), out, shape);
    }
  });
}

}  // namespace tflserve
