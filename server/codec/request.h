// What every front end decodes into, and encodes from.
#pragma once

#include <cstdint>
#include <forward_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/graph/tensor.h"
#include "server/codec/byte_run.h"

namespace tflserve::server {

// The most inputs, and the most outputs, that a request may name.
inline constexpr int kMaxTensorsPerRequest = 4096;

// The two protocols give a few errors different codes.
enum class Protocol : uint8_t { kTensorFlowServing, kOpenInference };

// Which model is meant. With neither a version nor a label, the highest version that is loaded.
struct ModelChoice {
  std::string name;
  std::optional<int64_t> version;
  std::string label;

  // From a version in decimal digits, or an empty one.
  Status SetVersion(std::string_view text);
};

struct Input {
  std::string name;
  DType type = DType::kFloat32;
  Shape shape;
  // Checked against the type and the shape, and laid out as the runtime wants it. Strings lie in
  // one piece. It points into the encoded request, or into the Request's own storage.
  ByteRun data;
};

struct SequenceStep {
  std::string id;  // Empty: the call belongs to no sequence.
  bool start = false;
  bool end = false;
};

class Request {
 public:
  // `max_bytes` limits the inputs' size once they are decoded.
  Request(Protocol spoken, int64_t max_bytes) : protocol(spoken), max_bytes_(max_bytes) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  StatusOr<Input*> AddInput(std::string name);
  Status AddOutput(std::string name);
  Status SetId(std::string text);

  // Whether a tensor of this size still fits. Asked before memory is allocated for it.
  Status CheckRoomFor(int64_t bytes) const;
  // Stores decoded values for as long as the request lives.
  ByteRun Keep(std::string bytes);
  int64_t kept_bytes() const { return kept_bytes_; }
  // Frees all that can be large. The id stays.
  void Discard();

  const Protocol protocol;
  ModelChoice model;
  std::string signature;  // Empty: the default one.
  std::string id;
  std::vector<Input> inputs;
  std::vector<std::string> outputs;  // Empty: all of them.
  SequenceStep sequence;
  int64_t queue_timeout_us = 0;  // 0: it may wait until its deadline.

 private:
  const int64_t max_bytes_;
  int64_t kept_bytes_ = 0;
  std::forward_list<std::string> kept_;
};

// `status` with the input's name in front.
Status WithinInput(std::string_view name, const Status& status);

struct Output {
  std::string_view name;
  TensorView value;
};

// An answer, in memory that lasts only while it is being encoded.
struct Reply {
  std::string_view model;
  int64_t version = 0;
  std::string_view signature;
  std::string_view id;
  std::span<const Output> outputs;

  int64_t tensor_bytes() const;
  // Enough to encode it in protobuf without growing a buffer, unless it has varints.
  int64_t EncodedSizeHint() const;
};

}  // namespace tflserve::server
