#include "server/grpc/health_watch.h"

#include <optional>

#include "server/api/methods.h"

namespace tflserve::server {
namespace {

// The request is never read: the answer is the same whatever service it names.
class HealthWatch final : public StreamingRpc {
 public:
  HealthWatch(const Post& post, OpenStreams& streams) : StreamingRpc(post, streams) {}

 private:
  void Begin() override { AwaitHealthWatch(post_, streams_); }

  void Proceed() override {
    if (writing_) return;
    const bool ready = post_.backend->ready;
    if (told_ != ready && !gone()) {
      told_ = ready;
      writing_ = true;
      stream_.Write(ToBuffer(HealthResponse(ready)), Expect(written_));
    } else if (gone() || streams_.draining()) {
      Finish(ShuttingDown());
    }
  }

  void OnWritten(bool /*ok*/) {
    OnEvent([&] { writing_ = false; });
  }

  Tag written_ = Tag::To<&HealthWatch::OnWritten>(this);
  std::optional<bool> told_;
  bool writing_ = false;
};

}  // namespace

void AwaitHealthWatch(const Post& post, OpenStreams& streams) {
  (new HealthWatch(post, streams))->Await();
}

}  // namespace tflserve::server
