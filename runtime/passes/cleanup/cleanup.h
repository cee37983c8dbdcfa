// Passes that remove work which need not be done at all.
#pragma once

namespace tflserve {

class Editor;
class GraphEditor;
struct Graph;

// Pure nodes whose outputs nothing reads.
void RemoveDeadCode(Editor& edit);

// Equal constants, and nodes that do the same to the same inputs.
void MergeCommonNodes(Editor& edit);

// Gives constants with equal contents the same bytes, in whichever subgraphs they are. Signatures
// that share weights then also share what is derived from them.
void ShareEqualConstants(Graph& graph);

// Computes at load what follows from constants and fixed shapes, unless the result is much larger
// than what it is made from. Compressed weights are expanded whatever their size, but not for
// export.
void FoldConstants(Editor& edit);

// Picks rows from a compressed table and expands those, so that the table stays compressed.
void GatherBeforeDequantize(Editor& edit);

// Nodes whose output is their input: reshapes, slices and casts that change nothing, x * 1, ...
void RemoveIdentities(Editor& edit);

// A chain of reshapes or of transposes becomes one, with a constant target where one will do.
void MergeLayoutChanges(Editor& edit);

// A resource variable that is given a constant by an initializer, and never written again.
void FreezeVariables(GraphEditor& graph);

// PyTorch's converter drops the axis that a normalization reduces, does arithmetic on the result,
// and puts the axis back. The reduction keeps it instead, which is how the fusions know it.
void KeepReducedDimensions(Editor& edit);

}  // namespace tflserve
