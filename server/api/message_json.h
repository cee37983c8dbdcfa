#pragma once

#include <string>

#include "server/codec/request.h"

namespace google::protobuf {
class Message;
}

namespace tflserve::server {

// A message as the protocol's REST form has it: with its fields' own names, and defaults included.
// Protobuf's own printer fits neither: it names the type of an Any, which TensorFlow Serving does
// not, and it quotes 64-bit integers, which Triton does not.
std::string ToJson(const google::protobuf::Message& message, Protocol protocol);

}  // namespace tflserve::server
