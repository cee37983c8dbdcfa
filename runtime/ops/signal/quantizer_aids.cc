// Custom operators that quantization tools put into a model.
#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/format/flex_options.h"
#include "runtime/kernels/convert.h"
#include "runtime/ops/math/numbers.h"
#include "runtime/ops/op.h"

namespace tflserve {
namespace {

// The quantization debugger's: a quantized tensor less its float twin.
struct NumericVerify {
  struct Fixed {
    Encoding encoding;
    float allowed;  // A larger difference fails the call.

    static StatusOr<Fixed> Create(NodeSetup& node) {
      constexpr float kLeastTolerance = 0.1F;  // In steps. A lower one switches the check off.
      ASSIGN_OR_RETURN(const Options options, ParseFlexOptions(node.custom_options()));
      ASSIGN_OR_RETURN(const Encoding encoding, EncodingOf(node.input(0), "input"));
      if (encoding.type == DType::kFloat16) return Fixed{encoding, INFINITY};
      const float tolerance = options.Float("tolerance");
      const bool checked = options.Flag("log_if_failed") && tolerance >= kLeastTolerance;
      return Fixed{encoding, checked ? tolerance * encoding.scale : INFINITY};
    }
  };

  Fixed fixed;
  int64_t count;

  static StatusOr<NumericVerify> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.ExpectShape(1, node.shape(0), "reference"));
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    return NumericVerify{fixed, node.shape(0).Count()};
  }

  Status Run(const Operands& io) const {
    auto* out = io.Out<float>(0);
    ToFloats(fixed.encoding, io.In(0), out, count);
    for (int64_t i = 0; i < count; ++i) {
      out[i] -= io.In<float>(1)[i];
      if (std::abs(out[i]) > fixed.allowed) {
        return Invalid("element {} is further from its reference than the {} allowed", i,
                       fixed.allowed);
      }
    }
    return OkStatus();
  }
};

// The orthonormal Walsh-Hadamard transform of each run of `size` values, which spreads outliers
// before they are quantized.
struct HadamardRotation {
  struct Fixed {
    int64_t size;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      ASSIGN_OR_RETURN(const Options options, ParseFlexOptions(node.custom_options()));
      const int64_t size = options.Int("hadamard_size");
      if (size < 1 || !std::has_single_bit(static_cast<uint64_t>(size))) {
        return Invalid("hadamard_size is {}; expected a power of two", size);
      }
      return Fixed{size};
    }
  };

  int64_t size, count;

  static StatusOr<HadamardRotation> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape& shape = node.shape(0);
    if (shape.Last() % fixed.size != 0) {
      return Invalid("the input has shape {}; expected a last dimension that {} divides", shape,
                     fixed.size);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, shape));
    node.AllowInPlace(0);
    return HadamardRotation{fixed.size, shape.Count()};
  }

  void Run(const Operands& io) const {
    const float norm = 1 / std::sqrt(static_cast<float>(size));
    for (int64_t start = 0; start < count; start += size) {
      const float* in = io.In<float>(0) + start;
      float* run = io.Out<float>(0) + start;
      for (int64_t i = 0; i < size; ++i) run[i] = in[i] * norm;
      for (int64_t half = 1; half < size; half *= 2) {
        for (float* a = run; a != run + size; a += 2 * half) Butterflies(a, a + half, half);
      }
    }
  }

  static void Butterflies(float* __restrict a, float* __restrict b, int64_t pairs) {
    for (int64_t i = 0; i < pairs; ++i) {
      const float sum = a[i] + b[i];
      b[i] = a[i] - b[i];
      a[i] = sum;
    }
  }
};

}  // namespace

OpRows QuantizerAidOps() {
  return {
      Op<NumericVerify>("NumericVerify", {kQuantized | kF16, kF32}, {kF32}).Custom(),
      Op<HadamardRotation>("aeq.hadamard_rotation", {kF32}, {kF32}).Custom(),
  };
}

}  // namespace tflserve
