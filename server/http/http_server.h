#pragma once

#include <memory>

#include "server/backend.h"
#include "server/http/exchange.h"

namespace tflserve::server {

// An HTTP/1.1 server. Its threads read, route and write; the models run on the scheduler's workers.
//
// A client has a limited time to send a request, to read a response, and to stay idle. When there
// are too many connections, the one that has kept the server waiting longest makes room.
class HttpServer {
 public:
  static StatusOr<std::unique_ptr<HttpServer>> Create(Backend& backend, const TlsOptions& tls,
                                                      int threads, Routes routes);
  virtual ~HttpServer() = default;  // After Shutdown.

  // Takes over a connected socket. For one thread at a time.
  virtual void Adopt(int socket) = 0;

  // From now on, each response closes its connection.
  virtual void StopKeepingAlive() = 0;
  // Closes the connections that have no request under way.
  virtual void CloseIdle() = 0;
  // Returns when every connection has closed. Calls still running at the deadline are cancelled.
  virtual void Shutdown(Clock::time_point deadline) = 0;
};

}  // namespace tflserve::server
