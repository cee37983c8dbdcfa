// From the root of a row's spread, this follows the arithmetic forwards as algebra, until it has
// the form of a normalization. Converters differ in how they order the same sums and products.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "runtime/ops/math/fused.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/math/math_fusions.h"
#include "runtime/passes/math/row_statistics.h"

namespace tflserve {
namespace {

// Every known spelling is done within this many nodes.
constexpr size_t kMostNodes = 16;
constexpr int kDeepestNumerator = 3;
// Longer gains and biases are left to other nodes, which keeps this pass cheap.
constexpr int64_t kLongestRow = int64_t{1} << 16;

// A number for each column, or one for all.
using Columns = std::vector<float>;

template <typename Function>
Columns Zip(const Columns& a, const Columns& b, Function function) {
  Columns result(std::max(a.size(), b.size()));
  for (size_t i = 0; i < result.size(); ++i) result[i] = function(a[i % a.size()], b[i % b.size()]);
  return result;
}

bool AllAre(const Columns& columns, float value) {
  return std::ranges::all_of(columns, [&](float each) { return each == value; });
}

// (of_x * x + of_mean * mean(x)) * deviation^power * gain + bias. Where both `of_x` and `of_mean`
// are 0, the first factor is left out.
struct Form {
  int of_x = 0;
  int of_mean = 0;
  int power = 0;
  Columns gain = {1};
  Columns bias = {0};

  bool has_x() const { return of_x != 0 || of_mean != 0; }
  bool constant() const { return !has_x() && power == 0; }
};

std::optional<Form> Product(const Form& a, const Form& b) {
  if (a.constant() && !b.constant()) return Product(b, a);
  if ((a.has_x() && b.has_x()) || !AllAre(b.bias, 0) || (!b.constant() && !AllAre(a.bias, 0))) {
    return std::nullopt;
  }
  return Form{a.of_x + b.of_x, a.of_mean + b.of_mean, a.power + b.power,
              Zip(a.gain, b.gain, std::multiplies()),
              AllAre(a.bias, 0) ? a.bias : Zip(a.bias, b.gain, std::multiplies())};
}

std::optional<Form> Inverse(const Form& a) {
  if (a.has_x() || !AllAre(a.bias, 0)) return std::nullopt;
  return Form{.power = -a.power, .gain = Zip({1}, a.gain, std::divides())};
}

Form Negated(Form a) {
  a.of_x = -a.of_x;
  a.of_mean = -a.of_mean;
  if (!a.has_x()) a.gain = Zip({0}, a.gain, std::minus());
  a.bias = Zip({0}, a.bias, std::minus());
  return a;
}

std::optional<Form> Sum(Form a, const Form& b) {
  if (a.constant() && !b.constant()) return Sum(b, a);
  if (!a.has_x()) return std::nullopt;
  a.bias = Zip(a.bias, b.constant() ? b.gain : b.bias, std::plus());
  if (b.constant()) return a;
  if (!b.has_x() || a.power != b.power || a.gain != b.gain) return std::nullopt;
  a.of_x += b.of_x;
  a.of_mean += b.of_mean;
  return a.has_x() ? std::optional(a) : std::nullopt;
}

struct Normalization {
  Rows rows;
  int result;
};

// Keras 2 spells layer norm as batch norm, which comes with a transpose on either side.
std::optional<Normalization> AroundTransposes(const Editor& edit, Normalization inner) {
  const Node* before = edit.ProducedBy(inner.rows.tensor, "TRANSPOSE");
  const int reader = edit.SoleReader(inner.result);
  if (before == nullptr || reader == kAbsent || !Is(edit.node(reader), "TRANSPOSE")) {
    return std::nullopt;
  }
  const Node& after = edit.node(reader);
  const auto there = OrderOf(edit, *before);
  const auto back = OrderOf(edit, after);
  if (!there || !back || there->size() != back->size()) return std::nullopt;
  Normalization outer{{before->inputs[0]}, after.outputs[0]};
  for (int axis = 0; axis < std::ssize(*there); ++axis) {
    const int64_t source = (*there)[axis];
    if ((*back)[source] != axis) return std::nullopt;
    if (inner.rows.Along(axis)) outer.rows.axes |= 1U << source;
  }
  return outer.rows.axes != 0 ? std::optional(outer) : std::nullopt;
}

class NormFinder {
 public:
  NormFinder(Editor& edit, const Spread& spread) : edit_(edit), spread_(spread) {
    const std::optional<int> axis = FirstRowAxis(edit, spread.rows);
    if (!axis) return;
    const Dims& dims = *edit.facts(spread.rows.tensor).dims;
    row_shape_ = Facts{Dims(dims.begin() + *axis, dims.end())}.shape();
    if (row_shape_ && row_shape_->Count() > kLongestRow) row_shape_.reset();
  }

