// TensorFlow Serving's REST predict.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/codec/request.h"
#include "server/models/binding.h"

namespace tflserve::server {

// "instances" and "predictions", or "inputs" and "outputs".
enum class JsonLayout : uint8_t { kRows, kColumns };

// The JSON has no types, so they come from the model.
StatusOr<JsonLayout> DecodePredictJson(std::string_view text, const Binder& model,
                                       Request& request);

// One bare tensor, as a further input.
Status DecodeJsonTensor(std::string_view text, const TensorSpec& spec, Request& request);

StatusOr<std::string> EncodePredictJson(const Reply& reply, JsonLayout layout);

}  // namespace tflserve::server
