#include "server/daemon.h"

#include <csignal>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/base/seconds.h"
#include "server/backend.h"
#include "server/grpc/grpc_server.h"
#include "server/http/http_server.h"
#include "server/http/routes.h"
#include "server/system/files.h"
#include "server/system/heap.h"
#include "server/system/host.h"
#include "server/system/listener.h"
#include "server/system/log.h"
#include "server/version.h"

namespace tflserve::server {
namespace {

// SIGTERM and SIGINT, held back from every thread so that the main one can wait for them.
class StopSignals {
 public:
  StopSignals() {
    std::signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  void Wait() const {
    while (sigwaitinfo(&signals_, nullptr) < 0) continue;
  }
  bool WaitFor(Duration time) const {
    const timespec timeout{.tv_sec = time.count() / 1'000'000'000,
                           .tv_nsec = time.count() % 1'000'000'000};
    return sigtimedwait(&signals_, nullptr, &timeout) >= 0;
  }

 private:
  sigset_t signals_{};
};

class Daemon {
 public:
  Daemon(const ServeOptions& options, std::string token) : backend_(options, std::move(token)) {}
  ~Daemon() { Stop(); }
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  Status Run(const StopSignals& signals) {
    RETURN_IF_ERROR(Prepare());
    // As in TensorFlow Serving, the main ports open only once the models have loaded, so that a
    // TCP probe tells readiness.
    RETURN_IF_ERROR(Open(/*early=*/true));
    bool stopped = false;
    RETURN_IF_ERROR(backend_.repository.LoadAll([&] { return stopped |= signals.WaitFor({}); }));
    if (stopped) return OkStatus();
    backend_.repository.StartWatching();
    backend_.ready = true;
    RETURN_IF_ERROR(Open(/*early=*/false));
    Announce();

    signals.Wait();
    backend_.ready = false;
    Log(LogLevel::kInfo, "draining");
    grpc_->AnnounceReadiness();
    http_->StopKeepingAlive();
    signals.WaitFor(FromSeconds(options().drain_delay_seconds));
    return OkStatus();
  }

 private:
  struct Port {
    const char* role;
    std::unique_ptr<Listener> listener;
    Listener::Accept accept;
    bool early;
  };

  const ServeOptions& options() const { return backend_.options; }

  Status Prepare() {
    ASSIGN_OR_RETURN(const std::string metrics_path, ReadMetricsPath());
    // Made even if its port is off, because it also checks the TLS files.
    ASSIGN_OR_RETURN(http_, HttpServer::Create(backend_, options().tls, HttpThreads(),
                                               AllRoutes(backend_, metrics_path)));
    RETURN_IF_ERROR(Bind("HTTP", options().http_port, *http_));
    if (options().metrics_port != 0) {
      ASSIGN_OR_RETURN(probes_,
                       HttpServer::Create(backend_, {}, 1, ProbeRoutes(backend_, metrics_path)));
      RETURN_IF_ERROR(Bind("probes and metrics", options().metrics_port, *probes_, true));
    }
    ASSIGN_OR_RETURN(grpc_, GrpcServer::Create(backend_));
    backend_.scheduler.Start(grpc_->event_sources());
    RETURN_IF_ERROR(Bind("gRPC", options().grpc_port, *grpc_));
    if (options().grpc_socket_path.empty()) return OkStatus();
    return Add("gRPC", Listener::BindUnix(options().grpc_socket_path), *grpc_, false);
  }

  // They parse and print JSON, and leave the models to the workers.
  int HttpThreads() const { return (options().threads + 1) / 2; }

  StatusOr<std::string> ReadMetricsPath() const {
    if (options().monitoring_config_file.empty()) return "";
    StatusOr<std::string> text = ReadFile(options().monitoring_config_file);
    if (text.ok()) text = ParseMetricsPath(*text);
    RETURN_IF_ERROR(Within("--monitoring_config_file", text.status()));
    return text;
  }

  template <typename Server>
  Status Bind(const char* role, int port, Server& server, bool early = false) {
    if (port == 0) return OkStatus();
    return Add(role, Listener::BindTcp(options().host, port), server, early);
  }

  template <typename Server>
  Status Add(const char* role, StatusOr<std::unique_ptr<Listener>> listener, Server& server,
             bool early) {
    RETURN_IF_ERROR(listener.status());
    ports_.push_back(
        {role, *std::move(listener), [&](int socket) { server.Adopt(socket); }, early});
    return OkStatus();
  }

  Status Open(bool early) {
    for (const Port& port : ports_) {
      if (port.early == early) RETURN_IF_ERROR(port.listener->Start(port.accept));
    }
    return OkStatus();
  }

  void Announce() {
    std::string addresses;
    for (const Port& port : ports_) {
      addresses += fmt::format("; {} on {}", port.role, port.listener->address());
    }
    Log(LogLevel::kInfo, "tflserve {} is ready: {} model versions, {} threads, {} MiB of memory{}",
        ReleaseVersion(), backend_.catalog.LoadedVersions().size(), options().threads,
        options().memory_limit_bytes >> 20, addresses);
  }

  void Stop() {
    const Clock::time_point deadline = Clock::now() + FromSeconds(options().drain_timeout_seconds);
    std::erase_if(ports_, [](const Port& port) { return !port.early; });
    if (http_ != nullptr) http_->CloseIdle();
    if (grpc_ != nullptr) grpc_->Shutdown(deadline);
    if (http_ != nullptr) http_->Shutdown(deadline);
    ports_.clear();
    if (probes_ != nullptr) probes_->Shutdown(Clock::now());
    backend_.scheduler.Stop();
  }

  Backend backend_;
  std::unique_ptr<GrpcServer> grpc_;
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<HttpServer> probes_;
  std::vector<Port> ports_;
};

}  // namespace

Status Serve(const ServeOptions& options) {
  const StopSignals signals;
  const ServeOptions settled =
      WithDefaults(options, {UsableCores(), UsableMemory(), RaiseFileLimit()});
  KeepFreedBuffers(SpareBytes(settled));
  ASSIGN_OR_RETURN(std::string token, ReadToken(options.token_file));
  return Daemon(settled, std::move(token)).Run(signals);
}

}  // namespace tflserve::server
