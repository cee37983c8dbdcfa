#include "runtime/base/workspace.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/base/crew.h"

namespace tflserve {

int Workspace::Threads() const { return crew == nullptr ? 1 : crew->Available(); }

void Workspace::ParallelFor(int64_t count, Task task) const {
  if (count > 1 && Threads() > 1) return crew->Share(count, scratch, scratch_bytes, task);
  for (int64_t index = 0; index < count; ++index) task(index, scratch);
}

void Workspace::ParallelRanges(int64_t count, int64_t grain,
                               absl::FunctionRef<void(int64_t, int64_t, std::byte*)> task) const {
  if (count <= 0) return;
  const int threads = Threads();
  if (threads == 1) return task(0, count, scratch);
  constexpr int64_t kRangesPerThread = 4;
  const int64_t size = RoundUp(CeilDiv(count, threads * kRangesPerThread), grain);
  ParallelFor(CeilDiv(count, size), [&](int64_t index, std::byte* own) {
    task(index * size, std::min(count, (index + 1) * size), own);
  });
}

}  // namespace tflserve
