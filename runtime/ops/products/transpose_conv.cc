// Transposed convolution. Output position `o` takes the taps whose distance from it is a multiple
// of the stride, so each remainder, or phase, is a small ordinary convolution of the input. They
// run as one, with a set of output channels for each phase, which are then dealt out to the pixels.
#include <algorithm>
#include <array>

#include "runtime/kernels/copy.h"
#include "runtime/ops/products/layer_chain.h"
#include "runtime/ops/products/layer_spec.h"

namespace tflserve {
namespace {

// One axis.
struct Phases {
  int64_t taps = 1;
  int64_t stride = 1;

  // Phases beyond the filter have no taps, and share one set of channels.
  int64_t count() const { return std::min(stride, taps + 1); }
  int64_t window() const { return CeilDiv(taps, stride); }
  // The filter's tap at a place in a phase's window. It may be beyond the filter.
  int64_t Tap(int64_t phase, int64_t place) const {
    return phase + (window() - 1 - place) * stride;
  }
};

struct Filter {
  Phases y;
  Phases x;
  int64_t outputs = 0;
  int64_t inputs = 0;

  // The width is not known yet, and may be any.
  Geometry geometry() const {
    return {.y = {.taps = y.window()},
            .x = {.taps = x.window(), .output = kMaxDimension},
            .in_channels = inputs,
            .out_channels = y.count() * x.count() * outputs,
            .channels = outputs};
  }
  int64_t SpreadCount() const { return geometry().out_channels * y.window() * x.window() * inputs; }

  // From [outputs][height][width][inputs] to [phases][outputs][window][window][inputs]. Narrow
  // weights become int8.
  void Spread(DType type, int32_t zero_point, const std::byte* from, std::byte* to) const {
    const int64_t width = std::max(ByteWidth(type), 1);
    const int64_t places = y.window() * x.window();
    for (int64_t slot = 0; slot < geometry().out_channels * places; ++slot, to += inputs * width) {
      const int64_t phase = slot / places / outputs;
      const int64_t row = y.Tap(phase / x.count(), slot % places / x.window());
      const int64_t column = x.Tap(phase % x.count(), slot % x.window());
      const int64_t start = ((slot / places % outputs * y.taps + row) * x.taps + column) * inputs;
      if (row >= y.taps || column >= x.taps) {
        std::memset(to, width == 1 ? zero_point : 0, inputs * width);
      } else if (ByteWidth(type) > 0) {
        std::memcpy(to, from + start * width, inputs * width);
      } else {
        for (int64_t k = 0; k < inputs; ++k) {
          to[k] = static_cast<std::byte>(
              PackedElement(type, reinterpret_cast<const uint8_t*>(from), start + k));
        }
      }
    }
  }
};

struct TransposeConv {
  static constexpr int kWeights = 1;

  struct Fixed {
    std::unique_ptr<Layer> layer;
    bool from_mediapipe = false;  // Its custom operator has no input for the output's shape.
    int input = 2;
    int bias = 3;
    int64_t padding = 0;
    int64_t stride_y = 1;
    int64_t stride_x = 1;
    bool packed = false;

    Status ReadOptions(const NodeSetup& node) {
      from_mediapipe = node.op() != "TRANSPOSE_CONV";
      std::array<int32_t, 3> fields = {static_cast<int32_t>(node.options().Int("padding")),
                                       static_cast<int32_t>(node.options().Int("stride_w")),
                                       static_cast<int32_t>(node.options().Int("stride_h"))};
      if (from_mediapipe) {
        if (node.custom_options().size() < sizeof fields) {
          return Invalid("its options have {} bytes; expected at least {}",
                         node.custom_options().size(), sizeof fields);
        }
        std::memcpy(fields.data(), node.custom_options().data(), sizeof fields);
        input = 0;
        bias = 2;
      }
      padding = int64_t{fields[0]} - (from_mediapipe ? 1 : 0);  // There, SAME is 1 and VALID is 2.
      stride_x = fields[1];
      stride_y = fields[2];
      return Window::Make(0, 1, std::min(stride_x, stride_y), 1, padding).status();
    }

    StatusOr<Filter> FilterOf(const Shape& weights, const Shape* bias_shape) const {
      if (weights.rank() != 4 || weights.Count(1, 4) == 0) {
        return Invalid("the filter has shape {}; expected [outputs,height,width,inputs]", weights);
      }
      RETURN_IF_ERROR(layer->arithmetic().CheckChannels(weights[0], bias_shape));
      return Filter{{weights[1], stride_y}, {weights[2], stride_x}, weights[0], weights[3]};
    }

