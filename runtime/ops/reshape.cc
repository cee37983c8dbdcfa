// Operators that give the same bytes another shape.
#include "runtime/ops/op.h"

namespace tflserve {
namespace {

struct ExpandDims {
  static StatusOr<ExpandDims> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const int64_t requested, node.Int(1));
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank() + 1));
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(in.Before(axis), 1, in.From(axis))));
    return ExpandDims{};
  }
};

}  // namespace

OpRows ReshapeOps() {
  return {
      Op<ExpandDims>("EXPAND_DIMS", {kAnyType, kIndex}, {SameAs(0)}).View(),
  };
}

}  // namespace tflserve
