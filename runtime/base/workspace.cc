#include "runtime/base/workspace.h"

#include "runtime/base/crew.h"
#include "runtime/base/even_parts.h"

namespace tflserve {

int Workspace::Threads() const { return crew == nullptr ? 1 : crew->Available(); }

void Workspace::ParallelSweeps(int64_t count, int64_t least, Sweep sweep) const {
  if (count > 1 && Threads() > 1) return crew->Share(count, least, scratch, scratch_bytes, sweep);
  const auto more = [&] { return --count > 0; };
  if (count > 0) sweep(0, more, scratch);
}

void Workspace::ParallelFor(int64_t count,
                            absl::FunctionRef<void(int64_t, std::byte*)> task) const {
  ParallelSweeps(count, 1, [&](int64_t index, absl::FunctionRef<bool()> more, std::byte* own) {
    task(index, own);
    while (more()) task(++index, own);
  });
}

void Workspace::ParallelRanges(int64_t count, int64_t grain,
                               absl::FunctionRef<void(int64_t, int64_t, std::byte*)> task) const {
  if (count <= 0) return;
  const int64_t threads = Threads();
  if (threads == 1) return task(0, count, scratch);
  constexpr int64_t kRangesPerThread = 4;
  const EvenParts parts(count, grain, threads * kRangesPerThread);
  ParallelFor(parts.count(), [&](int64_t index, std::byte* own) {
    task(parts.Start(index), parts.Start(index + 1), own);
  });
}

}  // namespace tflserve
