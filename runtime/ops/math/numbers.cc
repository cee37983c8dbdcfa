#include "runtime/ops/math/numbers.h"

#include <algorithm>

#include "runtime/ops/quantization.h"

namespace tflserve {

StatusOr<Encoding> EncodingOf(const Tensor& tensor, std::string_view role) {
  if ((kF32 | kHalves | kF8).Has(tensor.type)) return Encoding{tensor.type};
  if (!(kQuantized | kU16).Has(tensor.type)) {
    return Invalid("the {} is {}; expected a float or quantized type", role, tensor.type);
  }
  ASSIGN_OR_RETURN(const Affine affine, AffineOf(tensor, role));
  return Encoding{tensor.type, affine.scale, affine.zero_point};
}

StatusOr<int64_t> ShapeLikeInput(NodeShapes& node) {
  RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
  if (BitWidth(node.input(0).type) == BitWidth(node.output(0).type)) node.AllowInPlace(0);
  return node.shape(0).Count();
}

StatusOr<ThroughFloats> ThroughFloats::Of(const NodeInfo& node) {
  ASSIGN_OR_RETURN(const Encoding from, EncodingOf(node.input(0), "input"));
  ASSIGN_OR_RETURN(const Encoding to, EncodingOf(node.output(0), "output"));
  return ThroughFloats{from, to};
}

void ThroughFloats::Apply(const void* in, void* out, int64_t begin, int64_t end, float* buffer,
                          int64_t piece, Function function) const {
  if (!needs_buffer()) {
    return function(static_cast<const float*>(in) + begin, static_cast<float*>(out) + begin,
                    end - begin);
  }
  for (int64_t i = begin; i < end; i += piece) {
    const int64_t count = std::min(piece, end - i);
    ToFloats(from, static_cast<const std::byte*>(in) + ByteSize(from.type, i), buffer, count);
    function(buffer, buffer, count);
    FromFloats(to, buffer, static_cast<std::byte*>(out) + ByteSize(to.type, i), count);
  }
}

}  // namespace tflserve
