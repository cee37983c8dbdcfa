// Loops that multiply each row of an array in turn by the same weights.
#include <algorithm>

#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/flow/loop.h"

namespace tflserve {
namespace {

// A product before the loop is kept for all of it, so it may not be larger than this.
constexpr int64_t kMostProjectedElements = 1 << 26;

// A tensor that is entry number `index` along `axis` of `source`.
struct Row {
  int source;
  int axis;
  Dim index;
};

std::optional<Row> SlicedRow(const Editor& body, const Node& slice) {
  const Facts& source = body.facts(slice.inputs[0]);
  const Options& options = slice.options;
  const std::optional<Dims>& begin = body.facts(slice.inputs[1]).values;
  const std::optional<Dims>& strides = body.facts(slice.inputs[3]).values;
  if (!begin || strides != Dims(begin->size(), 1) || options.Flag("ellipsis_mask") ||
      options.Flag("new_axis_mask")) {
    return std::nullopt;
  }
  for (int axis = 0; axis < std::min<int>(source.rank(), begin->size()); ++axis) {
    if (options.Int("shrink_axis_mask") != 1 << axis) continue;
    Dims rest = *source.dims;
    rest.erase(rest.begin() + axis);
    if (body.facts(slice.outputs[0]).dims == rest && (options.Int("begin_mask") >> axis & 1) == 0) {
      return Row{slice.inputs[0], axis, (*begin)[axis]};
    }
  }
  return std::nullopt;
}

// Looks through a reshape, which changes nothing for a product that takes whole rows.
std::optional<Row> RowIn(const Editor& body, int t) {
  const int n = body.Producer(BeforeReshape(body, t));
  if (n == kAbsent || !body.pure(n)) return std::nullopt;
  const Node& node = body.node(n);
  if (Is(node, "STRIDED_SLICE")) return SlicedRow(body, node);
  if (!Is(node, "GATHER") || node.options.Int("batch_dims") != 0) return std::nullopt;
  const int64_t axis = node.options.Int("axis");
  const std::optional<Dim> index = SingleValue(body.facts(node.inputs[1]));
  if (!index || axis < 0 || axis >= kMaxRank) return std::nullopt;
  return Row{node.inputs[0], static_cast<int>(axis), *index};
}

class Projections {
 public:
  explicit Projections(Loop& loop)
      : loop_(loop),
        body_(loop.body()),
        counters_(loop.Counters()),
        copier_(body_, loop.outer(), loop.node()) {
    for (int slot = 0; slot < loop.size(); ++slot) {
      if (loop.invariant(slot)) invariants_[loop.current(slot)] = loop.initial(slot);
    }
  }

  void Hoist() {
    for (const int n : body_.Nodes()) {
      if (body_.pure(n) && Is(body_.node(n), "FULLY_CONNECTED")) Consider(n);
    }
    int slot = loop_.AddInvariants(products_);
    for (const Reading& reading : readings_) ReadRow(reading, loop_.current(slot++));
  }

 private:
  struct Reading {
    int node;
    int axis;
    int counter_slot;
  };

  // Only a loop that goes through all the rows is worth it.
  void Consider(int n) {
    const Node& node = body_.node(n);
    const std::optional<Row> row = RowIn(body_, node.inputs[0]);
    if (!row || !invariants_.contains(row->source)) return;
    const Facts& source = body_.facts(row->source);
    const Facts& result = body_.facts(node.outputs[0]);
    if (row->axis >= source.rank() - 1 || !MultipliesLastAxis(body_, node, source) ||
        !MultipliesLastAxis(body_, node, body_.facts(node.inputs[0])) || !TargetFor(result) ||
        body_.tensor(row->source).quantization != body_.tensor(node.inputs[0]).quantization) {
      return;
    }
    if (const auto shape = source.shape();
        shape && shape->Count() / shape->Last() > kMostProjectedElements / result.Size(-1)) {
      return;
    }
    const auto counter = std::ranges::find(counters_, row->index, &Counter::value);
    if (counter == counters_.end() || counter->start != 0 ||
        counter->limit != (*source.dims)[row->axis]) {
      return;
    }
    products_.push_back(MultiplyAllRows(node, invariants_[row->source]));
    readings_.push_back({n, row->axis, counter->slot});
  }

  int MultiplyAllRows(Node node, int source) {
    Editor& outer = loop_.outer();
    Tensor product = body_.tensor(node.outputs[0]);
    product.shape = {};
    product.ranked = false;
    node.inputs[0] = source;
    for (int& t : std::span(node.inputs).subspan(1)) t = copier_.Tensor(t);
    node.outputs = {outer.AddTensor(std::move(product))};
    node.intermediates.clear();
    node.options.SetInt("keep_dims", 1);
    node.version = std::max(node.version, kFirstVersionWithKeepDims);
    return outer.node(outer.Add(loop_.node(), std::move(node))).outputs[0];
  }

  void ReadRow(const Reading& reading, int products) {
    const int result = body_.node(reading.node).outputs[0];
    const int row =
        body_.AddOp(reading.node, "GATHER", {products, loop_.current(reading.counter_slot)}, result,
                    Options().SetInt("axis", reading.axis));
    body_.Replace(result, AddReshape(body_, reading.node, row, *TargetFor(body_.facts(result))));
  }

  Loop& loop_;
  Editor& body_;
  std::vector<Counter> counters_;
  NodeCopier copier_;
  absl::flat_hash_map<int, int> invariants_;  // From the body's tensor to the outer one.
  std::vector<int> products_;
  std::vector<Reading> readings_;
};

}  // namespace

void HoistProjections(Editor& edit) {
  Loop::Each(edit, [](Loop& loop) { Projections(loop).Hoist(); });
}

}  // namespace tflserve
