#include "runtime/kernels/copy.h"

#include <algorithm>
#include <cstring>

#include "runtime/kernels/transpose.h"

namespace tflserve {
namespace {

// Below this, a call to the C library costs more than the copy.
constexpr int64_t kShortRun = 64;

template <int64_t kBytes>
struct MoveExactly {
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, kBytes); }
};

// Two moves that overlap cover any length from kBytes to twice that.
template <int64_t kBytes>
struct MoveBothEnds {
  int64_t bytes;
  void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
  }
};

// Calls `loop` with the quickest way to move `bytes`, which is at least 1.
template <typename Loop>
void WithMove(int64_t bytes, const Loop& loop) {
  if (bytes == 4) return loop(MoveExactly<4>());
  if (bytes == 1) return loop(MoveExactly<1>());
  if (bytes < 4) return loop(MoveBothEnds<2>{bytes});
  if (bytes <= 8) return loop(MoveBothEnds<4>{bytes});
  if (bytes <= 16) return loop(MoveBothEnds<8>{bytes});
  if (bytes <= 32) return loop(MoveBothEnds<16>{bytes});
  if (bytes <= kShortRun) return loop(MoveBothEnds<32>{bytes});
  loop([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
}

template <typename T>
void FillWords(const std::byte* value, std::byte* to, int64_t count) {
  T word;
  std::memcpy(&word, value, sizeof word);
  if (word == 0) {
    std::memset(to, 0, count * sizeof word);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof word, &word, sizeof word);
}

// Copies what has been written so far, in pieces that double until they would leave the cache.
void FillByDoubling(const std::byte* value, std::byte* to, int64_t count, int64_t bytes) {
  constexpr int64_t kCachedBytes = 8 << 10;
  const int64_t total = count * bytes;
  std::memcpy(to, value, bytes);
  for (int64_t done = bytes, piece = bytes; done < total;) {
    std::memcpy(to + done, to, std::min(piece, total - done));
    done += piece;
    if (piece < kCachedBytes) piece = done;
  }
}

}  // namespace

void FillRuns(const std::byte* value, std::byte* to, int64_t count, int64_t bytes) {
  if (count == 0) return;
  switch (bytes) {
    case 1:
      std::memset(to, std::to_integer<int>(*value), count);
      return;
    case 2:
      return FillWords<uint16_t>(value, to, count);
    case 4:
      return FillWords<uint32_t>(value, to, count);
    case 8:
      return FillWords<uint64_t>(value, to, count);
    default:
      return FillByDoubling(value, to, count, bytes);
  }
}

void CopyGrid(const std::byte* from, std::byte* to, CopyAxis outer, CopyAxis inner, int64_t bytes) {
  if (inner.to == bytes && inner.from == 0 && inner.count >= 16) {
    for (int64_t i = 0; i < outer.count; ++i) {
      FillRuns(from + i * outer.from, to + i * outer.to, inner.count, bytes);
    }
    return;
  }
  if (inner.to == bytes && outer.from == bytes &&
      TransposeWithVectors({from, inner.from, to, outer.to, inner.count, outer.count}, bytes)) {
    return;
  }
  WithMove(bytes, [=](auto move) {
    for (int64_t i = 0; i < outer.count; ++i) {
      const std::byte* row_from = from + i * outer.from;
      std::byte* row_to = to + i * outer.to;
      for (int64_t j = 0; j < inner.count; ++j) {
        move(row_to + j * inner.to, row_from + j * inner.from);
      }
    }
  });
}

void PickRuns(const std::byte* from, std::byte* to, CopyAxis blocks, std::span<const int64_t> picks,
              int64_t bytes) {
  WithMove(bytes, [=](auto move) {
    for (int64_t block = 0; block < blocks.count; ++block) {
      const std::byte* table = from + block * blocks.from;
      std::byte* next = to + block * blocks.to;
      for (const int64_t pick : picks) {
        move(next, table + pick * bytes);
        next += bytes;
      }
    }
  });
}

}  // namespace tflserve
