#include "runtime/tools/bench.h"

#include "runtime/exec/instance.h"
#include "runtime/format/npy.h"
#include "runtime/load.h"
#include "runtime/tools/inputs.h"
#include "server/cli/command.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

struct Arguments {
  std::string model;
  std::string signature;
  std::vector<std::string> shapes;
  std::vector<std::string> files;
  BenchOptions options;
  int top = 0;
  bool as_written = false;
};

StatusOr<Tensor> ReadNpy(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  return ParseNpy(file);
}

StatusOr<std::vector<Tensor>> InputsFor(const Signature& signature, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<Shape> shapes, ChooseShapes(signature, arguments.shapes));
  std::vector<Tensor> inputs(shapes.size());
  for (const std::string& text : arguments.files) {
    ASSIGN_OR_RETURN(const InputArgument file, ParseInputArgument(signature, text));
    StatusOr<Tensor> array = ReadNpy(file.value);
    RETURN_IF_ERROR(Within(Quoted(file.value), array.status()));
    inputs[file.input] = *std::move(array);
  }
  for (uint32_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].constant()) continue;
    ASSIGN_OR_RETURN(inputs[k], MakeUpInput(signature.inputs[k], shapes[k], k + 1));
  }
  return inputs;
}

Status Bench(const Arguments& arguments) {
  const auto program = LoadProgram(arguments.model, {.rewrite = !arguments.as_written});
  RETURN_IF_ERROR(Within(Quoted(arguments.model), program.status()));
  ASSIGN_OR_RETURN(const int signature, FindSignature(**program, arguments.signature));
  ASSIGN_OR_RETURN(const auto inputs, InputsFor((*program)->signatures()[signature], arguments));
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs) views.push_back({input.type, input.shape, input.data.span()});
  ASSIGN_OR_RETURN(const Benchmark result,
                   RunBenchmark(*program, signature, views, arguments.options));
  fmt::print("{}", FormatBenchmark(result, arguments.top));
  return OkStatus();
}

}  // namespace

Command BenchCommand() {
  const auto arguments = std::make_shared<Arguments>();
  Arguments& a = *arguments;
  return {
      .name = "bench",
      .summary = "Time a model, step by step",
      .flags =
          {{"MODEL", &a.model, "A .tflite file", true},
           {"--signature", &a.signature, "The signature to call"},
           {"--shape", &a.shapes, "An input's shape, as NAME=1,128; open sizes are 1 otherwise"},
           {"--input", &a.files, "An input's value, as NAME=FILE.npy; made up otherwise"},
           {"--seconds", &a.options.seconds, "How long to time calls, and then steps", false, 0,
            3600},
           {"--threads", &a.options.threads, "Cores that share large operators", false, 1, 1024},
           {"--lockstep", &a.options.lockstep, "Calls that run together", false, 1, kMaxLockstep},
           {"--top", &a.top, "List only this many steps, slowest first"},
           {"--as_written", &a.as_written, "Run the graph without rewriting it"}},
      .run = [arguments] { return Bench(*arguments); },
  };
}

}  // namespace tflserve::server
