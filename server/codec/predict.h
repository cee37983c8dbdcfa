// TensorFlow Serving's PredictRequest and PredictResponse.
#pragma once

#include <string>

#include "runtime/base/status.h"
#include "server/codec/request.h"

namespace tflserve::server {

// `request` then points into `message`.
Status DecodePredict(ByteRun message, Request& request);

// Numbers go in the list for their type, unless `as_tensor_content` is set.
StatusOr<std::string> EncodePredict(const Reply& reply, bool as_tensor_content);

}  // namespace tflserve::server
