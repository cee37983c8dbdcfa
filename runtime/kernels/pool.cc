#include "runtime/kernels/pool.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/pool.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

// A pooler folds vectors of stored values (tag `D`) into a `Total`, and turns that into a result.

template <typename T>
struct MaxPooler {
  using D = hn::ScalableTag<T>;
  using Total = hn::Vec<D>;

  static HWY_INLINE Total Start(const Pooling& p) { return hn::Set(D(), static_cast<T>(p.low)); }
  static HWY_INLINE Total Add(Total total, hn::Vec<D> x) {
    if constexpr (std::is_same_v<T, float>) {
      return Larger(x, total);
    } else {
      return hn::Max(x, total);
    }
  }
  static HWY_INLINE hn::Vec<D> Finish(Total total, float /*taps*/, const Pooling& p) {
    return hn::Min(total, hn::Set(D(), static_cast<T>(p.high)));
  }
};

template <bool kOfSquares>
struct FloatMeanPooler {
  using D = F32;
  using Total = VF32;

  static HWY_INLINE Total Start(const Pooling& /*p*/) { return Splat(0); }
  static HWY_INLINE Total Add(Total total, VF32 x) {
    return kOfSquares ? hn::MulAdd(x, x, total) : hn::Add(total, x);
  }
  static HWY_INLINE VF32 Finish(Total total, float taps, const Pooling& p) {
    const VF32 mean = hn::Div(total, Splat(taps));
    return ClampKeepingNan(kOfSquares ? hn::Sqrt(mean) : mean, Splat(p.low), Splat(p.high));
  }
};

// Its totals are floats, which no window can overflow.
template <typename T>
struct IntegerMeanPooler {
  using D = hn::Rebind<T, F32>;
  using Total = VF32;

  static HWY_INLINE Total Start(const Pooling& /*p*/) { return Splat(0); }
  static HWY_INLINE Total Add(Total total, hn::Vec<D> x) {
    return hn::Add(total, hn::ConvertTo(F32(), hn::PromoteTo(I32(), x)));
  }
  static HWY_INLINE hn::Vec<D> Finish(Total total, float taps, const Pooling& p) {
    return hn::DemoteTo(D(), RoundWithin(hn::Div(total, Splat(taps)), Splat(p.low), Splat(p.high)));
  }
};

struct Patch {
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
};

// Pools kVectors vectors of channels. `load(from)` reads one, and `store(result, k)` writes one.
template <typename Pooler, int kVectors, typename T, typename Load, typename Store>
HWY_INLINE void PoolVectors(const Pooling& p, const T* corner, Patch patch, const Load& load,
                            const Store& store) {
  constexpr int64_t kStep = hn::MaxLanes(typename Pooler::D());
  typename Pooler::Total totals[kVectors];
  for (auto& total : totals) total = Pooler::Start(p);
  for (int64_t r = 0; r < patch.rows; ++r) {
    for (int64_t c = 0; c < patch.columns; ++c) {
      const T* pixel = corner + r * patch.row_stride + c * p.channels;
      for (int v = 0; v < kVectors; ++v) {
        totals[v] = Pooler::Add(totals[v], load(pixel + v * kStep));
      }
    }
  }
  const auto taps = static_cast<float>(patch.rows * patch.columns);
  for (int v = 0; v < kVectors; ++v) store(Pooler::Finish(totals[v], taps, p), v * kStep);
}

