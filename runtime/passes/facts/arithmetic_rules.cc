// Shape rules of the operators that compute.
#include <algorithm>

#include "runtime/kernels/window.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/facts/rules.h"

namespace tflserve {
namespace {

using Result = std::optional<Dims>;

Result SameAsInput(const Site& site) { return site.in(0).dims; }

Dims BroadcastDims(Dims a, Dims b, Symbols& symbols) {
  if (a.size() < b.size()) std::swap(a, b);
  const size_t skipped = a.size() - b.size();
  for (size_t k = 0; k < b.size(); ++k) a[skipped + k] = symbols.Broadcast(a[skipped + k], b[k]);
  return a;
}

Result Broadcasting(const Site& site) {
  Dims dims;
  for (size_t k = 0; k < site.node().inputs.size(); ++k) {
    if (!site.in(k).dims) return std::nullopt;
    dims = BroadcastDims(std::move(dims), *site.in(k).dims, site.symbols());
  }
  return dims;
}

// How many places a window takes along one axis. Padding the input and sliding VALID gives the same
// Dim as sliding SAME does, wherever those agree.
Dim Slide(const Site& site, Dim input, int64_t taps, const std::string& axis) {
  Symbols& symbols = site.symbols();
  const Options& options = site.options();
  const int64_t stride = options.Int("stride_" + axis);
  const int64_t dilation =
      IsAny(site.node(), {"CONV_2D", "DEPTHWISE_CONV_2D"}) ? options.Int("dilation_" + axis) : 1;
  const int64_t padding = options.Int("padding");
  const StatusOr<Window> window =
      Window::Make(input.known() ? input.offset : 0, taps, stride, dilation, padding);
  if (!window.ok()) return symbols.NewSize();
  if (input.known()) return window->output;
  const int64_t extent = padding == static_cast<int>(Padding::kSame) ? 1 : window->Extent();
  const Dim reach = symbols.Sum(input, stride - extent);
  if (symbols.IsSize(reach)) return symbols.Quotient(reach, stride);
  return symbols.Apply(Symbols::Function::kWindow, {input, extent, stride});
}

Result Windowed(const Site& site, int64_t height, int64_t width, Dim channels) {
  const Dims& in = *site.in(0).dims;
  return Dims{in[0], Slide(site, in[1], height, "h"), Slide(site, in[2], width, "w"), channels};
}

Result Convolution(const Site& site) {
  const Facts& filter = site.in(1);
  if (site.in(0).rank() != 4 || filter.rank() != 4) return std::nullopt;
  return Windowed(site, filter.Size(1), filter.Size(2),
                  (*filter.dims)[site.node().op == "CONV_2D" ? 0 : 3]);
}

Result Pool(const Site& site) {
  if (site.in(0).rank() != 4) return std::nullopt;
  return Windowed(site, site.options().Int("filter_h"), site.options().Int("filter_w"),
                  site.in(0).dims->back());
}

Result FullyConnected(const Site& site) {
  const Facts& in = site.in(0);
  const Facts& weights = site.in(1);
  if (weights.rank() != 2 || site.node().outputs.size() != 1) return std::nullopt;
  const Dim units = weights.dims->front();
  if (site.options().Flag("keep_dims")) {
    if (in.rank() < 1) return std::nullopt;
    Dims dims = *in.dims;
    dims.back() = units;
    return dims;
  }
  Symbols& symbols = site.symbols();
  if (!in.dims || weights.Size(1) < 1) return Dims{symbols.NewSize(), units};
  return Dims{symbols.Quotient(symbols.Product(*in.dims), weights.Size(1)), units};
}

Result BatchMatmul(const Site& site) {
  if (site.in(0).rank() < 2 || site.in(1).rank() < 2) return std::nullopt;
  const Dims& x = *site.in(0).dims;
  const Dims& y = *site.in(1).dims;
  Dims dims = BroadcastDims({x.begin(), x.end() - 2}, {y.begin(), y.end() - 2}, site.symbols());
  dims.push_back(x[x.size() - (site.options().Flag("adj_x") ? 1 : 2)]);
  dims.push_back(y[y.size() - (site.options().Flag("adj_y") ? 2 : 1)]);
  return dims;
}

Result Reduction(const Site& site) {
  const Facts& in = site.in(0);
  const auto axes = site.in(1).Ints();
  if (!in.dims || !axes) return std::nullopt;
  std::vector<bool> reduced(in.rank());
  for (const int64_t requested : *axes) {
    const std::optional<int> axis = AxisOf(requested, in.rank());
    if (!axis) return std::nullopt;
    reduced[*axis] = true;
  }
  Dims dims;
  for (int axis = 0; axis < in.rank(); ++axis) {
    if (!reduced[axis]) {
      dims.push_back((*in.dims)[axis]);
    } else if (site.options().Flag("keep_dims")) {
      dims.emplace_back(1);
    }
  }
  return dims;
}

Result Resize(const Site& site) {
  const Facts& size = site.in(1);
  if (site.in(0).rank() != 4 || !size.values || size.values->size() != 2) return std::nullopt;
  const Dims& in = *site.in(0).dims;
  return Dims{in[0], (*size.values)[0], (*size.values)[1], in[3]};
}

Result TransposeConvolution(const Site& site) {
  const Facts& requested = site.in(0);
  if (!requested.values || requested.values->size() != 4) return std::nullopt;
  return requested.values;
}

}  // namespace

ShapeRule FindShapeRule(const Node& node) {
  if (IsUnaryElementwise(node)) return SameAsInput;
  if (IsBroadcasting(node)) return Broadcasting;
  if (IsAny(node, {"CONV_2D", "DEPTHWISE_CONV_2D"})) return Convolution;
  if (Is(node, "FULLY_CONNECTED")) return FullyConnected;
  if (Is(node, "BATCH_MATMUL")) return BatchMatmul;
  if (Is(node, "TRANSPOSE_CONV")) return TransposeConvolution;
  if (IsAny(node, {"AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"})) return Pool;
  if (IsAny(node, {"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"})) return Resize;
  if (IsAny(node, {"SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY",
                   "REDUCE_ALL", "ARG_MAX", "ARG_MIN"})) {
    return Reduction;
  }
  if (IsAny(node, {"ADD_N", "CUMSUM", "DENSIFY", "DYNAMIC_UPDATE_SLICE", "L2_NORMALIZATION",
                   "LOCAL_RESPONSE_NORMALIZATION", "LOG_SOFTMAX", "REVERSE_SEQUENCE", "REVERSE_V2",
                   "SOFTMAX", "ZEROS_LIKE"})) {
    return SameAsInput;
  }
  return FindLayoutRule(node);
}

}  // namespace tflserve
