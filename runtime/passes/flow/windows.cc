// Loops that slide a window over a tensor.
#include <algorithm>

#include "runtime/passes/edit/build.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/flow/loop.h"

namespace tflserve {
namespace {

// Whether [begin, end) moves with the counter and is inside [0, size) on every trip.
bool StaysInside(const Counter& counter, Dim begin, Dim end, Dim size, Symbols& symbols) {
  if (!counter.limit || begin.factor < 1 || begin.symbol != counter.value.symbol ||
      begin.offset < 0) {
    return false;
  }
  const Dim last_trip = symbols.Difference(*counter.limit, 1);
  const Dim last_end = symbols.Sum(symbols.Product(last_trip, end.factor), end.offset);
  return symbols.IsSize(symbols.Difference(size, last_end));
}

// The sizes for a SLICE that takes the same, if each axis is taken whole or through such a window.
std::optional<std::vector<int64_t>> WindowSizes(const Editor& body, const Node& slice,
                                                const Counter& counter) {
  const Options& options = slice.options;
  const Facts& source = body.facts(slice.inputs[0]);
  const std::optional<Dims>& begin = body.facts(slice.inputs[1]).values;
  const std::optional<Dims>& end = body.facts(slice.inputs[2]).values;
  if (!begin || !end || end->size() != begin->size() || std::ssize(*begin) > source.rank() ||
      body.facts(slice.inputs[1]).rank() != 1 || std::ranges::all_of(*begin, &Dim::known) ||
      body.facts(slice.inputs[3]).values != Dims(begin->size(), 1) || options.Flag("offset") ||
      options.Flag("ellipsis_mask") || options.Flag("new_axis_mask") ||
      options.Flag("shrink_axis_mask")) {
    return std::nullopt;
  }
  std::vector<int64_t> sizes(source.rank(), -1);
  for (size_t axis = 0; axis < begin->size(); ++axis) {
    const bool open_begin = (options.Int("begin_mask") >> axis & 1) != 0;
    const bool open_end = (options.Int("end_mask") >> axis & 1) != 0;
    if ((*begin)[axis] == 0 && open_end) continue;
    const Dim length = body.symbols().Difference((*end)[axis], (*begin)[axis]);
    if (open_begin || open_end || !length.known() || length.offset < 1 ||
        !StaysInside(counter, (*begin)[axis], (*end)[axis], (*source.dims)[axis], body.symbols())) {
      return std::nullopt;
    }
    sizes[axis] = length.offset;
  }
  return sizes;
}

void UseSlice(Editor& body, int n, const std::vector<int64_t>& sizes) {
  const Node& node = body.node(n);
  int begin = node.inputs[1];
  if (const int64_t missing = std::ssize(sizes) - body.facts(begin).Size(0); missing > 0) {
    begin = body.AddOp(n, "CONCATENATION",
                       {begin, AddIntsLike(body, begin, std::vector<int64_t>(missing))}, begin);
  }
  body.Rewrite(n, {.op = "SLICE",
                   .inputs = {node.inputs[0], begin, AddIntsLike(body, begin, sizes)},
                   .outputs = node.outputs});
}

}  // namespace

void FixWindowSizes(Editor& edit) {
  // Other runtimes gain nothing by it.
  if (edit.options().standard_only) return;
  Loop::Each(edit, [](Loop& loop) {
    Editor& body = loop.body();
    for (const Counter& counter : loop.Counters()) {
      body.Each({"STRIDED_SLICE"}, [&](int n) {
        if (const auto sizes = WindowSizes(body, body.node(n), counter)) UseSlice(body, n, *sizes);
      });
    }
  });
}

}  // namespace tflserve
