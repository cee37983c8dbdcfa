// Finds what ops/products/layer_spec.h reads.
#include <algorithm>

#include "runtime/ops/products/layer_chain.h"
#include "runtime/ops/products/layer_spec.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/outline.h"
#include "runtime/passes/products/product_fusions.h"

namespace tflserve {
namespace {

// A smaller image stays in the cache, and is no burden on the arena.
constexpr int64_t kLeastChainedBytes = int64_t{16} << 10;

bool IsConvolution(const Node& node) { return IsAny(node, {"CONV_2D", "DEPTHWISE_CONV_2D"}); }

class Matcher {
 public:
  explicit Matcher(Editor& edit) : edit_(edit) {}

  void Fuse(int first) {
    if (!HasConstantWeights(first) || !HasKnownGroups(first)) return;
    const int input = Take(first);
    int layer = first;
    for (int count = 1; count < LayerChain::kMaxLayers; ++count) {
      const size_t before = members_.size();
      TakeFunction();
      const int next = NextLayer(layer, count == 1);
      if (next == kAbsent) {
        members_.resize(before);
        break;
      }
      Take(layer = next);
    }
    std::vector<int> inputs = {input};
    if (const int addend = TakeAddend(layer); addend != kAbsent && addend != input) {
      inputs.push_back(addend);
    }
    TakeFunction();
    const bool is_convolution = IsConvolution(edit_.node(first));
    const bool sideways = is_convolution && IsOneColumn(input);
    if (members_.size() < 2 && !sideways) return;
    Outline(edit_, members_, is_convolution ? "CONV_LAYERS" : "DENSE_LAYER",
            Options().SetInt("sideways", sideways), inputs);
  }

 private:
  int result() const { return edit_.node(members_.back()).outputs[0]; }
  const Tensor& Weights(int n) const { return edit_.tensor(edit_.node(n).inputs[1]); }

  bool HasConstantWeights(int n) const {
    const Node& node = edit_.node(n);
    const int bias = InputOf(node, 2);
    return node.outputs.size() == 1 && edit_.Constant(node.inputs[1]) != nullptr &&
           (bias == kAbsent || edit_.Constant(bias) != nullptr) &&
           !edit_.tensor(node.inputs[0]).constant() &&
           (IsConvolution(node) ? Weights(n).shape.rank() == 4 : IsFloat(edit_, node.inputs[0]));
  }

  bool HasKnownGroups(int n) const {
    const int input = edit_.node(n).inputs[0];
    return !Is(edit_.node(n), "CONV_2D") || DeclaresChannels(edit_.tensor(input)) ||
           edit_.facts(input).Size(3) == Weights(n).shape[3];
  }

  // Whether node `pad` only puts zeros around the image that convolution `n` alone reads.
  bool PadsFor(int pad, int n) const {
    if (pad == kAbsent || !edit_.pure(pad) || !Is(edit_.node(pad), "PAD") ||
        !IsConvolution(edit_.node(n))) {
      return false;
    }
    const Node& node = edit_.node(pad);
    const Tensor* amounts = edit_.Constant(node.inputs[1]);
    const auto values = edit_.facts(node.inputs[1]).Ints();
    if (amounts == nullptr || !values || amounts->shape != Shape{4, 2} || node.inputs.size() != 2) {
      return false;
    }
    const std::vector<int64_t>& v = *values;
    return (v[0] | v[1] | v[6] | v[7]) == 0 && std::ranges::min(v) >= 0 &&
           std::ranges::max(v) <= 1024 && edit_.SoleReader(node.outputs[0]) == n &&
           edit_.node(n).inputs[0] == node.outputs[0] &&
           edit_.node(n).options.Int("padding") == static_cast<int>(Padding::kValid) &&
           !edit_.tensor(node.inputs[0]).constant() &&
           edit_.tensor(node.inputs[0]).quantization == edit_.tensor(node.outputs[0]).quantization;
  }

  // Whether the image and all the filters are one pixel wide, as in many models of audio.
  bool IsOneColumn(int input) const {
    return edit_.facts(input).rank() == 4 && edit_.facts(input).Size(2) == 1 &&
           std::ranges::all_of(members_, [&](int n) {
             return edit_.facts(edit_.node(n).outputs[0]).Size(2) == 1 &&
                    (!IsConvolution(edit_.node(n)) || Weights(n).shape[2] == 1);
           });
  }

