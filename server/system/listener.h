#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>

#include "runtime/base/status.h"

namespace tflserve::server {

// A bound socket, and a thread that accepts its connections once it is started.
class Listener {
 public:
  // Takes over a connected, non-blocking socket.
  using Accept = std::function<void(int socket)>;

  static StatusOr<std::unique_ptr<Listener>> BindTcp(const std::string& host, int port);
  static StatusOr<std::unique_ptr<Listener>> BindUnix(const std::string& path);
  ~Listener();  // Stops accepting.
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // Until this is called, connections are refused.
  Status Start(Accept accept);

  const std::string& address() const { return address_; }

 private:
  Listener(int socket, std::string address) : socket_(socket), address_(std::move(address)) {}

  Status Failure() const;
  void AcceptUntilShutDown(const Accept& accept) const;

  int socket_;
  std::string address_;
  std::thread thread_;
};

// Counts sockets that were handed to a library which does not say when it closes them.
class OpenSockets {
 public:
  explicit OpenSockets(int limit) : limit_(limit) {}

  // False if `limit` others are still open.
  bool TryAdd(int socket);

 private:
  const size_t limit_;
  std::unordered_map<int, uint64_t> inodes_;  // A number may be reused; a socket's inode is not.
};

}  // namespace tflserve::server
