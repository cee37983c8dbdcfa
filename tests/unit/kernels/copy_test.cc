// The kernels that move bytes, against loops that move one element at a time.
#include "runtime/kernels/copy.h"

#include <cstring>
#include <random>

#include "runtime/kernels/accumulate.h"
#include "runtime/kernels/select.h"
#include "runtime/kernels/unpack.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using Buffer = std::vector<std::byte>;

Buffer Noise(int64_t size, uint32_t seed) {
  std::minstd_rand random(seed);
  Buffer bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  return bytes;
}

// Steps are in runs. Bytes that are not written must stay as they were.
void CheckGrid(CopyAxis outer, CopyAxis inner, int64_t bytes) {
  const auto reach = [&](int64_t CopyAxis::* step) {
    return ((outer.count - 1) * outer.*step + (inner.count - 1) * inner.*step + 1) * bytes;
  };
  const Buffer from = Noise(reach(&CopyAxis::from), 1);
  Buffer to = Noise(reach(&CopyAxis::to), 2);
  Buffer expected = to;
  for (int64_t i = 0; i < outer.count; ++i) {
    for (int64_t j = 0; j < inner.count; ++j) {
      std::memcpy(&expected[(i * outer.to + j * inner.to) * bytes],
                  &from[(i * outer.from + j * inner.from) * bytes], bytes);
    }
  }
  CopyGrid(from.data(), to.data(), {outer.count, outer.from * bytes, outer.to * bytes},
           {inner.count, inner.from * bytes, inner.to * bytes}, bytes);
  EXPECT_EQ(std::memcmp(to.data(), expected.data(), to.size()), 0)
      << outer.count << " by " << inner.count << " runs of " << bytes;
}

TEST(CopyGrid, MovesRunsOfEveryLength) {
  for (int64_t bytes = 1; bytes <= 70; ++bytes) CheckGrid({3, 11, 13}, {4, 2, 3}, bytes);
}

TEST(CopyGrid, Fills) {
  for (const int64_t bytes : {1, 2, 3, 4, 8, 16, 100}) {
    for (const int64_t count : {1, 15, 16, 17, 333}) {
      CheckGrid({2, 1, count + 1}, {count, 0, 1}, bytes);
    }
  }
}

TEST(CopyGrid, TransposesOnEveryTarget) {
  constexpr int64_t kSizes[] = {2, 3, 4, 5, 8, 15, 16, 17, 33, 66};
  ForEachTarget([&] {
    for (const int64_t bytes : {1, 2, 4, 8}) {
      for (const int64_t rows : kSizes) {
        for (const int64_t columns : kSizes) {
          CheckGrid({columns, 1, rows}, {rows, columns, 1}, bytes);
          CheckGrid({columns, 1, rows + 1}, {rows, columns + 3, 1}, bytes);
        }
      }
    }
  });
}

TEST(PickRuns, PicksFromEachBlock) {
  const std::string from = "aabbccAABBCC";
  std::string to(9, '.');
  const int64_t picks[] = {2, 0};
  PickRuns(reinterpret_cast<const std::byte*>(from.data()), reinterpret_cast<std::byte*>(to.data()),
           {2, 6, 5}, picks, 2);
  EXPECT_EQ(to, "ccaa.CCAA");
}

void CheckSelect(int64_t count, int64_t width, bool yes_repeated, bool no_repeated) {
  const Buffer yes = Noise((yes_repeated ? 1 : count) * width, 1);
  const Buffer no = Noise((no_repeated ? 1 : count) * width, 2);
  std::vector<uint8_t> conditions;
  Buffer expected;
  for (const std::byte noise : Noise(count, 3)) {
    const int64_t at = std::ssize(expected);
    conditions.push_back(std::to_integer<uint8_t>(noise) % 2);
    const std::byte* chosen =
        conditions.back() != 0 ? &yes[yes_repeated ? 0 : at] : &no[no_repeated ? 0 : at];
    expected.insert(expected.end(), chosen, chosen + width);
  }
  Buffer out = no;
  out.resize(count * width);
  SelectElements(conditions.data(), {yes.data(), yes_repeated},
                 {no_repeated ? no.data() : out.data(), no_repeated}, out.data(), count, width);
  EXPECT_EQ(out, expected) << count << " elements of " << width;
}

TEST(SelectElements, ChoosesOnEveryTarget) {
  ForEachTarget([] {
    for (const int64_t width : {1, 2, 4, 8, 16}) {
      for (const int64_t count : {1, 15, 16, 17, 64, 131}) {
        for (const int repeats : {0, 1, 2, 3}) {
          CheckSelect(count, width, repeats % 2 == 1, repeats >= 2);
        }
      }
    }
  });
}

TEST(UnpackIntegers, StartsAndEndsAnywhere) {
  for (const DType type : {DType::kInt4, DType::kUint4, DType::kInt2}) {
    for (int64_t first = 0; first < 5; ++first) {
      for (const int64_t count : {0, 1, 3, 64, 131}) {
        const Buffer noise = Noise(ByteSize(type, first + count), 1);
        const auto* packed = reinterpret_cast<const uint8_t*>(noise.data());
        std::vector<int8_t> out(count);
        UnpackIntegers(type, packed, first, count, out.data());
        for (int64_t i = 0; i < count; ++i) {
          ASSERT_EQ(out[i], PackedElement(type, packed, first + i));
        }
      }
    }
  }
}

std::vector<double> Folded(Fold fold, const Array& totals, const Array& values, CopyAxis row) {
  Array result = totals;
  result.data = Bytes::Make<std::byte>(std::ssize(totals.data), [&](std::byte* out) {
    std::memcpy(out, totals.data.data(), totals.data.size());
    AccumulatorFor(fold, totals.type)(values.data.data(), out, row);
  });
  return result.Numbers();
}

TEST(Accumulator, FoldsEveryType) {
  using enum DType;
  using ::testing::ElementsAre;
  for (const DType type :
       {kFloat16, kBfloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64}) {
    const Array totals = Numbers(type, {2}, {3, 0});
    const Array values = Numbers(type, {2}, {-2, 5});
    const CopyAxis each = {2, 1, 1};
    EXPECT_THAT(Folded(Fold::kReplace, totals, values, each), ElementsAre(-2, 5));
    EXPECT_THAT(Folded(Fold::kAdd, totals, values, each), ElementsAre(1, 5));
    EXPECT_THAT(Folded(Fold::kMultiply, totals, values, {2, 1, 0}), ElementsAre(-30, 0));
    EXPECT_THAT(Folded(Fold::kMinimum, totals, values, each), ElementsAre(-2, 0));
    EXPECT_THAT(Folded(Fold::kMaximum, totals, values, {2, 0, 1}), ElementsAre(3, 0));
    EXPECT_THAT(Folded(Fold::kAll, totals, values, each), ElementsAre(1, 0));
    EXPECT_THAT(Folded(Fold::kAny, totals, values, each), ElementsAre(1, 1));
  }
  EXPECT_THAT(Folded(Fold::kAdd, Bools({1}, {1}), Bools({1}, {1}), {}), ElementsAre(1));
  EXPECT_THAT(Folded(Fold::kMultiply, I16({1}, {-1}), I16({1}, {-1}), {}), ElementsAre(1));
  EXPECT_THAT(Folded(Fold::kAdd, I32({1}, {INT32_MAX}), I32({1}, {1}), {}), ElementsAre(INT32_MIN));
}

}  // namespace
}  // namespace tflserve::testing
