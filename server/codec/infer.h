// The Open Inference Protocol's ModelInferRequest and its answers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "runtime/base/status.h"
#include "server/codec/request.h"

namespace tflserve::server {

// `request` then points into `message`.
Status DecodeInfer(ByteRun message, Request& request);

// A ModelInferResponse.
StatusOr<std::string> EncodeInfer(const Reply& reply);

// A ModelStreamInferResponse.
StatusOr<std::string> EncodeStreamedInfer(const Reply& reply);
std::string EncodeStreamedError(std::string_view id, const Status& error);

// What follows is shared with the protocol's JSON form.

using Parameter = std::variant<std::monostate, bool, uint64_t, std::string>;

// Parameters that mean nothing here are ignored.
Status SetRequestParameter(std::string_view key, Parameter value, Request& request);
// Refuses those that would change what a tensor holds, or where.
Status CheckTensorParameter(std::string_view key);

StatusOr<std::string_view> InferTypeName(const Output& output);

}  // namespace tflserve::server
