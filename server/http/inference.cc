#include "server/http/inference.h"

#include <algorithm>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "server/codec/infer_json.h"
#include "server/codec/inflate.h"
#include "server/codec/json_tensor.h"
#include "server/codec/predict_json.h"
#include "server/codec/text.h"

namespace tflserve::server {
namespace {

// The most memory that parsing `json` can take. Smaller documents are not worth counting.
int64_t ParsingBytes(std::string_view json) {
  constexpr size_t kLeastCounted = 4096;
  constexpr int64_t kBytesPerValue = 40;  // In the document, and on the parser's growing stack.
  if (json.size() < kLeastCounted) return 0;
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == ':'; };
  return kBytesPerValue * std::count_if(json.begin(), json.end(), starts_value) + std::ssize(json);
}

class HttpCall final : public Call {
 public:
  HttpCall(Backend& backend, Exchange& exchange, ModelChoice model)
      : Call(ProtocolOf(exchange.request), backend.options.max_request_bytes),
        backend_(backend),
        exchange_(exchange),
        http_(exchange.request) {
    request.model = std::move(model);
    if (const int timeout = backend.options.rest_timeout_ms; timeout > 0) {
      deadline = arrival + std::chrono::milliseconds(timeout);
    }
  }

  void Start() { backend_.dispatcher.Submit(*this, Decode()); }

 private:
  bool is_predict() const { return request.protocol == Protocol::kTensorFlowServing; }

  Status Decode() {
    RETURN_IF_ERROR(Decompress());
    encoded_bytes = std::ssize(http_.body);
    ASSIGN_OR_RETURN(const size_t json_size, JsonSize());
    const std::string_view json = std::string_view(http_.body).substr(0, json_size);
    Lease parsing;
    if (const int64_t bytes = ParsingBytes(json); bytes > 0) {
      RETURN_IF_ERROR(backend_.memory.Take(bytes + encoded_bytes, parsing));
    }
    return is_predict() ? DecodePredict(json)
                        : DecodeInfer(json, std::string_view(http_.body).substr(json_size));
  }

  Status Decompress() {
    const std::string& encoding = http_.content_encoding;
    if (encoding.empty() || encoding == "identity") return OkStatus();
    if (encoding != "gzip" && encoding != "deflate") {
      return Invalid("Content-Encoding is {}; expected gzip or deflate", Quoted(encoding));
    }
    // Deflate shrinks nothing to less than a thousandth.
    const int64_t most =
        std::min<int64_t>(backend_.options.max_request_bytes, 1032 * std::ssize(http_.body));
    Lease inflating;
    RETURN_IF_ERROR(backend_.memory.Take(most, inflating));
    StatusOr<std::string> inflated = Inflate(http_.body, most);
    too_large_ = absl::IsResourceExhausted(inflated.status());
    ASSIGN_OR_RETURN(http_.body, std::move(inflated));
    return OkStatus();
  }

  StatusOr<size_t> JsonSize() const {
    const std::string& text = http_.json_length;
    if (is_predict() || text.empty()) return http_.body.size();
    const std::optional<size_t> size = ParseNumber<size_t>(text);
    if (size && *size <= http_.body.size()) return *size;
    return Invalid("Inference-Header-Content-Length is {}; expected 0 to {}", Quoted(text),
                   http_.body.size());
  }

  Status DecodePredict(std::string_view json) {
    RETURN_IF_ERROR(backend_.dispatcher.Route(*this));
    ASSIGN_OR_RETURN(layout_, DecodePredictJson(json, job.version()->binder, request));
    return OkStatus();
  }

  Status DecodeInfer(std::string_view json, std::string_view binary) {
    if (json.empty() && !http_.json_length.empty()) {
      RETURN_IF_ERROR(backend_.dispatcher.Route(*this));
      const Program& program = *job.version()->program;
      binary_.by_default = true;
      return DecodeBareTensor(binary, program.signatures()[program.default_signature()].inputs,
                              request);
    }
    ASSIGN_OR_RETURN(binary_, DecodeInferJson(json, binary, request));
    return OkStatus();
  }

  int64_t ReplyBytes(const Reply& reply) const override {
    const bool named_rows = layout_ == JsonLayout::kRows && reply.outputs.size() > 1;
    int64_t bytes = 0;
    for (size_t index = 0; index < reply.outputs.size(); ++index) {
      const Output& output = reply.outputs[index];
      bytes = SaturatingAdd(bytes, binary_[index] ? std::ssize(output.value.bytes)
                                                  : MostJsonBytes(output, named_rows));
    }
    return bytes;
  }

  Status Encode(const Reply& reply) override {
    if (is_predict()) {
      ASSIGN_OR_RETURN(response_.body, EncodePredictJson(reply, layout_));
      return OkStatus();
    }
    ASSIGN_OR_RETURN(InferBody body, EncodeInferJson(reply, binary_));
    response_.body = std::move(body.bytes);
    if (body.has_binary) {
      response_.content_type = "application/octet-stream";
      response_.headers = fmt::format("Inference-Header-Content-Length: {}\r\n", body.json_size);
    }
    return OkStatus();
  }

  void Finish(const Status& status) override {
    if (status.ok()) return exchange_.Respond(std::move(response_));
    std::exchange(http_.body, {});  // Or each waiting error would hold an inflated body.
    exchange_.Respond(too_large_ ? TooLargeResponse(Message(status), request.protocol)
                                 : ErrorResponse(status, request.protocol));
  }

  std::string TraceId() const override { return http_.trace_id; }

  Backend& backend_;
  Exchange& exchange_;
  HttpRequest& http_;
  JsonLayout layout_ = JsonLayout::kColumns;
  BinaryOutputs binary_;
  bool too_large_ = false;
  HttpResponse response_;
};

}  // namespace

void StartInference(Backend& backend, Exchange& exchange, ModelChoice model) {
  auto owned = std::make_unique<HttpCall>(backend, exchange, std::move(model));
  HttpCall& call = *owned;
  exchange.call = std::move(owned);
  call.Start();
}

}  // namespace tflserve::server
