#include "runtime/tools/optimize.h"

#include "runtime/format/reader.h"
#include "runtime/tools/table.h"
#include "server/cli/command.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

struct Arguments {
  std::string in;
  std::string out;
  bool offline_plan = false;
};

StatusOr<Optimized> OptimizeFile(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Graph graph, ReadModel(arguments.in));
  return Optimize(std::move(graph), arguments.offline_plan);
}

Status WriteOptimized(const Arguments& arguments) {
  const int64_t size_before = FileStamp::Of(arguments.in).size;
  const StatusOr<Optimized> result = OptimizeFile(arguments);
  RETURN_IF_ERROR(Within(Quoted(arguments.in), result.status()));
  RETURN_IF_ERROR(Within(Quoted(arguments.out), ReplaceFile(arguments.out, result->file)));
  fmt::print("{}\nWrote {}: {}, from {}\n", FormatCensus(result->census, true),
             Quoted(arguments.out), FormatBytes(std::ssize(result->file)),
             FormatBytes(size_before));
  if (arguments.offline_plan) fmt::print("Its plan takes {}\n", FormatBytes(result->planned_bytes));
  return OkStatus();
}

}  // namespace

Command OptimizeCommand() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "optimize",
      .summary = "Write the rewritten graph as a standard .tflite file",
      .flags = {{"IN", &arguments->in, "A .tflite file", true},
                {"OUT", &arguments->out, "The file to write, whole or not at all", true},
                {"--offline_plan", &arguments->offline_plan,
                 "Embed arena offsets for TFLite Micro"}},
      .run = [arguments] { return WriteOptimized(*arguments); },
  };
}

}  // namespace tflserve::server
