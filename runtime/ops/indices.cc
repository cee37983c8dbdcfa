#include "runtime/ops/indices.h"

namespace tflserve {

Status OutOfRange(std::string_view name, int64_t position, int64_t index, int64_t limit) {
  if (limit == 0) return Invalid("{}[{}] is {}, but that axis is empty", name, position, index);
  return Invalid("{}[{}] is {}; expected 0 to {}", name, position, index, limit - 1);
}

StatusOr<int> TupleLength(const Shape& indices, const Shape& data) {
  if (indices.rank() == 0 || indices.Last() > data.rank()) {
    return Invalid(
        "the indices have shape {}; expected a last dimension of at most {}, to index {}", indices,
        data.rank(), data);
  }
  return static_cast<int>(indices.Last());
}

StatusOr<Shape> IntsPerAxis(NodeShapes& node, int k, int rank, std::string_view role) {
  if (node.shape(k).Count() != rank) {
    return Invalid("the {} has shape {}; expected [{}]", role, node.shape(k), rank);
  }
  return node.Ints(k);
}

StatusOr<Shape> OptionPerAxis(const NodeInfo& node, std::string_view name, int rank,
                              int64_t absent) {
  const std::span<const int64_t> values = node.options().Ints(name);
  if (values.empty()) return Shape::Filled(rank, absent);
  if (values.size() != rank) {
    return Invalid("option {} has {} entries; expected {}, one for each axis", name, values.size(),
                   rank);
  }
  return Shape::Of(values);
}

StatusOr<Margins> Margins::Of(NodeShapes& node, int k, int rank, std::string_view role) {
  RETURN_IF_ERROR(node.ExpectShape(k, {rank, 2}, role));
  ASSIGN_OR_RETURN(const TensorView values, node.Values(k));
  const Indices amounts(values);
  Margins margins;
  for (int i = 0; i < 2 * rank; ++i) {
    if (!IsBelow(amounts[i], kMaxDimension + 1)) {
      return OutOfRange(role, i, amounts[i], kMaxDimension + 1);
    }
    (i % 2 == 0 ? margins.before : margins.after).Append(amounts[i]);
  }
  return margins;
}

}  // namespace tflserve
