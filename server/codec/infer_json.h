// The Open Inference Protocol over HTTP, with Triton's binary tensors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/exec/signature.h"
#include "server/codec/request.h"

namespace tflserve::server {

// Which outputs are to follow the JSON as raw bytes.
struct BinaryOutputs {
  bool operator[](size_t index) const { return listed.empty() ? by_default : listed[index]; }

  bool by_default = false;
  std::vector<bool> listed;  // For each output that the request names.
};

// `request` then points into `binary`, the bytes after the JSON.
StatusOr<BinaryOutputs> DecodeInferJson(std::string_view text, std::string_view binary,
                                        Request& request);

// A body that is nothing but the one input of a model. One open dimension follows from its size.
Status DecodeBareTensor(std::string_view body, const std::vector<TensorSpec>& inputs,
                        Request& request);

struct InferBody {
  std::string bytes;
  int64_t json_size = 0;
  bool has_binary = false;
};
StatusOr<InferBody> EncodeInferJson(const Reply& reply, const BinaryOutputs& binary);

}  // namespace tflserve::server
