// Passes on branches and loops. They go by structure, so they hold for any cell or decoder.
#pragma once

namespace tflserve {

class Editor;
struct Allowances;
struct Graph;

// Whether each control flow node has the subgraphs, and those the inputs and outputs, that it
// needs. All passes rely on it.
Status CheckCalls(const Graph& graph);

// Gives each call a copy of a subgraph that several share, so that it can be fitted to that call.
void UnshareSubgraphs(Graph& graph, Allowances& allowances);

// Composites, and branches whose condition is a constant.
void InlineCalls(Editor& edit);

// Takes constants into branches, and drops the arguments and results that are not needed.
void SimplifyBranches(Editor& edit);

// Takes constants into loops, merges variables that are always equal, and drops those not needed.
void SimplifyLoopState(Editor& edit);

// Computes before a loop what is the same on every trip. Where there may be no trip at all, only
// nodes that cannot fail are moved.
void HoistInvariants(Editor& edit);

// The converter writes a row of a TensorArray by joining the rows before it, the new one and those
// after it. That becomes a DYNAMIC_UPDATE_SLICE, which works in place and has fixed shapes.
void WriteRowsInPlace(Editor& edit);

// x[i : i + n] is cut short at the end of x, so its shape waits for the value of i. Where the loop
// stops in time it becomes a SLICE, whose shape is fixed.
void FixWindowSizes(Editor& edit);

// A FULLY_CONNECTED of each row of an invariant in turn becomes one product before the loop.
void HoistProjections(Editor& edit);

}  // namespace tflserve
