#include "runtime/memory/planner.h"

#include <gmock/gmock.h>

#include <random>

namespace tflserve {
namespace {

using ::testing::ElementsAre;

TEST(Planner, ReusesMemoryOnceItIsFree) {
  const Layout layout = PlanOffsets(std::vector<Lifetime>{{256, 0, 1}, {100, 1, 2}, {256, 2, 3}});
  EXPECT_THAT(layout.offsets, ElementsAre(0, 256, 0));
  EXPECT_EQ(layout.size, 384);
  EXPECT_EQ(layout.peak, 384);
}

TEST(Planner, AnEmptyPieceTakesNoRoomAndMovesNoNeighbour) {
  const Layout layout = PlanOffsets(std::vector<Lifetime>{{128, 0, 1}, {0, 0, 1}, {64, 0, 1}});
  EXPECT_THAT(layout.offsets, ElementsAre(0, 0, 128));
  EXPECT_EQ(layout.size, 192);
}

TEST(Planner, NothingThatIsInUseTogetherSharesMemory) {
  std::mt19937 random(1);
  std::vector<Lifetime> pieces;
  for (int k = 0; k < 600; ++k) {
    const auto first = static_cast<int>(random() % 200);
    pieces.push_back(
        {static_cast<int64_t>(random() % 5000), first, first + static_cast<int>(random() % 12)});
  }
  const Layout layout = PlanOffsets(pieces);
  const std::vector<int> slots = PlanSlots(pieces);
  for (size_t a = 0; a < pieces.size(); ++a) {
    ASSERT_LE(layout.offsets[a] + pieces[a].size, layout.size);
    for (size_t b = 0; b < a; ++b) {
      if (pieces[a].last < pieces[b].first || pieces[b].last < pieces[a].first) continue;
      ASSERT_NE(slots[a], slots[b]);
      ASSERT_TRUE(layout.offsets[a] + pieces[a].size <= layout.offsets[b] ||
                  layout.offsets[b] + pieces[b].size <= layout.offsets[a]);
    }
  }
}

}  // namespace
}  // namespace tflserve
