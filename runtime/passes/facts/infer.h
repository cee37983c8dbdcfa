// Working out facts, from a signature's inputs onwards.
#pragma once

#include "runtime/passes/edit/graph_editor.h"

namespace tflserve {

// Sets the facts of every tensor, through loops and branches.
void InferGraph(GraphEditor& graph);

// Sets the facts of one node's outputs from those of its inputs. It does not look into subgraphs.
void InferNode(Editor& edit, int n);

}  // namespace tflserve