    static StatusOr<Fixed> Create(NodeSetup& node) {
      Fixed fixed;
      RETURN_IF_ERROR(fixed.ReadOptions(node));
      const Tensor& weights = node.input(kWeights);
      const Tensor* bias = node.has_input(fixed.bias) ? &node.input(fixed.bias) : nullptr;
      ASSIGN_OR_RETURN(const Bounds<float> bounds, ActivationBounds(node.options()));
      ASSIGN_OR_RETURN(Arithmetic arithmetic, Arithmetic::Of(node.input(fixed.input), weights, 0,
                                                             bias, node.output(0), bounds));
      if (arithmetic.block_size > 0) return Unsupported("the filter is quantized blockwise");
      if (ByteWidth(weights.type) == 0) arithmetic.weight_type = DType::kInt8;
      fixed.layer = MakeMatmulLayer(std::move(arithmetic));
      fixed.packed = weights.constant() && (bias == nullptr || bias->constant());
      if (!fixed.packed) return fixed;

      ASSIGN_OR_RETURN(const Filter filter,
                       fixed.FilterOf(weights.shape, bias ? &bias->shape : nullptr));
      const Arithmetic& a = fixed.layer->arithmetic();
      const Bytes spread =
          Bytes::Make<std::byte>(ByteSize(a.weight_type, filter.SpreadCount()), [&](std::byte* to) {
            filter.Spread(weights.type, a.weight_zero_point, weights.data.data(), to);
          });
      RETURN_IF_ERROR(fixed.layer->PackConstants(filter.geometry(), spread,
                                                 bias ? bias->data : Bytes(), node.weights()));
      node.Absorb(kWeights);
      if (bias != nullptr) node.Absorb(fixed.bias);
      return fixed;
    }
  };

  // The convolution that would take the output back to the input.
  static StatusOr<Window> Reverse(const Fixed& fixed, const Phases& axis, int64_t input,
                                  int64_t output) {
    if (!fixed.from_mediapipe) {
      ASSIGN_OR_RETURN(const Window window,
                       Window::Make(output, axis.taps, axis.stride, 1, fixed.padding));
      if (window.output == input) return window;
      return Invalid("an output of size {} goes with an input of size {}, not {}", output,
                     window.output, input);
    }
    if (input == 0) return Window{.input = 0};
    const bool same = fixed.padding == static_cast<int>(Padding::kSame);
    const int64_t cut = same ? std::max<int64_t>(0, axis.taps - 1 - (input - 1) % axis.stride) : 0;
    return Window{.input = axis.stride * (input - 1) + axis.taps - cut, .pad = cut / 2};
  }

  const Fixed* fixed = nullptr;
  Filter filter;
  DType weight_type;
  bool has_bias;
  LayerChain chain{};
  Shape out{};
  Window y{};  // From Reverse.
  Window x{};
  int64_t in_bytes = 0;  // Of one image.
  int64_t phased_columns = 0;
  // Scratch holds the spread filter, the result by phases, and then the chain's own.
  int64_t spread_bytes = 0;
  int64_t phased_bytes = 0;

  static StatusOr<TransposeConv> Prepare(NodeShapes& node, const Fixed& fixed) {
    const bool has_bias = node.has_input(fixed.bias);
    ASSIGN_OR_RETURN(
        const Filter filter,
        fixed.FilterOf(node.shape(kWeights), has_bias ? &node.shape(fixed.bias) : nullptr));
    const Shape& in = node.shape(fixed.input);
    if (in.rank() != 4 || in[3] != filter.inputs) {
      return Invalid("the input has shape {}; expected [batch,height,width,{}]", in, filter.inputs);
    }
    Shape asked = {in[0], 0, 0, filter.outputs};
    if (!fixed.from_mediapipe) {
      ASSIGN_OR_RETURN(asked, node.Ints(0));
      RETURN_IF_ERROR(asked.Check());
      if (asked.rank() != 4 || asked[3] != filter.outputs) {
        return Invalid("the output's shape is given as {}; expected [batch,height,width,{}]", asked,
                       filter.outputs);
      }
    }
    TransposeConv op{&fixed, filter, node.input(kWeights).type, has_bias};
    ASSIGN_OR_RETURN(op.y, Reverse(fixed, filter.y, in[1], asked[1]));
    ASSIGN_OR_RETURN(op.x, Reverse(fixed, filter.x, in[2], asked[2]));
    op.out = {in[0], op.y.input, op.x.input, filter.outputs};
    RETURN_IF_ERROR(node.SetOutputShape(0, op.out));
    if (op.out.Count() > 0) op.LayOut(in, node);
    return op;
  }

