// Loops that go through an array row by row.
#include <algorithm>
#include <numeric>

#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/flow/loop.h"

namespace tflserve {
namespace {

constexpr int64_t kMostCheckedRows = 1 << 16;
// A product before the loop is kept for all of it, so it may not be larger than this.
constexpr int64_t kMostProjectedElements = 1 << 26;

// Whether `t` is the rows of `array` from `first` on, `count` of them or -1 for all, each one
// whole.
bool IsRows(const Editor& body, int t, int array, const Dims& dims, Dim first, Dim count) {
  const Node* slice = body.ProducedBy(t, "SLICE");
  if (slice == nullptr || slice->inputs[0] != array) return false;
  const std::optional<Dims>& begin = body.facts(slice->inputs[1]).values;
  const std::optional<Dims>& size = body.facts(slice->inputs[2]).values;
  if (!begin || !size || begin->size() != dims.size() || size->size() != dims.size()) return false;
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    if ((*begin)[axis] != 0 || ((*size)[axis] != -1 && (*size)[axis] != dims[axis])) return false;
  }
  return begin->front() == first && size->front() == count;
}

bool CanUpdate(const Editor& edit, const Tensor& array) {
  using enum DType;
  const DType type = array.type;
  if (!edit.options().standard_only) return ByteWidth(type) > 0;
  return type == kFloat32 || type == kInt32 || type == kInt64 || type == kInt8 || type == kBool;
}

// CONCATENATION refuses a row of another shape, and DYNAMIC_UPDATE_SLICE takes a smaller one. This
// is the row, behind a RESHAPE that refuses the same if that is needed; kAbsent if there is none.
int CheckedRow(Editor& body, int before, int row, const Dims& array) {
  const Facts expected{.dims = [&] {
    Dims dims = array;
    dims[0] = 1;
    return dims;
  }()};
  const Facts& found = body.facts(row);
  if (SameShape(found, expected)) return row;
  const std::optional<Shape> shape = expected.shape();
  if (!shape || shape->Count() == 0 || found.rank() != expected.rank() || found.Size(0) != 1) {
    return kAbsent;
  }
  int doubtful = 0;
  for (int axis = 1; axis < found.rank(); ++axis) doubtful += found.Size(axis) != (*shape)[axis];
  return doubtful == 1 ? AddReshape(body, before, row, {shape->begin(), shape->end()}) : kAbsent;
}

// [counter, 0, 0, ...]. SLICE refuses a row past the end, where DYNAMIC_UPDATE_SLICE would take the
// last one. So unless the loop stops in time, the counter is looked up in a list of the valid rows.
int StartOfRow(const Loop& loop, int before, const Counter& counter, const Dims& array) {
  Editor& body = loop.body();
  const int scalar = loop.current(counter.slot);
  const auto constant = [&](const std::vector<int64_t>& values) {
    return body.AddTensor(IntegerConstant(body.tensor(scalar), {std::ssize(values)}, values));
  };
  int index = AddReshape(body, before, scalar, {1});
  if (!counter.StaysBelow(array[0])) {
    std::vector<int64_t> valid(array[0].offset);
    std::iota(valid.begin(), valid.end(), 0);
    index = body.AddOp(before, "GATHER", {constant(valid), index}, scalar);
  }
  if (array.size() == 1) return index;
  const int zeros = constant(std::vector<int64_t>(array.size() - 1));
  return body.AddOp(before, "CONCATENATION", {index, zeros}, scalar);
}

// Each write keeps the array's shape, so on every trip it has the one that it started with.
void WriteRowInPlace(const Loop& loop, int slot, const Counter& counter) {
  Editor& body = loop.body();
  const int array = loop.current(slot);
  const int updated = loop.next(slot);
  const Node* join = body.ProducedBy(updated, "CONCATENATION");
  const Facts& initial = loop.outer().facts(loop.initial(slot));
  if (join == nullptr || join->inputs.size() != 3 || join->options.Int("axis") != 0 ||
      HasActivation(*join) || initial.rank() < 1 || !CanUpdate(body, body.tensor(array))) {
    return;
  }
  const Dims& dims = *initial.dims;
  const auto like_array = [&](int t) {
    return body.tensor(t).quantization == body.tensor(array).quantization;
  };
  const bool checkable =
      initial.Size(0) > 0 && initial.Size(0) <= kMostCheckedRows && !body.options().standard_only;
  if (!(counter.StaysBelow(dims[0]) || checkable) || !like_array(updated) ||
      !std::ranges::all_of(join->inputs, like_array) ||
      !IsRows(body, join->inputs[0], array, dims, 0, counter.value) ||
      !IsRows(body, join->inputs[2], array, dims, body.symbols().Sum(counter.value, 1), -1)) {
    return;
  }
  const int n = body.Producer(updated);
  const int row = CheckedRow(body, n, join->inputs[1], dims);
  if (row == kAbsent) return;
  const int start = StartOfRow(loop, n, counter, dims);
  body.Rewrite(n,
               {.op = "DYNAMIC_UPDATE_SLICE", .inputs = {array, row, start}, .outputs = {updated}});
}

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
  int n = body.Producer(t);
  if (n != kAbsent && body.pure(n) && IsReshape(body.node(n))) {
    n = body.Producer(body.node(n).inputs[0]);
  }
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
    constexpr int kFirstVersionWithKeepDims = 5;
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

void WriteRowsInPlace(Editor& edit) {
  Loop::Each(edit, [](Loop& loop) {
    for (const Counter& counter : loop.Counters()) {
      for (int slot = 0; slot < loop.size(); ++slot) WriteRowInPlace(loop, slot, counter);
    }
  });
}

void HoistProjections(Editor& edit) {
  Loop::Each(edit, [](Loop& loop) { Projections(loop).Hoist(); });
}

}  // namespace tflserve
