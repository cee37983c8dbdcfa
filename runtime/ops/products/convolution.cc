// CONV_2D and DEPTHWISE_CONV_2D, alone or fused into chains.
#include <algorithm>

#include "runtime/ops/products/layer_chain.h"
#include "runtime/ops/products/layer_spec.h"

namespace tflserve {
namespace {

// One layer, with all that is known of it at load.
struct Link {
  std::unique_ptr<Layer> layer;
  bool depthwise = false;
  bool asymmetric = true;
  int64_t padding_mode = 0;
  std::array<int64_t, 4> padding{};
  std::optional<Unary> function;
  Geometry packed_for;
  Shape filter;  // Empty unless the weights are packed at load.
};

// Kernels work along rows, so a single column is run as a single row, which has the same bytes.
Shape Turned(const Shape& shape, bool sideways) {
  return sideways && shape.rank() == 4 ? Shape{shape[0], shape[2], shape[1], shape[3]} : shape;
}

// Fills in the channels and the taps.
Status FitFilter(const Arithmetic& arithmetic, bool depthwise, const Shape& filter,
                 const Shape* bias, int64_t in_channels, Geometry& g) {
  if (filter.rank() != 4 || (depthwise && filter[0] != 1) || filter.Count(1, 4) == 0) {
    return Invalid("the filter has shape {}; expected {}", filter,
                   depthwise ? "[1,height,width,outputs]" : "[outputs,height,width,inputs]");
  }
  g.y.taps = filter[1];
  g.x.taps = filter[2];
  g.in_channels = in_channels;
  g.channels = g.out_channels = filter[depthwise ? 3 : 0];
  g.groups = depthwise ? in_channels : in_channels / filter[3];
  if (g.groups == 0 || (!depthwise && in_channels % filter[3] != 0) ||
      g.out_channels % g.groups != 0) {
    return Invalid("the input has {} channels, which do not fit a filter of shape {}", in_channels,
                   filter);
  }
  return arithmetic.CheckChannels(g.channels, bias);
}

Status Slide(int64_t input, int64_t mode, int64_t before, int64_t after, Window& window) {
  ASSIGN_OR_RETURN(window, Window::Make(input + before + after, window.taps, window.stride,
                                        window.dilation, mode));
  window.input = input;
  window.pad += before;
  return OkStatus();
}

// The dimension of an image that the file declares, or a typical one.
int64_t Hint(const Tensor& image, int axis, int64_t otherwise) {
  return image.shape.rank() == 4 && image.shape[axis] > 0 ? image.shape[axis] : otherwise;
}

StatusOr<Link> MakeLink(const LayerSpec& spec, bool alone, bool sideways, WeightStore& store) {
  const Options& options = *spec.options;
  Link link{.depthwise = spec.op == "DEPTHWISE_CONV_2D",
            .padding_mode = options.Int("padding"),
            .padding = spec.padding,
            .function = spec.function};
  Geometry& g = link.packed_for;
  g.y = {.stride = options.Int("stride_h"), .dilation = options.Int("dilation_h")};
  g.x = {.stride = options.Int("stride_w"), .dilation = options.Int("dilation_w")};
  if (sideways) {
    std::swap(g.y, g.x);
    std::rotate(link.padding.begin(), link.padding.begin() + 2, link.padding.end());
  }
  ASSIGN_OR_RETURN(Arithmetic arithmetic,
                   Arithmetic::Of(*spec.input, *spec.weights, link.depthwise ? 3 : 0, spec.bias,
                                  *spec.output, spec.bounds));
  if (arithmetic.block_size > 0) return Unsupported("the filter is quantized blockwise");
  const auto& scales = arithmetic.weight_scales;
  link.asymmetric = link.depthwise || std::ranges::count(scales, scales[0]) != std::ssize(scales);

  if (spec.constant()) {
    const Shape filter = Turned(spec.weights->shape, sideways);
    if (spec.packs_at_load) link.filter = filter;
    const int64_t least = filter.Last();
    const int64_t declared = link.depthwise ? least : Hint(*spec.input, 3, least);
    const int64_t in_channels = least > 0 && declared % least == 0 ? declared : least;
    RETURN_IF_ERROR(FitFilter(arithmetic, link.depthwise, filter,
                              spec.bias ? &spec.bias->shape : nullptr, in_channels, g));
    RETURN_IF_ERROR(Slide(0, link.padding_mode, 0, 0, g.y));
    RETURN_IF_ERROR(Slide(0, link.padding_mode, 0, 0, g.x));
    g.y.output = Hint(*spec.output, sideways ? 2 : 1, 64);
    g.x.output = Hint(*spec.output, sideways ? 1 : 2, 64);
    if (alone && spec.packs_at_load && !link.depthwise) {
      link.layer = MakeWinogradLayer(arithmetic, g);
    }
  }
  if (link.layer == nullptr) {
    link.layer = (link.depthwise ? MakeDepthwiseLayer : MakeMatmulLayer)(std::move(arithmetic));
  }
  if (spec.packs_at_load) {
    RETURN_IF_ERROR(link.layer->PackConstants(g, spec.weights->data,
                                              spec.bias ? spec.bias->data : Bytes(), store));
  }
  return link;
}

StatusOr<Geometry> GeometryOf(const Link& link, const Shape& in, const NodeShapes& node) {
  const bool packed = link.filter.rank() > 0;
  Geometry g = link.packed_for;
  const Shape& filter = packed ? link.filter : node.shape(1);
  RETURN_IF_ERROR(FitFilter(link.layer->arithmetic(), link.depthwise, filter,
                            !packed && node.has_input(2) ? &node.shape(2) : nullptr, in[3], g));
  if (packed && !link.depthwise && g.groups != link.packed_for.groups) {
    return Invalid("the input has {} channels; expected {}", in[3], link.packed_for.in_channels);
  }
  RETURN_IF_ERROR(Slide(in[1], link.padding_mode, link.padding[0], link.padding[1], g.y));
  RETURN_IF_ERROR(Slide(in[2], link.padding_mode, link.padding[2], link.padding[3], g.x));
  return g;
}

struct Convolution {
  struct Fixed {
    std::vector<Link> links;
    int input = 0;
    int addend = kAbsent;
    bool sideways = false;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      ASSIGN_OR_RETURN(const LayerSpecs specs, ReadLayers(node));
      Fixed fixed{.input = specs.input,
                  .addend = specs.addend,
                  .sideways = node.options().Flag("sideways")};
      for (const LayerSpec& spec : specs.layers) {
        ASSIGN_OR_RETURN(fixed.links.emplace_back(),
                         MakeLink(spec, specs.layers.size() == 1, fixed.sideways, node.weights()));
      }
      return fixed;
    }
  };

