#include "server/codec/predict.h"

#include <cstdio>
#include <memory>
#include <utility>

#include "runtime/base/seconds.h"
#include "runtime/format/npy.h"
#include "server/api/signatures.h"
#include "server/cli/client.h"
#include "server/cli/command.h"
#include "server/codec/predict_json.h"
#include "server/models/local_call.h"
#include "server/repository/loader.h"
#include "server/system/files.h"
#include "server/system/host.h"
#include "server/system/log.h"

namespace tflserve::server {
namespace {

constexpr int64_t kMostInputBytes = int64_t{1} << 30;

struct Settings {
  std::string model;
  std::vector<std::string> inputs;
  std::string signature;
  std::string version;
  Client client;
};

// Fills a request from the --input flags.
class InputReader {
 public:
  InputReader(const Binder& model, Request& request) : model_(model), request_(request) {}

  // Returns the layout in which to answer.
  StatusOr<JsonLayout> Read(const Settings& settings) {
    request_.signature = settings.signature;
    for (const std::string& flag : settings.inputs) {
      RETURN_IF_ERROR(Within("--input " + Quoted(flag), ReadFlag(flag)));
    }
    return layout_;
  }

 private:
  Status ReadFlag(const std::string& flag) {
    const size_t equals = flag.find_first_of("=[{\"");
    const bool named = equals != std::string::npos && flag[equals] == '=';
    const std::string value = named ? flag.substr(equals + 1) : flag;
    const bool is_npy = value.ends_with(".npy");
    const bool is_file = is_npy || value.ends_with(".json") || value == "-";
    ASSIGN_OR_RETURN(std::string contents,
                     is_file ? ReadFile(value == "-" ? "/dev/stdin" : value) : value);
    if (!named && !is_npy && contents.find('{') < contents.find_first_of("[\"")) {
      ASSIGN_OR_RETURN(layout_, DecodePredictJson(contents, model_, request_));
      return OkStatus();
    }
    ASSIGN_OR_RETURN(const TensorSpec* spec, FindSpec(named ? flag.substr(0, equals) : ""));
    if (!is_npy) return DecodeJsonTensor(contents, *spec, request_);
    ASSIGN_OR_RETURN(Input * input, request_.AddInput(spec->name));
    ASSIGN_OR_RETURN(const Tensor array, ParseNpy(contents));
    input->type = array.type;
    input->shape = array.shape;
    input->data = request_.Keep({array.data.as<char>(), array.data.size()});
    return OkStatus();
  }

  StatusOr<const TensorSpec*> FindSpec(const std::string& name) const {
    ASSIGN_OR_RETURN(const int signature,
                     model_.FindSignature(request_.signature, request_.protocol));
    const TensorNames& names = model_.input_names(signature);
    if (name.empty() && names.specs().size() == 1) return names.specs().data();
    if (name.empty()) return Invalid("the model has {} inputs; write NAME=", names.specs().size());
    ASSIGN_OR_RETURN(const int index, names.Find(name, "input"));
    return &names.specs()[index];
  }

  const Binder& model_;
  Request& request_;
  JsonLayout layout_ = JsonLayout::kColumns;
};

Status Print(const Reply& reply, JsonLayout layout) {
  ASSIGN_OR_RETURN(const std::string json, EncodePredictJson(reply, layout));
  fmt::print("{}\n", json);
  return OkStatus();
}

Status CallFile(const Settings& settings) {
  ConfigureLog(LogLevel::kError, false);
  Memory memory(UsableMemory(), kMostInputBytes, [] {});
  const auto version =
      LoadVersion(settings.model, 1, {.path = settings.model}, {.instances = kMaxLockstep}, memory);
  RETURN_IF_ERROR(Within(Quoted(settings.model), version.status()));
  LocalCall call(Protocol::kTensorFlowServing, kMostInputBytes);
  InputReader reader((*version)->binder, call.request);
  ASSIGN_OR_RETURN(const JsonLayout layout, reader.Read(settings));
  call.deadline = Clock::now() + FromSeconds(settings.client.timeout_seconds);
  return call.Run(*version, [&](const Reply& reply) { return Print(reply, layout); });
}

Status CallServer(const Settings& settings) {
  const std::string service = "/tensorflow.serving.PredictionService/";
  Request request(Protocol::kTensorFlowServing, kMostInputBytes);
  request.model.name = settings.model;
  RETURN_IF_ERROR(request.model.SetVersion(settings.version));
  ASSIGN_OR_RETURN(const std::string metadata, settings.client.Call(service + "GetModelMetadata",
                                                                    AskSignatures(request.model)));
  ASSIGN_OR_RETURN(const std::vector<Signature> signatures, ReadSignatures(metadata));
  const Binder binder(signatures, 0);
  InputReader reader(binder, request);
  ASSIGN_OR_RETURN(const JsonLayout layout, reader.Read(settings));
  if (request.signature.empty()) request.signature = signatures[0].key;
  ASSIGN_OR_RETURN(const std::string response,
                   settings.client.Call(service + "Predict", EncodePredictRequest(request)));
  return DecodePredictResponse(ByteRun(response),
                               [&](const Reply& reply) { return Print(reply, layout); });
}

}  // namespace

Command PredictCommand() {
  const auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = {
      {"MODEL", &settings->model, "A .tflite file, or the name of a model on the server", true},
      {"--input", &settings->inputs,
       "[NAME=]VALUE: JSON, a .json or .npy file, or - for standard input; repeatable"},
      {"--signature", &settings->signature, "The signature to call"},
      {"--model_version", &settings->version, "The version on the server (default: the highest)"},
  };
  for (Flag& flag : settings->client.Flags()) flags.push_back(std::move(flag));
  return {
      "predict", "Call a model, in a file or on a server, and print its answer as JSON", flags,
      [settings] {
        return (settings->model.ends_with(".tflite") ? CallFile : CallServer)(*settings);
      },
      "A JSON object with no NAME is a whole request, as TensorFlow Serving's REST API takes it.\n"
      "  tflserve predict model.tflite --input '[[1, 2, 3]]'\n"
      "  tflserve predict ranker --input user=user.npy --input 'items=[7, 8]'"};
}

}  // namespace tflserve::server
