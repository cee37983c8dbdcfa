// Several elementwise operators as one step. Each block of the result goes through all of them
// while it is in the first-level cache, and only what other nodes read reaches the arena.
#include <algorithm>
#include <array>
#include <vector>

#include "runtime/kernels/broadcasting.h"
#include "runtime/ops/math/functions.h"
#include "runtime/ops/math/fused.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

constexpr int kMaxInputs = Broadcasting::kMaxOperands;
// What the buffers of one thread take together.
constexpr int64_t kBufferFloats = 6144;
constexpr int64_t kSlackFloats = Broadcasting::kSlackBytes / sizeof(float);

using Registers = std::array<float*, kMaxInputs + kLongestChain>;

// No instruction writes to an input's register.
float* AsRegister(const std::byte* input) {
  return reinterpret_cast<float*>(const_cast<std::byte*>(input));
}

// The parts as a list of kernel calls on registers, each of which points at one block of values.
// The inputs come first among the registers, then the outputs, then the temporaries.
struct ChainCode {
  struct Instruction {
    KernelCall call;
    int a;
    int b;
    int out;
  };

  std::vector<Instruction> instructions;
  int inputs = 0;
  int outputs = 0;
  int temporaries = 0;
  uint32_t outlasted = 0;  // A bit for each input that is not read after output 0 is written.

  static StatusOr<ChainCode> Create(NodeSetup& node) {
    const Subgraph& parts = node.parts();
    TFL_CHECK(parts.nodes.size() <= kLongestChain && parts.inputs.size() <= kMaxInputs);
    ChainCode code{.inputs = node.input_count(), .outputs = node.output_count()};
    code.Compile(parts);
    code.FindOutlastedInputs();
    return code;
  }

  void Compile(const Subgraph& parts) {
    std::vector<int> registers(parts.tensors.size(), kAbsent);
    for (int k = 0; k < inputs; ++k) registers[parts.inputs[k]] = k;
    for (int k = 0; k < outputs; ++k) registers[parts.outputs[k]] = inputs + k;
    std::vector<int> unread(parts.tensors.size());
    for (const Node& part : parts.nodes) {
      for (const int t : part.inputs) ++unread[t];
    }
    std::vector<int> free;
    for (const Node& part : parts.nodes) {
      for (const int t : part.inputs) {
        TFL_CHECK(registers[t] != kAbsent);
        if (--unread[t] == 0 && registers[t] >= inputs + outputs) free.push_back(registers[t]);
      }
      int& out = registers[part.outputs[0]];
      if (out == kAbsent) {
        if (free.empty()) free.push_back(inputs + outputs + temporaries++);
        out = free.back();
        free.pop_back();
      }
      instructions.push_back({FloatKernelOf(part).value(), registers[part.inputs.front()],
                              registers[part.inputs.back()], out});
    }
  }

  void FindOutlastedInputs() {
    outlasted = ~uint32_t{0};
    for (auto later = instructions.rbegin(); later->out != inputs; ++later) {
      for (const int read : {later->a, later->b}) {
        if (read < inputs) outlasted &= ~(uint32_t{1} << read);
      }
    }
  }
};

struct Chain {
  using Fixed = ChainCode;

  const ChainCode* code;
  int64_t buffer_floats;  // From one buffer to the next.
  Broadcasting loop;

  static StatusOr<Chain> Prepare(NodeShapes& node, const ChainCode& code) {
    constexpr int64_t kWorkPerInstruction = 8;
    std::array<const Shape*, kMaxInputs> operands{};
    Shape shape = node.shape(0);
    for (int k = 0; k < code.inputs; ++k) {
      operands[k] = &node.shape(k);
      if (node.shape(k) == shape) continue;
      ASSIGN_OR_RETURN(shape, Broadcast(shape, node.shape(k)));
    }
    for (int k = 0; k < code.outputs; ++k) RETURN_IF_ERROR(node.SetOutputShape(k, shape));

    const int64_t count = shape.Count();
    int64_t buffers = code.temporaries;
    for (int k = 0; k < code.inputs; ++k) {
      if (node.shape(k).Count() != count) {
        ++buffers;
      } else if ((code.outlasted >> k & 1) != 0) {
        node.AllowInPlace(k);
      }
    }
    node.SetWork(kWorkPerInstruction * std::ssize(code.instructions) * count);
    const int64_t room =
        kBufferFloats / kSlackFloats / std::max<int64_t>(buffers, 1) * kSlackFloats;
    const int64_t longest =
        std::min({room - kSlackFloats, kBlockLength, RoundUp(count, kSlackFloats)});
    return Chain{
        &code, longest + kSlackFloats, {shape, std::span(operands).first(code.inputs), longest}};
  }

  void Run(const Operands& io) const {
    if (loop.blocks() == 1 && loop.flat()) return RunAtOnce(io);
    ShareRanges(io, loop.blocks(), 1, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      RunBlocks(io, begin, end);
    });
  }

  void RunAtOnce(const Operands& io) const {
    alignas(kAlignment) float buffers[kBufferFloats];
    Registers registers;
    PlaceTemporaries(buffers, registers);
    for (int k = 0; k < code->inputs; ++k) registers[k] = AsRegister(io.In(k));
    Execute(io, registers, 0, loop.count());
  }

  [[gnu::noinline]] void RunBlocks(const Operands& io, int64_t begin, int64_t end) const {
    alignas(kAlignment) float buffers[kBufferFloats];
    Registers registers;
    std::array<OperandReader, kMaxInputs> readers;
    float* buffer = PlaceTemporaries(buffers, registers);
    for (int k = 0; k < code->inputs; ++k) {
      readers[k] = {k, io.In(k), sizeof(float), reinterpret_cast<std::byte*>(buffer)};
      if (loop.spreads(k)) buffer += buffer_floats;
    }
    loop.ForEachBlock(begin, end, [&](const Broadcasting::Block& block) {
      for (int k = 0; k < code->inputs; ++k) {
        registers[k] = AsRegister(readers[k].Read(loop, block));
      }
      Execute(io, registers, block.start, block.length);
    });
  }

  // Returns the first buffer that is left.
  float* PlaceTemporaries(float* buffer, Registers& registers) const {
    for (int k = 0; k < code->temporaries; ++k, buffer += buffer_floats) {
      registers[code->inputs + code->outputs + k] = buffer;
    }
    return buffer;
  }

  void Execute(const Operands& io, Registers& registers, int64_t start, int64_t count) const {
    for (int k = 0; k < code->outputs; ++k) registers[code->inputs + k] = io.Out<float>(k) + start;
    for (const ChainCode::Instruction& step : code->instructions) {
      step.call(registers[step.a], registers[step.b], registers[step.out], count);
    }
  }
};

}  // namespace

OpRows ChainOps() { return {Op<Chain>(kChainOp, {Repeated(kF32)}, {Repeated(kF32)}).Fused()}; }

}  // namespace tflserve
