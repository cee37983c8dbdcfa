// One HTTP request and its response.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/models/call.h"

namespace tflserve::server {

// Only the headers that matter here are kept.
struct HttpRequest {
  std::string method;
  std::string target;
  std::string authorization;
  std::string content_encoding;
  std::string json_length;  // Inference-Header-Content-Length
  std::string trace_id;
  std::string body;
  bool keep_alive = false;
  bool expects_continue = false;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";
  std::string headers{};  // Further ones, each ending in "\r\n".
};

// {"error": "..."}
HttpResponse ErrorResponse(int status, std::string_view message);
// With the HTTP status that the protocol gives the error's code.
HttpResponse ErrorResponse(const Status& error, Protocol protocol);
HttpResponse TooLargeResponse(std::string_view message, Protocol protocol);
Protocol ProtocolOf(const HttpRequest& request);

// It lives until the response has been sent.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Exactly once, on any thread.
  virtual void Respond(HttpResponse response) = 0;

  HttpRequest request;
  std::unique_ptr<Call> call;  // If set, it is cancelled when the client goes away.
};

using Routes = std::function<void(Exchange&)>;

}  // namespace tflserve::server
