// Turns what files may hold, and LiteRT runs, into the stricter form that a Graph promises.
#pragma once

#include "runtime/graph/graph.h"

namespace tflserve {

// Gives each tensor one source. One that is written again becomes a new tensor from there on, and
// one that is read but never written becomes an empty constant, where its shape allows that.
// All tensor indices must be in range.
void GiveTensorsOneSource(Subgraph& subgraph);

// The types of a called subgraph's inputs are the caller's, whatever the subgraph declares.
// The graph must have passed Validate.
void PassTypesToCallees(Graph& graph);

}  // namespace tflserve
