// Operators that move the pixels of images: into channels, into the batch, or to another size.
#include <algorithm>
#include <cmath>

#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

StatusOr<int64_t> BlockSize(const NodeShapes& node) {
  RETURN_IF_ERROR(node.ExpectRank(0, 4, "input"));
  const int64_t size = node.options().Int("block_size");
  if (size < 1) return Invalid("the block size is {}; expected 1 or more", size);
  return size;
}

struct SpaceToDepth : Rearrangement {
  static StatusOr<SpaceToDepth> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const int64_t block, BlockSize(node));
    const Shape& in = node.shape(0);
    if (in[1] % block != 0 || in[2] % block != 0) {
      return Invalid("the input has shape {}; expected a height and a width divisible by {}", in,
                     block);
    }
    const Shape out = {in[0], in[1] / block, in[2] / block, SaturatingMul(in[3], block * block)};
    SpaceToDepth op;
    RETURN_IF_ERROR(op.SetShape(node, out));
    const int64_t row = in[2] * in[3];
    const int64_t run = block * in[3];
    op.copy.Read(out[0] * out[1], SaturatingMul(block, row))
        .Read(out[2], run)
        .Read(block, row)
        .Read(run, 1);
    op.OfferSlice(node);
    return op;
  }
};

struct DepthToSpace : Rearrangement {
  static StatusOr<DepthToSpace> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const int64_t block, BlockSize(node));
    const Shape& in = node.shape(0);
    if (in[3] % (block * block) != 0) {
      return Invalid("the input has shape {}; expected a depth divisible by {}", in, block * block);
    }
    DepthToSpace op;
    RETURN_IF_ERROR(
        op.SetShape(node, {in[0], in[1] * block, in[2] * block, in[3] / (block * block)}));
    const int64_t run = in[3] / block;
    op.copy.Read(in[0] * in[1], in[2] * in[3]).Read(block, run).Read(in[2], in[3]).Read(run, 1);
    op.OfferSlice(node);
    return op;
  }
};

// The base of the two operators between an image with margins and a batch of smaller ones. Each
// place within a block has its own part of the batch, which holds that pixel of every block.
struct Blocking {
  Shape space, batches;  // Both have the batch first, then the blocked axes, then any others.
  Shape block;
  Margins margins;
  int width = 0;

  Status Read(NodeShapes& node, std::string_view margins_role) {
    ASSIGN_OR_RETURN(block, node.Ints(1));
    if (block.rank() >= node.shape(0).rank() || !block.Check().ok() || block.Count() == 0) {
      return Invalid(
          "the block shape is {}; expected positive sizes for axes of {} after the first", block,
          node.shape(0));
    }
    ASSIGN_OR_RETURN(margins, Margins::Of(node, 2, block.rank(), margins_role));
    space = batches = node.shape(0);
    width = ByteWidth(node.output(0).type);
    constexpr int64_t kStepsForEachCopy = 100;
    node.SetWork(ScalarWork(SaturatingMul(block.Count(), kStepsForEachCopy)));
    return OkStatus();
  }

  int64_t margin(int axis) const { return margins.before[axis] + margins.after[axis]; }

  void Move(const Operands& io, bool to_batches) const {
    const Shape space_strides = space.Strides();
    const Shape batch_strides = batches.Strides();
    Shape place = Shape::Filled(block.rank(), 0);
    int64_t part = 0;
    do {
      Shape extent = space;
      Shape steps = space_strides;
      int64_t in_space = 0;
      int64_t in_batches = part++ * space[0] * batch_strides[0];
      for (int b = 0, axis = 1; b < block.rank(); ++b, ++axis) {
        const int64_t skipped =
            CeilDiv(std::max<int64_t>(margins.before[b] - place[b], 0), block[b]);
        const int64_t first = skipped * block[b] + place[b] - margins.before[b];
        extent[axis] = CeilDiv(std::max<int64_t>(space[axis] - first, 0), block[b]);
        if (extent[axis] == 0) break;
        if (extent[axis] > 1) steps[axis] *= block[b];
        in_space += first * space_strides[axis];
        in_batches += skipped * batch_strides[axis];
      }
      const StridedCopy copy =
          to_batches ? StridedCopy::Box(extent, steps, batch_strides).Skip(in_space, in_batches)
                     : StridedCopy::Box(extent, batch_strides, steps).Skip(in_batches, in_space);
      copy.Run(io.In(0), io.Out(0), width, io.workspace());
    } while (Advance(place, block));
  }
};

struct SpaceToBatch : Blocking {
  Element zero{};

