// Operators that pick slices of a tensor by index.
#include <algorithm>

#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

// Indices are checked and widened this many at a time, so no scratch grows with their number.
constexpr int64_t kChunk = 256;

struct Gather {
  struct Fixed {
    int64_t axis;
    int64_t batch_dims;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      return Fixed{node.options().Int("axis"), node.options().Int("batch_dims")};
    }
  };

  Target target;
  int64_t batches, blocks_per_batch, axis_size, picks, length;
  DType index_type;

  static StatusOr<int> ResolveBatchDims(int64_t requested, int axis, const Shape& data,
                                        const Shape& indices) {
    const int64_t dims = requested < 0 ? requested + indices.rank() : requested;
    const int most = std::min(axis, indices.rank());
    if (dims < 0 || dims > most) {
      return Invalid("batch_dims is {}; expected 0 to {}", requested, most);
    }
    if (!std::equal(data.begin(), data.begin() + dims, indices.begin())) {
      return Invalid(
          "the data has shape {} and the indices {}; expected the first {} dimensions to be equal",
          data, indices, dims);
    }
    return static_cast<int>(dims);
  }

  static StatusOr<Gather> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape& data = node.shape(0);
    const Shape& indices = node.shape(1);
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(fixed.axis, data.rank()));
    ASSIGN_OR_RETURN(const int batch, ResolveBatchDims(fixed.batch_dims, axis, data, indices));
    ASSIGN_OR_RETURN(
        const Target target,
        Target::Prepare(node, Join(data.Before(axis), indices.From(batch), data.After(axis))));
    return Gather{.target = target,
                  .batches = data.Count(0, batch),
                  .blocks_per_batch = data.Count(batch, axis),
                  .axis_size = data[axis],
                  .picks = indices.Count(batch, indices.rank()),
                  .length = data.Count(axis + 1, data.rank()),
                  .index_type = node.input(1).type};
  }

  Status Run(const Operands& io) const {
    const Writer out(io, target);
    const Indices indices(io.In(1), index_type);
    if (target.count == 0) return out.Finish();
    if (batches * picks != 1) return PickMany(io.In(0), indices, out);
    const int64_t index = indices[0];
    if (!IsBelow(index, axis_size)) return OutOfRange("indices", 0, index, axis_size);
    out.CopyRows(io.In(0), index * length, 0, {blocks_per_batch, axis_size * length, length},
                 length);
    if (index + 1 < axis_size) FetchRow(io.In(0), index + 1);
    return out.Finish();
  }

  // A loop takes its rows in order, and calls in lockstep push each other's out of the cache.
  void FetchRow(const std::byte* data, int64_t index) const {
    constexpr int64_t kMostBytes = 4096;
    const int64_t bytes = length * target.width;
    for (int64_t at = 0; at < std::min(bytes, kMostBytes); at += kAlignment) {
      __builtin_prefetch(data + index * bytes + at, 0, 2);
    }
  }

  [[gnu::noinline]] Status PickMany(const std::byte* data, Indices indices,
                                    const Writer& out) const {
    const CopyAxis blocks = {blocks_per_batch, axis_size * length, picks * length};
    std::array<int64_t, kChunk> rows;
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t first = 0; first < picks; first += kChunk) {
        const int64_t count = std::min(kChunk, picks - first);
        for (int64_t i = 0; i < count; ++i) {
          const int64_t position = batch * picks + first + i;
          rows[i] = indices[position];
          if (!IsBelow(rows[i], axis_size)) {
            return OutOfRange("indices", position, rows[i], axis_size);
          }
        }
        out.Pick(data, batch * blocks.count * blocks.from,
                 batch * blocks.count * blocks.to + first * length, blocks,
                 std::span(rows).first(count), length);
      }
    }
    return out.Finish();
  }
};

// The last axis of the indices holds a position along the first few axes of the data.
struct GatherNd {
  Target target;
  Shape indexed;
  int64_t picks, length;
  DType index_type;

  static StatusOr<GatherNd> Prepare(NodeShapes& node) {
    const Shape& data = node.shape(0);
    const Shape& indices = node.shape(1);
    ASSIGN_OR_RETURN(const int depth, TupleLength(indices, data));
    const Shape tuples = indices.Before(indices.rank() - 1);
    ASSIGN_OR_RETURN(const Target target, Target::Prepare(node, Join(tuples, data.From(depth))));
    return GatherNd{target, data.Before(depth), tuples.Count(), data.Count(depth, data.rank()),
                    node.input(1).type};
  }

  Status Run(const Operands& io) const {
    const Writer out(io, target);
    const Indices indices(io.In(1), index_type);
    if (target.count == 0) return out.Finish();
    std::array<int64_t, kChunk> rows;
    for (int64_t first = 0; first < picks; first += kChunk) {
      const int64_t count = std::min(kChunk, picks - first);
      for (int64_t i = 0; i < count; ++i) {
        ASSIGN_OR_RETURN(rows[i], Locate(indices, (first + i) * indexed.rank(), indexed));
      }
      out.Pick(io.In(0), 0, first * length, {}, std::span(rows).first(count), length);
    }
    return out.Finish();
  }
};

}  // namespace

OpRows GatherOps() {
  return {
      Op<Gather>("GATHER", {kMovable, kIndex | kI16}, {SameAs(0)}),
      Op<GatherNd>("GATHER_ND", {kMovable, kIndex | kI16}, {SameAs(0)}),
  };
}

}  // namespace tflserve
