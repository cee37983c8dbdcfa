// Pooling over the height and width of [batch, height, width, channels] images.
#include "runtime/kernels/pool.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/ops/math/numbers.h"
#include "runtime/ops/quantization.h"

namespace tflserve {
namespace {

// The windows that `options` describe. It sets the shape of every output.
StatusOr<Pooling> PlanPooling(NodeShapes& node, const Options& options, PoolKind kind) {
  RETURN_IF_ERROR(node.ExpectRank(0, 4, "input"));
  const Shape& in = node.shape(0);
  Pooling pooling{.kind = kind, .type = node.input(0).type, .channels = in[3]};
  const int64_t padding = options.Int("padding");
  ASSIGN_OR_RETURN(
      pooling.y, Window::Make(in[1], options.Int("filter_h"), options.Int("stride_h"), 1, padding));
  ASSIGN_OR_RETURN(
      pooling.x, Window::Make(in[2], options.Int("filter_w"), options.Int("stride_w"), 1, padding));
  for (int k = 0; k < node.output_count(); ++k) {
    RETURN_IF_ERROR(node.SetOutputShape(k, {in[0], pooling.y.output, pooling.x.output, in[3]}));
  }

  ASSIGN_OR_RETURN(Bounds<float> bounds, ActivationBounds(options));
  if (pooling.type != DType::kFloat32) {
    Affine affine;
    if (IsQuantized(node.output(0))) {
      ASSIGN_OR_RETURN(affine, AffineOf(node.output(0), "output"));
    }
    const Bounds<int32_t> stored = QuantizeBounds(bounds, pooling.type, affine);
    bounds = {static_cast<float>(stored.low), static_cast<float>(stored.high)};
  }
  pooling.low = bounds.low;
  pooling.high = bounds.high;
  return pooling;
}

// At most how many values of one channel of one image its windows read.
int64_t ReadsPerChannel(const Pooling& p) {
  return SaturatingMul(p.y.output * std::min(p.y.taps, p.y.input),
                       p.x.output * std::min(p.x.taps, p.x.input));
}

template <PoolKind kKind>
struct Pool {
  Pooling pooling;
  int64_t batches;
  bool slides;

  static StatusOr<Pool> Prepare(NodeShapes& node) {
    // Sliding costs about as much as reading each input this often.
    constexpr int64_t kReadsPerSlide = 64;
    ASSIGN_OR_RETURN(const Pooling p, PlanPooling(node, node.options(), kKind));
    const int64_t batches = node.shape(0)[0];
    const int64_t most_reads = kReadsPerSlide * p.y.input * p.x.input;
    const bool slides = ReadsPerChannel(p) > most_reads;
    if (slides) node.SetScratch(SlidingScratchBytes(p));
    node.SetWork(std::min(ReadsPerChannel(p), most_reads) * batches * p.channels);
    return Pool{p, batches, slides};
  }

  void Run(const Operands& io) const {
    const Pooling& p = pooling;
    const int64_t image_bytes = ByteSize(p.type, p.y.input * p.x.input * p.channels);
    const int64_t row_bytes = ByteSize(p.type, p.x.output * p.channels);
    const int64_t grain = slides ? p.y.output : 1;
    const auto pool = [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t row = begin; row < end; row += grain) {
        const std::byte* image = io.In(0) + row / p.y.output * image_bytes;
        if (slides) {
          PoolBySliding(p, image, io.Out(0) + row * row_bytes, scratch);
        } else {
          PoolRow(p, image, row % p.y.output, io.Out(0) + row * row_bytes);
        }
      }
    };
    ShareRanges(io, batches * p.y.output, grain, pool);
  }
};

// MediaPipe stores its pooling options as a C struct, in which padding counts from 1.
struct MediaPipeOptions {
  Options options;

  static StatusOr<MediaPipeOptions> Create(NodeSetup& node) {
    constexpr std::array kNames = {"padding",  "stride_w", "stride_h",
                                   "filter_w", "filter_h", "activation"};
    std::array<int32_t, kNames.size()> fields{};
    if (node.custom_options().size() < sizeof fields) {
      return Invalid("the options are {} bytes; expected at least {}", node.custom_options().size(),
                     sizeof fields);
    }
    std::memcpy(fields.data(), node.custom_options().data(), sizeof fields);
    if (fields[0] != 1 && fields[0] != 2) {
      return Invalid("padding is {}; expected 1 (SAME) or 2 (VALID)", fields[0]);
    }
    --fields[0];
    MediaPipeOptions fixed;
    for (size_t i = 0; i < fields.size(); ++i) fixed.options.SetInt(kNames[i], fields[i]);
    return fixed;
  }
};

// Also says where in its window each maximum is, as a float that truncates to y * width + x.
struct MaxPoolWithPlaces {
  using Fixed = MediaPipeOptions;

  Pooling pooling;
  int64_t batches;

