#include "runtime/ops/math/functions.h"

#include "runtime/ops/math/fused.h"
#include "runtime/ops/math/numbers.h"
#include "runtime/ops/quantization.h"

namespace tflserve {
namespace {

constexpr Slot kSigned = kI8 | kI16 | kIndex;
constexpr Slot kOrdered = kFloat | kInteger | kBool;

// clang-format off
constexpr UnaryOperator kUnary[] = {
    {"ABS",          Unary::kAbs,       kReal | kSigned | kF64},
    {"CEIL",         Unary::kCeil,      kReal},
    {"COS",          Unary::kCos,       kReal},
    {"ELU",          Unary::kElu,       kReal},
    {"EXP",          Unary::kExp,       kReal},
    {"FLOOR",        Unary::kFloor,     kReal},
    {"GELU",         Unary::kGelu,      kReal},
    {"HARD_SWISH",   Unary::kHardSwish, kReal},
    {"LEAKY_RELU",   Unary::kLeakyRelu, kReal},
    {"LOG",          Unary::kLog,       kReal},
    {"LOGISTIC",     Unary::kSigmoid,   kReal},
    {"NEG",          Unary::kNeg,       kFloat | kSigned},
    {"RELU",         Unary::kClamp,     kReal | kSigned, {.low = 0}},
    {"RELU6",        Unary::kClamp,     kReal | kSigned, {.low = 0, .high = 6}},
    {"RELU_0_TO_1",  Unary::kClamp,     kReal | kSigned, {.low = 0, .high = 1}},
    {"RELU_N1_TO_1", Unary::kClamp,     kReal | kSigned, {.low = -1, .high = 1}},
    {"ROUND",        Unary::kRound,     kReal},
    {"RSQRT",        Unary::kRsqrt,     kReal},
    {"SIGN",         Unary::kSign,      kReal | kSigned | kF64},
    {"SIN",          Unary::kSin,       kReal},
    {"SQRT",         Unary::kSqrt,      kReal},
    {"SQUARE",       Unary::kSquare,    kReal},
    {"TANH",         Unary::kTanh,      kReal},
    {kSwishOp,       Unary::kSwish,     kF32},
};

constexpr BinaryOperator kBinary[] = {
    {"ADD",                  Binary::kAdd,               kFloat | kInteger, true},
    {"SUB",                  Binary::kSub,               kFloat | kInteger, true},
    {"MUL",                  Binary::kMul,               kFloat | kInteger | kC64, true},
    {"DIV",                  Binary::kDiv,               kReal | kSigned, true},
    {"SQUARED_DIFFERENCE",   Binary::kSquaredDifference, kReal | kSigned, true},
    {"PRELU",                Binary::kPrelu,             kReal, true},
    {"POW",                  Binary::kPow,               kF32 | kHalves | kIndex},
    {"ATAN2",                Binary::kAtan2,             kFloat},
    {"MAXIMUM",              Binary::kMax,               kOrdered},
    {"MINIMUM",              Binary::kMin,               kOrdered},
    {"FLOOR_DIV",            Binary::kFloorDiv,          kFloat | kSigned},
    {"FLOOR_MOD",            Binary::kFloorMod,          kFloat | kSigned},
    {"EQUAL",                Binary::kEqual,             kOrdered | kString, true},
    {"NOT_EQUAL",            Binary::kNotEqual,          kOrdered | kString, true},
    {"LESS",                 Binary::kLess,              kOrdered, true},
    {"LESS_EQUAL",           Binary::kLessEqual,         kOrdered, true},
    {"GREATER",              Binary::kGreater,           kOrdered, true},
    {"GREATER_EQUAL",        Binary::kGreaterEqual,      kOrdered, true},
    {"LOGICAL_AND",          Binary::kAnd,               kBool},
    {"LOGICAL_OR",           Binary::kOr,                kBool},
    {"BITWISE_XOR",          Binary::kXor,               kInteger | kBool},
    {"RIGHT_SHIFT",          Binary::kShiftRight,        kInteger},
    {"STABLEHLO_ADD",        Binary::kAdd,               kOrdered},
    {"STABLEHLO_AND",        Binary::kAnd,               kInteger | kBool},
    {"STABLEHLO_MAXIMUM",    Binary::kMax,               kOrdered},
    {"STABLEHLO_MINIMUM",    Binary::kMin,               kOrdered},
    {"STABLEHLO_MULTIPLY",   Binary::kMul,               kOrdered},
    {"STABLEHLO_SHIFT_LEFT", Binary::kShiftLeft,         kInteger},
};
// clang-format on

}  // namespace

std::span<const UnaryOperator> UnaryOperators() { return kUnary; }
std::span<const BinaryOperator> BinaryOperators() { return kBinary; }

std::optional<UnaryOperator> FindUnaryOperator(std::string_view name, const Options& options) {
  for (UnaryOperator entry : kUnary) {
    if (entry.name != name) continue;
    entry.coefficients.slope = options.Float("alpha");
    if (name == "GELU" && options.Flag("approximate")) entry.function = Unary::kGeluByTanh;
    return entry;
  }
  return std::nullopt;
}

const BinaryOperator* FindBinaryOperator(std::string_view name) {
  for (const BinaryOperator& entry : kBinary) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

std::optional<KernelCall> FloatKernelOf(const Node& node) {
  if (node.origin == Origin::kCustom) return std::nullopt;
  if (const auto unary = FindUnaryOperator(node.op, node.options)) {
    return KernelCall{UnaryKernel(unary->function), unary->coefficients};
  }
  const BinaryOperator* binary = FindBinaryOperator(node.op);
  const StatusOr<Bounds<float>> bounds = ActivationBounds(node.options);
  if (binary == nullptr || !binary->types.Has(DType::kFloat32) || IsComparison(binary->function) ||
      !bounds.ok()) {
    return std::nullopt;
  }
  return KernelCall{BinaryKernel(binary->function, DType::kFloat32),
                    {.low = bounds->low, .high = bounds->high}};
}

}  // namespace tflserve
