#include "server/grpc/outbox.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>

namespace tflserve::server {
namespace {

// A corked socket keeps what is written to it until it has a full packet or is uncorked. That
// changes no byte, so corking the wrong one for a moment does no harm.
void SetCork(int socket, int on) { setsockopt(socket, IPPROTO_TCP, TCP_CORK, &on, sizeof on); }

}  // namespace

void SocketGuesser::Note(int socket) {
  sockaddr_in6 peer{};  // The port is in the same place for IPv4.
  socklen_t size = sizeof peer;
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return;
  if (peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6) {
    by_port_[ntohs(peer.sin6_port)] = socket;
  }
}

int SocketGuesser::Guess(const grpc::ServerContext& context) const {
  const std::string peer = context.peer();  // "ipv4:127.0.0.1:40000"
  uint16_t port = 0;
  std::from_chars(peer.data() + (peer.rfind(':') + 1), peer.data() + peer.size(), port);
  return by_port_[port].load(std::memory_order_relaxed);
}

thread_local Outbox* Outbox::current = nullptr;

void Outbox::Put(const grpc::ServerContext& context, Tag send) {
  if (current == nullptr) return send.Deliver(true);
  current->replies_.push_back({&context, send});
}

void Outbox::Flush() {
  current = this;
  if (replies_.size() > 1) {
    for (Reply& reply : replies_) reply.socket = sockets_.Guess(*reply.context);
  }
  for (auto rest = replies_.begin(); rest != replies_.end();) {
    const int socket = rest->socket;
    const auto others =
        std::partition(rest, replies_.end(), [&](const Reply& r) { return r.socket == socket; });
    const bool corks = socket != 0 && others - rest > 1;
    if (corks) SetCork(socket, 1);
    for (; rest != others; ++rest) rest->send.Deliver(true);
    if (corks) SetCork(socket, 0);
  }
  replies_.clear();
}

}  // namespace tflserve::server
