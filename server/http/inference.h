#pragma once

#include "server/backend.h"
#include "server/http/exchange.h"

namespace tflserve::server {

// Answers TensorFlow Serving's predict, or the Open Inference Protocol's infer.
void StartInference(Backend& backend, Exchange& exchange, ModelChoice model);

}  // namespace tflserve::server
