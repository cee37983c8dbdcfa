#include "server/codec/request.h"

#include <utility>

#include "runtime/base/text.h"
#include "server/codec/text.h"

namespace tflserve::server {

Status ModelChoice::SetVersion(std::string_view text) {
  if (text.empty()) return OkStatus();
  const std::optional<int64_t> number = ParseNumber<int64_t>(text);
  if (!number || *number < 0) {
    return Invalid("the version is {}; expected a whole number", Quoted(text));
  }
  version = number;
  return OkStatus();
}

StatusOr<Input*> Request::AddInput(std::string name) {
  if (inputs.size() == kMaxTensorsPerRequest) {
    return Invalid("the request has more than {} inputs", kMaxTensorsPerRequest);
  }
  inputs.emplace_back().name = std::move(name);
  return &inputs.back();
}

Status Request::AddOutput(std::string name) {
  if (outputs.size() == kMaxTensorsPerRequest) {
    return Invalid("the request asks for more than {} outputs", kMaxTensorsPerRequest);
  }
  outputs.push_back(std::move(name));
  return OkStatus();
}

Status Request::SetId(std::string text) {
  constexpr size_t kLongest = 4096;
  if (text.size() > kLongest) {
    return Invalid("the request's id has {} bytes; the limit is {}", text.size(), kLongest);
  }
  id = std::move(text);
  return OkStatus();
}

Status Request::CheckRoomFor(int64_t bytes) const {
  if (bytes <= max_bytes_ - kept_bytes_) return OkStatus();
  return Error(absl::StatusCode::kResourceExhausted,
               "the decoded inputs take at least {} bytes; the limit is {} (--max_request_bytes)",
               kept_bytes_ + bytes, max_bytes_);
}

ByteRun Request::Keep(std::string bytes) {
  kept_bytes_ += std::ssize(bytes);
  return ByteRun(kept_.emplace_front(std::move(bytes)));
}

void Request::Discard() {
  // Assigning an empty string would keep the old one's buffer.
  std::exchange(model, {});
  std::exchange(signature, {});
  std::exchange(sequence, {});
  inputs.clear();
  outputs.clear();
  kept_.clear();
  kept_bytes_ = 0;
}

Status WithinInput(std::string_view name, const Status& status) {
  return status.ok() ? status : Within("input " + Quoted(name), status);
}

int64_t Reply::tensor_bytes() const {
  int64_t bytes = 0;
  for (const Output& output : outputs) bytes += std::ssize(output.value.bytes);
  return bytes;
}

int64_t Reply::EncodedSizeHint() const {
  constexpr int64_t kFraming = 96;
  constexpr int64_t kPerDimension = 12;
  int64_t bytes = kFraming + std::ssize(model) + std::ssize(signature) + std::ssize(id);
  for (const Output& output : outputs) {
    bytes += kFraming + std::ssize(output.name) + kPerDimension * output.value.shape.rank();
  }
  return bytes + tensor_bytes();
}

}  // namespace tflserve::server