  void LayOut(const Shape& in, NodeShapes& node) {
    const auto over = [](const Phases& axis, int64_t input, const Window& reverse) {
      return Window{.input = input,
                    .taps = axis.window(),
                    .pad = axis.window() - 1,
                    .output = (reverse.input - 1 + reverse.pad) / axis.stride + 1};
    };
    Geometry g = filter.geometry();
    g.y = over(filter.y, in[1], y);
    g.x = over(filter.x, in[2], x);
    const Arithmetic& a = fixed->layer->arithmetic();
    in_bytes = ByteSize(a.input.type, in.Count(1, 4));
    phased_columns = g.x.output;
    if (!fixed->packed) {
      spread_bytes = RoundUp(ByteSize(a.weight_type, filter.SpreadCount()), kAlignment);
    }
    phased_bytes = RoundUp(SaturatingMul(SaturatingMul(g.y.output, g.x.output),
                                         g.out_channels * ByteWidth(a.output.type)),
                           kAlignment);
    chain.Add(*fixed->layer, g, std::nullopt, true);
    node.SetScratch(spread_bytes + phased_bytes + chain.LayOut());
    node.SetWork(SaturatingMul(in[0], chain.Work()));
  }

  void DealOut(const std::byte* phased, std::byte* to) const {
    const int64_t pixel = filter.outputs * ByteWidth(fixed->layer->arithmetic().output.type);
    const int64_t line = filter.x.count() * pixel;  // One row phase of one phased pixel.
    const int64_t step = filter.y.count() * line;
    for (int64_t row = y.pad; row < y.pad + out[1]; ++row) {
      const std::byte* from = phased + row / filter.y.stride * phased_columns * step +
                              std::min(row % filter.y.stride, filter.y.count() - 1) * line +
                              x.pad / filter.x.stride * step;
      int64_t phase = x.pad % filter.x.stride;
      for (int64_t left = out[2]; left > 0;) {
        if (phase == 0 && filter.x.count() == filter.x.stride && left >= filter.x.stride) {
          const int64_t lines = left / filter.x.stride;
          CopyGrid(from, to, {}, {lines, step, line}, line);
          from += lines * step;
          to += lines * line;
          left -= lines * filter.x.stride;
          continue;
        }
        const int64_t own = std::min(phase, filter.x.count() - 1);
        const int64_t pixels = std::min(left, filter.x.count() - own);
        std::memcpy(to, from + own * pixel, pixels * pixel);
        to += pixels * pixel;
        left -= pixels;
        phase += pixels;
        if (phase == filter.x.stride) {
          phase = 0;
          from += step;
        }
      }
    }
  }

  void Run(const Operands& io) const {
    const Arithmetic& a = fixed->layer->arithmetic();
    std::byte* phased = io.Scratch() + spread_bytes;
    const Workspace rest{phased + phased_bytes, 0, io.workspace().crew};
    if (!fixed->packed) {
      filter.Spread(weight_type, a.weight_zero_point, io.In(kWeights), io.Scratch());
    }
    for (int64_t image = 0; image < out[0]; ++image) {
      chain.Run(1,
                {io.In(fixed->input) + image * in_bytes, phased, nullptr, io.Scratch(),
                 has_bias ? io.In(fixed->bias) : nullptr},
                rest);
      DealOut(phased, io.Out(0) + ByteSize(a.output.type, image * out.Count(1, 4)));
    }
  }
};

}  // namespace

OpRows TransposeConvOps() {
  return {
      Op<TransposeConv>("TRANSPOSE_CONV",
                        {kI32, kF32 | kF16 | kI8 | kU8 | kI4, kProductInput, kProductBias},
                        {kProductInput}),
      Op<TransposeConv>("Convolution2DTransposeBias", {kF32, kF32, kF32}, {kF32}).Custom(),
  };
}

}  // namespace tflserve
