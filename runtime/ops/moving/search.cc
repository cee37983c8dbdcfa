// Operators that look through values for the largest ones, or for the distinct ones.
#include <absl/hash/hash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"

namespace tflserve {
namespace {

constexpr Slot kOrdered = kF32 | kQuantized | kIndex;

// Calls `visit` with `data` as elements of `type`, which is one of kOrdered.
template <typename Visit>
auto WithElements(const std::byte* data, DType type, const Visit& visit) {
  if (type == DType::kFloat32) return visit(reinterpret_cast<const float*>(data));
  if (type == DType::kInt32) return visit(reinterpret_cast<const int32_t*>(data));
  if (type == DType::kInt64) return visit(reinterpret_cast<const int64_t*>(data));
  if (type == DType::kInt16) return visit(reinterpret_cast<const int16_t*>(data));
  if (type == DType::kInt8) return visit(reinterpret_cast<const int8_t*>(data));
  return visit(reinterpret_cast<const uint8_t*>(data));
}

// An integer that compares as `value` does, except that NaN is below everything.
template <typename T>
int64_t OrderKey(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return INT64_MIN;
    const int64_t magnitude = std::bit_cast<int32_t>(std::abs(value));
    return value < 0 ? -magnitude : magnitude;
  }
}

// The k largest of each row, largest first. Of equal values the earlier comes first.
struct TopK {
  struct Candidate {
    int64_t key;
    int64_t index;

    bool operator<(const Candidate& other) const {
      return key != other.key ? key > other.key : index < other.index;
    }
  };

  int64_t rows, length, k;
  DType type, index_type;

  int64_t capacity() const { return std::min(length, 2 * k + 32); }

  static StatusOr<TopK> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(ExpectLeastRank(node, 0, 1, "input"));
    ASSIGN_OR_RETURN(const int64_t requested, node.Int(1));
    const int64_t k = std::max<int64_t>(requested, 0);
    if (k > in.Last()) return Invalid("k is {}; expected at most {}", k, in.Last());
    const TopK op{in.Count(0, in.rank() - 1), in.Last(), k, node.input(0).type,
                  node.output(1).type};
    if (op.index_type == DType::kInt16 && op.length > INT16_MAX + 1) {
      return Invalid("rows have {} elements; int16 indices reach {}", op.length, INT16_MAX + 1);
    }
    for (const int output : {0, 1}) {
      RETURN_IF_ERROR(node.SetOutputShape(output, in.With(in.rank() - 1, k)));
    }
    if (op.rows != 0) node.SetScratch(op.capacity() * int64_t{sizeof(Candidate)});
    node.SetWork(16 * in.Count());
    return op;
  }

  // Leaves the best k candidates first, with the worst of those last among them.
  [[gnu::noinline]] void KeepBest(Candidate* candidates, int64_t count) const {
    std::nth_element(candidates, candidates + k - 1, candidates + count);
  }

  // Whenever the candidates fill their room, the worse half goes and sets the bar for the rest of
  // the row. That takes linear time whatever the order of the values.
  template <typename T>
  void Collect(const T* values, Candidate* candidates) const {
    const int64_t room = capacity();
    int64_t i = 0;
    for (; i < room; ++i) candidates[i] = {OrderKey(values[i]), i};
    KeepBest(candidates, room);
    while (i < length) {
      const T bar = values[candidates[k - 1].index];
      int64_t count = k;
      for (; i < length && count < room; ++i) {
        if (!(values[i] <= bar)) candidates[count++] = {OrderKey(values[i]), i};
      }
      KeepBest(candidates, count);
    }
  }

  void Run(const Operands& io) const {
    const int64_t width = ByteWidth(type);
    io.workspace().ParallelRanges(rows, 1, [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* best = reinterpret_cast<Candidate*>(scratch);
      for (int64_t row = begin; row < end; ++row) {
        const std::byte* values = io.In(0) + row * length * width;
        WithElements(values, type, [&](const auto* elements) { Collect(elements, best); });
        std::sort(best, best + k);
        for (int64_t i = 0; i < k; ++i) {
          CopyBytes(io.Out(0) + (row * k + i) * width, values + best[i].index * width, width);
          StoreIndex(io.Out(1), index_type, row * k + i, best[i].index);
        }
      }
    });
  }
};

