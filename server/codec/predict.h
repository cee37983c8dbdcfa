// TensorFlow Serving's PredictRequest and PredictResponse.
#pragma once

#include <functional>
#include <string>

#include "runtime/base/status.h"
#include "server/codec/request.h"

namespace tflserve::server {

// `request` then points into `message`.
Status DecodePredict(ByteRun message, Request& request);

// Numbers go in the list for their type, unless `as_tensor_content` is set.
StatusOr<std::string> EncodePredict(const Reply& reply, bool as_tensor_content);
// About how many bytes that takes. In a list, a negative int8 takes ten.
int64_t PredictReplyBytes(const Reply& reply, bool as_tensor_content);

// A client's side of the call. The reply holds only the outputs.
std::string EncodePredictRequest(const Request& request);
Status DecodePredictResponse(ByteRun message, const std::function<Status(const Reply&)>& receive);

}  // namespace tflserve::server
