#include "server/grpc/stream.h"

#include <grpcpp/support/async_stream.h>

#include <list>
#include <optional>
#include <utility>

#include "server/codec/infer.h"

namespace tflserve::server {

class Streams::Rpc {
 public:
  Rpc(Streams& streams, const Post& post) : streams_(streams), post_(post) {
    context_.AsyncNotifyWhenDone(&closed_);
    post.service->RequestAsyncBidiStreaming(post.method, &context_, &stream_, post.queue,
                                            post.queue, &arrived_);
  }
  ~Rpc() {
    const std::lock_guard lock(streams_.mutex_);
    streams_.open_.erase(this);
  }
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;

  void Drain() {
    const std::lock_guard lock(mutex_);
    StopReading(Error(absl::StatusCode::kUnavailable, "the server is shutting down"));
    Proceed();
  }

 private:
  // Further requests wait in the client, by flow control.
  static constexpr size_t kMostInFlight = 64;

  struct Item final : Call {
    explicit Item(Rpc& owner)
        : Call(Protocol::kOpenInference, owner.post_.backend->options.max_request_bytes),
          rpc(owner) {}

    Status Encode(const Reply& answer) override {
      ASSIGN_OR_RETURN(reply, EncodeStreamedInfer(answer));
      return OkStatus();
    }
    void Finish(const Status& result) override {
      received.Clear();
      if (!result.ok()) reply = EncodeStreamedError(request.id, result);
      Rpc& owner = rpc;  // Proceed may destroy this item.
      const std::lock_guard lock(owner.mutex_);
      status = result;
      owner.Proceed();
    }
    std::string TraceId() const override { return rpc.trace_id_; }

    Rpc& rpc;
    Received received;
    std::string reply;
    std::optional<Status> status;  // Set once it has finished.
  };

  // Handles one event, and deletes the RPC if it was the last.
  template <typename Change>
  void OnEvent(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      --events_due_;
      change();
      Proceed();
      if (events_due_ > 0 || !finishing_) return;
    }
    delete this;
  }

  void OnArrived(bool ok) {
    if (!ok) {
      delete this;  // The server is shutting down.
      return;
    }
    streams_.Await(post_);
    trace_id_ = TraceIdOf(context_);
    errors_end_it_ = Metadata(context_, "triton_grpc_error") == "true";
    {
      const std::lock_guard lock(streams_.mutex_);
      streams_.open_.insert(this);
    }
    OnEvent([&] {
      if (const Status status = Authorize(*post_.backend, context_); !status.ok()) {
        StopReading(status);
      }
    });
  }

  void OnRead(bool ok) {
    if (Item* item = ok ? AddItem() : nullptr) {
      const ByteRun message = item->received.Take(buffer_);
      item->encoded_bytes = message.size();
      post_.backend->dispatcher.Submit(*item, DecodeInfer(message, item->request));
    }
    OnEvent([&] {
      reading_ = false;
      if (!ok) StopReading(OkStatus());
    });
  }

  Item* AddItem() {
    const std::lock_guard lock(mutex_);
    return ending_ ? nullptr : &items_.emplace_back(*this);
  }

  void OnWritten(bool ok) {
    OnEvent([&] {
      writing_ = false;
      items_.pop_front();
      if (!ok) Abort(absl::CancelledError());
    });
  }
  void OnClosed(bool /*ok*/) {
    OnEvent([&] { Abort(absl::CancelledError()); });
  }
  void OnFinished(bool /*ok*/) {
    OnEvent([] {});
  }

  // The methods from here on need the lock.

  void StopReading(const Status& final_status) {
    if (!ending_) ending_ = final_status;
  }

  void Abort(const Status& final_status) {
    if (!std::exchange(aborted_, true)) ending_ = final_status;
    for (Item& item : items_) item.Cancel();
  }

  void Proceed() {
    while (!writing_ && !items_.empty() && items_.front().status) WriteOrDropFirst();
    if (!ending_ && !reading_ && items_.size() < kMostInFlight) {
      reading_ = true;
      stream_.Read(&buffer_, Expect(read_));
    }
    if (ending_ && items_.empty() && !std::exchange(finishing_, true)) {
      stream_.Finish(ToGrpc(*ending_), Expect(finished_));
    }
  }

  void WriteOrDropFirst() {
    Item& item = items_.front();
    if (errors_end_it_ && !item.status->ok()) Abort(*item.status);
    if (aborted_) return items_.pop_front();
    writing_ = true;
    stream_.Write(ToBuffer(std::move(item.reply)), Expect(written_));
  }

  void* Expect(Tag& tag) {
    ++events_due_;
    return &tag;
  }

  Streams& streams_;
  const Post post_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  grpc::ByteBuffer buffer_;
  std::string trace_id_;
  bool errors_end_it_ = false;
  Tag arrived_ = Tag::To<&Rpc::OnArrived>(this);
  Tag read_ = Tag::To<&Rpc::OnRead>(this);
  Tag written_ = Tag::To<&Rpc::OnWritten>(this);
  Tag closed_ = Tag::To<&Rpc::OnClosed>(this);
  Tag finished_ = Tag::To<&Rpc::OnFinished>(this);

  std::mutex mutex_;  // Guards the rest.
  std::list<Item> items_;
  int events_due_ = 2;  // At first, the arrival and the close.
  bool reading_ = false;
  bool writing_ = false;
  std::optional<Status> ending_;  // Set once nothing more is read.
  bool aborted_ = false;          // Nothing more is written either.
  bool finishing_ = false;
};

void Streams::Await(const Post& post) { new Rpc(*this, post); }

void Streams::Drain() {
  const std::lock_guard lock(mutex_);
  for (Rpc* rpc : open_) rpc->Drain();
}

}  // namespace tflserve::server
