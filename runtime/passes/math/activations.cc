// Converters spell these functions in many ways, and erf only ever as some approximation. So a
// curve is recognized by its values, and not by its operators.
#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/kernels/unary.h"
#include "runtime/ops/math/fused.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/math/curve.h"
#include "runtime/passes/math/math_fusions.h"

namespace tflserve {
namespace {

struct Known {
  Unary function;
  std::string_view op;
  Origin origin = Origin::kBuiltin;
};

constexpr Known kKnown[] = {
    {Unary::kSwish, kSwishOp, Origin::kFused},
    {Unary::kHardSwish, "HARD_SWISH"},
    {Unary::kGelu, "GELU"},
    {Unary::kGeluByTanh, "GELU"},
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
    return all;
  }();
  return probes;
}

// Steps and waves could hide between the probes, and so could the bends that large constants make.
bool IsSmooth(const Editor& edit, const Curve& curve) {
  constexpr float kLargestConstant = 1000;
  const auto is_tame = [&](int t) {
    const Tensor& tensor = edit.tensor(t);
    return tensor.type == DType::kFloat32 &&
           (!tensor.constant() || t == curve.input ||
            std::abs(*tensor.data.as<float>()) <= kLargestConstant);
  };
  return std::ranges::all_of(curve.nodes, [&](int n) {
    const Node& node = edit.node(n);
    return !IsAny(node, {"FLOOR", "CEIL", "ROUND", "FLOOR_DIV", "FLOOR_MOD", "SIN", "COS",
                         "FAKE_QUANT"}) &&
           std::ranges::all_of(node.inputs, is_tame) && is_tame(node.outputs[0]);
  });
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

const Known* Recognize(const Editor& edit, const Curve& curve) {
  if (!IsSmooth(edit, curve)) return nullptr;
  const std::optional<Tensor> values = Tabulate(edit, curve, Bytes::Of(Probes()));
  if (!values) return nullptr;
  for (const Known& known : kKnown) {
    if (Matches(values->data.as<float>(), known.function)) return &known;
  }
  return nullptr;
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
    const Known* known = found ? Recognize(edit, *found) : nullptr;
    if (known == nullptr) return;
    Node node{.op = std::string(known->op),
              .origin = known->origin,
              .inputs = {found->input},
              .outputs = {found->output}};
    if (known->function == Unary::kGeluByTanh) node.options.SetInt("approximate", 1);
    edit.Rewrite(n, std::move(node));
  });
}

}  // namespace tflserve
