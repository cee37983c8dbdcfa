#include "runtime/tools/bench.h"

#include "runtime/exec/instance.h"
#include "runtime/format/npy.h"
#include "runtime/kernels/targets.h"
#include "runtime/load.h"
#include "runtime/tools/inputs.h"
#include "server/cli/command.h"
#include "server/codec/predict_json.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

constexpr int64_t kMostJsonTensorBytes = 64 << 20;

struct Arguments {
  std::string model;
  std::string signature;
  std::string simd;
  std::vector<std::string> shapes;
  std::vector<std::string> values;
  BenchOptions options;
  int top = 0;
  bool as_written = false;
};

StatusOr<Tensor> ReadValue(const std::string& value, const TensorSpec& spec) {
  if (value.ends_with(".npy")) {
    ASSIGN_OR_RETURN(const std::string file, ReadFile(value));
    return ParseNpy(file);
  }
  Request request(Protocol::kTensorFlowServing, kMostJsonTensorBytes);
  RETURN_IF_ERROR(DecodeJsonTensor(value, spec, request));
  const Input& input = request.inputs.front();
  return Tensor{.type = input.type, .shape = input.shape, .data = Bytes::Of(input.data.ToString())};
}

StatusOr<std::vector<Tensor>> InputsFor(const Signature& signature, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<Shape> shapes, ChooseShapes(signature, arguments.shapes));
  std::vector<Tensor> inputs(shapes.size());
  for (const std::string& text : arguments.values) {
    ASSIGN_OR_RETURN(const InputArgument given, ParseInputArgument(signature, text));
    StatusOr<Tensor> array = ReadValue(given.value, signature.inputs[given.input]);
    RETURN_IF_ERROR(Within(Quoted(given.value), array.status()));
    inputs[given.input] = *std::move(array);
  }
  for (uint32_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].constant()) continue;
    ASSIGN_OR_RETURN(inputs[k], MakeUpInput(signature.inputs[k], shapes[k], k + 1));
  }
  return inputs;
}

Status Bench(const Arguments& arguments) {
  if (!arguments.simd.empty()) RETURN_IF_ERROR(Within("--simd", UseSimdTarget(arguments.simd)));
  const auto program = LoadProgram(arguments.model, {.rewrite = !arguments.as_written});
  RETURN_IF_ERROR(Within(Quoted(arguments.model), program.status()));
  ASSIGN_OR_RETURN(const int signature, FindSignature(**program, arguments.signature));
  ASSIGN_OR_RETURN(const auto inputs, InputsFor((*program)->signatures()[signature], arguments));
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs) views.push_back({input.type, input.shape, input.data.span()});
  const StatusOr<Benchmark> result = RunBenchmark(*program, signature, views, arguments.options);
  RETURN_IF_ERROR(arguments.values.size() < inputs.size()
                      ? Within("with made-up inputs (see --input and --shape)", result.status())
                      : result.status());
  fmt::print("{}", FormatBenchmark(*result, arguments.top));
  return OkStatus();
}

}  // namespace

Command BenchCommand() {
  const auto arguments = std::make_shared<Arguments>();
  Arguments& a = *arguments;
  return {
      .name = "bench",
      .summary = "Time a model, step by step",
      .flags = {{"MODEL", &a.model, "A .tflite file", true},
                {"--signature", &a.signature, "The signature to call"},
                ShapeFlag(a.shapes),
                {"--input", &a.values,
                 "An input's value, as NAME=JSON or NAME=FILE.npy; made up otherwise"},
                {"--seconds", &a.options.seconds, "How long to time calls, and then steps", false,
                 0, 3600},
                {"--threads", &a.options.threads, "Cores that share large operators", false, 1,
                 1024},
                {"--lockstep", &a.options.lockstep, "Calls that run together", false, 1,
                 kMaxLockstep},
                {"--simd", &a.simd, "An instruction set, such as AVX2; the best one otherwise"},
                {"--top", &a.top, "List only this many steps, slowest first"},
                {"--as_written", &a.as_written, "Run the graph without rewriting it"}},
      .run = [arguments] { return Bench(*arguments); },
  };
}

}  // namespace tflserve::server
