// Models that are mutated as graphs, so that most of them load and get to run.
#include "runtime/format/reader.h"
#include "runtime/format/writer.h"
#include "runtime/graph/validate.h"
#include "runtime/ops/check.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutations.h"
#include "tests/fuzz/target.h"

namespace tflserve::fuzz {
namespace {

StatusOr<Graph> Parse(const uint8_t* data, size_t size) {
  return ParseModel(std::as_bytes(std::span(data, size)));
}

// The one signature of a file that declares none.
void ForgetSignatures(Graph& graph) {
  graph.signatures = {{.declared = false}};
  for (int k = 0; k < std::ssize(graph.subgraphs[0].inputs); ++k) {
    graph.signatures[0].inputs.push_back({std::to_string(k), k});
  }
}

// Writes the first of a few changed copies that passes the checks made at load. Returns its size,
// or 0 if there is none.
size_t WriteChanged(const Graph& original, absl::FunctionRef<void(Graph&)> change, uint8_t* out,
                    size_t max_size) {
  constexpr int kAttempts = 8;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Graph graph = original;
    change(graph);
    ForgetSignatures(graph);
    if (!Validate(graph).ok() || !CheckOperators(graph).ok()) continue;
    const StatusOr<std::string> file = SerializeModel(graph);
    if (!file.ok() || file->size() > max_size) continue;
    CopyBytes(out, file->data(), file->size());
    return file->size();
  }
  return 0;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (StatusOr<Graph> graph = Parse(data, size); graph.ok()) Exercise(*std::move(graph));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Dice dice(seed);
  const auto mutate = [&](Graph& graph) {
    (dice.OneIn(3) ? MutateNodes : MutateTensors)(graph, dice);
  };
  const Graph graph = Parse(data, size).value_or(Graph{.subgraphs = {{}}});
  const size_t written = WriteChanged(graph, mutate, data, max_size);
  return written != 0 ? written : size;
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* out,
                                            size_t max_size, unsigned seed) {
  Dice dice(seed);
  if (!dice.OneIn(4)) return 0;  // libFuzzer would otherwise make half its inputs this way.
  const StatusOr<Graph> head = Parse(first, first_size);
  const StatusOr<Graph> tail = Parse(second, second_size);
  if (!head.ok() || !tail.ok()) return 0;
  const auto append = [&](Graph& graph) { AppendGraph(graph, *tail, dice); };
  return WriteChanged(*head, append, out, max_size);
}

}  // namespace tflserve::fuzz
