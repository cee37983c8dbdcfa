#include "server/http/http_server.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>
#include <vector>

#include "server/http/connection.h"
#include "server/system/files.h"
#include "server/system/log.h"
#include "server/system/tls.h"

namespace tflserve::server {
namespace {

namespace asio = boost::asio;
using SharedTls = std::shared_ptr<asio::ssl::context>;

// The TLS context of the files as they are now, or as they last were when they could be used.
class Certificates {
 public:
  explicit Certificates(TlsOptions files) : files_(std::move(files)) {}

  Status Refresh() {
    if (files_.cert_file.empty()) return OkStatus();
    const Stamps stamps = {FileStamp::Of(files_.cert_file), FileStamp::Of(files_.key_file),
                           FileStamp::Of(files_.client_ca_file)};
    if (std::exchange(stamps_, stamps) == stamps) return OkStatus();
    ASSIGN_OR_RETURN(const TlsContext loaded,
                     LoadTlsContext(files_.cert_file, files_.key_file, files_.client_ca_file));
    SSL_CTX_up_ref(loaded.get());
    current_ = std::make_shared<asio::ssl::context>(loaded.get());
    return OkStatus();
  }

  const SharedTls& current() const { return current_; }  // Null without TLS.

 private:
  using Stamps = std::array<FileStamp, 3>;

  const TlsOptions files_;
  std::optional<Stamps> stamps_;
  SharedTls current_;
};

// A thread and its connections. The public methods are for other threads.
class Loop {
 public:
  Loop(HttpSite& site, size_t most_connections) : site_(site), most_(most_connections) {}

  void Adopt(int socket, SharedTls tls) {
    Post([this, socket, tls = std::move(tls)] { Open(socket, tls.get()); });
  }

  void CloseIdle() {
    Post([this] { CloseIf([](Connection& connection) { return connection.idle(); }); });
  }

  void Shutdown(Clock::time_point deadline) {
    Post([this, deadline] {
      deadline_ = deadline;
      Watch();
    });
    thread_.join();
  }

 private:
  void Post(std::function<void()> work) { asio::post(context_, std::move(work)); }

  void Open(int descriptor, asio::ssl::context* tls) {
    Connection::Socket socket(context_);
    boost::system::error_code failure;
    socket.assign(asio::ip::tcp::v4(), descriptor, failure);
    if (failure) close(descriptor);
    if (failure || (open_.size() >= most_ && !MakeRoom())) return;
    std::make_shared<Connection>(site_, open_, std::move(socket))->Start(tls);
    if (!watching_) Watch();
  }

  bool MakeRoom() {
    Connection& oldest = **std::min_element(open_.begin(), open_.end(), [](auto* a, auto* b) {
      return a->waiting_since() < b->waiting_since();
    });
    if (oldest.waiting_since() == Clock::time_point::max()) return false;
    oldest.Close();
    return true;
  }

  void CloseIf(const std::function<bool(Connection&)>& condition) {
    for (Connection* connection : open_) {
      if (condition(*connection)) connection->Close();
    }
  }

  // Closes what has timed out, again and again for as long as there are connections.
  void Watch() {
    using std::chrono::milliseconds;
    const Clock::time_point now = Clock::now();
    const milliseconds patience(site_.backend.options.http_client_timeout_ms);
    CloseIf([&](Connection& connection) {
      return connection.waiting_since() < now - patience ||
             (deadline_ && (now >= *deadline_ || connection.idle()));
    });
    watching_ = !open_.empty();
    if (!watching_) {
      if (deadline_) context_.stop();
      return;
    }
    timer_.expires_after(deadline_ ? milliseconds(10) : std::max(patience / 10, milliseconds(1)));
    timer_.async_wait([this](boost::system::error_code cancelled) {
      if (!cancelled) Watch();
    });
  }

  HttpSite& site_;
  const size_t most_;
  Connection::List open_;
  asio::io_context context_{1};
  asio::executor_work_guard<Connection::Executor> keep_running_{context_.get_executor()};
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Connection::Executor> timer_{
      context_};
  bool watching_ = false;
  std::optional<Clock::time_point> deadline_;  // Set once it is shutting down.
  std::thread thread_{[this] {
    pthread_setname_np(pthread_self(), "http");
    context_.run();
  }};
};

class Server final : public HttpServer {
 public:
  Server(Backend& backend, Certificates certificates, int threads, Routes routes)
      : site_{backend, std::move(routes),
              MemoryBudget(
                  std::max(backend.options.max_queued_bytes, backend.options.max_request_bytes))},
        certificates_(std::move(certificates)) {
    const int most = std::max(backend.options.max_connections / threads, 1);
    while (std::ssize(loops_) < threads) loops_.push_back(std::make_unique<Loop>(site_, most));
  }

  void Adopt(int socket) override {
    if (const Status status = certificates_.Refresh(); !status.ok()) {
      Log(LogLevel::kError, "{}; the old certificate stays", Message(status));
    }
    loops_[adopted_++ % loops_.size()]->Adopt(socket, certificates_.current());
  }

  void StopKeepingAlive() override { site_.keep_alive = false; }

  void CloseIdle() override {
    for (const auto& loop : loops_) loop->CloseIdle();
  }

  void Shutdown(Clock::time_point deadline) override {
    StopKeepingAlive();
    for (const auto& loop : loops_) loop->Shutdown(deadline);
  }

 private:
  HttpSite site_;
  Certificates certificates_;
  std::vector<std::unique_ptr<Loop>> loops_;
  size_t adopted_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Create(Backend& backend, const TlsOptions& tls,
                                                         int threads, Routes routes) {
  Certificates certificates(tls);
  RETURN_IF_ERROR(certificates.Refresh());
  return std::make_unique<Server>(backend, std::move(certificates), threads, std::move(routes));
}

}  // namespace tflserve::server
