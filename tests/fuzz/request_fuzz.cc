// Any bytes as a request. The first byte picks the decoder; what it accepts is then sent back
// through the matching encoder.
#include <algorithm>

#include "runtime/graph/strings.h"
#include "server/codec/infer.h"
#include "server/codec/infer_json.h"
#include "server/codec/inflate.h"
#include "server/codec/predict.h"
#include "server/codec/predict_json.h"
#include "tests/fuzz/target.h"

namespace tflserve::server {
namespace {

constexpr int64_t kMostBytes = 16 << 10;

// A signature for each type, named for it, with an input "x" of any shape; and "pair", with two.
std::vector<Signature> MakeSignatures() {
  std::vector<Signature> signatures;
  for (int k = 0; k < kDTypeCount; ++k) {
    const auto type = static_cast<DType>(k);
    if (type == DType::kResource || type == DType::kVariant) continue;
    signatures.push_back(
        {std::string(ToString(type)), {{.name = "x", .type = type, .ranked = false}}});
  }
  signatures.push_back({"pair",
                        {{.name = "x", .shape = {-1, 2}},
                         {.name = "y_bytes", .type = DType::kString, .shape = {-1}}}});
  for (Signature& signature : signatures) signature.outputs = signature.inputs;
  return signatures;
}

std::span<const Signature> Signatures() {
  static const std::vector<Signature> signatures = MakeSignatures();
  return signatures;
}

const Binder& ModelBinder() {
  static const Binder binder(Signatures(), 0);
  return binder;
}

// A decoded request's inputs as a reply, once they have been checked as the runtime needs them.
class Echo {
 public:
  explicit Echo(const Request& request) {
    TFL_CHECK(request.kept_bytes() <= kMostBytes);
    Binding binding;
    ModelBinder().Bind(request, binding).IgnoreError();
    for (const Input& input : request.inputs) {
      const Bytes& bytes = held_.emplace_back(Bytes::Of(input.data.ToString()));
      outputs_.push_back({input.name, {input.type, input.shape, bytes.span()}});
      Check(outputs_.back().value);
    }
    reply = {request.model.name, 1, request.signature, request.id, outputs_};
  }

  Reply reply;

 private:
  static void Check(const TensorView& value) {
    TFL_CHECK(value.shape.Check().ok());
    if (value.type == DType::kString) {
      TFL_CHECK(CheckStrings(value.bytes, value.shape.Count()).ok());
    } else {
      TFL_CHECK(std::ssize(value.bytes) == ByteSize(value.type, value.shape.Count()));
    }
    if (value.type != DType::kBool) return;
    TFL_CHECK(std::ranges::all_of(value.values<uint8_t>(), [](int byte) { return byte <= 1; }));
  }

  std::vector<Bytes> held_;
  std::vector<Output> outputs_;
};

// The bytes in pieces of growing size, each in memory of its own, as a transport may deliver them.
class Pieces {
 public:
  explicit Pieces(std::string_view bytes) {
    for (size_t size = bytes.size() % 3; !bytes.empty(); size += 1 + size / 2) {
      const Bytes& piece = held_.emplace_back(Bytes::Of(bytes.substr(0, size)));
      views_.push_back(AsText(piece.span()));
      bytes.remove_prefix(piece.size());
    }
  }
  ByteRun run() const { return ByteRun(views_); }

 private:
  std::vector<Bytes> held_;
  std::vector<std::string_view> views_;
};

void Predict(std::string_view body, Request& request) {
  const Pieces pieces(body);
  if (!DecodePredict(pieces.run(), request).ok()) return;
  EncodePredict(Echo(request).reply, body.size() % 2 == 0).IgnoreError();
}

void Infer(std::string_view body, Request& request) {
  const Pieces pieces(body);
  if (!DecodeInfer(pieces.run(), request).ok()) return;
  EncodeStreamedInfer(Echo(request).reply).IgnoreError();
}

void PredictJson(std::string_view body, Request& request) {
  const StatusOr<JsonLayout> layout = DecodePredictJson(body, ModelBinder(), request);
  if (layout.ok()) EncodePredictJson(Echo(request).reply, *layout).IgnoreError();
}

// Binary tensors follow the first line.
void InferJson(std::string_view body, Request& request) {
  const std::string_view text = body.substr(0, body.find('\n'));
  const std::string_view binary = body.substr(std::min(text.size() + 1, body.size()));
  if (const auto wanted = DecodeInferJson(text, binary, request); wanted.ok()) {
    EncodeInferJson(Echo(request).reply, {.by_default = wanted->by_default}).IgnoreError();
  }
}

void BareTensor(std::string_view body, Request& request) {
  if (body.empty()) return;
  std::vector<TensorSpec> inputs = Signatures()[body[0] & 15].inputs;
  inputs[0].ranked = true;
  inputs[0].shape = {-1, body[0] >> 4 & 3};
  if (DecodeBareTensor(body.substr(1), inputs, request).ok()) Echo{request};
}

void Decode(char decoder, std::string_view body) {
  const bool serving = decoder == 'P' || decoder == 'R';
  Request request(serving ? Protocol::kTensorFlowServing : Protocol::kOpenInference, kMostBytes);
  if (decoder == 'P') Predict(body, request);
  if (decoder == 'R') PredictJson(body, request);
  if (decoder == 'I') Infer(body, request);
  if (decoder == 'J') InferJson(body, request);
  if (decoder == 'B') BareTensor(body, request);
  if (decoder == 'Z') TFL_CHECK(Inflate(body, kMostBytes).value_or("").size() <= kMostBytes);
}

}  // namespace
}  // namespace tflserve::server

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (!bytes.empty()) tflserve::server::Decode(bytes[0], bytes.substr(1));
  return 0;
}