  static StatusOr<MaxPoolWithPlaces> Prepare(NodeShapes& node, const Fixed& fixed) {
    constexpr int64_t kMostReadsPerInput = 1024;
    ASSIGN_OR_RETURN(const Pooling p, PlanPooling(node, fixed.options, PoolKind::kMax));
    if (ReadsPerChannel(p) > kMostReadsPerInput * p.y.input * p.x.input) {
      return Unsupported("windows of {}x{} overlap more than {} deep", p.y.taps, p.x.taps,
                         kMostReadsPerInput);
    }
    node.SetWork(2 * ReadsPerChannel(p) * node.shape(0)[0] * p.channels);
    return MaxPoolWithPlaces{p, node.shape(0)[0]};
  }

  void Run(const Operands& io) const {
    const Pooling& p = pooling;
    const int64_t row_size = p.x.output * p.channels;
    const int64_t image_size = p.y.input * p.x.input * p.channels;
    const auto pool = [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      for (int64_t row = begin; row < end; ++row) {
        const float* image = io.In<float>(0) + row / p.y.output * image_size;
        PoolRowWithPlaces(p, image, row % p.y.output, io.Out<float>(0) + row * row_size,
                          io.Out<float>(1) + row * row_size);
      }
    };
    ShareRanges(io, batches * p.y.output, 1, pool);
  }
};

// Puts each value back where MaxPoolWithPlaces found it, with zeros between.
struct MaxUnpool {
  using Fixed = MediaPipeOptions;

  Window y;  // From the output of this operator to its input.
  Window x;
  int64_t batches;
  int64_t channels;

  static StatusOr<Window> WindowFor(int64_t pooled, int64_t taps, int64_t stride) {
    if (taps < 1 || stride < 1) {
      return Invalid("the window has size {} and stride {}; expected 1 or more", taps, stride);
    }
    const int64_t pad = std::max<int64_t>((pooled - 1) * (stride - taps), 0) / 2;
    return Window{
        .input = pooled * taps, .taps = taps, .stride = stride, .pad = pad, .output = pooled};
  }

  static StatusOr<MaxUnpool> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Options& options = fixed.options;
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(node.ExpectRank(0, 4, "input"));
    RETURN_IF_ERROR(node.ExpectShape(1, in, "indices"));
    ASSIGN_OR_RETURN(const Window y,
                     WindowFor(in[1], options.Int("filter_h"), options.Int("stride_h")));
    ASSIGN_OR_RETURN(const Window x,
                     WindowFor(in[2], options.Int("filter_w"), options.Int("stride_w")));
    RETURN_IF_ERROR(node.SetOutputShape(0, {in[0], y.input, x.input, in[3]}));
    return MaxUnpool{y, x, in[0], in[3]};
  }

  Status Run(const Operands& io) const {
    const int64_t image_size = y.input * x.input * channels;
    std::fill_n(io.Out<float>(0), batches * image_size, 0.0F);
    int64_t first = 0;
    for (int64_t row = 0; row < batches * y.output; ++row) {
      float* image = io.Out<float>(0) + row / y.output * image_size;
      const int64_t top = row % y.output * y.stride - y.pad;
      for (int64_t column = 0; column < x.output; ++column, first += channels) {
        RETURN_IF_ERROR(PutPixel(io, first, top, column * x.stride - x.pad, image));
      }
    }
    return OkStatus();
  }

  Status PutPixel(const Operands& io, int64_t first, int64_t top, int64_t left,
                  float* image) const {
    const int64_t places = std::min(y.taps * x.taps, kMaxDimension);
    for (int64_t c = 0; c < channels; ++c) {
      const double place = io.In<float>(1)[first + c];
      if (!(place > -1 && place < static_cast<double>(places))) {
        return Invalid("indices[{}] is {}; expected 0 to {}", first + c, place, places - 1);
      }
      const int64_t row = top + static_cast<int32_t>(place) / static_cast<int32_t>(x.taps);
      const int64_t column = left + static_cast<int32_t>(place) % static_cast<int32_t>(x.taps);
      if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
      image[(row * x.input + column) * channels + c] = io.In<float>(0)[first + c];
    }
    return OkStatus();
  }
};

}  // namespace

OpRows PoolOps() {
  return {
      Op<Pool<PoolKind::kAverage>>("AVERAGE_POOL_2D", {kF32 | kQuantized}, {SameAs(0)}),
      Op<Pool<PoolKind::kMax>>("MAX_POOL_2D", {kF32 | kQuantized}, {SameAs(0)}),
      Op<Pool<PoolKind::kRootMeanSquare>>("L2_POOL_2D", {kF32}, {kF32}),
      Op<MaxPoolWithPlaces>("MaxPoolingWithArgmax2D", {kF32}, {kF32, kF32}).Custom(),
      Op<MaxUnpool>("MaxUnpooling2D", {kF32, kF32}, {kF32}).Custom(),
  };
}

}  // namespace tflserve
