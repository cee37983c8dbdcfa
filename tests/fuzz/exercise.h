// Loads and runs a graph, and ends the process if the runtime breaks a promise.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/graph/graph.h"

namespace tflserve::fuzz {

// A constant of the main subgraph that has this name is taken out of the model and sent with each
// call. So one .tflite file holds both a model and the values that it is called with.
inline constexpr std::string_view kSentName = "sent";

// Of weights, and of working memory. Small limits keep runs short, and are reached often.
inline constexpr int64_t kMostBytes = int64_t{1} << 20;

// With the passes off and on, checks that:
// - outputs are well formed, and do not depend on what the arena held or on a call's batch mates;
// - each pass leaves a valid graph, which gives what the original gave.
void Exercise(Graph graph);

// Ends the process with the message, unless `status` is OK.
void Require(const Status& status);

}  // namespace tflserve::fuzz
