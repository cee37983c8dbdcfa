#include "runtime/load.h"

#include <new>

#include "runtime/format/reader.h"
#include "runtime/ops/check.h"
#include "runtime/passes/flow/switch_merge.h"
#include "runtime/passes/passes.h"

namespace tflserve {
namespace {

using Loaded = StatusOr<std::shared_ptr<const Program>>;

Loaded Compile(Graph graph, const LoadOptions& options) {
  RETURN_IF_ERROR(Admit(graph));
  if (options.rewrite) {
    RETURN_IF_ERROR(RunPasses(graph, {.max_weight_bytes = options.max_weight_bytes}));
  }
  return Program::Compile(std::move(graph), options.max_weight_bytes);
}

// Weights are allocated as the standard containers are, by throwing if there is no room.
template <typename Load>
Loaded UnlessOutOfMemory(const Load& load) {
  try {
    return load();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory to load the model");
  }
}

}  // namespace

Status Admit(Graph& graph) {
  RETURN_IF_ERROR(LowerSwitchAndMerge(graph));
  return CheckOperators(graph);
}

Loaded LoadProgram(const std::string& path, const LoadOptions& options) {
  return UnlessOutOfMemory([&]() -> Loaded {
    ASSIGN_OR_RETURN(Graph graph, ReadModel(path));
    return Compile(std::move(graph), options);
  });
}

Loaded LoadProgram(Graph graph, const LoadOptions& options) {
  return UnlessOutOfMemory([&] { return Compile(std::move(graph), options); });
}

}  // namespace tflserve