  static StatusOr<SpaceToBatch> Prepare(NodeShapes& node) {
    SpaceToBatch op;
    RETURN_IF_ERROR(op.Read(node, "paddings"));
    for (int b = 0; b < op.block.rank(); ++b) {
      const int64_t padded = op.space[b + 1] + op.margin(b);
      if (padded % op.block[b] != 0) {
        return Invalid("axis {} is {} with its padding; expected a multiple of {}", b + 1, padded,
                       op.block[b]);
      }
      op.batches[b + 1] = padded / op.block[b];
    }
    op.batches[0] = SaturatingMul(op.space[0], op.block.Count());
    op.zero = ZeroOf(node.output(0));
    RETURN_IF_ERROR(node.SetOutputShape(0, op.batches));
    return op;
  }

  void Run(const Operands& io) const {
    if (batches.Count() != space.Count()) FillRuns(zero.data(), io.Out(0), batches.Count(), width);
    Move(io, /*to_batches=*/true);
  }
};

struct BatchToSpace : Blocking {
  static StatusOr<BatchToSpace> Prepare(NodeShapes& node) {
    BatchToSpace op;
    RETURN_IF_ERROR(op.Read(node, "crops"));
    if (op.batches[0] % op.block.Count() != 0) {
      return Invalid("the batch is {}; expected a multiple of {}", op.batches[0], op.block.Count());
    }
    op.space[0] = op.batches[0] / op.block.Count();
    for (int b = 0; b < op.block.rank(); ++b) {
      op.space[b + 1] = op.batches[b + 1] * op.block[b] - op.margin(b);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, op.space));
    return op;
  }

  void Run(const Operands& io) const { Move(io, /*to_batches=*/false); }
};

struct ResizeNearest {
  // Maps positions along one axis, in float32 as LiteRT does: its rounding decides near-ties.
  struct Sampler {
    int64_t in, out;
    float scale, offset;
    bool align_corners;

    static Sampler Of(int64_t in, int64_t out, const Options& options) {
      const bool align = options.Flag("align_corners");
      const int64_t ends = align && out > 1 ? 1 : 0;
      const float scale =
          static_cast<float>(in - ends) / static_cast<float>(std::max<int64_t>(out - ends, 1));
      return {in, out, scale, options.Flag("half_pixel_centers") ? 0.5F : 0.0F, align};
    }

    int64_t operator()(int64_t position) const {
      const float exact = (static_cast<float>(position) + offset) * scale;
      return std::min(static_cast<int64_t>(align_corners ? std::round(exact) : exact), in - 1);
    }
  };

  Sampler rows, columns;
  int64_t batches, pixel_bytes;

  static StatusOr<ResizeNearest> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectRank(0, 4, "input"));
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Shape size, IntsPerAxis(node, 1, 2, "size"));
    const Shape out = Join(in[0], size, in[3]);
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    if (in.Count() == 0 && out.Count() != 0) {
      return Invalid("cannot resize the empty {} to {}", in, out);
    }
    if (out.Count() != 0) node.SetScratch(size[1] * int64_t{sizeof(int64_t)});
    return ResizeNearest{Sampler::Of(in[1], size[0], node.options()),
                         Sampler::Of(in[2], size[1], node.options()), in[0],
                         in[3] * ByteWidth(node.output(0).type)};
  }

  void Run(const Operands& io) const {
    const int64_t in_row = columns.in * pixel_bytes;
    const int64_t out_row = columns.out * pixel_bytes;
    const auto resize = [&](int64_t begin, int64_t end, std::byte* scratch) {
      const std::span picks(reinterpret_cast<int64_t*>(scratch), columns.out);
      for (int64_t x = 0; x < columns.out; ++x) picks[x] = columns(x);
      int64_t previous = -1;
      for (int64_t y = begin; y < end; ++y) {
        const int64_t source = y / rows.out * rows.in + rows(y % rows.out);
        std::byte* out = io.Out(0) + y * out_row;
        if (std::exchange(previous, source) == source) {
          CopyBytes(out, out - out_row, out_row);
        } else {
          PickRuns(io.In(0) + source * in_row, out, {}, picks, pixel_bytes);
        }
      }
    };
    io.workspace().ParallelRanges(batches * rows.out, 8, resize);
  }
};

}  // namespace

OpRows SpatialOps() {
  return {
      Op<SpaceToDepth>("SPACE_TO_DEPTH", {kMovable}, {SameAs(0)}),
      Op<DepthToSpace>("DEPTH_TO_SPACE", {kMovable}, {SameAs(0)}),
      Op<SpaceToBatch>("SPACE_TO_BATCH_ND", {kWholeBytes, kIndex, kIndex}, {SameAs(0)}),
      Op<BatchToSpace>("BATCH_TO_SPACE_ND", {kWholeBytes, kIndex, kIndex}, {SameAs(0)}),
      Op<ResizeNearest>("RESIZE_NEAREST_NEIGHBOR", {kWholeBytes, kIndex}, {SameAs(0)}),
  };
}

}  // namespace tflserve
