#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/http/exchange.h"

namespace tflserve::server {

// Turns a connection's bytes into requests. It does no I/O of its own.
class RequestReader {
 public:
  enum class Progress : uint8_t { kInHead, kInBody, kComplete };

  explicit RequestReader(int64_t max_body_bytes);
  ~RequestReader();
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;

  // Where the next bytes go; empty if there is no room before Parse. It stays valid until Received,
  // whatever else is called meanwhile.
  std::span<char> Space();
  void Received(size_t count);

  // A body that is too large is RESOURCE_EXHAUSTED. After an error, only Take makes sense.
  StatusOr<Progress> Parse();
  // As much of it as has been parsed.
  HttpRequest& request();
  // After kComplete or an error.
  HttpRequest Take();

 private:
  class Parser;

  Status ParseBuffered();

  const int64_t max_body_bytes_;
  std::unique_ptr<Parser> parser_;
  std::vector<char> buffer_;
  size_t begin_ = 0;  // Of the bytes in `buffer_` that have not been parsed.
  size_t end_ = 0;
  size_t body_space_ = 0;  // How much of the body's end was handed out by Space.
};

}  // namespace tflserve::server
