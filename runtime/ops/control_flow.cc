// The operators that call subgraphs, which compile to jumps, and the steps that go between those.
#include "runtime/ops/expect.h"
#include "runtime/ops/op.h"

namespace tflserve {
namespace {

// Gives a value memory of its own.
struct Move {
  int64_t bytes;  // Negative where only the value itself says.

  static StatusOr<Move> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    node.AllowInPlace(0);
    const DType type = node.input(0).type;
    return Move{HasFixedWidth(type) ? ByteSize(type, node.shape(0).Count()) : -1};
  }

  Status Run(const Operands& io) const {
    const int64_t size = bytes >= 0 ? bytes : static_cast<int64_t>(io.InputSize(0));
    if (bytes < 0) RETURN_IF_ERROR(io.Resize(0, size).status());
    CopyBytes(io.Out(0), io.In(0), size);
    return OkStatus();
  }
};

// What a branch tests.
struct Condition {
  static StatusOr<Condition> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(ExpectOneElement(node, 0, "condition"));
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    return Condition{};
  }
};

// The executor has expanded every sparse constant already.
struct Densify {
  static StatusOr<Densify> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    return Densify{};
  }
};

}  // namespace

OpRows ControlFlowOps() {
  constexpr Slot kAnyNumber = Optional(Repeated(kAnyType));
  return {
      OpDef("WHILE", {kAnyNumber}, {kAnyNumber}),
      OpDef("IF", {kBool, kAnyNumber}, {kAnyNumber}),
      OpDef("STABLEHLO_CASE", {kI32, kAnyNumber}, {kAnyNumber}),
      OpDef("STABLEHLO_COMPOSITE", {kAnyNumber}, {kAnyNumber}),
      OpDef("CALL_ONCE", {}, {}).Impure(),
      Op<Move>("MOVE", {kAnyType}, {SameAs(0)}).Fused().Impure(),
      Op<Condition>("CONDITION", {kBool | kI32}, {SameAs(0)}).Fused().View(),
      Op<Densify>("DENSIFY", {kWholeBytes | kSubByte}, {SameAs(0)}).View(),
  };
}

}  // namespace tflserve