  const Fixed* fixed = nullptr;
  LayerChain chain{};
  int64_t images = 0;
  bool reads_weights = false;
  bool reads_bias = false;

  static StatusOr<Convolution> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.ExpectRank(fixed.input, 4, "input"));
    Shape shape = Turned(node.shape(fixed.input), fixed.sideways);
    if (fixed.sideways && shape[1] != 1) {
      return Invalid("the input is {} wide; expected 1", shape[1]);
    }
    Convolution op{
        .fixed = &fixed, .images = shape[0], .reads_weights = fixed.links[0].filter.rank() == 0};
    op.reads_bias = op.reads_weights && node.has_input(2);
    bool empty = false;
    for (const Link& link : fixed.links) {
      ASSIGN_OR_RETURN(const Geometry g, GeometryOf(link, shape, node));
      shape = {op.images, g.y.output, g.x.output, g.out_channels};
      RETURN_IF_ERROR(shape.Check());
      if (empty && shape.Count() > 0) {
        return Invalid("the input has shape {}, too small for the filters",
                       node.shape(fixed.input));
      }
      empty = shape.Count() == 0;
      if (!empty) op.chain.Add(*link.layer, g, link.function, link.asymmetric || g.groups > 1);
    }
    shape = Turned(shape, fixed.sideways);
    RETURN_IF_ERROR(node.SetOutputShape(0, shape));
    if (fixed.addend != kAbsent) {
      RETURN_IF_ERROR(node.ExpectShape(fixed.addend, shape, "addend"));
      if (fixed.addend != fixed.input) node.AllowInPlace(fixed.addend);
    }
    if (!empty) {
      node.SetScratch(op.chain.LayOut());
      node.SetWork(SaturatingMul(op.images, op.chain.Work()));
    }
    return op;
  }

  void Run(const Operands& io) const {
    chain.Run(images,
              {io.In(fixed->input), io.Out(0),
               fixed->addend == kAbsent ? nullptr : io.In<float>(fixed->addend),
               reads_weights ? io.In(1) : nullptr, reads_bias ? io.In(2) : nullptr},
              io.workspace());
  }
};

}  // namespace

OpRows ConvolutionOps() {
  return {
      Op<Convolution>("CONV_2D", {kProductInput, kProductWeights, kProductBias}, {kProductInput}),
      Op<Convolution>("DEPTHWISE_CONV_2D", {kProductInput, kProductWeights, kProductBias},
                      {kProductInput}),
      Op<Convolution>("CONV_LAYERS", {kProductInput, Optional(kF32)}, {kProductInput}).Fused(),
  };
}

}  // namespace tflserve
