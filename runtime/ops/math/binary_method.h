#pragma once

#include <cstdint>

#include "runtime/ops/math/functions.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {

// How a node with two inputs of one fixed-width type computes a run of its results.
class BinaryMethod {
 public:
  BinaryMethod() = default;
  static StatusOr<BinaryMethod> Choose(const NodeInfo& node, const BinaryOperator& entry);

  // The call that is all Apply does, if there is one. It takes runs of any length.
  const KernelCall* only_call() const {
    return !through_floats_ && clamp_ == nullptr ? &call_ : nullptr;
  }

  // Whether some values of the second operand are errors, and whether these have one.
  bool has_bad_operands() const { return forbidden_ != Forbidden::kNothing; }
  Status CheckSecondOperand(const std::byte* b, int64_t count) const;

  // `count` is at most kBlockLength.
  void Apply(const std::byte* a, const std::byte* b, std::byte* out, int64_t count) const;

 private:
  enum class Forbidden : uint8_t { kNothing, kZero, kNegative };

  Status UseStoredValues(const NodeInfo& node, Binary function);
  Status UseFloats(const NodeInfo& node, Binary function);
  void UseByteKernel(Binary function);
  void ApplyThroughFloats(const std::byte* a, const std::byte* b, std::byte* out,
                          int64_t count) const;

  KernelCall call_;
  ElementwiseKernel clamp_ = nullptr;  // For an activation that the kernel does not apply.
  Forbidden forbidden_ = Forbidden::kNothing;
  bool through_floats_ = false;
  Encoding a_;
  Encoding b_;
  Encoding out_;
};

}  // namespace tflserve
