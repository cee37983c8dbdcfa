// Calling a running server from the command line.
#pragma once

#include <string>
#include <vector>

#include "server/cli/command.h"

namespace tflserve::server {

struct Client {
  // The flags that set the fields below.
  std::vector<Flag> Flags();

  // One unary gRPC call, from an encoded request to an encoded response.
  StatusOr<std::string> Call(const std::string& method, std::string request) const;

  std::string address = "127.0.0.1:8500";
  double timeout_seconds = 30;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
  std::string token_file;
};

}  // namespace tflserve::server
