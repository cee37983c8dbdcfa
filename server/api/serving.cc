#include "server/api/serving.h"

#include "server/codec/types.h"

namespace tflserve::server {
namespace {

namespace serving = tensorflow::serving;
using TensorInfos = google::protobuf::Map<std::string, tensorflow::TensorInfo>;

void Describe(const std::vector<TensorSpec>& specs, TensorInfos& infos) {
  for (const TensorSpec& spec : specs) {
    tensorflow::TensorInfo& info = infos[spec.name];
    info.set_name(spec.tensor_name);
    if (const WireType* type = FindWireType(spec.type)) {
      info.set_dtype(static_cast<tensorflow::DataType>(type->tensorflow_code));
    }
    info.mutable_tensor_shape()->set_unknown_rank(!spec.ranked);
    for (const int64_t size : spec.shape) info.mutable_tensor_shape()->add_dim()->set_size(size);
  }
}

serving::ModelVersionStatus::State ToWire(VersionState state) {
  using Wire = serving::ModelVersionStatus;
  return std::array{Wire::LOADING, Wire::AVAILABLE, Wire::UNLOADING,
                    Wire::END}[static_cast<int>(state)];
}

}  // namespace

StatusOr<serving::GetModelMetadataResponse> GetModelMetadata(Backend& backend,
                                                             const ModelChoice& choice) {
  ASSIGN_OR_RETURN(const auto version,
                   backend.catalog.Choose(choice, Protocol::kTensorFlowServing));
  serving::SignatureDefMap signatures;
  for (const Signature& signature : version->program->signatures()) {
    tensorflow::SignatureDef& definition = (*signatures.mutable_signature_def())[signature.key];
    definition.set_method_name("tensorflow/serving/predict");
    Describe(signature.inputs, *definition.mutable_inputs());
    Describe(signature.outputs, *definition.mutable_outputs());
  }
  serving::GetModelMetadataResponse response;
  response.mutable_model_spec()->set_name(version->name);
  response.mutable_model_spec()->mutable_version()->set_value(version->number);
  (*response.mutable_metadata())["signature_def"].PackFrom(signatures);
  return response;
}

StatusOr<serving::GetModelStatusResponse> GetModelStatus(Backend& backend,
                                                         const ModelChoice& choice) {
  ASSIGN_OR_RETURN(const auto model, backend.catalog.Find(choice.name));
  serving::GetModelStatusResponse response;
  for (const VersionStatus& version : model->versions) {
    if (choice.version.value_or(version.number) != version.number) continue;
    serving::ModelVersionStatus& entry = *response.add_model_version_status();
    entry.set_version(version.number);
    entry.set_state(ToWire(version.state));
    entry.mutable_status()->set_error_code(
        static_cast<serving::StatusProto::Code>(version.error.code()));
    entry.mutable_status()->set_error_message(std::string(Message(version.error)));
  }
  if (response.model_version_status_size() > 0) return response;
  return model->Choose({.version = choice.version}, Protocol::kTensorFlowServing).status();
}

}  // namespace tflserve::server
