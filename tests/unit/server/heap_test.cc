#include "server/system/heap.h"

#include <gtest/gtest.h>

namespace tflserve::server {
namespace {

constexpr size_t kMiB = 1 << 20;

TEST(Heap, ALargeMessageIsReusedEmpty) {
  Recycle(std::string(4 * kMiB, 'x'));
  const std::string reused = EmptyMessage(3 * kMiB);
  EXPECT_EQ(reused, "");
  EXPECT_EQ(reused.capacity(), 4 * kMiB);
  EXPECT_EQ(EmptyMessage(3 * kMiB).capacity(), 3 * kMiB);
}

TEST(Heap, ASpareIsNotTakenForMuchLessNorKeptOnceMemoryIsReturned) {
  Recycle(std::string(8 * kMiB, 'x'));
  EXPECT_EQ(EmptyMessage(3 * kMiB).capacity(), 3 * kMiB);
  Recycle(std::string(4 * kMiB, 'x'));
  ReturnFreedMemory();
  EXPECT_EQ(EmptyMessage(3 * kMiB).capacity(), 3 * kMiB);
}

}  // namespace
}  // namespace tflserve::server
