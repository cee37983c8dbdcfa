#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <cstdint>

namespace tflserve {

class Crew;

// Does piece `index` of an operator's work, and goes on to the next for as long as `more()` says
// so. `scratch` belongs to the thread that runs it.
using Sweep =
    absl::FunctionRef<void(int64_t index, absl::FunctionRef<bool()> more, std::byte* scratch)>;

// What a running operator may use besides its tensors: scratch memory, and idle cores.
struct Workspace {
  std::byte* scratch = nullptr;  // Aligned, and as large as the operator asked for.
  size_t scratch_bytes = 0;
  Crew* crew = nullptr;  // Null where the operator is too small to be worth sharing.

  // How many threads a ParallelFor would have now. It guides the choice of piece sizes, and must
  // not change any result.
  int Threads() const;

  // Calls `task(index, scratch)` for each index below `count`, in any order, perhaps on several
  // threads. Each thread has its own `scratch_bytes` of scratch; the caller's is `scratch`.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t, std::byte*)> task) const;

  // The same, for work where carrying on with the next piece is cheaper than starting anywhere
  // else. A thread that runs out helps another only if that has at least `least` pieces left.
  void ParallelSweeps(int64_t count, int64_t least, Sweep sweep) const;

  // Calls `task(begin, end, scratch)` on ranges that cover [0, count): on a single one when no core
  // is idle. Each range starts at a multiple of `grain`.
  void ParallelRanges(int64_t count, int64_t grain,
                      absl::FunctionRef<void(int64_t, int64_t, std::byte*)> task) const;
};

}  // namespace tflserve
