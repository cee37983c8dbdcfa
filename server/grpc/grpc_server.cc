#include "server/grpc/grpc_server.h"

#include <absl/synchronization/mutex.h>
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/alarm.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <utility>

#include "server/grpc/health_watch.h"
#include "server/grpc/infer_stream.h"
#include "server/grpc/outbox.h"
#include "server/grpc/settings.h"
#include "server/grpc/unary.h"
#include "server/system/listener.h"
#include "server/system/log.h"

namespace tflserve::server {
namespace {

// A burst beyond these spills over to the other workers' queues.
constexpr int kWaitingCallsPerMethod = 16;

class Queue final : public EventSource {
 public:
  Queue(std::unique_ptr<grpc::ServerCompletionQueue> queue, const SocketGuesser& sockets)
      : queue_(std::move(queue)), outbox_(sockets) {}

  // Frees the RPCs that were waiting for calls. The server must have shut down, but still exist.
  void Close() {
    queue_->Shutdown();
    while (Handle(gpr_inf_future(GPR_CLOCK_MONOTONIC))) continue;
  }

  grpc::ServerCompletionQueue* get() const { return queue_.get(); }

  void Wait() override {
    Flush();
    Handle(gpr_inf_future(GPR_CLOCK_MONOTONIC));
  }
  void Flush() override { outbox_.Flush(); }
  // A look that reads a connection can come back empty, and leave its calls for the next one.
  bool Poll() override {
    const gpr_timespec at_once = gpr_inf_past(GPR_CLOCK_MONOTONIC);
    for (int look = 0; look < 2; ++look) {
      if (Handle(at_once)) return true;
    }
    return false;
  }
  void Wake() override {
    if (!alarm_set_.exchange(true)) alarm_.Set(get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &woken_);
  }

 private:
  bool Handle(gpr_timespec deadline) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_->AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
    static_cast<Tag*>(tag)->Deliver(ok);
    return true;
  }
  void OnWoken(bool /*ok*/) { alarm_set_ = false; }

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Outbox outbox_;
  grpc::Alarm alarm_;
  std::atomic<bool> alarm_set_ = false;
  Tag woken_ = Tag::To<&Queue::OnWoken>(this);
};

void LogForLibrary(std::string_view library, std::string_view line) {
  if (MayLogClientError()) LogWithFields(LogLevel::kWarning, library, {{"says", line}});
}

// Clients can make both libraries write lines, which must keep to the log's format and rate.
void ForwardLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* line) { LogForLibrary("gRPC", line->message); });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char* /*file*/,
                                     int /*number*/,
                                     const std::string& line) { LogForLibrary("protobuf", line); });
}

class Server final : public GrpcServer {
 public:
  explicit Server(Backend& backend)
      : backend_(backend), sockets_(backend.options.max_connections) {}

  ~Server() override {
    for (const auto& queue : queues_) queue->Close();
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  Status Start() {
    // Debian builds Abseil with this on, which puts a global lock around each of gRPC's own.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    ForwardLibraryLogs();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    RETURN_IF_ERROR(Configure(backend_.options, builder));
    ASSIGN_OR_RETURN(const auto credentials, Credentials(backend_.options.tls));
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
    for (int index = 0; index < backend_.options.threads; ++index) {
      queues_.push_back(std::make_unique<Queue>(builder.AddCompletionQueue(), guesser_));
    }
    const std::vector<Method> methods = AddMethods();
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return Error(absl::StatusCode::kInternal, "gRPC did not start");
    for (const auto& queue : queues_) {
      for (const Method& method : methods) {
        const Post post{&backend_, method.service, queue->get(), method.index};
        for (int count = 0; count < method.waiting; ++count) method.await(post);
      }
    }
    return OkStatus();
  }

  std::vector<EventSource*> event_sources() override {
    std::vector<EventSource*> sources;
    sources.reserve(queues_.size());
    for (const auto& queue : queues_) sources.push_back(queue.get());
    return sources;
  }

  void Adopt(int socket) override {
    const std::lock_guard lock(sockets_mutex_);
    if (!sockets_.TryAdd(socket)) {
      if (MayLogClientError()) Log(LogLevel::kWarning, "refused a connection (--max_connections)");
      close(socket);
      return;
    }
    guesser_.Note(socket);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket;
    acceptor_->HandleNewConnection(&connection);
  }

  void AnnounceReadiness() override { streams_.Update(); }

  void Shutdown(Clock::time_point deadline) override {
    streams_.Drain();
    server_->Shutdown(std::chrono::system_clock::now() + (deadline - Clock::now()));
  }

 private:
  struct Method {
    RawService* service;
    int index;
    int waiting;
    std::function<void(const Post&)> await;
  };

  std::vector<Method> AddMethods() {
    std::vector<Method> methods;
    const auto add = [&](const char* path, bool streaming, int waiting, auto await) {
      // Reflection lists one name for each service object.
      RawService& service = services_[std::string(path, std::strrchr(path, '/'))];
      methods.push_back({&service, service.Add(path, streaming), waiting, await});
    };
    add("/tensorflow.serving.PredictionService/Predict", false, kWaitingCallsPerMethod,
        [](const Post& post) { AwaitInference(post, Protocol::kTensorFlowServing); });
    add("/inference.GRPCInferenceService/ModelInfer", false, kWaitingCallsPerMethod,
        [](const Post& post) { AwaitInference(post, Protocol::kOpenInference); });
    add("/inference.GRPCInferenceService/ModelStreamInfer", true, 1,
        [this](const Post& post) { AwaitInferStream(post, streams_); });
    add("/grpc.health.v1.Health/Watch", true, 1,
        [this](const Post& post) { AwaitHealthWatch(post, streams_); });
    for (const ControlMethod& method : ControlMethods()) {
      add(method.path, false, 1, [&](const Post& post) { AwaitControl(post, method); });
    }
    return methods;
  }

  Backend& backend_;
  std::map<std::string, RawService> services_;
  SocketGuesser guesser_;
  OpenStreams streams_;
  std::vector<std::unique_ptr<Queue>> queues_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
  std::mutex sockets_mutex_;
  OpenSockets sockets_;
};

}  // namespace

StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Create(Backend& backend) {
  auto server = std::make_unique<Server>(backend);
  RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace tflserve::server
