// Finds what ops/products/attention.cc runs.
#include <algorithm>
#include <cmath>

#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/outline.h"
#include "runtime/passes/products/product_fusions.h"

namespace tflserve {
namespace {

// The converter writes a product of two matrices, the second one transposed, this way.
bool IsMatrixProduct(const Editor& edit, const Node& node) {
  if (!Is(node, "FULLY_CONNECTED") || InputOf(node, 2) != kAbsent || node.outputs.size() != 1 ||
      HasActivation(node) || node.options.Flag("shuffled")) {
    return false;
  }
  const Facts& left = edit.facts(node.inputs[0]);
  const Facts& right = edit.facts(node.inputs[1]);
  return left.rank() == 2 && right.rank() == 2 && left.dims->back() == right.dims->back();
}

// A float32 product of two tensors that are computed, the first of them not transposed.
bool IsPlainProduct(const Editor& edit, int n) {
  if (n == kAbsent || !edit.pure(n)) return false;
  const Node& node = edit.node(n);
  const auto is_computed = [&](int t) { return IsFloat(edit, t) && !edit.tensor(t).constant(); };
  return ((Is(node, "BATCH_MATMUL") && !node.options.Flag("adj_x")) ||
          IsMatrixProduct(edit, node)) &&
         is_computed(node.inputs[0]) && is_computed(node.inputs[1]) && is_computed(node.outputs[0]);
}

int64_t TransposesRight(const Node& node) {
  return Is(node, "FULLY_CONNECTED") ? 1 : node.options.Int("adj_y");
}

class Matcher {
 public:
  explicit Matcher(Editor& edit) : edit_(edit) {}

  void Fuse(int scores) {
    if (!IsPlainProduct(edit_, scores)) return;
    members_ = {scores};
    const float scale = TakeScale();
    const int mask = TakeMask();
    const int softmax = Next("SOFTMAX");
    if (softmax == kAbsent) return;
    const float beta = edit_.node(softmax).options.Float("beta");
    members_.push_back(softmax);
    PostponeReshape();
    const int mix = edit_.SoleReader(result());
    if (!IsPlainProduct(edit_, mix) || edit_.node(mix).inputs[0] != result() ||
        !(scale * beta > 0)) {
      return;
    }
    members_.push_back(mix);

    Options options;
    options.SetFloat("scale", scale).SetFloat("beta", beta);
    options.SetInt("adj_keys", TransposesRight(edit_.node(scores)));
    options.SetInt("adj_values", TransposesRight(edit_.node(mix)));
    // One tensor may have several roles, so the options say which input has which.
    std::vector<int> inputs;
    const auto name = [&](std::string_view role, int t) {
      if (!std::ranges::contains(inputs, t)) inputs.push_back(t);
      options.SetInt(role, std::ranges::find(inputs, t) - inputs.begin());
    };
    name("queries", edit_.node(scores).inputs[0]);
    name("keys", edit_.node(scores).inputs[1]);
    name("values", edit_.node(mix).inputs[1]);
    if (mask != kAbsent) name("mask", mask);
    Outline(edit_, members_, "ATTENTION", std::move(options), inputs);
  }

 private:
  int result() const { return edit_.node(members_.back()).outputs[0]; }

  int Next(std::string_view op) const {
    const int reader = edit_.SoleReader(result());
    return reader != kAbsent && Is(edit_.node(reader), op) && !HasActivation(edit_.node(reader))
               ? reader
               : kAbsent;
  }

  // PyTorch's converter drops leading ones between the softmax and the product. They are dropped
  // after the product instead.
  void PostponeReshape() {
    const int reshape = Next("RESHAPE");
    if (reshape == kAbsent) return;
    const int flat = edit_.node(reshape).outputs[0];
    const int mix = edit_.SoleReader(flat);
    if (!IsPlainProduct(edit_, mix) || !Is(edit_.node(mix), "BATCH_MATMUL")) return;
    const Node product = edit_.node(mix);
    const auto before = edit_.facts(result()).shape();
    const auto after = edit_.facts(flat).shape();
    const auto out = edit_.facts(product.outputs[0]).shape();
    if (product.inputs[0] != flat || !before || !after || !out ||
        *before != after->PaddedTo(before->rank())) {
      return;
    }
    const int mixed = edit_.AddOp(mix, product.op, {result(), product.inputs[1]},
                                  product.outputs[0], product.options);
    const int target = edit_.AddInts({out->rank()}, {out->begin(), out->end()});
    edit_.Rewrite(mix, {.op = "RESHAPE", .inputs = {mixed, target}, .outputs = product.outputs});
    edit_.Remove(reshape);
  }

  float TakeScale() {
    const int n = std::max(Next("MUL"), Next("DIV"));
    if (n == kAbsent) return 1;
    const bool divides = Is(edit_.node(n), "DIV");
    const Tensor* number =
        edit_.Constant(divides ? edit_.node(n).inputs[1] : OtherOperand(edit_.node(n), result()));
    if (number == nullptr || number->shape.Count() != 1 ||
        number->shape.rank() > std::max(edit_.facts(result()).rank(), 2) ||
        !std::isnormal(*number->data.as<float>())) {
      return 1;
    }
    members_.push_back(n);
    return divides ? 1 / *number->data.as<float>() : *number->data.as<float>();
  }

  int TakeMask() {
    const int n = Next("ADD");
    if (n == kAbsent) return kAbsent;
    const int mask = OtherOperand(edit_.node(n), result());
    members_.push_back(n);
    return mask;
  }

  Editor& edit_;
  std::vector<int> members_;
};

}  // namespace

void FuseAttention(Editor& edit) {
  edit.Each({"BATCH_MATMUL", "FULLY_CONNECTED"}, [&](int n) { Matcher(edit).Fuse(n); });
}

}  // namespace tflserve