  // `root` is the deviation to the given power.
  void Fuse(int root, int power) {
    // The deviations may get the shape that lines them up with the rows only afterwards.
    if (const int n = edit_.SoleReader(root); n != kAbsent && IsReshape(edit_.node(n))) {
      root = edit_.node(n).outputs[0];
    }
    if (!HasOneValuePerRow(edit_, root, spread_.rows)) return;
    forms_[root] = {.power = power};
    std::vector<int> reached = {root};
    for (size_t k = 0; k < reached.size() && k < kMostNodes; ++k) {
      const std::span<const Editor::Use> uses = edit_.Uses(reached[k]);
      for (const Editor::Use& use : uses.first(std::min(uses.size(), kMostNodes))) {
        const int t = Follow(use.node);
        if (t == kAbsent) continue;
        if (IsNormalized(t) && Replace(Extended(t))) return;
        reached.push_back(t);
      }
    }
  }

 private:
  // The node's output, if that has a form which was not known before.
  int Follow(int n) {
    if (!edit_.pure(n) || edit_.node(n).outputs.size() != 1) return kAbsent;
    const int t = edit_.node(n).outputs[0];
    if (forms_.contains(t)) return kAbsent;
    std::optional<Form> form = FormOfResult(t, kDeepestNumerator);
    if (!form) return kAbsent;
    forms_[t] = *std::move(form);
    return t;
  }

  bool IsNormalized(int t) const {
    const Form& form = forms_.at(t);
    const bool subtracts_mean = spread_.centered && form.of_mean == -1;
    return form.of_x == 1 && (subtracts_mean || (form.of_mean == 0 && MayKeepMean(t))) &&
           form.power == -1 && edit_.SameShape(t, spread_.rows.tensor) &&
           (row_shape_.has_value() || (AllAre(form.gain, 1) && AllAre(form.bias, 0)));
  }

  // Some spellings scale x first, and subtract the scaled mean from that.
  bool MayKeepMean(int t) const {
    const int n = edit_.SoleReader(t);
    if (!spread_.centered || n == kAbsent || edit_.node(n).outputs.size() != 1) return true;
    const std::optional<Form> next = FormOfResult(edit_.node(n).outputs[0], kDeepestNumerator);
    return !next || next->of_mean == 0;
  }

  // Takes in the gain and the bias that follow.
  int Extended(int t) {
    for (size_t k = 0; k < kMostNodes && edit_.SoleReader(t) != kAbsent; ++k) {
      const int next = Follow(edit_.SoleReader(t));
      if (next == kAbsent || !IsNormalized(next)) break;
      t = next;
    }
    return t;
  }

  std::optional<Form> FormOf(int t, int depth) const {
    if (const auto known = forms_.find(t); known != forms_.end()) return known->second;
    if (t == spread_.rows.tensor) return Form{.of_x = 1};
    if (const Tensor* constant = edit_.Constant(t)) return FormOfConstant(*constant);
    if (const Node* fill = edit_.ProducedBy(t, "FILL")) {
      const std::optional<float> value = SingleFloat(edit_, fill->inputs[1]);
      return value ? std::optional(Form{.gain = {*value}}) : std::nullopt;
    }
    if (AsRowMeans(edit_, t) == spread_.rows && HasOneValuePerRow(edit_, t, spread_.rows)) {
      return Form{.of_mean = 1};
    }
    return depth > 0 ? FormOfResult(t, depth - 1) : std::nullopt;
  }

