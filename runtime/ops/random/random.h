// Random numbers, from the same counter-based generators as LiteRT's and TensorFlow's.
//
// An operator whose seeds are both zero gives new numbers every time. Any other reads on in the
// stream of its seeds, and its place there is part of the model's state: it moves on from one trip
// of a loop to the next and through a sequence, and starts over with every other call.
#pragma once

#include "runtime/graph/graph.h"

namespace tflserve {

// Gives each seeded operator one more input: a variable that holds its place in its stream.
void KeepRandomState(Graph& graph);

}  // namespace tflserve
