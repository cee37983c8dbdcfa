// gRPC writes each reply to its socket at once, and for a small model that write costs more than
// all the rest of the call. Replies that are ready together go out in one packet instead.
#pragma once

#include <grpcpp/server_context.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "server/grpc/rpc.h"

namespace tflserve::server {

// Finds a call's socket, which gRPC does not reveal, by the client's port. Two clients may have the
// same port, and a socket's number may have been reused, so the answer is only a good guess.
// Any thread may call it.
class SocketGuesser {
 public:
  void Note(int socket);
  // 0 if there is none.
  int Guess(const grpc::ServerContext& context) const;

 private:
  std::array<std::atomic<int>, UINT16_MAX + 1> by_port_{};
};

// The replies that one worker has made and not yet sent.
class Outbox {
 public:
  explicit Outbox(const SocketGuesser& sockets) : sockets_(sockets) {}

  // Delivers `send` at the next Flush of this thread's outbox, or now if the thread has none.
  static void Put(const grpc::ServerContext& context, Tag send);

  // Sends all the replies, and makes this the outbox of the calling thread.
  void Flush();

 private:
  struct Reply {
    const grpc::ServerContext* context;
    Tag send;
    int socket = 0;
  };

  static thread_local Outbox* current;

  const SocketGuesser& sockets_;
  std::vector<Reply> replies_;
};

}  // namespace tflserve::server
