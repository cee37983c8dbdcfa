// RESIZE_BILINEAR. Each input row that is needed is resized once, and output rows mix two of those.
#include "runtime/kernels/bilinear.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

// Where each output position along one axis lies in the input.
class Sampling {
 public:
  // LiteRT places int8 and int16 samples on a grid of 1/1024, which moves them visibly.
  Sampling(int64_t input, int64_t output, const Options& options, DType type)
      : input_(input),
        output_(output),
        centered_(options.Flag("half_pixel_centers")),
        on_grid_(type == DType::kInt8 || type == DType::kInt16) {
    const int64_t ends = options.Flag("align_corners") && output > 1 ? 1 : 0;
    step_ = static_cast<float>(input - ends) / static_cast<float>(output - ends);
    grid_step_ = (kGrid * (input - ends) + (output - ends) / 2) / (output - ends);
  }

  int64_t input() const { return input_; }
  int64_t output() const { return output_; }

  Between At(int64_t index) const {
    const double position = std::clamp(Position(index), 0.0, static_cast<double>(input_ - 1));
    const auto first = static_cast<int32_t>(position);
    return {first, first + (position > first), static_cast<float>(position - first)};
  }

 private:
  static constexpr int64_t kGrid = 1024;

  double Position(int64_t index) const {
    if (on_grid_) {
      const int64_t shift = centered_ ? grid_step_ / 2 - kGrid / 2 : 0;
      return static_cast<double>(index * grid_step_ + shift) / kGrid;
    }
    const float half = centered_ ? 0.5F : 0;
    return (static_cast<float>(index) + half) * step_ - half;
  }

  int64_t input_;
  int64_t output_;
  bool centered_;
  bool on_grid_;
  float step_;
  int64_t grid_step_;
};

struct ResizeBilinear {
  Sampling y;
  Sampling x;
  int64_t batches;
  int64_t channels;
  Encoding stored;  // Integers are mixed as they are, whatever they stand for.

  static StatusOr<ResizeBilinear> Prepare(NodeShapes& node) {
    const Options& options = node.options();
    if (options.Flag("align_corners") && options.Flag("half_pixel_centers")) {
      return Invalid("align_corners and half_pixel_centers are both set; expected at most one");
    }
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(node.ExpectRank(0, 4, "input"));
    RETURN_IF_ERROR(node.ExpectShape(1, {2}, "size"));
    ASSIGN_OR_RETURN(const Shape size, node.Ints(1));
    if (size[0] < 1 || size[1] < 1) return Invalid("the size is {}; expected 1 or more", size);
    RETURN_IF_ERROR(node.SetOutputShape(0, {in[0], size[0], size[1], in[3]}));
    if (in.Count() == 0 && in[0] * in[3] != 0) return Invalid("the input {} has no pixels", in);

    const DType type = node.input(0).type;
    const ResizeBilinear op{
        {in[1], size[0], options, type}, {in[2], size[1], options, type}, in[0], in[3], {type}};
    node.SetScratch(op.RowFloats() * int64_t{sizeof(float)} + size[1] * int64_t{sizeof(Between)});
    return op;
  }

  int64_t InRow() const { return x.input() * channels; }
  int64_t OutRow() const { return x.output() * channels; }
  int64_t PaddedRow() const {
    return RoundUp(OutRow() + kInterpolationSlack, kAlignment / sizeof(float));
  }
  // Two resized rows, and an input row as floats if it is not stored so.
  int64_t RowFloats() const {
    return 2 * PaddedRow() + (stored.type == DType::kFloat32 ? 0 : InRow());
  }

  // The last two input rows that were resized. Neighbours never displace each other.
  class RowCache {
   public:
    RowCache(const ResizeBilinear& op, const std::byte* input, std::byte* scratch)
        : op_(op),
          input_(input),
          rows_(reinterpret_cast<float*>(scratch)),
          columns_(reinterpret_cast<Between*>(rows_ + op.RowFloats()), op.x.output()) {
      for (int64_t i = 0; i < op.x.output(); ++i) columns_[i] = op.x.At(i);
    }

    // `row` counts through all the images.
    const float* Get(int64_t row) {
      float* resized = rows_ + row % 2 * op_.PaddedRow();
      if (held_[row % 2] == row) return resized;
      held_[row % 2] = row;
      const std::byte* source = input_ + ByteSize(op_.stored.type, row * op_.InRow());
      const auto* floats = reinterpret_cast<const float*>(source);
      if (op_.stored.type != DType::kFloat32) {
        floats = rows_ + 2 * op_.PaddedRow();
        ToFloats(op_.stored, source, rows_ + 2 * op_.PaddedRow(), op_.InRow());
      }
      InterpolatePixels(floats, op_.x.input(), op_.channels, columns_, resized);
      return resized;
    }

   private:
    const ResizeBilinear& op_;
    const std::byte* input_;
    float* rows_;
    std::span<Between> columns_;
    std::array<int64_t, 2> held_ = {-1, -1};
  };

  void Run(const Operands& io) const {
    ShareRanges(io, batches * y.output(), 1, [&](int64_t begin, int64_t end, std::byte* scratch) {
      RowCache cache(*this, io.In(0), scratch);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t top = row / y.output() * y.input();
        const Between at = y.At(row % y.output());
        MixRows(cache.Get(top + at.first), cache.Get(top + at.second), at.weight,
                io.Out(0) + ByteSize(stored.type, row * OutRow()));
      }
    });
  }

  void MixRows(const float* first, const float* second, float weight, std::byte* out) const {
    if (stored.type == DType::kFloat32) {
      return InterpolateRuns(first, second, weight, reinterpret_cast<float*>(out), OutRow());
    }
    alignas(kAlignment) float mixed[kBlockLength];
    for (int64_t i = 0; i < OutRow(); i += kBlockLength) {
      const int64_t count = std::min(kBlockLength, OutRow() - i);
      InterpolateRuns(first + i, second + i, weight, mixed, count);
      FromFloats(stored, mixed, out + ByteSize(stored.type, i), count);
    }
  }
};

}  // namespace

OpRows BilinearOps() { return {Op<ResizeBilinear>("RESIZE_BILINEAR", {kReal, kI32}, {SameAs(0)})}; }

}  // namespace tflserve
