// Any bytes as a .tflite file: read, run, and written again as `tflserve optimize` would.
#include "runtime/format/reader.h"
#include "runtime/format/writer.h"
#include "runtime/load.h"
#include "runtime/passes/passes.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/target.h"

namespace tflserve::fuzz {
namespace {

void Export(Graph graph) {
  if (!Admit(graph).ok()) return;
  Require(
      RunPasses(graph, {.standard_only = true, .validate = true, .max_weight_bytes = kMostBytes}));
  const StatusOr<std::string> file = SerializeModel(graph);
  Require(file.status());
  Require(Within("read back", ParseModel(std::as_bytes(std::span(*file))).status()));
}

}  // namespace
}  // namespace tflserve::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto graph = tflserve::ParseModel(std::as_bytes(std::span(data, size)));
  if (!graph.ok()) return 0;
  tflserve::fuzz::Exercise(*graph);
  tflserve::fuzz::Export(*graph);
  return 0;
}
