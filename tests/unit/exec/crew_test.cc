#include "runtime/base/crew.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace tflserve {
namespace {

TEST(Crew, DoesEachPieceOnceWhoeverTakesIt) {
  Crew crew(4);
  const Crew::Busy busy(&crew);
  for (int64_t count = 0; count < 300; ++count) {
    std::vector<int> done(count);
    const auto sweep = [&](int64_t index, auto more, std::byte* /*scratch*/) {
      for (bool taken = true; taken; taken = more(), ++index) {
        ++done.at(index);
        if (index % 7 == 0) std::this_thread::yield();
      }
    };
    Workspace{.crew = &crew}.ParallelSweeps(count, 1 + count % 5, sweep);
    EXPECT_EQ(std::ranges::count(done, 1), count);
  }
}

TEST(Crew, TakesOverFromAThreadThatIsHeldUp) {
  Crew crew(2);
  const Crew::Busy busy(&crew);
  constexpr int kPieces = 64;
  std::atomic<int> done = 0;
  Workspace{.crew = &crew}.ParallelFor(kPieces, [&](int64_t index, std::byte* /*scratch*/) {
    while (index == 0 && done < kPieces - 1) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, kPieces);
}

TEST(Crew, CoversARangeInWholeGrains) {
  Crew crew(3);
  const Crew::Busy busy(&crew);
  for (const int64_t count : {1, 7, 8, 9, 95, 96, 1001}) {
    std::vector<int> done(count);
    Workspace{.crew = &crew}.ParallelRanges(count, 8, [&](int64_t begin, int64_t end, std::byte*) {
      EXPECT_EQ(begin % 8, 0);
      for (int64_t k = begin; k < end; ++k) ++done.at(k);
    });
    EXPECT_EQ(std::ranges::count(done, 1), count);
  }
}

}  // namespace
}  // namespace tflserve