// The distinct values in the order in which they appear, and each element's place among them.
struct Unique {
  static constexpr int64_t kMostCountingSlots = 1 << 22;
  static constexpr int64_t kLongest = 1 << 26;

  int64_t length;
  DType type, index_type;

  int64_t slot_count() const {
    const uint64_t most =
        ByteWidth(type) > 2 ? length : std::min<int64_t>(length, 1 << BitWidth(type));
    return static_cast<int64_t>(std::bit_ceil(2 * most));
  }

  // Calls `visit(i, first)` with the first position that holds each element's value. NaN equals
  // nothing. The hash is salted, so no request can make the probing quadratic. It also deals the
  // values out to `parts`, a power of two, and only those of one part are visited.
  void FindFirsts(const std::byte* data, std::span<int32_t> slots, size_t part, size_t parts,
                  absl::FunctionRef<void(int64_t, int64_t)> visit) const {
    constexpr int32_t kFree = -1;
    std::ranges::fill(slots, kFree);
    WithElements(data, type, [&](const auto* values) {
      for (int32_t i = 0; i < length; ++i) {
        if (std::isnan(values[i])) {
          if (part == 0) visit(i, i);
          continue;
        }
        const size_t hash = absl::Hash<int64_t>()(OrderKey(values[i]));
        if ((hash >> 48 & (parts - 1)) != part) continue;
        size_t slot = hash & (slots.size() - 1);
        while (slots[slot] != kFree && values[slots[slot]] != values[i]) {
          slot = (slot + 1) & (slots.size() - 1);
        }
        if (slots[slot] == kFree) slots[slot] = i;
        visit(i, slots[slot]);
      }
    });
  }

  // There is no scratch yet, so counting the values of a long input has to allocate. That memory
  // is in no budget, so a very long one is counted a part at a time.
  int64_t CountDistinct(const std::byte* data) const {
    std::array<int32_t, 1024> few;
    const int64_t size = std::min(slot_count(), kMostCountingSlots);
    std::vector<int32_t> many(size > std::ssize(few) ? size : 0);
    const int64_t parts = slot_count() / size;
    int64_t count = 0;
    for (int64_t part = 0; part < parts; ++part) {
      FindFirsts(data, std::span(many.empty() ? few.data() : many.data(), size), part, parts,
                 [&](int64_t i, int64_t first) { count += i == first ? 1 : 0; });
    }
    return count;
  }

  static StatusOr<Unique> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectRank(0, 1, "input"));
    if (node.shape(0)[0] > kLongest) {
      return Unsupported("the input has {} elements; the limit is {}", node.shape(0)[0], kLongest);
    }
    ASSIGN_OR_RETURN(const TensorView in, node.Values(0));
    const Unique op{in.shape[0], in.type, node.output(1).type};
    RETURN_IF_ERROR(node.SetOutputShape(0, {op.CountDistinct(in.bytes.data())}));
    RETURN_IF_ERROR(node.SetOutputShape(1, in.shape));
    node.SetScratch(op.slot_count() * int64_t{sizeof(int32_t)});
    return op;
  }

  void Run(const Operands& io) const {
    const int64_t width = ByteWidth(type);
    const Indices places(io.Out(1), index_type);
    int64_t count = 0;
    FindFirsts(io.In(0), std::span(io.Scratch<int32_t>(), slot_count()), 0, 1,
               [&](int64_t i, int64_t first) {
                 StoreIndex(io.Out(1), index_type, i, i == first ? count : places[first]);
                 if (i == first) {
                   CopyBytes(io.Out(0) + count++ * width, io.In(0) + i * width, width);
                 }
               });
  }
};

}  // namespace

OpRows SearchOps() {
  return {
      Op<TopK>("TOPK_V2", {kOrdered, kIndex | kI16}, {SameAs(0), kIndex | kI16}),
      Op<Unique>("UNIQUE", {kOrdered}, {SameAs(0), kIndex}),
  };
}

}  // namespace tflserve
