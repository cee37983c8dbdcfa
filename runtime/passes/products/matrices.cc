// Choosing the form of a matrix product.
#include <algorithm>
#include <map>

#include "runtime/ops/op.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/products/products.h"

namespace tflserve {
namespace {

// Above this, starting a product costs nothing beside reading its weights.
constexpr int64_t kMostSiblingElements = 16 << 10;

bool SwapsLastTwoAxes(const Editor& edit, const Node& transpose) {
  auto order = OrderOf(edit, transpose);
  if (!order || order->size() < 2) return false;
  std::swap(order->back(), order->end()[-2]);
  return std::ranges::is_sorted(*order);
}

void AbsorbTranspose(Editor& edit, int n, int k, std::string_view flag) {
  const int t = edit.node(n).inputs[k];
  const Node* transpose = edit.ProducedBy(t, "TRANSPOSE");
  if (transpose == nullptr || !SwapsLastTwoAxes(edit, *transpose) || IsHybrid(edit, edit.node(n)) ||
      edit.tensor(t).quantization != edit.tensor(transpose->inputs[0]).quantization ||
      edit.tensor(t).quantization.scales.size() > 1) {
    return;
  }
  Node node = edit.node(n);
  node.inputs[k] = transpose->inputs[0];
  node.options.SetInt(flag, node.options.Flag(flag) ? 0 : 1);
  edit.Rewrite(n, std::move(node));
}

// Whether FULLY_CONNECTED takes these types and gives the same result.
bool HasPackedForm(const Editor& edit, const Node& node, int unit_axis) {
  const DType type = edit.tensor(node.inputs[0]).type;
  const Tensor& matrix = edit.tensor(node.inputs[1]);
  const Quantization& q = matrix.quantization;
  if (edit.tensor(node.outputs[0]).type != type) return false;
  if (matrix.type == DType::kFloat32) return type == DType::kFloat32 && q.empty();
  return matrix.type == DType::kInt8 && (type == DType::kFloat32 || type == DType::kInt8) &&
         !q.scales.empty() && (q.scales.size() == 1 || q.axis == unit_axis) &&
         std::ranges::count(q.zero_points, 0) == std::ssize(q.zero_points);
}

template <typename T>
Bytes Transposed(const Bytes& data, int64_t rows, int64_t columns) {
  return Bytes::Make<T>(rows * columns, [&](T* out) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        out[column * rows + row] = data.as<T>()[row * columns + column];
      }
    }
  });
}

void UseFullyConnected(Editor& edit, int n) {
  const Node& node = edit.node(n);
  const Facts& in = edit.facts(node.inputs[0]);
  const Tensor* matrix = edit.Constant(node.inputs[1]);
  if (matrix == nullptr || node.options.Flag("adj_x")) return;
  const int rank = matrix->shape.rank();
  if (rank < 2 || rank > in.rank() || matrix->shape.Count(0, rank - 2) != 1) return;
  const bool transposed = node.options.Flag("adj_y");
  const int64_t units = matrix->shape[rank - (transposed ? 2 : 1)];
  const int64_t depth = matrix->shape[rank - (transposed ? 1 : 2)];
  if (units * depth == 0 || in.Size(-1) != depth ||
      !HasPackedForm(edit, node, rank - (transposed ? 2 : 1))) {
    return;
  }
  Tensor weights = *matrix;
  weights.shape = {units, depth};
  weights.quantization.axis = 0;
  if (!transposed) {
    if (!edit.Replaceable(node.inputs[1]) ||
        !edit.graph().allowances().derived_bytes.Spend(std::ssize(matrix->data.span()))) {
      return;
    }
    weights.data = matrix->type == DType::kFloat32 ? Transposed<float>(matrix->data, depth, units)
                                                   : Transposed<int8_t>(matrix->data, depth, units);
  }
  edit.Rewrite(
      n,
      {.op = "FULLY_CONNECTED",
       .version = kFirstVersionWithKeepDims,
       .inputs = {node.inputs[0], edit.AddTensor(std::move(weights)), kAbsent},
       .outputs = node.outputs,
       .options =
           Options().SetInt("keep_dims", 1).SetInt("asymmetric", node.options.Int("asymmetric"))});
}

// A constant matrix times a computed column is that column, as a row, through the matrix as
// weights.
void PackLeftMatrix(Editor& edit, int n) {
  const Node& node = edit.node(n);
  const Tensor* matrix = edit.Constant(node.inputs[0]);
  const int column = node.inputs[1];
  const int result = node.outputs[0];
  if (matrix == nullptr || matrix->shape.rank() != 2 || matrix->shape.Count() == 0 ||
      edit.tensor(column).constant() || InputOf(node, 2) != kAbsent || node.outputs.size() != 1 ||
      !ReadsOnlyFloats(edit, node) || !IsFloat(edit, result) || node.options.Flag("adj_x") ||
      node.options.Flag("shuffled")) {
    return;
  }
  const int64_t units = matrix->shape[0];
  const int64_t depth = matrix->shape[1];
  const bool is_row = Is(node, "FULLY_CONNECTED") || node.options.Flag("adj_y");
  if (edit.facts(column).shape() != (is_row ? Shape{1, depth} : Shape{depth, 1})) return;
  const int row = AddReshape(edit, n, column, {1, depth});
  const int product = edit.AddOp(n, "FULLY_CONNECTED", {row, node.inputs[0], kAbsent}, result,
                                 Options().SetInt("activation", node.options.Int("activation")));
  edit.Replace(result, AddReshape(edit, n, product, {units, 1}));
}

