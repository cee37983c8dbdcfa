// Operators that combine tensors element by element.
#include <algorithm>
#include <numeric>

#include "runtime/kernels/broadcasting.h"
#include "runtime/ops/math/binary_method.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

constexpr int64_t kBlockBytes = kBlockLength * sizeof(float);

// Calls `visit(a, b, block)` with equally long runs of two operands that are `width` bytes wide.
template <typename Visit>
void ZipBlocks(const Operands& io, const Broadcasting& loop, const std::byte* a, const std::byte* b,
               int width, const Visit& visit) {
  ShareRanges(io, loop.blocks(), 1, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
    alignas(kAlignment) std::byte buffers[2][kBlockBytes + Broadcasting::kSlackBytes];
    OperandReader first(0, a, width, buffers[0]);
    OperandReader second(1, b, width, buffers[1]);
    loop.ForEachBlock(begin, end, [&](const Broadcasting::Block& block) {
      visit(first.Read(loop, block), second.Read(loop, block), block);
    });
  });
}

// Where both inputs are repeated, each string is read many times, and their lengths set the time.
Status SetWorkOfStrings(NodeShapes& node, int64_t count) {
  constexpr int64_t kBytesPerStep = 16;
  if (count <= std::max(node.shape(0).Count(), node.shape(1).Count())) return OkStatus();
  int64_t compared = kSaturated;
  for (const int k : {0, 1}) {
    ASSIGN_OR_RETURN(const TensorView strings, node.Values(k));
    const int64_t repeats = count / strings.shape.Count();
    compared = std::min(compared, SaturatingMul(std::ssize(strings.bytes), repeats));
  }
  node.SetWork(ScalarWork(count + compared / kBytesPerStep));
  return OkStatus();
}

struct Combine {
  struct Fixed {
    BinaryMethod method;
    int width = 0;  // 0 for strings.
    int out_width = 0;
    bool wants_equal = false;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const BinaryOperator& entry = *FindBinaryOperator(node.op());
      Fixed fixed{.width = ByteWidth(node.input(0).type),
                  .out_width = ByteWidth(node.output(0).type),
                  .wants_equal = entry.function == Binary::kEqual};
      if (fixed.width != 0) {
        ASSIGN_OR_RETURN(fixed.method, BinaryMethod::Choose(node, entry));
      }
      return fixed;
    }
  };

  const KernelCall* whole;  // If one call does it all.
  int64_t count;
  const Fixed* fixed;
  int64_t a_count;
  int64_t b_count;
  Broadcasting loop;

  static StatusOr<Combine> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape* const operands[] = {&node.shape(0), &node.shape(1)};
    ASSIGN_OR_RETURN(const Shape shape, Broadcast(node.shape(0), node.shape(1)));
    RETURN_IF_ERROR(node.SetOutputShape(0, shape));
    Combine op{.whole = nullptr,
               .count = shape.Count(),
               .fixed = &fixed,
               .a_count = node.shape(0).Count(),
               .b_count = node.shape(1).Count(),
               .loop = {shape, operands, fixed.width > 4 ? kBlockLength / 2 : kBlockLength}};
    if (fixed.width == 0) {
      node.SetScratch(std::max(op.a_count, op.b_count) * int64_t{sizeof(int32_t)});
      RETURN_IF_ERROR(SetWorkOfStrings(node, op.count));
    } else if (op.loop.flat() && !fixed.method.has_bad_operands()) {
      op.whole = fixed.method.only_call();
    }
    if (fixed.width == fixed.out_width && op.a_count == op.count) node.AllowInPlace(0);
    if (fixed.width == fixed.out_width && op.b_count == op.count) node.AllowInPlace(1);
    return op;
  }

  Status Run(const Operands& io) const {
    if (whole == nullptr || io.workspace().crew != nullptr) return RunByBlocks(io);
    (*whole)(io.In(0), io.In(1), io.Out(0), count);
    return OkStatus();
  }

  [[gnu::noinline]] Status RunByBlocks(const Operands& io) const {
    if (fixed->width == 0) {
      CompareStrings(io);
      return OkStatus();
    }
    const BinaryMethod& method = fixed->method;
    if (method.has_bad_operands()) RETURN_IF_ERROR(method.CheckSecondOperand(io.In(1), b_count));
    ZipBlocks(io, loop, io.In(0), io.In(1), fixed->width,
              [&](const std::byte* a, const std::byte* b, const Broadcasting::Block& block) {
                method.Apply(a, b, io.Out(0) + block.start * fixed->out_width, block.length);
              });
    return OkStatus();
  }

  // What is broadcast is the strings' positions.
  [[gnu::noinline]] void CompareStrings(const Operands& io) const {
    std::iota(io.Scratch<int32_t>(), io.Scratch<int32_t>() + std::max(a_count, b_count), 0);
    ZipBlocks(io, loop, io.Scratch(), io.Scratch(), sizeof(int32_t),
              [&](const std::byte* a, const std::byte* b, const Broadcasting::Block& block) {
                for (int64_t i = 0; i < block.length; ++i) {
                  const bool equal = io.Strings(0)[reinterpret_cast<const int32_t*>(a)[i]] ==
                                     io.Strings(1)[reinterpret_cast<const int32_t*>(b)[i]];
                  io.Out<bool>(0)[block.start + i] = equal == fixed->wants_equal;
                }
              });
  }
};

struct AddN {
  KernelCall add;
  int inputs;
  int width;
  int64_t bytes;

  static StatusOr<AddN> Prepare(NodeShapes& node) {
    constexpr int64_t kWorkPerAddition = 8;
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    for (int k = 1; k < node.input_count(); ++k) {
      RETURN_IF_ERROR(node.ExpectShape(k, node.shape(0), "addend"));
      node.AllowInPlace(k);
    }
    node.SetWork(SaturatingMul(count, kWorkPerAddition * (node.input_count() - 1)));
    const DType type = node.input(0).type;
    return AddN{.add = {BinaryKernel(Binary::kAdd, type)},
                .inputs = node.input_count(),
                .width = ByteWidth(type),
                .bytes = ByteSize(type, count)};
  }

  void Run(const Operands& io) const {
    if (inputs == 1) return CopyBytes(io.Out(0), io.In(0), bytes);
    ShareRanges(io, bytes, kBlockBytes, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      // The output is written last, since it may be any of the inputs.
      alignas(kAlignment) std::byte partial[kBlockBytes];
      for (int64_t at = begin; at < end; at += kBlockBytes) {
        const int64_t count = std::min(kBlockBytes, end - at) / width;
        for (int k = 1; k < inputs; ++k) {
          add(k == 1 ? io.In(0) + at : partial, io.In(k) + at,
              k == inputs - 1 ? io.Out(0) + at : partial, count);
        }
      }
    });
  }
};

Slot ResultOf(const BinaryOperator& entry) {
  if (IsComparison(entry.function)) return kBool;
  // A product of int16 may be quantized to 8 bits.
  return entry.name == "MUL" ? entry.types : SameAs(0);
}

}  // namespace

OpRows BinaryOps() {
  OpRows rows = {
      Op<AddN>("ADD_N", {kF32 | kF64 | kIndex, Optional(Repeated(SameAs(0)))}, {SameAs(0)})};
  for (const BinaryOperator& entry : BinaryOperators()) {
    rows.push_back(Op<Combine>(entry.name, {entry.types, SameAs(0)}, {ResultOf(entry)}));
  }
  return rows;
}

}  // namespace tflserve
