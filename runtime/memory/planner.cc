#include "runtime/memory/planner.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/base/bytes.h"

namespace tflserve {
namespace {

// Beyond this many pairs in use together, searching for gaps takes too long.
constexpr int64_t kMostConflicts = 16'000'000;

template <typename Key>
std::vector<int> SortedBy(size_t count, const Key& key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int k) { return std::pair(key(k), k); });
  return order;
}

// Calls `visit(piece, others)` for each piece as it begins, with those that are in use then, until
// `visit` returns false.
template <typename Visit>
void Sweep(std::span<const Lifetime> pieces, const std::vector<int>& by_start, const Visit& visit) {
  std::vector<int> live;
  for (const int piece : by_start) {
    if (pieces[piece].size == 0) continue;
    std::erase_if(live, [&](int other) { return pieces[other].last < pieces[piece].first; });
    if (!visit(piece, live)) return;
    live.push_back(piece);
  }
}

class Packer {
 public:
  explicit Packer(std::span<const Lifetime> pieces)
      : pieces_(pieces.begin(), pieces.end()), starts_(pieces.size() + 1) {
    for (Lifetime& piece : pieces_) piece.size = RoundUp(piece.size, kAlignment);
    by_start_ = SortedBy(pieces_.size(), [&](int k) { return pieces_[k].first; });
    MeasurePeak();
    FindConflicts();
  }

  // Largest first is usually at the peak already. Where it is not, long lives may be the trouble.
  Layout Pack() const {
    if (crowded_) return OneAfterAnother();
    Layout best = Improve(SortedBy(pieces_.size(), [&](int k) { return -pieces_[k].size; }), 0);
    if (IsTight(best)) return best;
    Layout other =
        Improve(SortedBy(pieces_.size(),
                         [&](int k) {
                           return -SaturatingMul(pieces_[k].size,
                                                 int64_t{pieces_[k].last} - pieces_[k].first + 1);
                         }),
                0.5);
    return other.size < best.size ? other : best;
  }

 private:
  bool IsTight(const Layout& layout) const { return layout.size <= peak_ + peak_ / 100; }

  // The piece that ended up on top is given an earlier turn, again and again. It goes on waiting
  // for `patience` of the pieces that were ahead of it.
  Layout Improve(std::vector<int> order, double patience) const {
    Layout best = Place(order);
    Layout latest = best;
    const int64_t rounds = std::min<int64_t>(16, 1'000'000 / (std::ssize(conflicts_) + 1));
    for (int64_t round = 0; round < rounds && !IsTight(best); ++round) {
      const auto top = std::ranges::max_element(
          order, {}, [&](int k) { return latest.offsets[k] + pieces_[k].size; });
      const auto ahead = static_cast<int>(patience * static_cast<double>(top - order.begin()));
      std::rotate(order.begin() + ahead, top, top + 1);
      latest = Place(order);
      if (latest.size < best.size) best = latest;
    }
    return best;
  }

  void MeasurePeak() {
    const std::vector<int> by_end =
        SortedBy(pieces_.size(), [&](int k) { return pieces_[k].last; });
    int64_t in_use = 0;
    auto ended = by_end.begin();
    for (const int piece : by_start_) {
      for (; pieces_[*ended].last < pieces_[piece].first; ++ended) in_use -= pieces_[*ended].size;
      in_use += pieces_[piece].size;
      peak_ = std::max(peak_, in_use);
    }
  }

  // The pieces in use together with piece k are conflicts_[starts_[k]] up to starts_[k + 1].
  void FindConflicts() {
    int64_t pairs = 0;
    Sweep(pieces_, by_start_, [&](int piece, const std::vector<int>& live) {
      starts_[piece] += static_cast<int>(live.size());
      for (const int other : live) ++starts_[other];
      pairs += std::ssize(live);
      return pairs <= kMostConflicts;
    });
    crowded_ = pairs > kMostConflicts;
    if (crowded_) return;
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    conflicts_.resize(2 * pairs);
    Sweep(pieces_, by_start_, [&](int piece, const std::vector<int>& live) {
      for (const int other : live) {
        conflicts_[--starts_[piece]] = other;
        conflicts_[--starts_[other]] = piece;
      }
      return true;
    });
  }

  // Each piece in turn goes into the lowest gap that holds it.
  Layout Place(const std::vector<int>& order) const {
    Layout layout{.offsets = std::vector<int64_t>(pieces_.size(), -1), .peak = peak_};
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (const int piece : order) {
      taken.clear();
      for (int k = starts_[piece]; k < starts_[piece + 1]; ++k) {
        const int64_t start = layout.offsets[conflicts_[k]];
        if (start >= 0) taken.emplace_back(start, start + pieces_[conflicts_[k]].size);
      }
      std::ranges::sort(taken);
      int64_t offset = 0;
      for (const auto& [start, end] : taken) {
        if (offset + pieces_[piece].size <= start) break;
        offset = std::max(offset, end);
      }
      layout.offsets[piece] = offset;
      layout.size = std::max(layout.size, offset + pieces_[piece].size);
    }
    return layout;
  }

  Layout OneAfterAnother() const {
    Layout layout{.peak = peak_};
    for (const Lifetime& piece : pieces_) {
      layout.offsets.push_back(piece.size == 0 ? 0 : layout.size);
      layout.size += piece.size;
    }
    return layout;
  }

  std::vector<Lifetime> pieces_;
  std::vector<int> by_start_;
  std::vector<int> starts_;
  std::vector<int> conflicts_;
  int64_t peak_ = 0;
  bool crowded_ = false;
};

}  // namespace

Layout PlanOffsets(std::span<const Lifetime> pieces) { return Packer(pieces).Pack(); }

std::vector<int> PlanSlots(std::span<const Lifetime> pieces) {
  using Occupied = std::pair<int, int>;  // Until which step, and the slot.
  std::priority_queue<Occupied, std::vector<Occupied>, std::greater<>> occupied;
  std::vector<int> slots(pieces.size());
  for (const int piece : SortedBy(pieces.size(), [&](int k) { return pieces[k].first; })) {
    slots[piece] = static_cast<int>(occupied.size());
    if (!occupied.empty() && occupied.top().first < pieces[piece].first) {
      slots[piece] = occupied.top().second;
      occupied.pop();
    }
    occupied.emplace(pieces[piece].last, slots[piece]);
  }
  return slots;
}

}  // namespace tflserve
