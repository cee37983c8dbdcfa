#include "runtime/ops/moving/combiner.h"

namespace tflserve {
namespace {

StatusOr<Fold> FoldOf(const Subgraph& body) {
  constexpr std::pair<std::string_view, Fold> kFolds[] = {
      {"ADD", Fold::kAdd},         {"MUL", Fold::kMultiply},    {"MULTIPLY", Fold::kMultiply},
      {"MINIMUM", Fold::kMinimum}, {"MAXIMUM", Fold::kMaximum}, {"AND", Fold::kAll},
      {"LOGICAL_AND", Fold::kAll}, {"OR", Fold::kAny},          {"LOGICAL_OR", Fold::kAny}};
  constexpr std::string_view kPrefix = "STABLEHLO_";
  if (body.nodes.empty()) return Fold::kReplace;
  std::string_view op = body.nodes[0].op;
  if (op.starts_with(kPrefix)) op.remove_prefix(kPrefix.size());
  for (const auto& [name, fold] : kFolds) {
    if (body.nodes.size() == 1 && op == name) return fold;
  }
  return Unsupported(
      "the combiner has {} operators, starting with {}; expected one sum, product, "
      "minimum, maximum, and or or",
      body.nodes.size(), Quoted(body.nodes[0].op));
}

}  // namespace

StatusOr<Combiner> Combiner::Create(NodeSetup& node) {
  if (node.subgraph_count() != 1) return Invalid("there is no combiner; expected one subgraph");
  ASSIGN_OR_RETURN(const Fold fold, FoldOf(node.subgraph(0)));
  return Combiner{AccumulatorFor(fold, node.output(0).type)};
}

void AccumulateRows(const StridedCopy& loops, Accumulator accumulate, const std::byte* from,
                    std::byte* to, int64_t width) {
  loops.ForEachRow([&](int64_t row_from, int64_t row_to, CopyAxis row) {
    accumulate(from + row_from * width, to + row_to * width, row);
  });
}

}  // namespace tflserve
