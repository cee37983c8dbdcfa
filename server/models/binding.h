// Matches a request's tensors to a signature's.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/exec/signature.h"
#include "server/codec/request.h"

namespace tflserve::server {

struct Binding {
  struct Wanted {
    int index;              // Among the signature's outputs.
    std::string_view name;  // As the request spells it.
  };

  int signature = 0;
  absl::InlinedVector<const Input*, 4> inputs;  // In the signature's order.
  absl::InlinedVector<Wanted, 4> outputs;
  // Above 1, the inputs are cut along their first axis and each row runs as a call of its own.
  int64_t rows = 1;
  int64_t items = 1;  // The first dimension, where that is a batch.
};

// The first dimension that all inputs and outputs declare: 1, or -1 if it is open. Otherwise 0.
int64_t BatchDimension(const Signature& signature);

// Finds tensors by their name in the signature, or else as TensorFlow Serving spells them: by the
// tensor's own name, whole or up to its first colon.
class TensorNames {
 public:
  explicit TensorNames(std::span<const TensorSpec> specs);

  // `role` is "input" or "output", for the error.
  StatusOr<int> Find(const std::string& name, std::string_view role) const;
  std::span<const TensorSpec> specs() const { return specs_; }

 private:
  std::span<const TensorSpec> specs_;
  absl::flat_hash_map<std::string, int> indices_;
};

// The signatures must outlive it.
class Binder {
 public:
  Binder(std::span<const Signature> signatures, int default_signature);

  StatusOr<int> FindSignature(std::string_view key, Protocol protocol) const;
  const TensorNames& input_names(int signature) const { return names_[signature].inputs; }

  // `binding` then points into `request`.
  Status Bind(const Request& request, Binding& binding) const;

 private:
  struct Names {
    TensorNames inputs;
    TensorNames outputs;
    int64_t batch;  // As BatchDimension gives it.
  };

  Status BindInputs(const Request& request, Binding& binding) const;
  Status BindOutputs(const Request& request, Binding& binding) const;
  Status CheckShapes(const Request& request, Binding& binding) const;

  std::span<const Signature> signatures_;
  int default_signature_;
  std::vector<Names> names_;
};

}  // namespace tflserve::server
