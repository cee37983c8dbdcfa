#include "tests/unit/passes/random_network.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/arithmetic.h"

namespace tflserve::testing {
namespace {

using enum DType;

constexpr int64_t kMostElements = 150'000;
constexpr float kByteScale = 1.0F / 64;

int64_t Pixels(const Shape& shape) { return shape.Count(0, 3); }

}  // namespace

RandomNetwork::RandomNetwork(uint32_t seed)
    : random_(seed),
      numbers_(seed % 2 == 0 ? Numbers::kFloat : static_cast<Numbers>(1 + seed / 2 % 3)),
      declares_shapes_(!OneIn(3)) {
  const int64_t height = Pick({1, 1, 5, 7, 14, 19, 30, 47});
  Shape shape = {Pick({1, 1, 1, 2}), height, OneIn(2) ? height : Pick({1, 3, 9, 24, 50}), 1};
  shape[3] = std::min(Pick({1, 3, 8, 22, 32, 80, 200}), kMostElements / Pixels(shape));
  const Typed type = is_real()                    ? Typed(kFloat32)
                     : numbers_ == Numbers::kInt8 ? Typed(kInt8, kByteScale, -9)
                                                  : Typed(kUint8, kByteScale, 121);
  input_ = Random(type.type, shape, seed);
  images_ = {{g_.Input(type, declares_shapes_ ? shape : Shape{-1, -1, -1, shape[3]}), shape}};
  for (int64_t count = Pick({2, 4, 7}); count > 0; --count) images_.push_back(Block());
  g_.Output(images_.back().tensor);
  if (OneIn(3)) g_.Output(Recent().tensor);
}

int64_t RandomNetwork::Pick(std::initializer_list<int64_t> choices) {
  return choices.begin()[random_() % choices.size()];
}

int64_t RandomNetwork::Width(const Image& x) {
  const int64_t wanted = OneIn(3) ? x.shape[3] : Pick({2, 6, 16, 24, 40, 64, 96, 200, 330});
  return std::clamp<int64_t>(kMostElements / Pixels(x.shape), 1, wanted);
}

RandomNetwork::Image RandomNetwork::Recent() {
  return OneIn(4) ? images_[random_() % images_.size()] : images_.back();
}

RandomNetwork::Image RandomNetwork::Like(const Image& x) {
  std::vector<Image> found = {x};
  std::ranges::copy_if(images_, std::back_inserter(found),
                       [&](const Image& other) { return other.shape == x.shape; });
  return found[random_() % found.size()];
}

int RandomNetwork::Ints(const std::vector<double>& values) {
  return g_.Constant(I32({std::ssize(values)}, values));
}

int RandomNetwork::Values(const Shape& shape) {
  const Array values = Random(input_.type, shape, random_());
  return g_.Constant(is_real() ? values
                               : values.Quantized(kByteScale / 2, input_.type == kUint8 ? 128 : 0));
}

int RandomNetwork::Weights(const Shape& shape, int64_t depth) {
  const float size = 1.7F / std::sqrt(static_cast<float>(depth));
  if (numbers_ == Numbers::kUint8) {
    return g_.Constant(Random(kUint8, shape, random_()).Quantized(size / 128, Pick({128, 131})));
  }
  if (numbers_ != Numbers::kFloat) {
    return g_.Constant(Random(kInt8, shape, random_()).Quantized(size / 128));
  }
  const Array unit = Random(kFloat32, shape, random_());
  const auto scale = [&](float* to) {
    std::ranges::transform(unit.view().values<float>(), to, [&](float w) { return w * size; });
  };
  return g_.Constant({kFloat32, shape, Bytes::Make<float>(shape.Count(), scale)});
}

int RandomNetwork::Bias(int64_t channels) {
  if (OneIn(4)) return kAbsent;
  if (is_real()) return Values({channels});
  return g_.Constant(I32({channels}, Random(kInt8, {channels}, random_()).Numbers()));
}

RandomNetwork::Image RandomNetwork::Make(std::string_view op, const std::vector<int>& inputs,
                                         const Shape& shape, const OptionList& options) {
  const int data = inputs[op == "TRANSPOSE_CONV" ? 2 : 0];
  Typed type(g_.tensor(data).type);
  type.quantization = g_.tensor(data).quantization;
  const int tensor = g_.Op(op, inputs, options, {type})[0];
  g_.tensor(tensor).ranked = true;
  g_.tensor(tensor).shape =
      declares_shapes_ ? shape
                       : Shape::Filled(shape.rank(), -1).With(shape.rank() - 1, shape.Last());
  return {tensor, shape};
}

RandomNetwork::Image RandomNetwork::Reshape(const Image& x, const Shape& shape) {
  return Make("RESHAPE", {x.tensor, Ints({shape.begin(), shape.end()})}, shape);
}

Activation RandomNetwork::AnyActivation() {
  return OneIn(2) ? Activation::kNone : OneIn(2) ? Activation::kRelu : Activation::kRelu6;
}

RandomNetwork::Image RandomNetwork::Block() {
  const Image x = Recent();
  switch (random_() % (is_real() ? 12 : 10)) {
    case 0:
      return AddResidual(Activate(Convolve(x, false, Pick({1, 3, 3, 5}), Width(x))), x);
    case 1:
    case 2: {
      const Image wide = OneIn(3) ? x : Activate(Convolve(x, false, Pick({1, 1, 3}), Width(x)));
      const Image mixed = Activate(Convolve(wide, true, Pick({3, 3, 5}), wide.shape[3]));
      return AddResidual(Convolve(mixed, false, 1, OneIn(2) ? x.shape[3] : Width(mixed)), x);
    }
    case 3:
      return Activate(AddResidual(Dense(x, x.shape[3]), x));
    case 4:
      return AddResidual(Dense(Activate(Dense(x, Width(x))), x.shape[3]), x);
    case 5:
      return Activate(
          ScaleAndShift(OneIn(2) ? Dense(x, Width(x)) : Convolve(x, false, 3, Width(x))));
    case 6:
      return Excite(x);
    case 7:
      return Upsample(x);
    case 10:
      return Normalize(x);
    case 11:
      return Attend(x);
    default:
      return Rearrange(x);
  }
}

RandomNetwork::Image RandomNetwork::Convolve(Image x, bool depthwise, int64_t taps,
                                             int64_t channels) {
  const int64_t stride = OneIn(4) ? 2 : 1;
  const int64_t dilation = stride == 1 && OneIn(6) ? 2 : 1;
  const int64_t reach = (taps - 1) * dilation;
  const Shape out = {x.shape[0], CeilDiv(x.shape[1], stride), CeilDiv(x.shape[2], stride),
                     channels};
  const bool padded = taps > 1 && OneIn(3);
  if (padded) {
    const double before = Pick({0, reach / 2, reach});
    const double after = reach - before;
    x = Make("PAD",
             {x.tensor, g_.Constant(I32({4, 2}, {0, 0, before, after, after, before, 0, 0}))},
             x.shape.With(1, x.shape[1] + reach).With(2, x.shape[2] + reach));
  }
  const int weights = depthwise
                          ? Weights({1, taps, taps, channels}, taps * taps)
                          : Weights({channels, taps, taps, x.shape[3]}, taps * taps * x.shape[3]);
  return Make(depthwise ? "DEPTHWISE_CONV_2D" : "CONV_2D", {x.tensor, weights, Bias(channels)}, out,
              {{"stride_h", stride},
               {"stride_w", stride},
               {"dilation_h", dilation},
               {"dilation_w", dilation},
               {"padding", padded ? Padding::kValid : Padding::kSame},
               {"activation", AnyActivation()}});
}

RandomNetwork::Image RandomNetwork::Upsample(const Image& x) {
  if (4 * x.shape.Count() > kMostElements) return Convolve(x, true, 3, x.shape[3]);
  Shape out = x.shape.With(1, 2 * x.shape[1]).With(2, 2 * x.shape[2]);
  if (OneIn(2)) {
    return Make("RESIZE_BILINEAR", {x.tensor, Ints({out.begin() + 1, out.end() - 1})}, out);
  }
  out[3] = Width({x.tensor, out});
  const int64_t taps = Pick({2, 3, 4});
  const int weights = Weights({out[3], taps, taps, x.shape[3]}, taps * x.shape[3]);
  return Make("TRANSPOSE_CONV", {Ints({out.begin(), out.end()}), weights, x.tensor}, out,
              {{"stride_h", 2}, {"stride_w", 2}, {"padding", Padding::kSame}});
}

RandomNetwork::Image RandomNetwork::Dense(const Image& x, int64_t units) {
  const bool keeps_dims = !OneIn(3);
  const Shape out = x.shape.With(3, units);
  const Image product =
      Make("FULLY_CONNECTED", {x.tensor, Weights({units, x.shape[3]}, x.shape[3]), Bias(units)},
           keeps_dims ? out : Shape{Pixels(out), units},
           {{"keep_dims", keeps_dims ? 1 : 0}, {"activation", AnyActivation()}});
  return keeps_dims ? product : Reshape(product, out);
}

RandomNetwork::Image RandomNetwork::Activate(const Image& x) {
  constexpr const char* kFunctions[] = {"RELU", "RELU6", "HARD_SWISH", "GELU", "TANH"};
  if (OneIn(2)) return x;
  if (is_real() && OneIn(4)) {
    return Make("MUL", {x.tensor, Make("LOGISTIC", {x.tensor}, x.shape).tensor}, x.shape);
  }
  return Make(kFunctions[random_() % (is_real() ? 5 : 3)], {x.tensor}, x.shape);
}

RandomNetwork::Image RandomNetwork::AddResidual(const Image& x, const Image& skipped) {
  std::vector<int> terms = {x.tensor, (skipped.shape == x.shape ? skipped : Like(x)).tensor};
  if (OneIn(2)) std::swap(terms[0], terms[1]);
  return OneIn(4) ? x : Make("ADD", terms, x.shape, {{"activation", AnyActivation()}});
}

RandomNetwork::Image RandomNetwork::ScaleAndShift(const Image& x) {
  const Image scaled = Make("MUL", {x.tensor, Values({x.shape[3]})}, x.shape);
  return Make(OneIn(2) ? "ADD" : "SUB", {scaled.tensor, Values({x.shape[3]})}, x.shape);
}

RandomNetwork::Image RandomNetwork::Excite(const Image& x) {
  const Image mean =
      Make("MEAN", {x.tensor, Ints({1, 2})}, {x.shape[0], 1, 1, x.shape[3]}, {{"keep_dims", 1}});
  const Image gate = Convolve(Dense(mean, Pick({4, 20})), false, 1, x.shape[3]);
  const Image bounded = Make(is_real() ? "LOGISTIC" : "RELU6", {gate.tensor}, gate.shape);
  return Make("MUL", {x.tensor, bounded.tensor}, x.shape);
}

// Most of these are views, so that a later step's operands share memory.
RandomNetwork::Image RandomNetwork::Rearrange(const Image& x) {
  const int axis = static_cast<int>(Pick({0, 1, 1, 3}));
  const int64_t size = x.shape[axis];
  if (OneIn(4)) return Reshape(x, x.shape.With(1, x.shape[2]).With(2, x.shape[1]));
  if (OneIn(4)) {
    const Shape out = x.shape.With(1, CeilDiv(x.shape[1], 2)).With(2, CeilDiv(x.shape[2], 2));
    const int64_t window = Pick({1, 2, 3});
    return Make(OneIn(2) ? "MAX_POOL_2D" : "AVERAGE_POOL_2D", {x.tensor}, out,
                {{"filter_h", window},
                 {"filter_w", window},
                 {"stride_h", 2},
                 {"stride_w", 2},
                 {"padding", Padding::kSame}});
  }
  if (OneIn(2) && 2 * x.shape.Count() <= kMostElements) {
    return Make("CONCATENATION", {Activate(x).tensor, Like(x).tensor}, x.shape.With(axis, 2 * size),
                {{"axis", axis}});
  }
  const Shape part = x.shape.With(axis, std::max<int64_t>(size - Pick({1, size / 2}), 1));
  const auto slice = [&](int64_t start) {
    const Shape begin = Shape::Filled(4, 0).With(axis, start);
    return Make("SLICE",
                {x.tensor, Ints({begin.begin(), begin.end()}), Ints({part.begin(), part.end()})},
                part);
  };
  images_.push_back(slice(0));
  const Image rest = slice(size - part[axis]);
  return AddResidual(OneIn(2) ? rest : Dense(rest, part[3]), images_.back());
}

RandomNetwork::Image RandomNetwork::Normalize(const Image& x) {
  const Shape row = x.shape.With(3, 1);
  const auto mean = [&](int t) {
    return Make("MEAN", {t, Ints({-1})}, row, {{"keep_dims", 1}}).tensor;
  };
  const int center = mean(x.tensor);
  const int variance = mean(Make("SQUARED_DIFFERENCE", {x.tensor, center}, x.shape).tensor);
  const int floored = Make("ADD", {variance, g_.Constant(F32({}, {0.1}))}, row).tensor;
  const Image normal =
      Make("MUL",
           {Make("SUB", {x.tensor, center}, x.shape).tensor, Make("RSQRT", {floored}, row).tensor},
           x.shape);
  return OneIn(3) ? normal : ScaleAndShift(normal);
}

// Each row of the image is a sequence.
RandomNetwork::Image RandomNetwork::Attend(const Image& x) {
  const auto operand = [&] { return (OneIn(2) ? Like(x) : Dense(x, x.shape[3])).tensor; };
  const Shape square = x.shape.With(3, x.shape[2]);
  if (square.Count() > kMostElements) return Normalize(x);
  const int products = Make("BATCH_MATMUL", {operand(), operand()}, square, {{"adj_y", 1}}).tensor;
  int scores = Make("MUL", {products, g_.Constant(F32({}, {1.0 / x.shape[3]}))}, square).tensor;
  if (OneIn(2)) {
    scores = Make("ADD", {scores, Values({Pick({1, square[2]}), square[3]})}, square).tensor;
  }
  const int shares = Make("SOFTMAX", {scores}, square, {{"beta", 1.0}}).tensor;
  return AddResidual(Make("BATCH_MATMUL", {shares, operand()}, x.shape), x);
}

}  // namespace tflserve::testing
