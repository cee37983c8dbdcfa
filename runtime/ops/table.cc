#include "runtime/ops/table.h"

#include <algorithm>
#include <utility>

namespace tflserve {

// clang-format off
#define TFL_OP_FAMILIES(X) \
  X(ControlFlowOps)        \
  X(StateOps)              \
  /* Moving and indexing */ \
  X(ReshapeOps)            \
  X(GenerateOps)           \
  X(RearrangeOps)          \
  X(SliceOps)              \
  X(JoinOps)               \
  X(PadOps)                \
  X(GatherOps)             \
  X(SelectOps)             \
  X(SpatialOps)            \
  X(ScatterOps)            \
  X(SearchOps)             \
  X(EmbeddingOps)          \
  X(IndexedWindowOps)      \
  X(WindowReductionOps)    \
  /* Arithmetic */         \
  X(UnaryOps)              \
  X(BinaryOps)             \
  X(ChainOps)              \
  X(ConvertOps)            \
  X(RowOps)                \
  X(ReduceOps)             \
  X(ScanOps)               \
  X(PoolOps)               \
  X(BilinearOps)           \
  /* Products */           \
  X(FullyConnectedOps)     \
  X(BatchMatmulOps)        \
  X(ConvolutionOps)        \
  X(AttentionOps)          \
  X(TransposeConvOps)      \
  X(Conv3dOps)             \
  /* Recurrent, signal, detection and containers */ \
  X(RecurrentOps)          \
  X(BasicLstmOps)          \
  X(SvdfOps)               \
  X(SpectrumOps)           \
  X(MfccOps)               \
  X(QuantizerAidOps)       \
  X(DetectionOps)          \
  X(NonMaxSuppressionOps)  \
  X(RandomOps)             \
  X(TextFeatureOps)        \
  X(ListWritingOps)        \
  X(ListReadingOps)        \
  /* End */
// clang-format on

#define TFL_DECLARE_FAMILY(Family) OpRows Family();
TFL_OP_FAMILIES(TFL_DECLARE_FAMILY)

namespace {

std::pair<Origin, std::string_view> Key(const OpDef& def) { return {def.origin, def.name}; }

OpRows Collect() {
  OpRows all;
#define TFL_LIST_FAMILY(Family) &(Family),
  for (const auto family : {TFL_OP_FAMILIES(TFL_LIST_FAMILY)}) {
    for (OpDef& def : family()) all.push_back(std::move(def));
  }
  std::ranges::sort(all, {}, Key);
  TFL_CHECK(std::ranges::adjacent_find(all, {}, Key) == all.end());
  return all;
}

}  // namespace

std::span<const OpDef> AllOps() {
  static const OpRows all = Collect();
  return all;
}

const OpDef* FindOp(Origin origin, std::string_view name) {
  const std::span<const OpDef> all = AllOps();
  const auto found = std::ranges::lower_bound(all, std::pair(origin, name), {}, Key);
  return found != all.end() && found->origin == origin && found->name == name ? &*found : nullptr;
}

const OpDef* FindOp(const Node& node) {
  // Two operators with different inputs and outputs share this code. An option tells them apart.
  if (node.op == "LSTM" && node.options.Flag("basic")) return FindOp(Origin::kFused, "BASIC_LSTM");
  return FindOp(node.origin, node.op);
}

}  // namespace tflserve
