// Recognizing the statistics that a normalization takes of each row of a float32 tensor.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// A tensor seen as rows. A row is the values that one statistic is taken over.
struct Rows {
  int tensor = kAbsent;
  uint32_t axes = 0;  // A bit for each axis that a row extends along. None has size 1.

  bool Along(int axis) const { return (axes >> axis & 1) != 0; }
  bool operator==(const Rows&) const = default;
};

// If each row is all the axes from one on, and so is contiguous, that axis.
std::optional<int> FirstRowAxis(const Editor& edit, Rows rows);

// The mean square of each row, or if `centered` its variance, plus `epsilon`.
struct Spread {
  Rows rows;
  bool centered = false;
  float epsilon = 0;
};

// The rows that a reduction is over. `reduction` may be null.
std::optional<Rows> RowsOf(const Editor& edit, const Node* reduction);

// These two look through reshapes, so they tell the values of `t` and their order, not its shape.
std::optional<Rows> AsRowMeans(const Editor& edit, int t);
std::optional<Spread> AsRowSpreads(const Editor& edit, int t);

// Whether `t` has the shape of the tensor, but for 1s in place of each row.
bool HasOneValuePerRow(const Editor& edit, int t, Rows rows);

// The producer of `t`, if it is this float32 operator and has no activation.
const Node* FloatProducer(const Editor& edit, int t, std::string_view op);

// The value of a float32 constant with one element.
std::optional<float> SingleFloat(const Editor& edit, int t);

}  // namespace tflserve