  std::optional<Form> FormOfConstant(const Tensor& constant) const {
    const int64_t count = constant.shape.Count();
    const auto* values = constant.data.as<float>();
    if (constant.type != DType::kFloat32 || count == 0 || count > kLongestRow) return std::nullopt;
    if (std::all_of(values, values + count, [&](float each) { return each == values[0]; })) {
      return Form{.gain = {values[0]}};
    }
    const int rank = edit_.facts(spread_.rows.tensor).rank();
    if (!row_shape_ || constant.shape.PaddedTo(rank) != row_shape_->PaddedTo(rank)) {
      return std::nullopt;
    }
    return Form{.gain = {values, values + count}};
  }

  std::optional<Form> FormOfResult(int t, int depth) const {
    const int n = edit_.Producer(t);
    if (n == kAbsent) return std::nullopt;
    const Node& node = edit_.node(n);
    if (!IsAny(node, {"NEG", "ADD", "SUB", "MUL", "DIV"}) ||
        FloatProducer(edit_, t, node.op) == nullptr) {
      return std::nullopt;
    }
    const std::optional<Form> a = FormOf(node.inputs.front(), depth);
    if (a && node.op == "NEG") return Negated(*a);
    std::optional<Form> b = a ? FormOf(node.inputs.back(), depth) : std::nullopt;
    if (b && node.op == "SUB") b = Negated(*b);
    if (b && node.op == "DIV") b = Inverse(*b);
    if (!b) return std::nullopt;
    return node.op == "ADD" || node.op == "SUB" ? Sum(*a, *b) : Product(*a, *b);
  }

  // kAbsent where all columns are `neutral`.
  int AddColumns(Columns columns, float neutral) {
    if (AllAre(columns, neutral)) return kAbsent;
    columns.resize(row_shape_->Count(), columns[0]);
    return edit_.AddFloats({std::ssize(columns)}, columns);
  }

  // Even a single number becomes one for each column.
  bool SpendOnColumns(const Form& form) {
    if (AllAre(form.gain, 1) && AllAre(form.bias, 0)) return true;
    const int64_t bytes = 2 * ByteSize(DType::kFloat32, row_shape_->Count());
    return edit_.graph().allowances().derived_bytes.Spend(bytes);
  }

  bool Replace(int t) {
    const Form& form = forms_.at(t);
    Normalization site{spread_.rows, t};
    if (!FirstRowAxis(edit_, site.rows)) site = AroundTransposes(edit_, site).value_or(site);
    const std::optional<int> axis = FirstRowAxis(edit_, site.rows);
    if (!axis || !SpendOnColumns(form)) return false;
    Node node{.op = std::string(kLayerNormOp),
              .origin = Origin::kFused,
              .inputs = {site.rows.tensor, AddColumns(form.gain, 1), AddColumns(form.bias, 0)},
              .outputs = {site.result}};
    node.options.SetInt("axis", *axis)
        .SetInt("centered", spread_.centered)
        .SetInt("keeps_mean", form.of_mean == 0)
        .SetFloat("epsilon", spread_.epsilon);
    edit_.Rewrite(edit_.Producer(site.result), std::move(node));
    return true;
  }

  Editor& edit_;
  Spread spread_;
  // If rows are contiguous, and known to be short enough for a gain.
  std::optional<Shape> row_shape_;
  absl::flat_hash_map<int, Form> forms_;
};

// 1 if the node takes a square root, -1 if its reciprocal, and else 0.
int PowerOfRoot(const Editor& edit, const Node& node) {
  if (node.op != "POW") return node.op == "SQRT" ? 1 : -1;
  const float exponent = SingleFloat(edit, node.inputs[1]).value_or(0);
  return exponent == 0.5F ? 1 : exponent == -0.5F ? -1 : 0;
}

}  // namespace

void FuseLayerNorms(Editor& edit) {
  edit.Each({"RSQRT", "SQRT", "POW"}, [&](int n) {
    const Node& root = edit.node(n);
    const int power = PowerOfRoot(edit, root);
    const std::optional<Spread> spread = AsRowSpreads(edit, root.inputs[0]);
    if (power != 0 && spread) NormFinder(edit, *spread).Fuse(root.outputs[0], power);
  });
}

}  // namespace tflserve
