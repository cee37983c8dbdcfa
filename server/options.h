// The daemon's settings. `tflserve serve --help` describes each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/models/limits.h"

namespace tflserve::server {

struct RepositoryOptions {
  std::vector<std::string> paths;
  std::string model_name;  // Renames a lone model.
  std::string config_file;
  double config_poll_seconds = 0;  // For both, 0 looks once.
  double poll_seconds = 1;
  double missing_model_seconds = 60;
  bool keep_going = false;
  bool warm_up = true;
  bool reload_rpc = false;
  std::vector<std::string> roots;  // Where that RPC may reach, besides the paths served at start.
  ModelLimits limits;
};

struct TlsOptions {
  std::string cert_file;  // Empty: no TLS.
  std::string key_file;
  std::string client_ca_file;  // Set: clients need a certificate.
  std::string ssl_config_file;
};

// Sizes and counts of 0 are worked out from the machine by WithDefaults.
struct ServeOptions {
  RepositoryOptions repository;

  std::string host = "127.0.0.1";
  int grpc_port = 8500;  // 0 turns a port off.
  int http_port = 8501;
  int metrics_port = 0;
  std::string grpc_socket_path;
  std::string grpc_channel_arguments;
  std::string monitoring_config_file;
  bool grpc_compression = false;
  bool tensor_content = false;
  bool cors = false;

  int threads = 0;
  int64_t memory_limit_bytes = 0;
  int64_t max_request_bytes = 0;
  int64_t max_queued_bytes = 0;
  int max_connections = 0;
  int busy_poll_micros = 100;
  int rest_timeout_ms = 0;  // 0: the model's request_timeout_ms.
  int http_client_timeout_ms = 60'000;

  TlsOptions tls;
  std::string token_file;

  double max_connection_age_seconds = 0;
  double drain_delay_seconds = 0;
  double drain_timeout_seconds = 30;
};

// What the machine gives the process.
struct HostLimits {
  int cores;
  int64_t memory_bytes;
  int64_t files;
};

ServeOptions WithDefaults(ServeOptions options, const HostLimits& host);

// How the memory limit is divided. What is left is for the program itself and malloc's spare pages.
int64_t BudgetBytes(const ServeOptions& options);
int64_t TransportBytes(const ServeOptions& options);
int64_t SpareBytes(const ServeOptions& options);

}  // namespace tflserve::server
