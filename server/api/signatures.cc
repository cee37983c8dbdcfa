#include "server/api/signatures.h"

#include <algorithm>

#include "proto/serving.pb.h"
#include "server/codec/types.h"

namespace tflserve::server {

namespace serving = tensorflow::serving;

std::string AskSignatures(const ModelChoice& model) {
  serving::GetModelMetadataRequest request;
  request.add_metadata_field("signature_def");
  request.mutable_model_spec()->set_name(model.name);
  if (model.version) request.mutable_model_spec()->mutable_version()->set_value(*model.version);
  return request.SerializeAsString();
}

StatusOr<std::vector<Signature>> ReadSignatures(const std::string& response) {
  serving::GetModelMetadataResponse message;
  serving::SignatureDefMap definitions;
  if (!message.ParseFromString(response) ||
      !(*message.mutable_metadata())["signature_def"].UnpackTo(&definitions) ||
      definitions.signature_def().empty()) {
    return Invalid("the server's answer has no signatures");
  }
  std::vector<Signature> signatures;
  for (const auto& [key, definition] : definitions.signature_def()) {
    Signature& signature = signatures.emplace_back(Signature{.key = key});
    for (const auto& [name, info] : definition.inputs()) {
      ASSIGN_OR_RETURN(const WireType* type, FromTensorFlowCode(info.dtype()));
      signature.inputs.push_back({.name = name, .tensor_name = info.name(), .type = type->type});
    }
  }
  const auto rank = [](const Signature& s) { return std::pair(s.key != "serving_default", s.key); };
  std::sort(signatures.begin(), signatures.end(),
            [&](const Signature& a, const Signature& b) { return rank(a) < rank(b); });
  return signatures;
}

}  // namespace tflserve::server
