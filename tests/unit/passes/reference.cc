#include "tests/unit/passes/reference.h"

#include <cmath>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using List = std::vector<Plain>;

double Apply(const std::string& op, double a, double b) {
  if (op == "NEG") return -a;
  if (op == "TANH") return std::tanh(a);
  if (op == "RELU") return std::max(a, 0.0);
  if (op == "ADD") return a + b;
  if (op == "SUB") return a - b;
  if (op == "MUL") return a * b;
  if (op == "MAXIMUM") return std::max(a, b);
  if (op == "LESS") return a < b ? 1 : 0;
  TFL_CHECK(op == "LOGICAL_AND");
  return a * b;
}

// One operand may be a scalar or a single row, which repeats.
Plain Elementwise(const std::string& op, const Plain& a, const Plain& b) {
  const bool a_repeats = a.shape.rank() != b.shape.rank() ? a.shape.rank() < b.shape.rank()
                                                          : a.shape.rank() > 0 && a.shape[0] == 1;
  Plain out{a_repeats ? b.shape : a.shape, {}};
  for (int64_t k = 0; k < out.shape.Count(); ++k) {
    out.values.push_back(Apply(op, a.values[k % a.values.size()], b.values[k % b.values.size()]));
  }
  return out;
}

Plain Rows(const Plain& in, int64_t first, int64_t count) {
  const int64_t width = in.shape.After(0).Count();
  const auto start = in.values.begin() + first * width;
  return {in.shape.With(0, count), {start, start + count * width}};
}

template <typename At>
Plain Matrix(int64_t rows, int64_t columns, const At& at) {
  Plain out{{rows, columns}, {}};
  for (int64_t k = 0; k < rows * columns; ++k) out.values.push_back(at(k / columns, k % columns));
  return out;
}

Plain Reshape(Plain in, const Plain& target) {
  in.shape = Shape::Of(target.values);
  if (in.shape[0] < 0) in.shape[0] = std::ssize(in.values) / in.shape.After(0).Count();
  return in;
}

Plain Concatenate(const List& parts) {
  Plain out{parts[0].shape.With(0, 0), {}};
  for (const Plain& part : parts) {
    out.shape[0] += part.shape[0];
    out.values.insert(out.values.end(), part.values.begin(), part.values.end());
  }
  return out;
}

Plain Compute(const std::string& op, const List& in) {
  const Plain& x = in[0];
  const auto number = [&](int k) { return static_cast<int64_t>(in[k].values[0]); };
  const auto at = [](const Plain& m, int64_t r, int64_t c) { return m.values[r * m.shape[1] + c]; };
  if (op == "RESHAPE") return Reshape(x, in[1]);
  if (op == "CONCATENATION") return Concatenate(in);
  if (op == "SHAPE") return {{x.shape.rank()}, {x.shape.begin(), x.shape.end()}};
  if (op == "GATHER") return {x.shape.After(0), Rows(x, number(1), 1).values};
  if (op == "SLICE") return Rows(x, number(1), number(2) < 0 ? x.shape[0] - number(1) : number(2));
  if (op == "STRIDED_SLICE") {
    const int64_t first = std::min(number(1), x.shape[0]);
    return Rows(x, first, x.shape[0] - first);
  }
  if (op == "TRANSPOSE") {
    return Matrix(x.shape[1], x.shape[0], [&](int64_t r, int64_t c) { return at(x, c, r); });
  }
  if (op == "SUM") {
    return Matrix(1, x.shape[1], [&](int64_t, int64_t c) {
      double sum = 0;
      for (int64_t r = 0; r < x.shape[0]; ++r) sum += at(x, r, c);
      return sum;
    });
  }
  if (op == "FULLY_CONNECTED") {
    return Matrix(x.shape[0], in[1].shape[0], [&](int64_t r, int64_t unit) {
      double sum = 0;
      for (int64_t k = 0; k < x.shape[1]; ++k) sum += at(x, r, k) * at(in[1], unit, k);
      return sum;
    });
  }
  return Elementwise(op, x, in.back());
}

List Run(const Graph& graph, const Node& node, List in) {
  if (node.op == "STABLEHLO_COMPOSITE") return Interpret(graph, node.subgraphs[0], in);
  if (node.op == "IF") {
    return Interpret(graph, node.subgraphs[in[0].values[0] != 0 ? 0 : 1],
                     {in.begin() + 1, in.end()});
  }
  if (node.op != "WHILE") return {Compute(node.op, in)};
  while (Interpret(graph, node.subgraphs[0], in)[0].values[0] != 0) {
    in = Interpret(graph, node.subgraphs[1], in);
  }
  return in;
}

}  // namespace

List Interpret(const Graph& graph, int subgraph, const List& inputs) {
  const Subgraph& code = graph.subgraphs[subgraph];
  List tensors;
  for (const Tensor& t : code.tensors) {
    tensors.push_back(t.constant() ? Plain{t.shape, Array{t.type, t.shape, t.data}.Numbers()}
                                   : Plain());
  }
  const auto read = [&](const std::vector<int>& list) {
    List values;
    for (const int t : list) values.push_back(t == kAbsent ? Plain() : tensors[t]);
    return values;
  };
  const auto write = [&](const std::vector<int>& list, const List& values) {
    for (size_t k = 0; k < list.size(); ++k) tensors[list[k]] = values[k];
  };
  write(code.inputs, inputs);
  for (const Node& node : code.nodes) write(node.outputs, Run(graph, node, read(node.inputs)));
  return read(code.outputs);
}

}  // namespace tflserve::testing
