// How an operator is defined: one struct, and one row that says what it takes and gives.
//
//   struct Gather {
//     // Optional. What is worked out once, at load: options, tables, packed weights.
//     struct Fixed {
//       static StatusOr<Fixed> Create(NodeSetup& node);
//     };
//
//     int64_t picks, slice_bytes;  // All that Run needs. Plain data; it may point into Fixed.
//
//     // Checks shapes and options, and sets the output shapes. Loops may call it on every trip, so
//     // it is quick and does not allocate. It has the second parameter only if there is a Fixed.
//     static StatusOr<Gather> Prepare(NodeShapes& node, const Fixed& fixed);
//
//     // Optional. With this member, Prepare's last parameter is room for a number for each input
//     // or each output, which lasts as long as the struct does.
//     std::span<int64_t> per_operand;
//
//     // Writes every byte of every output. Returns Status, or void if it cannot fail. It is not
//     // called when all outputs are empty and of fixed width.
//     Status Run(const Operands& io) const;
//
//     // Optional. Run for several calls at once, each with its own shapes.
//     static void RunTogether(std::span<const Lane> lanes);
//   };
//
//   Op<Gather>("GATHER", {kAnyType, kIndex}, {SameAs(0)})
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <new>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/ops/node.h"

namespace tflserve {

// What an operator accepts in one input or output position.
struct Slot {
  uint32_t types = 0;     // A bit for each DType.
  int same_as = kAbsent;  // The input whose type it must have.
  bool optional = false;
  bool repeated = false;
  bool updated = false;

  constexpr bool Has(DType type) const { return (types >> static_cast<int>(type) & 1) != 0; }
  constexpr Slot operator|(Slot other) const {
    other.types |= types;
    return other;
  }
};

constexpr Slot Type(DType type) { return {.types = uint32_t{1} << static_cast<int>(type)}; }

inline constexpr Slot kF16 = Type(DType::kFloat16);
inline constexpr Slot kBf16 = Type(DType::kBfloat16);
inline constexpr Slot kF32 = Type(DType::kFloat32);
inline constexpr Slot kF64 = Type(DType::kFloat64);
inline constexpr Slot kF8 = Type(DType::kFloat8E4m3) | Type(DType::kFloat8E5m2);
inline constexpr Slot kI2 = Type(DType::kInt2);
inline constexpr Slot kI4 = Type(DType::kInt4);
inline constexpr Slot kI8 = Type(DType::kInt8);
inline constexpr Slot kI16 = Type(DType::kInt16);
inline constexpr Slot kI32 = Type(DType::kInt32);
inline constexpr Slot kI64 = Type(DType::kInt64);
inline constexpr Slot kU4 = Type(DType::kUint4);
inline constexpr Slot kU8 = Type(DType::kUint8);
inline constexpr Slot kU16 = Type(DType::kUint16);
inline constexpr Slot kU32 = Type(DType::kUint32);
inline constexpr Slot kU64 = Type(DType::kUint64);
inline constexpr Slot kBool = Type(DType::kBool);
inline constexpr Slot kC64 = Type(DType::kComplex64);
inline constexpr Slot kC128 = Type(DType::kComplex128);
inline constexpr Slot kString = Type(DType::kString);
inline constexpr Slot kVariant = Type(DType::kVariant);
inline constexpr Slot kResource = Type(DType::kResource);

inline constexpr Slot kIndex = kI32 | kI64;
inline constexpr Slot kQuantized = kI8 | kU8 | kI16;
inline constexpr Slot kSubByte = kI2 | kI4 | kU4;
inline constexpr Slot kInteger = kQuantized | kIndex | kU16 | kU32 | kU64;
inline constexpr Slot kFloat = kF16 | kBf16 | kF32 | kF64;
// Types whose elements are a whole number of bytes.
inline constexpr Slot kWholeBytes = kInteger | kFloat | kF8 | kBool | kC64 | kC128;
inline constexpr Slot kAnyType = kWholeBytes | kSubByte | kString | kVariant | kResource;

constexpr Slot SameAs(int input) { return {.types = kAnyType.types, .same_as = input}; }

// An input that may be kAbsent, or an input or output that may be left off the end of its list.
constexpr Slot Optional(Slot slot) {
  slot.optional = true;
  return slot;
}

// The last slot, standing for one or more positions; with Optional, for any number.
constexpr Slot Repeated(Slot slot) {
  slot.repeated = true;
  return slot;
}

// An input that Run overwrites: the state of a recurrent operator.
constexpr Slot Updated(Slot slot) {
  slot.updated = true;
  return slot;
}

// One call's part in RunTogether.
struct Lane {
  const void* prepared = nullptr;
  Operands io;

