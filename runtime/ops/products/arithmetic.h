#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/graph/tensor.h"
#include "runtime/kernels/convert.h"
#include "runtime/kernels/matmul.h"
#include "runtime/ops/quantization.h"

namespace tflserve {

// How a product of activations and weights is computed. It follows from the types of its tensors:
//
//   input    weights     output
//   float    float       float     kFloat
//   float    integer     float     kScaled: the input is quantized as it comes ("dynamic range")
//   8-bit    integer     8-bit     kRequantized
//   8-bit    integer     int32     kSums
//   any other mix of real or quantized types, such as int16 with int8: kFloat, with conversions
struct Arithmetic {
  // `bias` may be null. `bounds` are real numbers. `weight_axis` is the one that several scales of
  // the weights must lie along.
  static StatusOr<Arithmetic> Of(const Tensor& input, const Tensor& weights, int weight_axis,
                                 const Tensor* bias, const Tensor& output, Bounds<float> bounds);

  // Whether the scales and the bias, if there is one, fit so many output channels.
  Status CheckChannels(int64_t channels, const Shape* bias_shape) const;

  float WeightScale(int64_t channel, int64_t block = 0) const {
    return weight_scales.size() == 1 ? weight_scales[0] : weight_scales[channel * blocks + block];
  }
  // Element `index` of the weights, less its zero point, and not scaled.
  float Weight(const std::byte* weights, int64_t index) const;
  // The bias as a real number, and in units of the integer sums. `bias` may be null.
  float RealBias(const std::byte* bias, int64_t channel) const;
  int64_t IntegerBias(const std::byte* bias, int64_t channel) const;
  // From an integer sum to the output.
  float OutputScale(int64_t channel) const;

  // For kFloat: from the kernel's results, starting at channel 0, to the output's type.
  void Encode(const float* results, std::byte* out, int64_t count) const;

  bool signed_input() const { return input.type != DType::kUint8; }
  // The input's zero point once the input has been made unsigned.
  int32_t unsigned_zero_point() const { return input.zero_point + (signed_input() ? 128 : 0); }

  Matmul::Kind kind = Matmul::Kind::kFloat;
  Encoding input;
  Encoding output;
  DType weight_type = DType::kFloat32;
  int32_t weight_zero_point = 0;
  std::vector<float> weight_scales;  // One, one for each channel, or [channel][block].
  int64_t block_size = 0;            // 0 unless blockwise.
  int64_t blocks = 1;
  DType bias_type = DType::kFloat32;
  Bounds<float> bounds{};
  Requantization requantization;
  // For an int16 output, what Encode multiplies by. The scales above are then all 1.
  std::vector<float> multipliers;
};

}  // namespace tflserve
