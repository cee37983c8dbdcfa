#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {

// A seeded network made of the blocks that real ones have, wired at random. Its tensors are wide
// enough to take several panels, strips and threads, and its values stay about as large as 1.
class RandomNetwork {
 public:
  enum class Numbers : uint8_t { kFloat, kDynamicRange, kInt8, kUint8 };

  explicit RandomNetwork(uint32_t seed);

  const GraphBuilder& builder() const { return g_; }
  const Array& input() const { return input_; }
  Numbers numbers() const { return numbers_; }

 private:
  struct Image {
    int tensor;
    Shape shape;
  };

  int64_t Pick(std::initializer_list<int64_t> choices);
  bool OneIn(int count) { return random_() % count == 0; }
  bool is_real() const { return numbers_ == Numbers::kFloat || numbers_ == Numbers::kDynamicRange; }
  // How many channels the layer after `x` has.
  int64_t Width(const Image& x);
  Image Recent();
  // Any image of the same shape, which may be `x` itself.
  Image Like(const Image& x);

  int Ints(const std::vector<double>& values);
  int Values(const Shape& shape);
  int Weights(const Shape& shape, int64_t depth);
  int Bias(int64_t channels);
  Image Make(std::string_view op, const std::vector<int>& inputs, const Shape& shape,
             const OptionList& options = {});
  Image Reshape(const Image& x, const Shape& shape);
  Activation AnyActivation();

  Image Block();
  Image Convolve(Image x, bool depthwise, int64_t taps, int64_t channels);
  Image Upsample(const Image& x);
  Image Dense(const Image& x, int64_t units);
  Image Activate(const Image& x);
  Image AddResidual(const Image& x, const Image& skipped);
  Image ScaleAndShift(const Image& x);
  Image Excite(const Image& x);
  Image Rearrange(const Image& x);
  Image Normalize(const Image& x);
  Image Attend(const Image& x);

  std::mt19937 random_;
  Numbers numbers_;
  GraphBuilder g_;
  Array input_;
  bool declares_shapes_;
  std::vector<Image> images_;
};

}  // namespace tflserve::testing
