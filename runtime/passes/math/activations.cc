// Converters spell these functions in many ways, and erf only ever as some approximation. So a
// curve is recognized by its values at many probes. That says something of the values in between
// only if the curve has no means to bend there: it must be a polynomial of low degree in no more
// other functions than the known one needs for itself.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/kernels/unary.h"
#include "runtime/ops/math/fused.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/math/curve.h"
#include "runtime/passes/math/math_fusions.h"
#include "runtime/passes/math/row_statistics.h"

namespace tflserve {
namespace {

// What a curve may do besides adding and multiplying, a bit for each kind.
using Bends = uint32_t;
constexpr Bends kSigmoid = 1 << 0;  // LOGISTIC or TANH.
constexpr Bends kExp = 1 << 1;
constexpr Bends kDivision = 1 << 2;
constexpr Bends kLowerBound = 1 << 3;
constexpr Bends kUpperBound = 1 << 4;
constexpr Bends kAbs = 1 << 5;
constexpr Bends kSign = 1 << 6;
constexpr Bends kOther = 1 << 7;
constexpr Bends kClamp = kLowerBound | kUpperBound;

// Enough for the numerator of a fraction that stands in for erf.
constexpr int kHighestDegree = 16;

struct Spelling {
  Unary function;
  Bends bends;  // Each at most once.
};

constexpr Spelling kSpellings[] = {
    {Unary::kSwish, kSigmoid},          {Unary::kSwish, kExp | kDivision},
    {Unary::kHardSwish, kClamp},        {Unary::kGelu, kSigmoid},
    {Unary::kGelu, kClamp | kDivision}, {Unary::kGelu, kAbs | kSign | kExp | kDivision},
    {Unary::kGeluByTanh, kSigmoid},     {Unary::kGeluByTanh, kExp | kDivision},
};

// As a share of the input. Rounding stays below it; the two forms of GELU are 200 times as far
// apart.
constexpr float kTolerance = 1e-6F;

// Close together where the functions bend, and then ever wider apart, in both directions.
const std::vector<float>& Probes() {
  static const std::vector<float> probes = [] {
    std::vector<float> all = {0};
    const auto add = [&](float x) { all.insert(all.end(), {x, -x}); };
    for (int exponent = -40; exponent < -7; ++exponent) add(std::ldexp(1.0F, exponent));
    for (int step = 1; step < 1024; ++step) add(static_cast<float>(step) / 100);
    for (int step = 0; step < 256; ++step) add(10 * std::pow(1.1F, static_cast<float>(step)));
    for (int exponent = 39; exponent <= 120; ++exponent) add(std::ldexp(1.0F, exponent));
    return all;
  }();
  return probes;
}

Bends BendsOfActivation(const Node& node) {
  const auto is = [&](Activation kind) {
    return node.options.Int("activation") == static_cast<int>(kind);
  };
  if (is(Activation::kNone)) return 0;
  if (is(Activation::kRelu)) return kLowerBound;
  return is(Activation::kRelu6) || is(Activation::kReluN1To1) ? kClamp : kOther;
}

Bends BendsOfFunction(const Node& node) {
  if (IsAny(node, {"LOGISTIC", "TANH"})) return kSigmoid;
  if (Is(node, "EXP")) return kExp;
  if (Is(node, "DIV")) return kDivision;
  if (IsAny(node, {"RELU", "MAXIMUM"})) return kLowerBound;
  if (Is(node, "MINIMUM")) return kUpperBound;
  if (IsAny(node, {"RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"})) return kClamp;
  if (Is(node, "ABS")) return kAbs;
  return Is(node, "SIGN") ? kSign : kOther;
}

// The degree of a node's result, given those of its first and last inputs. Absent if it is not a
// polynomial of them.
std::optional<int> DegreeOf(const Editor& edit, const Node& node, int first, int last) {
  if (IsAny(node, {"ADD", "SUB", "NEG"})) return std::max(first, last);
  if (IsAny(node, {"MUL", "SQUARE"})) return first + last;
  if (Is(node, "DIV") && last == 0) return first;
  if (!Is(node, "POW")) return std::nullopt;
  const float exponent = SingleFloat(edit, node.inputs[1]).value_or(0);
  if (exponent < 1 || exponent > kHighestDegree || exponent != std::floor(exponent)) {
    return std::nullopt;
  }
  return first * static_cast<int>(exponent);
}

// Absent if the curve has one kind twice, is of too high a degree, or is not all of floats.
std::optional<Bends> BendsOf(const Editor& edit, const Curve& curve) {
  // In the input and the results of bends. Constants have 0.
  absl::flat_hash_map<int, int> degrees = {{curve.input, 1}};
  Bends all = 0;
  for (auto n = curve.nodes.rbegin(); n != curve.nodes.rend(); ++n) {
    const Node& node = edit.node(*n);
    const int first = degrees[node.inputs.front()];
    const int last = degrees[node.inputs.back()];
    const std::optional<int> degree = DegreeOf(edit, node, first, last);
    for (const Bends bends : {degree ? 0 : BendsOfFunction(node), BendsOfActivation(node)}) {
      if ((all & bends) != 0) return std::nullopt;
      all |= bends;
    }
    if (degree > kHighestDegree || !ReadsOnlyFloats(edit, node)) return std::nullopt;
    degrees[node.outputs[0]] = degree.value_or(1);
  }
  return all;
}

bool Matches(const float* values, Unary function) {
  const std::vector<float>& probes = Probes();
  std::vector<float> expected(probes.size());
  ApplyUnary(function, probes.data(), expected.data(), std::ssize(probes));
  for (size_t i = 0; i < probes.size(); ++i) {
    if (!(std::abs(values[i] - expected[i]) <= kTolerance * std::abs(probes[i]))) return false;
  }
  return true;
}

std::optional<Unary> Recognize(const Editor& edit, const Curve& curve) {
  const std::optional<Bends> bends = BendsOf(edit, curve);
  const auto allows = [&](const Spelling& spelling) {
    return bends && (*bends & ~spelling.bends) == 0;
  };
  if (!IsFloat(edit, curve.output) || std::ranges::none_of(kSpellings, allows)) return std::nullopt;
  const std::optional<Tensor> values = Tabulate(edit, curve, Bytes::Of(Probes()));
  if (!values) return std::nullopt;
  for (const Spelling& spelling : kSpellings) {
    if (allows(spelling) && Matches(values->data.as<float>(), spelling.function)) {
      return spelling.function;
    }
  }
  return std::nullopt;
}

Node NodeFor(Unary function, const Curve& curve) {
  Node node{.op = "GELU", .inputs = {curve.input}, .outputs = {curve.output}};
  if (function == Unary::kGeluByTanh) {
    node.options.SetInt("approximate", 1);
  } else if (function == Unary::kHardSwish) {
    node.op = "HARD_SWISH";
  } else if (function == Unary::kSwish) {
    node.op = kSwishOp;
    node.origin = Origin::kFused;
  }
  return node;
}

}  // namespace

void FuseActivations(Editor& edit) {
  edit.Each({"MUL", "DIV", "ADD", "SUB"}, [&](int n) {
    // Each of them is x times a function of x, so it starts where two paths part.
    std::optional<Curve> found;
    ForEachCurve(edit, n, [&](const Curve& curve) {
      if (curve.input_reads > 1 && curve.nodes.size() > 1) found = curve;
      return !found;
    });
    if (const auto function = found ? Recognize(edit, *found) : std::nullopt) {
      edit.Rewrite(n, NodeFor(*function, *found));
    }
  });
}

}  // namespace tflserve
