// From a .tflite file to a Program: read, check, rewrite, compile.
#pragma once

#include <memory>
#include <string>

#include "runtime/base/status.h"
#include "runtime/exec/program.h"
#include "runtime/graph/graph.h"

namespace tflserve {

struct LoadOptions {
  bool rewrite = true;  // Off, the graph runs as the file has it.
  // The most that the weights may take once they are expanded and packed.
  int64_t max_weight_bytes = int64_t{16} << 30;
};

// The step between reading a graph and rewriting or compiling it: replaces Switch and Merge, and
// checks every node against the operator table.
Status Admit(Graph& graph);

// Errors describe the file's contents and never name its path.
StatusOr<std::shared_ptr<const Program>> LoadProgram(const std::string& path,
                                                     const LoadOptions& options = {});
StatusOr<std::shared_ptr<const Program>> LoadProgram(Graph graph, const LoadOptions& options = {});

}  // namespace tflserve
