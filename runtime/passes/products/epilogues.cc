// What follows a product, and can be done by the product.
#include <algorithm>
#include <cmath>
#include <functional>

#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/products/products.h"

namespace tflserve {
namespace {

constexpr int kWeights = 1;
constexpr int kBias = 2;

// The pure node that produces `t` for one reader alone and has no activation; else kAbsent.
int PrivateProducer(const Editor& edit, int t) {
  const int n = edit.Producer(t);
  return n != kAbsent && edit.pure(n) && edit.Uses(t).size() == 1 &&
                 edit.node(n).outputs.size() == 1 && !HasActivation(edit.node(n))
             ? n
             : kAbsent;
}

// The same, looking through a reshape that keeps the channels as they are.
int PrivateSource(const Editor& edit, int t) {
  const int n = PrivateProducer(edit, t);
  if (n == kAbsent || !IsReshape(edit.node(n))) return n;
  const int in = edit.node(n).inputs[0];
  const bool same = edit.facts(t).Size(-1) > 0 &&
                    edit.facts(t).Size(-1) == edit.facts(in).Size(-1) &&
                    edit.tensor(t).quantization == edit.tensor(in).quantization;
  return same ? PrivateProducer(edit, in) : kAbsent;
}

void SetActivation(Editor& edit, int n, int64_t activation) {
  if (activation == 0) return;
  Node node = edit.node(n);
  node.options.SetInt("activation", activation);
  edit.Rewrite(n, std::move(node));
}

// A node with a float result, whose bias is absent or a constant with a number for each channel.
struct Product {
  int n;
  int64_t channels;

