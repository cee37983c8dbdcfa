#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <utility>

#include "server/cli/command.h"
#include "server/daemon.h"
#include "server/system/log.h"

namespace tflserve::server {
namespace {

constexpr double kHighestPort = 65535;
constexpr double kMostSeconds = 1e6;

// TensorFlow Serving's flags that mean nothing here. The first list takes no value.
constexpr std::array kIgnoredSwitches = {"allow_version_labels_for_unavailable_models",
                                         "enable_batching",
                                         "enable_grpc_healthcheck_service",
                                         "enable_per_model_batching_parameters",
                                         "enable_profiler",
                                         "enable_signature_method_name_check",
                                         "flush_filesystem_caches",
                                         "prefer_tflite_model",
                                         "remove_unused_fields_from_bundle_metagraph",
                                         "skip_initialize_tpu",
                                         "use_tflite_model",
                                         "xla_cpu_compilation_enabled",
                                         "xla_gpu_compilation_enabled"};
constexpr std::array kIgnoredSettings = {"batching_parameters_file",
                                         "grpc_max_threads",
                                         "load_retry_interval_micros",
                                         "max_num_load_retries",
                                         "mixed_precision",
                                         "num_load_threads",
                                         "num_request_iterations_for_warmup",
                                         "num_tflite_interpreters_per_pool",
                                         "num_tflite_pools",
                                         "num_unload_threads",
                                         "per_process_gpu_memory_fraction",
                                         "platform_config_file",
                                         "rest_api_num_threads",
                                         "saved_model_tags",
                                         "tensorflow_inter_op_parallelism",
                                         "tensorflow_intra_op_parallelism",
                                         "tensorflow_session_config_file",
                                         "tensorflow_session_parallelism",
                                         "thread_pool_factory_config_file"};

struct Settings {
  ServeOptions options;
  std::string model_base_path;
  std::string log_level = "info";
  std::string log_format = "text";
  std::map<std::string, bool> ignored_switches;
  std::map<std::string, std::string> ignored_settings;
};

Flag Port(const char* name, int& port, const char* help) {
  return {name, &port, help, false, 0, kHighestPort};
}

Flag Seconds(const char* name, double& seconds, const char* help) {
  return {name, &seconds, help, false, 0, kMostSeconds};
}

Flag Positive(const char* name, Flag::Target number, const char* help, double most = 1e15) {
  return {name, number, help, false, 1, most};
}

std::vector<Flag> ModelFlags(Settings& settings) {
  RepositoryOptions& o = settings.options.repository;
  return {
      {"PATH", &o.paths, "A .tflite file, a folder of them, a base path, or a folder of those"},
      {"--model_name", &o.model_name, "Renames a lone model"},
      {"--model_base_path", &settings.model_base_path,
       "A folder of VERSION/model.tflite, served as --model_name or \"default\""},
      {"--model_config_file", &o.config_file, "Lists models, their versions and their limits"},
      Seconds("--model_config_file_poll_wait_seconds", o.config_poll_seconds,
              "How often to reread that file (default: never)"),
      Seconds("--file_system_poll_wait_seconds", o.poll_seconds,
              "How often to look for new versions; 0 looks once"),
      Seconds("--missing_model_seconds", o.missing_model_seconds,
              "How long a model that was removed from a folder is still served"),
      {"--keep_going", &o.keep_going, "Starts even if a model does not load"},
      {"--enable_model_warmup", &o.warm_up, "Replays warm-up files (default: true)"},
      {"--enable_reload_config_rpc", &o.reload_rpc, "Allows HandleReloadConfigRequest"},
      {"--model_root", &o.roots, "A further folder that this call may load from; repeatable"},
  };
}

std::vector<Flag> NetworkFlags(ServeOptions& o) {
  return {
      {"--host", &o.host, "The address to listen on; 0.0.0.0 or :: for all"},
      Port("--port", o.grpc_port, "gRPC; 0 turns it off"),
      Port("--rest_api_port", o.http_port, "HTTP, with probes and /metrics; 0 turns it off"),
      Port("--metrics_port", o.metrics_port, "Plain HTTP, with only probes and /metrics"),
      {"--grpc_socket_path", &o.grpc_socket_path, "A Unix socket for gRPC"},
      {"--grpc_channel_arguments", &o.grpc_channel_arguments, "KEY=VALUE,... passed to gRPC"},
      {"--enable_grpc_compression", &o.grpc_compression,
       "Accepts compressed gRPC requests, which are inflated before their size is checked"},
      {"--enable_serialization_as_tensor_content", &o.tensor_content,
       "Predict answers in tensor_content, not in float_val and the like"},
      {"--rest_api_enable_cors_support", &o.cors, "Lets pages of any origin call the HTTP port"},
      {"--monitoring_config_file", &o.monitoring_config_file, "Names a further path for /metrics"},
      Seconds("--max_connection_age_seconds", o.max_connection_age_seconds,
              "Asks clients to reconnect after this long (default: never)"),
      Seconds("--drain_delay_seconds", o.drain_delay_seconds,
              "How long to go on answering after SIGTERM, while not ready (default: 0)"),
      Seconds("--drain_timeout_seconds", o.drain_timeout_seconds,
              "How long after that to wait for calls under way"),
  };
}

std::vector<Flag> LimitFlags(ServeOptions& o) {
  ModelLimits& model = o.repository.limits;
  return {
      Positive("--threads", &o.threads, "Workers (default: what affinity and cgroup allow)", 1024),
      {"--busy_poll_micros", &o.busy_poll_micros,
       "How long a busy worker stays awake for the next call", false, 0, 1e4},
      Positive("--instances", &model.instances, "Of each model (default: 12 for each worker)"),
      Positive("--max_queue_length", &model.max_queue_length, "Waiting calls of each model"),
      Positive("--request_timeout_ms", &model.request_timeout_ms, "For calls with no deadline"),
      Positive("--rest_api_timeout_in_ms", &o.rest_timeout_ms, "In its place, for HTTP calls"),
      Positive("--max_arena_bytes", &model.max_arena_bytes, "Working memory of one call"),
      Positive("--max_sequences", &model.max_sequences, "Open sequences of each model"),
      Positive("--sequence_idle_ms", &model.sequence_idle_ms, "When an idle sequence is dropped"),
      {"--memory_limit_bytes", &o.memory_limit_bytes,
       "For the whole process (default: the cgroup's limit, or the machine's memory)", false,
       32 << 20, 1e15},
      Positive("--max_request_bytes", &o.max_request_bytes,
               "Of one request, encoded or decoded (default: 128 MiB, at most 1/8 of memory)",
               1 << 30),
      Positive("--max_queued_bytes", &o.max_queued_bytes,
               "Of all unanswered requests (default: 1 GiB, at most 1/8 of memory)"),
      Positive("--max_connections", &o.max_connections,
               "On each port (default: 8192, if descriptors and memory allow)"),
      Positive("--http_client_timeout_ms", &o.http_client_timeout_ms,
               "For an HTTP client to send a request, read a reply, or stay idle"),
  };
}

std::vector<Flag> SecurityFlags(ServeOptions& o) {
  return {
      {"--tls_cert_file", &o.tls.cert_file, "Turns on TLS for gRPC and HTTP; reread on change"},
      {"--tls_key_file", &o.tls.key_file, "The certificate's private key"},
      {"--tls_client_ca_file", &o.tls.client_ca_file, "Clients need a certificate from this CA"},
      {"--ssl_config_file", &o.tls.ssl_config_file, "TensorFlow Serving's TLS file; gRPC only"},
      {"--auth_token_file", &o.token_file, "Calls need this bearer token; probes do not"},
  };
}

std::vector<Flag> LogFlags(Settings& settings) {
  return {
      {.name = "--log_level",
       .target = &settings.log_level,
       .help = "The least that is logged",
       .choices = {"info", "warning", "error"}},
      {.name = "--log_format",
       .target = &settings.log_format,
       .help = "How lines are written to standard error",
       .choices = {"text", "json"}},
  };
}

std::vector<Flag> IgnoredFlags(Settings& settings) {
  std::vector<Flag> flags;
  flags.reserve(kIgnoredSwitches.size() + kIgnoredSettings.size());
  for (const std::string name : kIgnoredSwitches) {
    flags.push_back({"--" + name, &settings.ignored_switches[name], ""});
  }
  for (const std::string name : kIgnoredSettings) {
    flags.push_back({"--" + name, &settings.ignored_settings[name], ""});
  }
  return flags;
}

void NoteIgnoredFlags(const Settings& settings) {
  const auto note = [](const std::string& name) {
    Log(LogLevel::kWarning, "--{} means nothing to tflserve, and is ignored", name);
  };
  for (const auto& [name, given] : settings.ignored_switches) {
    if (given) note(name);
  }
  for (const auto& [name, value] : settings.ignored_settings) {
    if (!value.empty()) note(name);
  }
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Follows TensorFlow Serving and its image: a config file outranks the base path, which outranks
// the environment.
Status ChooseModels(const std::string& base_path, RepositoryOptions& options) {
  if (!options.config_file.empty()) {
    if (options.paths.empty()) options.model_name.clear();
    return OkStatus();
  }
  if (!base_path.empty()) {
    options.paths.push_back(base_path);
    if (options.model_name.empty()) options.model_name = "default";
  }
  if (!options.paths.empty()) return OkStatus();
  const std::string folder = Environment("MODEL_BASE_PATH");
  const std::string name = Environment("MODEL_NAME");
  if (folder.empty() && name.empty()) {
    return Invalid("there is nothing to serve; give a PATH or --model_config_file");
  }
  options.paths.push_back((folder.empty() ? "/models" : folder) + "/" + name);
  return OkStatus();
}

Status CheckTogether(const ServeOptions& o) {
  if (o.tls.cert_file.empty() != o.tls.key_file.empty() ||
      (o.tls.cert_file.empty() && !o.tls.client_ca_file.empty())) {
    return Invalid("TLS needs both --tls_cert_file and --tls_key_file");
  }
  const auto clash = [](int a, int b) { return a != 0 && a == b; };
  if (clash(o.grpc_port, o.http_port) || clash(o.grpc_port, o.metrics_port) ||
      clash(o.http_port, o.metrics_port)) {
    return Invalid("--port, --rest_api_port and --metrics_port must differ");
  }
  return OkStatus();
}

Status Run(Settings& settings) {
  ConfigureLog(settings.log_level == "info"      ? LogLevel::kInfo
               : settings.log_level == "warning" ? LogLevel::kWarning
                                                 : LogLevel::kError,
               settings.log_format == "json");
  RETURN_IF_ERROR(CheckTogether(settings.options));
  RETURN_IF_ERROR(ChooseModels(settings.model_base_path, settings.options.repository));
  NoteIgnoredFlags(settings);
  return Serve(settings.options);
}

}  // namespace

Command ServeCommand() {
  const auto settings = std::make_shared<Settings>();
  Command command{
      .name = "serve",
      .summary = "Serve models over gRPC and HTTP",
      .run = [settings] { return Run(*settings); },
      .footer =
          "With no PATH, $MODEL_BASE_PATH/$MODEL_NAME is served. TensorFlow Serving's other flags\n"
          "are accepted, with a notice that they are ignored."};
  const auto add = [&](const char* group, std::vector<Flag> flags) {
    for (Flag& flag : flags) command.flags.emplace_back(std::move(flag)).group = group;
  };
  add("Models", ModelFlags(*settings));
  add("Network", NetworkFlags(settings->options));
  add("Limits", LimitFlags(settings->options));
  add("Security", SecurityFlags(settings->options));
  add("Logs", LogFlags(*settings));
  add("", IgnoredFlags(*settings));
  return command;
}

}  // namespace tflserve::server
