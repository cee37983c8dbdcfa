// A client's side of GetModelMetadata.
#pragma once

#include <string>
#include <vector>

#include "runtime/exec/signature.h"
#include "server/codec/request.h"

namespace tflserve::server {

// The encoded request.
std::string AskSignatures(const ModelChoice& model);

// From the encoded response: at least one signature, "serving_default" first, with the names and
// types of its inputs.
StatusOr<std::vector<Signature>> ReadSignatures(const std::string& response);

}  // namespace tflserve::server
