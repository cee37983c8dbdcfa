#include "runtime/kernels/recurrent.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/recurrent.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

HWY_INLINE VF32 Activate(Activation activation, VF32 x) {
  if (HWY_LIKELY(activation == Activation::kTanh)) return Tanh(x);
  switch (activation) {
    case Activation::kRelu:
      return ClampKeepingNan(x, Splat(0), Splat(INFINITY));
    case Activation::kReluN1To1:
      return ClampKeepingNan(x, Splat(-1), Splat(1));
    case Activation::kRelu6:
      return ClampKeepingNan(x, Splat(0), Splat(6));
    case Activation::kSignBit:
      return hn::IfThenElseZero(hn::Lt(hn::CopySignToAbs(Splat(1), x), Splat(0)), Splat(1));
    default:
      return x;
  }
}

// Gives a gate's values before its activation, a vector at a time.
class GateReader {
 public:
  HWY_INLINE GateReader(const Gate& gate, const float* cell, int64_t units)
      : gate_(gate), cell_(cell) {
    if (gate.gain != nullptr) Measure(units);
  }

  template <typename Length>
  HWY_INLINE VF32 Read(int64_t i, Length n) const {
    VF32 x = Sum(i, n);
    if (gate_.gain != nullptr) {
      x = hn::Mul(hn::Mul(hn::Sub(x, Splat(mean_)), Splat(scale_)), LoadLanes(gate_.gain + i, n));
    }
    return gate_.bias == nullptr ? x : hn::Add(x, LoadLanes(gate_.bias + i, n));
  }

 private:
  template <typename Length>
  HWY_INLINE VF32 Sum(int64_t i, Length n) const {
    VF32 x = LoadLanes(gate_.a + i, n);
    if (gate_.b != nullptr) x = hn::Add(x, LoadLanes(gate_.b + i, n));
    if (gate_.peephole == nullptr) return x;
    return hn::MulAdd(LoadLanes(gate_.peephole + i, n), LoadLanes(cell_ + i, n), x);
  }

  HWY_NOINLINE void Measure(int64_t units) {
    constexpr float kEpsilon = 1e-8F;
    VF32 sum = Splat(0);
    ForEachVector(units, [&](int64_t i, auto n) HWY_ATTR { sum = hn::Add(sum, Sum(i, n)); });
    mean_ = SumOf(sum) / static_cast<float>(units);
    VF32 squares = Splat(0);
    ForEachVector(units, [&](int64_t i, auto n) HWY_ATTR {
      const VF32 gap = FillBeyond(hn::Sub(Sum(i, n), Splat(mean_)), n, Splat(0));
      squares = hn::MulAdd(gap, gap, squares);
    });
    scale_ = 1 / std::sqrt(SumOf(squares) / static_cast<float>(units) + kEpsilon);
  }

  const Gate& gate_;
  const float* cell_;
  float mean_ = 0;
  float scale_ = 1;
};

}  // namespace

void StepLstm(const std::array<Gate, kGateCount>& gates, Activation activation, float clip,
              int64_t units, float* cell, float* hidden) {
  const bool coupled = gates[kInputGate].a == nullptr;
  const GateReader input(gates[coupled ? kForgetGate : kInputGate], cell, units);
  const GateReader forget(gates[kForgetGate], cell, units);
  const GateReader candidate(gates[kCellGate], cell, units);
  ForEachVector(units, [&](int64_t i, auto n) HWY_ATTR {
    const VF32 keep = Sigmoid(forget.Read(i, n));
    const VF32 admit = coupled ? hn::Sub(Splat(1), keep) : Sigmoid(input.Read(i, n));
    const VF32 news = hn::Mul(admit, Activate(activation, candidate.Read(i, n)));
    const VF32 next = hn::MulAdd(keep, LoadLanes(cell + i, n), news);
    StoreLanes(ClampKeepingNan(next, Splat(-clip), Splat(clip)), cell + i, n);
  });
  // The output gate peeps at the new cell.
  const GateReader output(gates[kOutputGate], cell, units);
  ForEachVector(units, [&](int64_t i, auto n) HWY_ATTR {
    const VF32 shown = Activate(activation, LoadLanes(cell + i, n));
    StoreLanes(hn::Mul(Sigmoid(output.Read(i, n)), shown), hidden + i, n);
  });
}

void ActivateGate(const Gate& gate, Activation activation, int64_t units, float* out) {
  const GateReader reader(gate, nullptr, units);
  ForEachVector(units, [&](int64_t i, auto n) HWY_ATTR {
    StoreLanes(Activate(activation, reader.Read(i, n)), out + i, n);
  });
}

// The compiler makes better use of each target's 64-bit lanes here than Highway's operations allow.
void Rescale(const Rescaling& rescaling, const int32_t* before, const int32_t* after,
             int32_t* __restrict values, int64_t count) {
  const auto [scale, low, high] = rescaling;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t sum = static_cast<uint32_t>(values[i]) + (before != nullptr ? before[i] : 0);
    const int64_t scaled =
        int64_t{scale(static_cast<int32_t>(sum))} + (after != nullptr ? after[i] : 0);
    values[i] = static_cast<int32_t>(std::clamp<int64_t>(scaled, low, high));
  }
}

void DotPairedRows(const float* a, const float* b, int64_t rows, int64_t length, float* out) {
  for (int64_t row = 0; row < rows; ++row, a += length, b += length) {
    VF32 sum = Splat(0);
    ForEachVector(length, [&](int64_t i, auto n) HWY_ATTR {
      sum = hn::MulAdd(LoadLanes(a + i, n), LoadLanes(b + i, n), sum);
    });
    out[row] = SumOf(sum);
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(StepLstm);
HWY_EXPORT(ActivateGate);
HWY_EXPORT(Rescale);
HWY_EXPORT(DotPairedRows);

void StepLstm(const std::array<Gate, kGateCount>& gates, Activation activation, float clip,
              int64_t units, float* cell, float* hidden) {
  HWY_DYNAMIC_DISPATCH(StepLstm)(gates, activation, clip, units, cell, hidden);
}

void ActivateGate(const Gate& gate, Activation activation, int64_t units, float* out) {
  HWY_DYNAMIC_DISPATCH(ActivateGate)(gate, activation, units, out);
}

void Rescale(const Rescaling& rescaling, const int32_t* before, const int32_t* after,
             int32_t* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Rescale)(rescaling, before, after, values, count);
}

void DotPairedRows(const float* a, const float* b, int64_t rows, int64_t length, float* out) {
  HWY_DYNAMIC_DISPATCH(DotPairedRows)(a, b, rows, length, out);
}

}  // namespace tflserve
#endif
