#include "server/models/binding.h"

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/base/text.h"

namespace tflserve::server {
namespace {

bool AllStartWith(std::span<const TensorSpec> specs, int64_t size) {
  return !specs.empty() && std::all_of(specs.begin(), specs.end(), [&](const TensorSpec& spec) {
    return spec.shape.rank() > 0 && spec.shape[0] == size;
  });
}

int64_t RowsOf(const Input& input) { return input.shape.rank() == 0 ? 0 : input.shape[0]; }

}  // namespace

int64_t BatchDimension(const Signature& signature) {
  for (const int64_t size : {1, -1}) {
    if (AllStartWith(signature.inputs, size) && AllStartWith(signature.outputs, size)) return size;
  }
  return 0;
}

TensorNames::TensorNames(std::span<const TensorSpec> specs) : specs_(specs) {
  constexpr int kAmbiguous = -1;
  for (int index = 0; index < std::ssize(specs); ++index) {
    const std::string& whole = specs[index].tensor_name;
    for (const std::string& alias : {whole, whole.substr(0, whole.find(':'))}) {
      int& entry = indices_.try_emplace(alias, index).first->second;
      if (entry != index || alias.empty()) entry = kAmbiguous;
    }
  }
  absl::erase_if(indices_, [](const auto& entry) { return entry.second == kAmbiguous; });
  for (int index = 0; index < std::ssize(specs); ++index) indices_[specs[index].name] = index;
}

StatusOr<int> TensorNames::Find(const std::string& name, std::string_view role) const {
  if (const auto found = indices_.find(name); found != indices_.end()) return found->second;
  return Invalid("there is no {} {}; the {}s are {}", role, Quoted(name), role,
                 ListNames(specs_, &TensorSpec::name));
}

Binder::Binder(std::span<const Signature> signatures, int default_signature)
    : signatures_(signatures), default_signature_(default_signature) {
  for (const Signature& signature : signatures_) {
    names_.push_back(
        {TensorNames(signature.inputs), TensorNames(signature.outputs), BatchDimension(signature)});
  }
}

StatusOr<int> Binder::FindSignature(std::string_view key, Protocol protocol) const {
  if (key.empty()) return default_signature_;
  for (int index = 0; index < std::ssize(signatures_); ++index) {
    if (signatures_[index].key == key) return index;
  }
  return Error(protocol == Protocol::kTensorFlowServing ? absl::StatusCode::kFailedPrecondition
                                                        : absl::StatusCode::kInvalidArgument,
               "there is no signature {}; the signatures are {}", Quoted(key),
               ListNames(signatures_, &Signature::key));
}

Status Binder::Bind(const Request& request, Binding& binding) const {
  ASSIGN_OR_RETURN(binding.signature, FindSignature(request.signature, request.protocol));
  RETURN_IF_ERROR(BindInputs(request, binding));
  RETURN_IF_ERROR(CheckShapes(request, binding));
  return BindOutputs(request, binding);
}

Status Binder::BindInputs(const Request& request, Binding& binding) const {
  const std::vector<TensorSpec>& specs = signatures_[binding.signature].inputs;
  binding.inputs.assign(specs.size(), nullptr);
  for (const Input& input : request.inputs) {
    ASSIGN_OR_RETURN(const int index, input_names(binding.signature).Find(input.name, "input"));
    if (binding.inputs[index] != nullptr) {
      return Invalid("input {} is given twice", Quoted(specs[index].name));
    }
    if (input.type != specs[index].type) {
      return Invalid("input {} has type {}; expected {}", Quoted(input.name), input.type,
                     specs[index].type);
    }
    binding.inputs[index] = &input;
  }
  for (size_t index = 0; index < specs.size(); ++index) {
    if (binding.inputs[index] == nullptr) {
      return Invalid("input {} is missing", Quoted(specs[index].name));
    }
  }
  return OkStatus();
}

Status Binder::CheckShapes(const Request& request, Binding& binding) const {
  const std::vector<TensorSpec>& specs = signatures_[binding.signature].inputs;
  const int64_t batch = names_[binding.signature].batch;
  if (batch != 0) binding.items = RowsOf(*binding.inputs[0]);
  if (batch == 1 && request.sequence.id.empty()) binding.rows = std::max<int64_t>(binding.items, 1);
  for (size_t index = 0; index < specs.size(); ++index) {
    const Input& input = *binding.inputs[index];
    if (binding.rows > 1 && RowsOf(input) != binding.rows) {
      return Invalid("input {} has shape {}; expected {} rows, as input {} has", Quoted(input.name),
                     input.shape, binding.rows, Quoted(specs[0].name));
    }
    // The error shows the shape as it was sent.
    if (binding.rows > 1 && specs[index].Accepts(input.shape.With(0, 1)).ok()) continue;
    RETURN_IF_ERROR(specs[index].Accepts(input.shape));
  }
  return OkStatus();
}

Status Binder::BindOutputs(const Request& request, Binding& binding) const {
  const std::vector<TensorSpec>& specs = signatures_[binding.signature].outputs;
  if (request.outputs.empty()) {
    for (int index = 0; index < std::ssize(specs); ++index) {
      binding.outputs.push_back({index, specs[index].name});
    }
    return OkStatus();
  }
  std::vector<bool> asked(specs.size());
  for (const std::string& name : request.outputs) {
    ASSIGN_OR_RETURN(const int index, names_[binding.signature].outputs.Find(name, "output"));
    if (asked[index]) return Invalid("output {} is asked for twice", Quoted(name));
    asked[index] = true;
    binding.outputs.push_back({index, name});
  }
  return OkStatus();
}

}  // namespace tflserve::server
