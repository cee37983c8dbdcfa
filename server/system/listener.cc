#include "server/system/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <utility>

#include "runtime/base/text.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

uint64_t InodeOf(int socket) {
  struct stat about{};
  return fstat(socket, &about) == 0 ? about.st_ino : 0;
}

}  // namespace

StatusOr<std::unique_ptr<Listener>> Listener::BindTcp(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    return Invalid("cannot listen on host {}: {}", Quoted(host), gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, freeaddrinfo);
  const bool bracketed = host.contains(':');
  std::unique_ptr<Listener> listener(
      new Listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0),
                   fmt::format("{}:{}", bracketed ? "[" + host + "]" : host, port)));
  if (listener->socket_ < 0) return listener->Failure();
  SetOption(listener->socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(listener->socket_, IPPROTO_TCP, TCP_NODELAY, 1);  // Connections inherit it.
  if (found->ai_family == AF_INET6) SetOption(listener->socket_, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener->socket_, found->ai_addr, found->ai_addrlen) != 0) return listener->Failure();
  return listener;
}

StatusOr<std::unique_ptr<Listener>> Listener::BindUnix(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return Invalid("{} is too long", Quoted(path));
  path.copy(address.sun_path, path.size());
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  const auto open = [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); };

  // A socket that nobody answers on was left by an earlier run.
  if (struct stat about{}; lstat(path.c_str(), &about) == 0 && S_ISSOCK(about.st_mode)) {
    const Listener probe(open(), path);
    if (connect(probe.socket_, name, sizeof address) != 0) unlink(path.c_str());
  }
  std::unique_ptr<Listener> listener(new Listener(open(), path));
  if (bind(listener->socket_, name, sizeof address) != 0) return listener->Failure();
  return listener;
}

Listener::~Listener() {
  shutdown(socket_, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  close(socket_);
}

Status Listener::Failure() const {
  return Error(absl::StatusCode::kUnavailable, "cannot listen on {}: {}", address_, SystemError());
}

Status Listener::Start(Accept accept) {
  if (listen(socket_, SOMAXCONN) != 0) return Failure();
  thread_ = std::thread([this, accept = std::move(accept)] { AcceptUntilShutDown(accept); });
  return OkStatus();
}

void Listener::AcceptUntilShutDown(const Accept& accept) const {
  while (true) {
    const int connection = accept4(socket_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
      accept(connection);
    } else if (errno == EINVAL) {
      return;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Out of descriptors, say.
    }
  }
}

bool OpenSockets::TryAdd(int socket) {
  inodes_.erase(socket);
  if (inodes_.size() >= limit_) {
    std::erase_if(inodes_, [](const auto& entry) { return InodeOf(entry.first) != entry.second; });
  }
  if (inodes_.size() >= limit_) return false;
  inodes_[socket] = InodeOf(socket);
  return true;
}

}  // namespace tflserve::server
