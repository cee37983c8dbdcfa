#include "runtime/ops/moving/strided_copy.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/base/bytes.h"

namespace tflserve {
namespace {

// A smaller copy ends before another core could join it.
constexpr int64_t kSharedBytes = 256 << 10;

// `outermost` stands in front of `axes`, of which there is at least one.
void CopyNested(const std::byte* from, std::byte* to, CopyAxis outermost,
                std::span<const CopyAxis> axes, int64_t bytes) {
  if (axes.size() == 1) return CopyGrid(from, to, outermost, axes[0], bytes);
  for (int64_t i = 0; i < outermost.count; ++i) {
    CopyNested(from + i * outermost.from, to + i * outermost.to, axes[0], axes.subspan(1), bytes);
  }
}

void CopyLoops(const std::byte* from, std::byte* to, CopyAxis outermost,
               std::span<const CopyAxis> axes, int64_t bytes) {
  if (axes.empty()) return CopyGrid(from, to, {}, outermost, bytes);
  CopyNested(from, to, outermost, axes, bytes);
}

// Where short runs are read far apart, moves the loop that reads neighbours next to the innermost
// one. The two then form a matrix to transpose, and each cache line is fetched once.
void PairNeighbours(std::span<CopyAxis> axes, int64_t bytes) {
  if (bytes >= kAlignment || axes.back().from == 0) return;
  const auto last = axes.end() - 1;
  const auto neighbours =
      std::find_if(axes.begin(), last, [=](const CopyAxis& axis) { return axis.from == bytes; });
  if (neighbours != last) std::rotate(neighbours, neighbours + 1, last);
}

void VisitRows(int64_t from, int64_t to, std::span<const CopyAxis> axes,
               absl::FunctionRef<void(int64_t, int64_t, CopyAxis)> visit) {
  if (axes.size() <= 1) return visit(from, to, axes.empty() ? CopyAxis{1, 1, 1} : axes[0]);
  for (int64_t i = 0; i < axes[0].count; ++i) {
    VisitRows(from + i * axes[0].from, to + i * axes[0].to, axes.subspan(1), visit);
  }
}

}  // namespace

StridedCopy StridedCopy::Box(const Shape& extent, const Shape& from_strides,
                             const Shape& to_strides) {
  StridedCopy copy;
  for (int axis = 0; axis < extent.rank(); ++axis) {
    copy.Loop(extent[axis], from_strides[axis], to_strides[axis]);
  }
  return copy;
}

StridedCopy& StridedCopy::Loop(int64_t count, int64_t from_step, int64_t to_step) {
  empty_ |= count == 0;
  if (count <= 1) return *this;
  if (rank_ > 0) {
    CopyAxis& outer = axes_[rank_ - 1];
    if (outer.from == SaturatingMul(count, from_step) &&
        outer.to == SaturatingMul(count, to_step)) {
      outer = {SaturatingMul(outer.count, count), from_step, to_step};
      return *this;
    }
  }
  TFL_CHECK(rank_ < kMaxAxes);
  axes_[rank_++] = {count, from_step, to_step};
  return *this;
}

StridedCopy& StridedCopy::Read(int64_t count, int64_t from_step) {
  for (int axis = 0; axis < rank_; ++axis) axes_[axis].to = SaturatingMul(axes_[axis].to, count);
  return Loop(count, from_step, 1);
}

void StridedCopy::Run(const std::byte* from, std::byte* to, int64_t width,
                      const Workspace& workspace) const {
  if (empty_) return;
  from += from_ * width;
  to += to_ * width;
  int rank = rank_;
  int64_t bytes = width;
  if (rank > 0 && axes_[rank - 1].from == 1 && axes_[rank - 1].to == 1) {
    bytes *= axes_[--rank].count;
  }
  if (rank == 0) return CopyBytes(to, from, bytes);

  const auto in_bytes = [&](int axis) {
    return CopyAxis{axes_[axis].count, axes_[axis].from * width, axes_[axis].to * width};
  };
  if (rank <= 2 && workspace.crew == nullptr) {
    return CopyGrid(from, to, rank == 2 ? in_bytes(0) : CopyAxis{}, in_bytes(rank - 1), bytes);
  }
  std::array<CopyAxis, kMaxAxes> storage;
  const std::span<CopyAxis> axes(storage.data(), rank);
  int64_t total = bytes;
  for (int axis = 0; axis < rank; ++axis) {
    axes[axis] = in_bytes(axis);
    total *= axes[axis].count;
  }
  PairNeighbours(axes, bytes);
  const CopyAxis split = axes[0];
  if (total < kSharedBytes) return CopyLoops(from, to, split, axes.subspan(1), bytes);
  const int64_t grain = CeilDiv(kAlignment, std::clamp<int64_t>(std::abs(split.from), 1, split.to));
  workspace.ParallelRanges(split.count, grain, [&](int64_t begin, int64_t end, std::byte*) {
    CopyLoops(from + begin * split.from, to + begin * split.to, {end - begin, split.from, split.to},
              axes.subspan(1), bytes);
  });
}

void StridedCopy::ForEachRow(absl::FunctionRef<void(int64_t, int64_t, CopyAxis)> visit) const {
  if (!empty_) VisitRows(from_, to_, std::span(axes_).first(rank_), visit);
}

Shape BroadcastStrides(const Shape& shape, int rank) {
  const Shape padded = shape.PaddedTo(rank);
  Shape strides = padded.Strides();
  for (int axis = 0; axis < rank; ++axis) {
    if (padded[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace tflserve
