#include <memory>

#include "runtime/base/text.h"
#include "server/cli/client.h"
#include "server/cli/command.h"
#include "server/codec/wire.h"

namespace tflserve::server {
namespace {

struct Settings {
  Client client{.timeout_seconds = 5};
  std::string model;
  bool live = false;
};

Status Run(const Settings& settings) {
  // A model's name is field 1 of the request, and the verdict field 1 of each of the responses.
  const bool of_model = !settings.model.empty();
  std::string request;
  if (of_model) wire::Writer(request).Bytes(1, settings.model);
  const std::string method = of_model ? "ModelReady" : settings.live ? "ServerLive" : "ServerReady";
  ASSIGN_OR_RETURN(const std::string response,
                   settings.client.Call("/inference.GRPCInferenceService/" + method, request));
  ASSIGN_OR_RETURN(const wire::Field verdict, wire::Find(ByteRun(response), wire::Varint(1)));
  if (verdict.value == 0) {
    return Error(absl::StatusCode::kUnavailable, "{} is not ready",
                 of_model ? "model " + Quoted(settings.model) : settings.client.address);
  }
  fmt::print("{}\n", settings.live && !of_model ? "live" : "ready");
  return OkStatus();
}

}  // namespace

Command HealthCommand() {
  const auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = settings->client.Flags();
  flags.push_back({"--model", &settings->model, "Asks whether this model is loaded"});
  flags.push_back({"--live", &settings->live, "Asks only whether the server answers"});
  return {"health", "Probe a server; exits with 0 if it is ready", flags,
          [settings] { return Run(*settings); }};
}

}  // namespace tflserve::server
