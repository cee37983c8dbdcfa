#include "server/grpc/health_watch.h"

#include <grpcpp/support/async_stream.h>

#include <optional>

#include "server/api/methods.h"

namespace tflserve::server {

class HealthWatchers::Rpc {
 public:
  Rpc(HealthWatchers& watchers, const Post& post) : watchers_(watchers), post_(post) {
    context_.AsyncNotifyWhenDone(&closed_);
    post.service->RequestAsyncBidiStreaming(post.method, &context_, &stream_, post.queue,
                                            post.queue, &arrived_);
  }

  // Needs the lock.
  void Proceed() {
    if (sending_ || finishing_) return;
    const bool ready = post_.backend->ready;
    if (told_ != ready && !gone_) {
      told_ = ready;
      sending_ = true;
      stream_.Write(ToBuffer(HealthResponse(ready)), &sent_);
    } else if (gone_ || watchers_.closed_) {
      sending_ = finishing_ = true;
      stream_.Finish({grpc::StatusCode::UNAVAILABLE, "the server is shutting down"}, &sent_);
    }
  }

 private:
  void OnArrived(bool ok) {
    if (!ok) {
      delete this;  // The server is shutting down.
      return;
    }
    watchers_.Await(post_);
    const std::lock_guard lock(watchers_.mutex_);
    watchers_.open_.insert(this);
    Proceed();
  }
  void OnSent(bool /*ok*/) { OnEvent(sending_, false); }
  void OnClosed(bool /*ok*/) { OnEvent(gone_, true); }

  void OnEvent(bool& flag, bool value) {
    {
      const std::lock_guard lock(watchers_.mutex_);
      flag = value;
      Proceed();
      if (sending_ || !gone_) return;
      watchers_.open_.erase(this);
    }
    delete this;
  }

  HealthWatchers& watchers_;
  const Post post_;
  grpc::ServerContext context_;
  // The request is never read: the answer is the same whatever service it names.
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  Tag arrived_ = Tag::To<&Rpc::OnArrived>(this);
  Tag sent_ = Tag::To<&Rpc::OnSent>(this);
  Tag closed_ = Tag::To<&Rpc::OnClosed>(this);
  std::optional<bool> told_;
  bool sending_ = false;
  bool finishing_ = false;
  bool gone_ = false;
};

void HealthWatchers::Await(const Post& post) { new Rpc(*this, post); }

void HealthWatchers::Update() {
  const std::lock_guard lock(mutex_);
  for (Rpc* rpc : open_) rpc->Proceed();
}

void HealthWatchers::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (Rpc* rpc : open_) rpc->Proceed();
}

}  // namespace tflserve::server