template <typename Pooler>
void PoolRowWith(const Pooling& pooling, const void* pixels, int64_t row, void* results) {
  using D = typename Pooler::D;
  using T = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(D());
  const Pooling p = pooling;  // A copy cannot be changed by the stores.
  const auto* image = static_cast<const T*>(pixels);
  const int64_t row_stride = p.x.input * p.channels;
  const Covered ys(p.y, row);
  // A last vector may run over into the next pixel, if there is room for it on both sides.
  const int64_t overrun = (kStep - p.channels % kStep) % kStep;
  const int64_t pixels_below = (p.y.input - ys.end) * p.x.input;

  for (int64_t column = 0; column < p.x.output; ++column) {
    const Covered xs(p.x, column);
    const Patch patch{ys.size(), xs.size(), row_stride};
    const T* corner = image + ys.begin * row_stride + xs.begin * p.channels;
    T* out = static_cast<T*>(results) + column * p.channels;
    const int64_t spare = std::min(pixels_below + p.x.input - xs.end, p.x.output - 1 - column);
    const int64_t reach = p.channels + (spare * p.channels >= overrun ? overrun : 0);

    int64_t c = 0;
    const auto load = [](const T* from) HWY_ATTR { return hn::LoadU(D(), from); };
    const auto store = [&](hn::Vec<D> v, int64_t k) HWY_ATTR { hn::StoreU(v, D(), out + c + k); };
    for (; c + 4 * kStep <= reach; c += 4 * kStep) {
      PoolVectors<Pooler, 4>(p, corner + c, patch, load, store);
    }
    for (; c + kStep <= reach; c += kStep) {
      PoolVectors<Pooler, 1>(p, corner + c, patch, load, store);
    }
    if (const int64_t left = p.channels - c; left > 0) {
      PoolVectors<Pooler, 1>(
          p, corner + c, patch, [&](const T* from) HWY_ATTR { return LoadPart(D(), from, left); },
          [&](hn::Vec<D> v, int64_t /*k*/) HWY_ATTR { StorePart(v, D(), out + c, left); });
    }
  }
}

template <typename T, typename MeanPooler = IntegerMeanPooler<T>>
void PoolRowOf(const Pooling& p, const void* image, int64_t row, void* out) {
  if (p.kind == PoolKind::kMax) return PoolRowWith<MaxPooler<T>>(p, image, row, out);
  PoolRowWith<MeanPooler>(p, image, row, out);
}

}  // namespace

void PoolOneRow(const Pooling& p, const void* image, int64_t row, void* out) {
  if (p.type == DType::kInt8) return PoolRowOf<int8_t>(p, image, row, out);
  if (p.type == DType::kUint8) return PoolRowOf<uint8_t>(p, image, row, out);
  if (p.type == DType::kInt16) return PoolRowOf<int16_t>(p, image, row, out);
  if (p.kind == PoolKind::kRootMeanSquare) {
    return PoolRowWith<FloatMeanPooler<true>>(p, image, row, out);
  }
  PoolRowOf<float, FloatMeanPooler<false>>(p, image, row, out);
}

void PoolOneRowWithPlaces(const Pooling& p, const float* image, int64_t row, float* out,
                          float* places) {
  const Covered ys(p.y, row);
  for (int64_t column = 0; column < p.x.output; ++column, out += p.channels, places += p.channels) {
    const Covered xs(p.x, column);
    ForEachVector(p.channels, [&](int64_t c, auto length) HWY_ATTR {
      VF32 best = Splat(std::numeric_limits<float>::lowest());
      VF32 place = Splat(0);
      for (int64_t y = ys.begin; y < ys.end; ++y) {
        const int64_t origin =
            (y - row * p.y.stride + p.y.pad) * p.x.taps - column * p.x.stride + p.x.pad;
        for (int64_t x = xs.begin; x < xs.end; ++x) {
          const VF32 value = LoadLanes(image + (y * p.x.input + x) * p.channels + c, length);
          place = hn::IfThenElse(hn::Gt(value, best), Splat(static_cast<float>(origin + x)), place);
          best = Larger(value, best);
        }
      }
      StoreLanes(ClampKeepingNan(best, Splat(p.low), Splat(p.high)), out + c, length);
      StoreLanes(hn::Add(place, Splat(0.1F)), places + c, length);
    });
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(PoolOneRow);
HWY_EXPORT(PoolOneRowWithPlaces);

void PoolRow(const Pooling& pooling, const void* image, int64_t row, void* out) {
  HWY_DYNAMIC_DISPATCH(PoolOneRow)(pooling, image, row, out);
}

void PoolRowWithPlaces(const Pooling& pooling, const float* image, int64_t row, float* out,
                       float* places) {
  HWY_DYNAMIC_DISPATCH(PoolOneRowWithPlaces)(pooling, image, row, out, places);
}

}  // namespace tflserve
#endif
