#include "runtime/passes/math/row_statistics.h"

#include <bit>
#include <cmath>

#include "runtime/passes/edit/families.h"
#include "runtime/passes/facts/rules.h"

namespace tflserve {
namespace {

struct WithNumber {
  int tensor;
  float number;
};

// If `t` is `op` of a tensor and a number, which unless `commutes` comes second.
std::optional<WithNumber> AsOpWithNumber(const Editor& edit, int t, std::string_view op,
                                         bool commutes = true) {
  const Node* node = FloatProducer(edit, t, op);
  for (int k = 1; node != nullptr && k >= (commutes ? 0 : 1); --k) {
    if (const auto number = SingleFloat(edit, node->inputs[k])) {
      return WithNumber{node->inputs[1 - k], *number};
    }
  }
  return std::nullopt;
}

// If `t` is the square of a tensor, that tensor.
int RootOfSquare(const Editor& edit, int t) {
  if (const Node* square = FloatProducer(edit, t, "SQUARE")) return square->inputs[0];
  const Node* product = FloatProducer(edit, t, "MUL");
  if (product != nullptr && product->inputs[0] == product->inputs[1]) return product->inputs[0];
  const std::optional<WithNumber> power = AsOpWithNumber(edit, t, "POW", /*commutes=*/false);
  return power && power->number == 2 && edit.SameShape(power->tensor, t) ? power->tensor : kAbsent;
}

// If `difference` is of a tensor and the means of its rows, in either order, those rows.
std::optional<Rows> AsDeviations(const Editor& edit, const Node* difference, uint32_t axes) {
  for (int k = 0; difference != nullptr && k < 2; ++k) {
    const Rows rows{difference->inputs[k], axes};
    const int means = difference->inputs[1 - k];
    if (AsRowMeans(edit, means) == rows && HasOneValuePerRow(edit, means, rows)) return rows;
  }
  return std::nullopt;
}

// mean(x^2) or mean((x - mean(x))^2)
std::optional<Spread> AsMeanOfSquares(const Editor& edit, int t) {
  const std::optional<Rows> squares = AsRowMeans(edit, t);
  if (!squares) return std::nullopt;
  const int root = RootOfSquare(edit, squares->tensor);
  const Node* difference = root == kAbsent
                               ? FloatProducer(edit, squares->tensor, "SQUARED_DIFFERENCE")
                               : FloatProducer(edit, root, "SUB");
  if (const auto rows = AsDeviations(edit, difference, squares->axes)) return Spread{*rows, true};
  if (root == kAbsent) return std::nullopt;
  return Spread{{root, squares->axes}, false};
}

// mean(x^2) - mean(x)^2, perhaps kept from falling below 0.
std::optional<Spread> AsDifferenceOfMoments(const Editor& edit, int t) {
  if (const auto floor = AsOpWithNumber(edit, t, "MAXIMUM"); floor && floor->number == 0) {
    t = floor->tensor;
  } else if (const Node* relu = FloatProducer(edit, t, "RELU")) {
    t = relu->inputs[0];
  }
  const Node* difference = edit.ProducedBy(t, "SUB");
  if (difference == nullptr || !edit.SameShape(difference->inputs[0], difference->inputs[1]) ||
      difference->options.Int("activation") > static_cast<int>(Activation::kRelu)) {
    return std::nullopt;
  }
  const std::optional<Spread> second = AsMeanOfSquares(edit, difference->inputs[0]);
  const int first = RootOfSquare(edit, difference->inputs[1]);
  if (!second || second->centered || first == kAbsent || AsRowMeans(edit, first) != second->rows) {
    return std::nullopt;
  }
  return Spread{second->rows, true};
}

}  // namespace

std::optional<Rows> RowsOf(const Editor& edit, const Node* reduction) {
  if (reduction == nullptr) return std::nullopt;
  const Facts& input = edit.facts(reduction->inputs[0]);
  const std::optional<std::vector<int64_t>> axes = edit.facts(reduction->inputs[1]).Ints();
  if (!axes || input.rank() < 1) return std::nullopt;
  uint32_t reduced = 0;
  for (const int64_t named : *axes) {
    const std::optional<int> axis = AxisOf(named, input.rank());
    if (!axis) return std::nullopt;
    if (input.Size(*axis) != 1) reduced |= 1U << *axis;
  }
  return reduced != 0 ? std::optional(Rows{reduction->inputs[0], reduced}) : std::nullopt;
}

std::optional<int> FirstRowAxis(const Editor& edit, Rows rows) {
  const Facts& facts = edit.facts(rows.tensor);
  const int first = std::countr_zero(rows.axes);
  for (int axis = first; axis < facts.rank(); ++axis) {
    if (!rows.Along(axis) && facts.Size(axis) != 1) return std::nullopt;
  }
  return first;
}

std::optional<Rows> AsRowMeans(const Editor& edit, int t) {
  t = BeforeReshape(edit, t);
  if (const Node* mean = FloatProducer(edit, t, "MEAN")) return RowsOf(edit, mean);

  std::optional<WithNumber> scaled = AsOpWithNumber(edit, t, "MUL");
  if (const auto divided = AsOpWithNumber(edit, t, "DIV", /*commutes=*/false)) {
    scaled = WithNumber{divided->tensor, 1 / divided->number};
  }
  if (!scaled) return std::nullopt;
  const auto rows = RowsOf(edit, FloatProducer(edit, BeforeReshape(edit, scaled->tensor), "SUM"));
  if (!rows) return std::nullopt;
  const Facts& facts = edit.facts(rows->tensor);
  double share = scaled->number;
  for (int axis = 0; axis < facts.rank(); ++axis) {
    if (rows->Along(axis)) share *= static_cast<double>(std::max<int64_t>(facts.Size(axis), 0));
  }
  return std::abs(share - 1) < 2e-7 ? rows : std::nullopt;
}

std::optional<Spread> AsRowSpreads(const Editor& edit, int t) {
  t = BeforeReshape(edit, t);
  const WithNumber sum = AsOpWithNumber(edit, t, "ADD").value_or(WithNumber{t, 0});
  std::optional<Spread> spread = AsMeanOfSquares(edit, sum.tensor);
  if (!spread) spread = AsDifferenceOfMoments(edit, BeforeReshape(edit, sum.tensor));
  if (spread) spread->epsilon = sum.number;
  return spread;
}

bool HasOneValuePerRow(const Editor& edit, int t, Rows rows) {
  if (!edit.facts(t).dims || !edit.facts(rows.tensor).dims) return false;
  Dims expected = *edit.facts(rows.tensor).dims;
  for (int axis = 0; axis < std::ssize(expected); ++axis) {
    if (rows.Along(axis)) expected[axis] = 1;
  }
  Dims found = *edit.facts(t).dims;
  if (found.size() < expected.size()) {
    found.insert(found.begin(), expected.size() - found.size(), 1);
  }
  return found == expected;
}

const Node* FloatProducer(const Editor& edit, int t, std::string_view op) {
  const Node* node = edit.ProducedBy(t, op);
  return node != nullptr && !HasActivation(*node) && IsFloat(edit, t) &&
                 IsFloat(edit, node->inputs[0])
             ? node
             : nullptr;
}

std::optional<float> SingleFloat(const Editor& edit, int t) {
  const Tensor* constant = edit.Constant(t);
  if (constant == nullptr || constant->type != DType::kFloat32 || constant->shape.Count() != 1) {
    return std::nullopt;
  }
  return *constant->data.as<float>();
}

}  // namespace tflserve