  // Takes a layer and its padding, and returns the tensor that they read.
  int Take(int n) {
    const int pad = edit_.Producer(edit_.node(n).inputs[0]);
    const bool padded = PadsFor(pad, n);
    if (padded) members_.push_back(pad);
    members_.push_back(n);
    return edit_.node(padded ? pad : n).inputs[0];
  }

  void TakeFunction() {
    const int reader = edit_.SoleReader(result());
    if (reader != kAbsent && IsFloat(edit_, result()) &&
        IsFloat(edit_, edit_.node(reader).outputs[0]) && LayerFunctionOf(edit_.node(reader))) {
      members_.push_back(reader);
    }
  }

  int TakeAddend(int layer) {
    const Node& node = edit_.node(layer);
    const int add = edit_.SoleReader(result());
    if (add == kAbsent || !Is(edit_.node(add), "ADD") || !IsFloat(edit_, result()) ||
        HasActivation(node) || Is(node, "DEPTHWISE_CONV_2D")) {
      return kAbsent;
    }
    const int addend = OtherOperand(edit_.node(add), result());
    if (!edit_.SameShape(addend, result())) return kAbsent;
    members_.push_back(add);
    return addend;
  }

  // Whether it reads and writes the same kind of number as it is given: floats, or bytes.
  bool Streams(int n) const {
    const Node& node = edit_.node(n);
    const auto is_byte = [&](int t) { return BitWidth(edit_.tensor(t).type) == 8; };
    if (IsFloat(edit_, node.inputs[0])) {
      return IsFloat(edit_, node.inputs[1]) && IsFloat(edit_, node.outputs[0]);
    }
    return is_byte(node.inputs[0]) && BitWidth(Weights(n).type) <= 8 && is_byte(node.outputs[0]);
  }

  bool HasWindow(int n, int64_t size) const {
    const Options& options = edit_.node(n).options;
    return Weights(n).shape[1] == size && Weights(n).shape[2] == size &&
           options.Int("stride_h") == 1 && options.Int("stride_w") == 1;
  }

  // With a guess for each dimension that is open. The batch does not count.
  double ImageBytes(int t) const {
    double bytes = ByteWidth(edit_.tensor(t).type);
    for (const int axis : {1, 2, 3}) {
      const int64_t size = edit_.facts(t).Size(axis);
      bytes *= static_cast<double>(size < 0 ? 64 : size);
    }
    return bytes;
  }

  // The layer that should follow `layer` in a chain: depthwise and pointwise ones take turns.
  int NextLayer(int layer, bool is_first) const {
    if (!IsConvolution(edit_.node(layer)) || !Streams(layer)) return kAbsent;
    const bool after_depthwise = Is(edit_.node(layer), "DEPTHWISE_CONV_2D");
    // Alone, this one can use Winograd's method.
    if (is_first && !after_depthwise && IsFloat(edit_, result()) && HasWindow(layer, 3) &&
        Weights(layer).shape[3] >= 8) {
      return kAbsent;
    }

    int next = edit_.SoleReader(result());
    if (next != kAbsent && !after_depthwise && Is(edit_.node(next), "PAD")) {
      const int pad = next;
      next = edit_.SoleReader(edit_.node(pad).outputs[0]);
      if (next == kAbsent || !PadsFor(pad, next)) return kAbsent;
    }
    if (next == kAbsent ||
        !Is(edit_.node(next), after_depthwise ? "CONV_2D" : "DEPTHWISE_CONV_2D") ||
        !HasConstantWeights(next) || !Streams(next) || (after_depthwise && !HasWindow(next, 1)) ||
        Weights(next).shape[3] != Weights(layer).shape[after_depthwise ? 3 : 0]) {
      return kAbsent;
    }
    // A chain goes through all its weights for each strip, unless the image is a single one.
    const double pixel_bytes = Weights(next).shape[3] * ByteWidth(edit_.tensor(result()).type);
    const bool one_strip = ImageBytes(result()) <= kMaxMatmulRows * pixel_bytes;
    const double weights = one_strip ? 0 : Weights(layer).data.size() + Weights(next).data.size();
    return ImageBytes(result()) >= std::max<double>(kLeastChainedBytes, weights) ? next : kAbsent;
  }

  Editor& edit_;
  std::vector<int> members_;
};

}  // namespace

void FuseLayers(Editor& edit) {
  edit.Each({"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"},
            [&](int n) { Matcher(edit).Fuse(n); });
}

}  // namespace tflserve