  static std::optional<Product> At(const Editor& edit, int n) {
    if (n == kAbsent) return std::nullopt;
    const Node& node = edit.node(n);
    if (!IsAny(node, {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}) ||
        !IsFloat(edit, node.outputs[0]) || edit.Constant(node.inputs[kWeights]) == nullptr ||
        edit.tensor(node.inputs[kWeights]).shape.Count() == 0) {
      return std::nullopt;
    }
    const Product product{n, edit.facts(node.outputs[0]).Size(-1)};
    const int given = InputOf(node, kBias);
    const Tensor* bias = edit.Constant(given);
    const bool bias_fits = given == kAbsent || (bias != nullptr && bias->type == DType::kFloat32 &&
                                                bias->shape == Shape{product.channels});
    return product.channels > 0 && bias_fits ? std::optional(product) : std::nullopt;
  }
};

// One finite number for each channel, if broadcasting `constant` against `other` comes to that.
std::optional<std::vector<float>> PerChannel(const Editor& edit, int constant, int other,
                                             int64_t channels) {
  const Tensor* tensor = edit.Constant(constant);
  if (tensor == nullptr || tensor->type != DType::kFloat32 ||
      tensor->shape.Count() != tensor->shape.Last() ||
      (tensor->shape.Count() != 1 && tensor->shape.Count() != channels) ||
      !BroadcastsInto(edit.facts(constant), edit.facts(other))) {
    return std::nullopt;
  }
  // Products may share their weights, but each gets a bias of its own.
  const int64_t bias_bytes = ByteSize(DType::kFloat32, channels);
  if (!edit.graph().allowances().derived_bytes.Spend(bias_bytes)) return std::nullopt;
  std::vector<float> values(channels);
  for (int64_t c = 0; c < channels; ++c) {
    values[c] = tensor->data.as<float>()[c % tensor->shape.Count()];
    if (!std::isfinite(values[c])) return std::nullopt;
  }
  return values;
}

template <typename Combine>
void UpdateBias(Editor& edit, const Product& product, std::vector<float> values, Combine combine) {
  Node node = edit.node(product.n);
  const Tensor* bias = edit.Constant(InputOf(node, kBias));
  for (int64_t c = 0; c < product.channels; ++c) {
    values[c] = combine(bias != nullptr ? bias->data.as<float>()[c] : 0.0F, values[c]);
  }
  node.inputs.resize(kBias + 1, kAbsent);
  node.inputs.back() = edit.AddFloats({product.channels}, values);
  edit.Rewrite(product.n, std::move(node));
}

// Weights that others read too are left alone, as scaling them would take a second copy.
bool Scale(Editor& edit, const Product& product, const std::vector<float>& factors) {
  const Node& node = edit.node(product.n);
  Tensor weights = edit.tensor(node.inputs[kWeights]);
  if (weights.type != DType::kFloat32 || !edit.Replaceable(node.inputs[kWeights]) ||
      !edit.graph().allowances().derived_bytes.Spend(std::ssize(weights.data.span()))) {
    return false;
  }
  const int64_t count = weights.shape.Count();
  const int64_t run = Is(node, "DEPTHWISE_CONV_2D") ? 1 : count / product.channels;
  const Bytes original = weights.data;
  weights.data = Bytes::Make<float>(count, [&](float* scaled) {
    for (int64_t start = 0; start < count; start += run) {
      const float factor = factors[start / run % product.channels];
      for (int64_t k = start; k < start + run; ++k) scaled[k] = original.as<float>()[k] * factor;
    }
  });
  edit.SetInput(product.n, kWeights, edit.AddTensor(std::move(weights)));
  UpdateBias(edit, product, factors, std::multiplies());
  return true;
}

// Folds the constant operand of `node` into the product behind its other operand, `t`.
bool FoldInto(Editor& edit, const Node& node, int t, int constant) {
  const std::optional<Product> product = Product::At(edit, PrivateSource(edit, t));
  auto values = product ? PerChannel(edit, constant, t, product->channels) : std::nullopt;
  if (!values) return false;
  if (Is(node, "MUL")) return Scale(edit, *product, *values);
  if (Is(node, "ADD")) {
    UpdateBias(edit, *product, *std::move(values), std::plus());
  } else {
    UpdateBias(edit, *product, *std::move(values), std::minus());
  }
  return true;
}

// (product + other) + constant, as residual blocks and recurrent cells have it.
bool FoldPastSum(Editor& edit, const Node& node, int sum, int constant) {
  return !Is(node, "MUL") && Is(edit.node(sum), "ADD") &&
         (FoldInto(edit, node, edit.node(sum).inputs[0], constant) ||
          FoldInto(edit, node, edit.node(sum).inputs[1], constant));
}

Activation ActivationOf(const Node& node) {
  return Is(node, "RELU")    ? Activation::kRelu
         : Is(node, "RELU6") ? Activation::kRelu6
                             : Activation::kReluN1To1;
}

}  // namespace

void FoldScaleAndShift(Editor& edit) {
  edit.Each({"ADD", "SUB", "MUL"}, [&](int n) {
    const Node& node = edit.node(n);
    const int side = edit.Constant(node.inputs[0]) != nullptr && !Is(node, "SUB") ? 1 : 0;
    const int t = node.inputs[side];
    const int constant = node.inputs[1 - side];
    const int source = PrivateSource(edit, t);
    // Operators differ in what they make of the options that are not clamps.
    const int64_t activation = node.options.Int("activation");
    if (source == kAbsent || activation < 0 || activation > static_cast<int>(Activation::kRelu6)) {
      return;
    }
    if (FoldInto(edit, node, t, constant) ||
        (source == edit.Producer(t) && FoldPastSum(edit, node, source, constant))) {
      SetActivation(edit, source, activation);
      edit.Replace(node.outputs[0], t);
    }
  });
}

void FoldActivations(Editor& edit) {
  edit.Each({"RELU", "RELU6", "RELU_N1_TO_1"}, [&](int n) {
    const Node& node = edit.node(n);
    const Tensor& in = edit.tensor(node.inputs[0]);
    const Tensor& out = edit.tensor(node.outputs[0]);
    const int source = PrivateSource(edit, node.inputs[0]);
    const bool quantized = ByteWidth(in.type) == 1 && in.quantization.scales.size() == 1;
    if (source == kAbsent || (in.type != DType::kFloat32 && !quantized) || in.type != out.type ||
        in.quantization != out.quantization ||
        !IsAny(edit.node(source),
               {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "SUB", "MUL"})) {
      return;
    }
    SetActivation(edit, source, static_cast<int>(ActivationOf(node)));
    edit.Replace(node.outputs[0], node.inputs[0]);
  });
}

}  // namespace tflserve
