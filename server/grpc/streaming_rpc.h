// What the RPCs that last for many messages share.
#pragma once

#include <grpcpp/support/async_stream.h>

#include <atomic>
#include <mutex>
#include <unordered_set>

#include "server/grpc/rpc.h"

namespace tflserve::server {

class StreamingRpc;

// The streaming RPCs that have a call. Any thread may call any method.
class OpenStreams {
 public:
  // Has each of them look at the daemon's state again.
  void Update();
  // Asks them to end, and those that arrive later too.
  void Drain();
  bool draining() const { return draining_; }

 private:
  friend class StreamingRpc;

  void Add(StreamingRpc* rpc);
  void Remove(StreamingRpc* rpc);

  std::atomic<bool> draining_ = false;
  std::mutex mutex_;  // Taken before an RPC's own.
  std::unordered_set<StreamingRpc*> open_;
};

// Its events come on the queue's thread, but any thread that holds `mutex_` may move it on.
class StreamingRpc {
 public:
  virtual ~StreamingRpc() = default;
  StreamingRpc(const StreamingRpc&) = delete;
  StreamingRpc& operator=(const StreamingRpc&) = delete;

  void Await();

 protected:
  StreamingRpc(const Post& post, OpenStreams& streams) : post_(post), streams_(streams) {}

  // When the call arrives, and before another thread knows of it. Leaves a successor waiting.
  virtual void Begin() = 0;
  // Starts whatever is due, with the lock held. Once the call is gone or the daemon drains, it
  // must come to Finish, after which it is not called again.
  virtual void Proceed() = 0;

  // Handles one event, and deletes the RPC if it was the last.
  template <typename Change>
  void OnEvent(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      --events_due_;
      change();
      if (!finishing_) Proceed();
      if (events_due_ > 0 || !finishing_) return;
    }
    streams_.Remove(this);
    delete this;
  }

  // These three need the lock. The handler of an expected tag must call OnEvent.
  void* Expect(Tag& tag);
  void Finish(const Status& status);
  bool gone() const { return gone_; }

  const Post post_;
  OpenStreams& streams_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  std::mutex mutex_;

 private:
  friend class OpenStreams;

  void Update();
  void OnArrived(bool ok);
  void OnClosed(bool ok);
  void OnFinished(bool ok);

  Tag arrived_ = Tag::To<&StreamingRpc::OnArrived>(this);
  Tag closed_ = Tag::To<&StreamingRpc::OnClosed>(this);
  Tag finished_ = Tag::To<&StreamingRpc::OnFinished>(this);
  int events_due_ = 2;  // At first, the arrival and the close.
  bool gone_ = false;   // The call is over, or the client has left.
  bool finishing_ = false;
};

// How a stream ends when the daemon drains.
Status ShuttingDown();

}  // namespace tflserve::server
