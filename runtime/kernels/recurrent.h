// What a recurrent cell does between its matrix products, for one row of a batch.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/graph/options.h"
#include "runtime/kernels/fixed_point.h"

namespace tflserve {

// A gate's value before its activation is `a + b + peephole * cell`; if it has a `gain`, that is
// normalized over the units and multiplied by the gain; then `bias` is added. Each has one value
// for each unit. Only `a` is always there; the rest may be null.
struct Gate {
  const float* a = nullptr;
  const float* b = nullptr;
  const float* peephole = nullptr;
  const float* gain = nullptr;
  const float* bias = nullptr;
};

// The order of an LSTM's gates.
enum GateIndex : uint8_t { kInputGate, kForgetGate, kCellGate, kOutputGate };
inline constexpr int kGateCount = 4;

// Updates `cell`, keeping it within `clip` of zero, and writes `hidden`. If the input gate has no
// `a`, it is one less the forget gate.
void StepLstm(const std::array<Gate, kGateCount>& gates, Activation activation, float clip,
              int64_t units, float* cell, float* hidden);

// The activation of a gate that has no peephole and no gain. `out` may be its `a`.
void ActivateGate(const Gate& gate, Activation activation, int64_t units, float* out);

struct Rescaling {
  Multiplier scale;
  int32_t low = INT16_MIN;
  int32_t high = INT16_MAX;
};

// values = scale(values + before) + after, brought within `low` and `high`. `before` and `after`
// may be null.
void Rescale(const Rescaling& rescaling, const int32_t* before, const int32_t* after,
             int32_t* values, int64_t count);

// The dot product of each row of `a` with the same row of `b`.
void DotPairedRows(const float* a, const float* b, int64_t rows, int64_t length, float* out);

}  // namespace tflserve
