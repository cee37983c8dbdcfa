#include "runtime/passes/passes.h"

#include <algorithm>
#include <span>

#include "runtime/graph/validate.h"
#include "runtime/ops/check.h"
#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/math/math_fusions.h"
#include "runtime/passes/products/product_fusions.h"
#include "runtime/passes/products/products.h"

namespace tflserve {
namespace {

// A pass sees each subgraph in turn, those that are called before their callers, or else the
// whole graph at once.
struct Pass {
  std::string_view name;
  void (*run)(Editor&) = nullptr;
  void (*run_on_graph)(GraphEditor&) = nullptr;
};

// These leave standard operators. They run in rounds until none has more to do, so one may wait for
// another to make it applicable.
constexpr Pass kSimplifications[] = {
    {"dead code", RemoveDeadCode},
    {.name = "constant variables", .run_on_graph = FreezeVariables},
    {"inlining", InlineCalls},
    {"compressed tables", GatherBeforeDequantize},
    {"compressed weights", KeepWeightsCompact},
    {"constant folding", FoldConstants},
    {"reshapes and transposes", MergeLayoutChanges},
    {"kept dimensions", KeepReducedDimensions},
    {"identities", RemoveIdentities},
    {"common subexpressions", MergeCommonNodes},
    {"matrix products", SimplifyMatrixProducts},
    {"dilated convolutions", RestoreDilation},
    {"scales and shifts", FoldScaleAndShift},
    {"activations", FoldActivations},
    {"strides", HoistStrides},
    {"pooled branches", ProjectBeforeSpreading},
    {"branch arguments", SimplifyBranches},
    {"loop state", SimplifyLoopState},
    {"row writes", WriteRowsInPlace},
    {"sliding windows", FixWindowSizes},
    {"input projections", HoistProjections},
    {"loop invariants", HoistInvariants},
};

// These make fused operators. They run once, in this order: the earlier has first pick of nodes.
constexpr Pass kFusions[] = {
    // Spelled-out functions: layer norm, softmax, GELU, swish.
    {"layer norms", FuseLayerNorms},
    {"softmaxes", FuseSoftmaxes},
    {"spelled-out activations", FuseActivations},

    // Attention, and products with their padding, activation and residual add.
    {"attention", FuseAttention},
    {"layers", FuseLayers},

    {"sibling products", MergeSiblingProducts},

    // Chains of whatever elementwise operators are left.
    {"byte tables", FuseByteTables},
    {"elementwise chains", FuseElementwiseChains},

    {"dead code", RemoveDeadCode},
};

// Real models settle in four or five. Stopping early costs only speed.
constexpr int kMaxRounds = 16;

int64_t CountNodes(const GraphEditor& graph) {
  int64_t count = 0;
  for (const int s : graph.subgraphs()) count += graph.subgraph(s).size();
  return count;
}

void Record(std::vector<PassReport>& report, const PassReport& run) {
  auto entry = std::ranges::find(report, run.name, &PassReport::name);
  if (entry == report.end()) entry = report.insert(entry, {.name = run.name});
  entry->edits += run.edits;
  entry->nodes_removed += run.nodes_removed;
}

Status Check(const Graph& graph) {
  RETURN_IF_ERROR(Validate(graph));
  RETURN_IF_ERROR(CheckCalls(graph));
  return CheckOperators(graph);
}

Status RunPass(const Pass& pass, GraphEditor& graph) {
  const PassOptions& options = graph.options();
  const int64_t edits = graph.edits();
  const int64_t nodes = options.report != nullptr ? CountNodes(graph) : 0;
  if (pass.run_on_graph != nullptr) {
    pass.run_on_graph(graph);
  } else {
    for (const int s : graph.subgraphs()) pass.run(graph.subgraph(s));
  }
  for (const int s : graph.subgraphs()) graph.subgraph(s).Sweep();
  if (options.report != nullptr) {
    Record(*options.report, {pass.name, graph.edits() - edits, nodes - CountNodes(graph)});
  }
  if (!options.validate || graph.edits() == edits) return OkStatus();
  return Within(fmt::format("after the pass {}", Quoted(pass.name)), Check(graph.Build()));
}

// Runs each pass once, on facts that are worked out afresh. Returns whether anything changed.
StatusOr<bool> RunRound(std::span<const Pass> passes, Graph& graph, const PassOptions& options,
                        Allowances& allowances) {
  GraphEditor editor(std::move(graph), options, allowances);
  for (const Pass& pass : passes) {
    if (editor.too_bulky()) break;
    RETURN_IF_ERROR(RunPass(pass, editor));
  }
  graph = editor.Build();
  return editor.edits() > 0;
}

}  // namespace

Status RunPasses(Graph& graph, const PassOptions& options) {
  if (!CheckCalls(graph).ok()) return OkStatus();  // Compiling it will say what is wrong.
  Allowances allowances(graph, options);
  if (!options.standard_only) UnshareSubgraphs(graph, allowances);
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    ASSIGN_OR_RETURN(changed, RunRound(kSimplifications, graph, options, allowances));
  }
  ShareEqualConstants(graph);
  if (!options.standard_only) {
    RETURN_IF_ERROR(RunRound(kFusions, graph, options, allowances).status());
  }
  if (options.report != nullptr) {
    std::erase_if(*options.report, [](const PassReport& entry) { return entry.edits == 0; });
  }
  return OkStatus();
}

}  // namespace tflserve
