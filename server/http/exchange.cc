#include "server/http/exchange.h"

#include "server/codec/json_writer.h"

namespace tflserve::server {
namespace {

int HttpStatusOf(absl::StatusCode code, Protocol protocol) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
    case kFailedPrecondition:
    case kOutOfRange:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kResourceExhausted:
      return protocol == Protocol::kTensorFlowServing ? 429 : 400;
    case kCancelled:
      return 499;
    case kUnimplemented:
      return 501;
    case kUnavailable:
      return 503;
    case kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

}  // namespace

HttpResponse ErrorResponse(int status, std::string_view message) {
  JsonWriter json;
  json.Object([&] { json.Key("error").String(message); });
  return {.status = status,
          .body = json.Take(),
          .headers = status == 401 ? "WWW-Authenticate: Bearer\r\n" : ""};
}

HttpResponse ErrorResponse(const Status& error, Protocol protocol) {
  return ErrorResponse(HttpStatusOf(error.code(), protocol), Message(error));
}

HttpResponse TooLargeResponse(std::string_view message, Protocol protocol) {
  return ErrorResponse(protocol == Protocol::kOpenInference ? 400 : 413, message);
}

Protocol ProtocolOf(const HttpRequest& request) {
  return request.target.starts_with("/v2") ? Protocol::kOpenInference
                                           : Protocol::kTensorFlowServing;
}

}  // namespace tflserve::server