  template <typename T>
  const T& op() const {
    return *static_cast<const T*>(prepared);
  }
};

// A row of the operator table.
struct OpDef {
  std::string_view name;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  Origin origin = Origin::kBuiltin;
  bool view = false;
  bool shapes_only = false;
  bool impure = false;

  // The operator's struct, with its type erased. All null for control flow, which becomes jumps.
  size_t struct_size = 0;
  size_t size_per_operand = 0;
  StatusOr<std::shared_ptr<const void>> (*create)(NodeSetup&) = nullptr;
  Status (*prepare)(NodeShapes&, const void* fixed, void* prepared) = nullptr;
  bool (*run)(const void* prepared, const Operands&, Status& failure) = nullptr;
  void (*run_together)(std::span<const Lane>) = nullptr;

  OpDef(std::string_view op_name, std::initializer_list<Slot> input_slots,
        std::initializer_list<Slot> output_slots);

  OpDef&& Custom() && { return Set(origin, Origin::kCustom); }
  OpDef&& Fused() && { return Set(origin, Origin::kFused); }
  // Its output is input 0's bytes under another shape or type. It has no Run.
  OpDef&& View() && { return Set(view, true); }
  // Run reads no input's values, so it is done while planning.
  OpDef&& ShapesOnly() && { return Set(shapes_only, true); }
  // It has effects, or its result does not follow from its inputs: never folded, merged or dropped.
  OpDef&& Impure() && { return Set(impure, true); }

  // The memory that `prepare` needs for `node`.
  size_t PreparedSize(const NodeInfo& node) const {
    return struct_size + size_per_operand * std::max(node.input_count(), node.output_count());
  }

  // The slot for input `k`, which must be a position that the row allows.
  const Slot& input_slot(size_t k) const { return inputs[std::min(k, inputs.size() - 1)]; }

 private:
  template <typename T>
  OpDef&& Set(T& field, T value) {
    field = value;
    return std::move(*this);
  }
};

namespace op_internal {

template <typename T>
concept HasFixed = requires { typename T::Fixed; };

template <typename T>
concept HasPerOperand = requires(T op) { op.per_operand; };

template <typename T>
StatusOr<std::shared_ptr<const void>> Create(NodeSetup& node) {
  ASSIGN_OR_RETURN(auto fixed, T::Fixed::Create(node));
  return std::shared_ptr<const void>(
      new typename T::Fixed(std::move(fixed)),
      +[](const void* owned) { delete static_cast<const typename T::Fixed*>(owned); });
}

template <typename T>
Status Prepare(NodeShapes& node, [[maybe_unused]] const void* fixed, void* prepared) {
  const auto prepare = [&](const auto&... more) -> StatusOr<T> {
    if constexpr (HasFixed<T>) {
      return T::Prepare(node, *static_cast<const typename T::Fixed*>(fixed), more...);
    } else {
      return T::Prepare(node, more...);
    }
  };
  StatusOr<T> op = [&] {
    if constexpr (HasPerOperand<T>) {
      auto* after_struct = reinterpret_cast<int64_t*>(static_cast<T*>(prepared) + 1);
      return prepare(std::span(after_struct, std::max(node.input_count(), node.output_count())));
    } else {
      return prepare();
    }
  }();
  if (!op.ok()) return std::move(op).status();
  new (prepared) T(*op);
  return OkStatus();
}

template <typename T>
bool Run(const void* prepared, const Operands& io, [[maybe_unused]] Status& failure) {
  const T& op = *static_cast<const T*>(prepared);
  if constexpr (std::is_void_v<decltype(op.Run(io))>) {
    op.Run(io);
  } else if (Status status = op.Run(io); !status.ok()) [[unlikely]] {
    failure = std::move(status);
    return false;
  }
  return true;
}

}  // namespace op_internal

template <typename T>
OpDef Op(std::string_view name, std::initializer_list<Slot> inputs,
         std::initializer_list<Slot> outputs) {
  static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= alignof(std::max_align_t));
  OpDef def(name, inputs, outputs);
  def.struct_size = sizeof(T);
  if constexpr (op_internal::HasPerOperand<T>) def.size_per_operand = sizeof(int64_t);
  def.prepare = &op_internal::Prepare<T>;
  if constexpr (op_internal::HasFixed<T>) def.create = &op_internal::Create<T>;
  if constexpr (requires { &T::Run; }) def.run = &op_internal::Run<T>;
  if constexpr (requires { &T::RunTogether; }) def.run_together = &T::RunTogether;
  return def;
}

// The rows of one family of operators. Each family's file ends with a function that returns them,
// and table.cc lists those functions.
using OpRows = std::vector<OpDef>;

}  // namespace tflserve
