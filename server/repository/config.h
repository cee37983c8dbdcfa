// The configuration files, in protobuf's text format. proto/config.proto is their schema.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"
#include "server/repository/policy.h"

namespace tensorflow::serving {
class ModelServerConfig;
}

namespace tflserve::server {

struct ConfiguredModel {
  std::string name;
  std::string base_path;  // As it was written.
  ModelSettings settings;
};
using ModelConfig = std::vector<ConfiguredModel>;

// Errors name the line. `defaults` hold where a model sets no limit of its own.
StatusOr<ModelConfig> ParseModelConfig(std::string_view text, const ModelLimits& defaults);
StatusOr<ModelConfig> ReadModelConfig(const tensorflow::serving::ModelServerConfig& message,
                                      const ModelLimits& defaults);

// PEM text.
struct SslConfig {
  std::string key;
  std::string certificate;
  std::string client_ca;  // Empty: clients need no certificate.
};
StatusOr<SslConfig> ParseSslConfig(std::string_view text);

// The further path at which a monitoring config asks for the metrics; empty if it asks for none.
StatusOr<std::string> ParseMetricsPath(std::string_view text);

}  // namespace tflserve::server