bool IsSmallSingleRow(const Editor& edit, const Node& node) {
  const Facts& in = edit.facts(node.inputs[0]);
  const std::optional<Shape> shape = in.shape();
  return shape && shape->rank() == 2 && (*shape)[0] == 1 && MultipliesLastAxis(edit, node, in) &&
         ReadsOnlyFloats(edit, node) && IsFloat(edit, node.outputs[0]) &&
         edit.Replaceable(node.inputs[1]) &&
         edit.tensor(node.inputs[1]).shape.Count() <= kMostSiblingElements;
}

// `siblings` are in execution order, and the first makes room for all.
void MergeProducts(Editor& edit, const std::vector<int>& siblings) {
  Node merged = edit.node(siblings[0]);
  Node split{.op = "SPLIT_V", .options = Options().SetInt("count", std::ssize(siblings))};
  std::vector<float> weights;
  std::vector<float> biases;
  std::vector<int64_t> sizes;
  for (const int n : siblings) {
    const Node& node = edit.node(n);
    const Tensor& own = edit.tensor(node.inputs[1]);
    weights.insert(weights.end(), own.data.as<float>(), own.data.as<float>() + own.shape.Count());
    sizes.push_back(own.shape[0]);
    biases.resize(biases.size() + sizes.back());
    if (const Tensor* bias = edit.Constant(InputOf(node, 2))) {
      std::copy_n(bias->data.as<float>(), sizes.back(), biases.end() - sizes.back());
    }
    split.outputs.push_back(node.outputs[0]);
  }
  const int64_t units = std::ssize(biases);
  merged.inputs = {merged.inputs[0], edit.AddFloats({units, std::ssize(weights) / units}, weights),
                   edit.AddFloats({units}, biases)};
  merged.outputs = {edit.AddTensorLike(split.outputs[0])};
  split.inputs = {merged.outputs[0], edit.AddInts({std::ssize(sizes)}, sizes),
                  edit.AddInts({}, {1})};
  edit.Add(siblings[0], std::move(merged));
  for (const int n : std::span(siblings).subspan(1)) edit.Remove(n);
  edit.Rewrite(siblings[0], std::move(split));
}

}  // namespace

void SimplifyMatrixProducts(Editor& edit) {
  edit.Each({"BATCH_MATMUL", "FULLY_CONNECTED"}, [&](int n) { PackLeftMatrix(edit, n); });
  edit.Each({"BATCH_MATMUL"}, [&](int n) {
    UseFullyConnected(edit, n);
    if (!Is(edit.node(n), "BATCH_MATMUL")) return;
    AbsorbTranspose(edit, n, 0, "adj_x");
    AbsorbTranspose(edit, n, 1, "adj_y");
  });
}

void KeepWeightsCompact(Editor& edit) {
  // Smaller matrices stay in the cache as floats, and are quicker so.
  constexpr int64_t kLeastWeights = int64_t{1} << 18;
  if (edit.options().standard_only) return;
  edit.Each({"FULLY_CONNECTED"}, [&](int n) {
    Node node = edit.node(n);
    const Node* expansion = edit.ProducedBy(node.inputs[1], "DEQUANTIZE");
    const Tensor* weights = expansion == nullptr ? nullptr : edit.Constant(expansion->inputs[0]);
    if (weights == nullptr || !(kI8 | kI4 | kI2).Has(weights->type) || weights->shape.rank() != 2 ||
        weights->shape.Count() < kLeastWeights ||
        edit.tensor(node.inputs[0]).type != DType::kFloat32 ||
        edit.tensor(node.inputs[1]).type != DType::kFloat32) {
      return;
    }
    const Quantization& q = weights->quantization;
    if (q.empty() || q.axis != 0 || q.block_zero_points != nullptr ||
        std::ranges::count(q.zero_points, 0) != std::ssize(q.zero_points)) {
      return;
    }
    node.inputs[1] = expansion->inputs[0];
    node.options.SetInt("float_arithmetic", 1);
    edit.Rewrite(n, std::move(node));
  });
}

void MergeSiblingProducts(Editor& edit) {
  std::map<std::pair<int, int64_t>, std::vector<int>> groups;
  edit.Each({"FULLY_CONNECTED"}, [&](int n) {
    const Node& node = edit.node(n);
    if (IsSmallSingleRow(edit, node)) {
      groups[{node.inputs[0], node.options.Int("activation")}].push_back(n);
    }
  });
  for (const auto& [key, siblings] : groups) {
    int64_t bytes = 0;
    for (const int n : siblings) {
      bytes += std::ssize(edit.tensor(edit.node(n).inputs[1]).data.span());
    }
    if (siblings.size() > 1 && edit.graph().allowances().derived_bytes.Spend(bytes)) {
      MergeProducts(edit, siblings);
    }
  }
}

}  // namespace tflserve
