// Loops that fill an array row by row.
#include <algorithm>
#include <numeric>

#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/flow/loop.h"

namespace tflserve {
namespace {

constexpr int64_t kMostCheckedRows = 1 << 16;

// Whether `t` is whole rows of `array` from `first` on: `count` of them, or -1 for all.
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
  int index = AddReshape(body, before, scalar, {1});
  if (!counter.StaysBelow(array[0])) {
    std::vector<int64_t> valid(array[0].offset);
    std::iota(valid.begin(), valid.end(), 0);
    index = body.AddOp(before, "GATHER", {AddIntsLike(body, scalar, valid), index}, scalar);
  }
  if (array.size() == 1) return index;
  const int zeros = AddIntsLike(body, scalar, std::vector<int64_t>(array.size() - 1));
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
  const int64_t list_bytes =
      counter.StaysBelow(dims[0]) ? 0 : ByteSize(DType::kInt64, initial.Size(0));
  if (!body.graph().allowances().derived_bytes.Spend(list_bytes)) return;
  const int n = body.Producer(updated);
  const int row = CheckedRow(body, n, join->inputs[1], dims);
  if (row == kAbsent) return;
  const int start = StartOfRow(loop, n, counter, dims);
  body.Rewrite(n,
               {.op = "DYNAMIC_UPDATE_SLICE", .inputs = {array, row, start}, .outputs = {updated}});
}

}  // namespace

void WriteRowsInPlace(Editor& edit) {
  Loop::Each(edit, [](Loop& loop) {
    for (const Counter& counter : loop.Counters()) {
      for (int slot = 0; slot < loop.size(); ++slot) WriteRowInPlace(loop, slot, counter);
    }
  });
}

}  // namespace tflserve
