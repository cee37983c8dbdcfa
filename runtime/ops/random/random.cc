#include "runtime/ops/random/random.h"

#include <Random123/philox.h>
#include <Random123/threefry.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "runtime/ops/indices.h"
#include "runtime/ops/op.h"

namespace tflserve {
namespace {

using Words = std::array<uint32_t, 4>;

constexpr uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
constexpr uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

// A place in one of Philox's streams.
struct Philox {
  uint64_t key = 0;
  uint64_t stream = 0;
  uint64_t position = 0;

  Words Next() {
    const philox4x32_ctr_t counter = {{Low(position), High(position), Low(stream), High(stream)}};
    const philox4x32_key_t keys = {{Low(key), High(key)}};
    ++position;
    return std::bit_cast<Words>(philox4x32(counter, keys));
  }
};

int PositionInput(std::string_view op) { return op == "MULTINOMIAL" ? 2 : 1; }

// Where an operator's numbers come from: the stream of its seeds, or new ones each time.
struct Source {
  uint64_t seed, seed2;
  int position_input;  // See KeepRandomState. kAbsent where there are no seeds.

  static StatusOr<Source> Create(NodeSetup& node) {
    const int k = PositionInput(node.op());
    // LiteRT keeps only the low half of a seed.
    const auto seed = [&](std::string_view name) {
      return static_cast<uint64_t>(static_cast<int32_t>(node.options().Int(name)));
    };
    return Source{seed("seed"), seed("seed2"), node.has_input(k) ? k : kAbsent};
  }

  Status Check(const NodeShapes& node) const {
    return position_input == kAbsent ? OkStatus() : node.ExpectShape(position_input, {}, "state");
  }

  // A generator that may be asked `count` times without repeating another.
  Philox Take(const Operands& io, uint64_t count) const {
    if (position_input == kAbsent) {
      thread_local Philox fresh = FromEntropy();
      ++fresh.stream;
      return fresh;
    }
    uint64_t& position = *io.Updated<uint64_t>(position_input);
    position += count;
    return {seed, seed2, position - count};
  }

  static Philox FromEntropy() {
    Philox generator;
    TFL_CHECK(getentropy(&generator, sizeof generator) == 0);
    return generator;
  }
};

// From 0 up to, not including, 1.
float UnitFloat(uint32_t bits) { return static_cast<float>(bits & 0x7fffff) * 0x1p-23F; }
double UnitDouble(uint32_t high, uint32_t low) {
  return (high & 0xfffff) * 0x1p-20 + low * 0x1p-52;
}

std::array<float, 4> Uniform(const Words& bits) {
  return {UnitFloat(bits[0]), UnitFloat(bits[1]), UnitFloat(bits[2]), UnitFloat(bits[3])};
}

// The Box-Muller transform.
std::array<float, 4> Normal(const Words& bits) {
  std::array<float, 4> values = Uniform(bits);
  for (const int i : {0, 2}) {
    const float radius = std::sqrt(-2 * std::log(std::max(values[i], 1e-7F)));
    const auto angle = static_cast<float>(2 * std::numbers::pi * values[i + 1]);
    values[i] = std::sin(angle) * radius;
    values[i + 1] = std::cos(angle) * radius;
  }
  return values;
}

// Fills `size` bytes with what `next()` returns, cutting the last result short.
template <typename Next>
void FillWith(std::byte* out, int64_t size, const Next& next) {
  constexpr int64_t kStep = sizeof(next());
  for (int64_t done = 0; done < size; done += kStep) {
    const auto block = next();
    std::memcpy(out + done, &block, std::min(kStep, size - done));
  }
}

template <auto kDistribution>
struct RandomFill {
  using Fixed = Source;

  Source source;
  int64_t count;

  static StatusOr<RandomFill> Prepare(NodeShapes& node, const Source& source) {
    RETURN_IF_ERROR(source.Check(node));
    RETURN_IF_ERROR(node.ExpectRank(0, 1, "shape"));
    ASSIGN_OR_RETURN(const Shape shape, node.Ints(0));
    RETURN_IF_ERROR(node.SetOutputShape(0, shape));
    node.SetWork(32 * shape.Count());
    return RandomFill{source, shape.Count()};
  }

  void Run(const Operands& io) const {
    Philox generator = source.Take(io, CeilDiv(count, 4));
    FillWith(io.Out(0), count * sizeof(float), [&] { return kDistribution(generator.Next()); });
  }
};

// Draws classes from each row of logits. A class whose logit is not finite is never drawn, and a
// row that has no other gives the number of classes.
struct Multinomial {
  using Fixed = Source;

  Source source;
  int64_t rows, classes, draws;
  DType index_type;

  static StatusOr<Multinomial> Prepare(NodeShapes& node, const Source& source) {
    RETURN_IF_ERROR(source.Check(node));
    RETURN_IF_ERROR(node.ExpectRank(0, 2, "logits"));
    const Shape& logits = node.shape(0);
    if (logits[1] == 0) return Invalid("the logits have shape {}; expected some classes", logits);
    ASSIGN_OR_RETURN(const int64_t draws, node.Int(1));
    RETURN_IF_ERROR(node.SetOutputShape(0, {logits[0], draws}));
    node.SetScratch(logits[1] * sizeof(double));
    node.SetWork(32 * logits[0] * (logits[1] + draws));
    return Multinomial{source, logits[0], logits[1], draws, node.output(0).type};
  }

  void Run(const Operands& io) const {
    constexpr int64_t kSkippedPerDraw = 512;  // As far as LiteRT moves on.
    Philox generator = source.Take(io, rows * RoundUp(draws, 4) * kSkippedPerDraw);
    auto* totals = io.Scratch<double>();
    Words bits{};
    for (int64_t row = 0, k = 0; row < rows; ++row) {
      Accumulate(io.In<float>(0) + row * classes, totals);
      for (; k < (row + 1) * draws; ++k) {
        const int64_t half = k % 2 * 2;
        if (half == 0) bits = generator.Next();
        const double target = UnitDouble(bits[half], bits[half + 1]) * totals[classes - 1];
        const int64_t drawn = std::upper_bound(totals, totals + classes, target) - totals;
        StoreIndex(io.Out(0), index_type, k, drawn);
      }
    }
  }

  void Accumulate(const float* logits, double* totals) const {
    double largest = std::numeric_limits<float>::lowest();
    for (int64_t i = 0; i < classes; ++i) {
      if (std::isfinite(logits[i])) largest = std::max<double>(largest, logits[i]);
    }
    double total = 0;
    for (int64_t i = 0; i < classes; ++i) {
      if (std::isfinite(logits[i])) total += std::exp(logits[i] - largest);
      totals[i] = total;
    }
  }
};

// A pure function from a state (key, position and perhaps stream) to bits and the next state.
struct RandomBits {
  int64_t state_words, bytes;
  bool threefry;

  static StatusOr<RandomBits> Prepare(NodeShapes& node) {
    const int64_t algorithm = node.options().Int("algorithm");
    if (algorithm < 0 || algorithm > 2) {
      return Invalid("the algorithm is {}; expected 0, 1 (Philox) or 2 (Threefry)", algorithm);
    }
    const bool threefry = algorithm == 2;
    const int64_t words = !threefry && node.shape(0).Count() == 3 ? 3 : 2;
    RETURN_IF_ERROR(node.ExpectShape(0, {words}, "state"));
    const Tensor& bits = node.output(1);  // No input or option gives its shape.
    RETURN_IF_ERROR(node.SetOutputShape(0, {words}));
    RETURN_IF_ERROR(node.SetOutputShape(1, bits.shape));
    return RandomBits{words, ByteSize(bits.type, bits.shape.Count()), threefry};
  }

  void Run(const Operands& io) const {
    const auto* state = io.In<uint64_t>(0);
    Philox place{.key = state[0], .stream = state[state_words == 3 ? 2 : 0], .position = state[1]};
    if (threefry) {
      FillWith(io.Out(1), bytes, [&] {
        const threefry2x32_ctr_t counter = {{Low(place.position), High(place.position)}};
        const threefry2x32_key_t keys = {{Low(place.key), High(place.key)}};
        ++place.position;
        return threefry2x32(counter, keys);
      });
    } else {
      FillWith(io.Out(1), bytes, [&] { return place.Next(); });
    }
    std::copy_n(state, state_words, io.Out<uint64_t>(0));
    io.Out<uint64_t>(0)[1] = place.position;
  }
};

}  // namespace

void KeepRandomState(Graph& graph) {
  for (Subgraph& subgraph : graph.subgraphs) {
    for (Node& node : subgraph.nodes) {
      const bool seeded = node.options.Int("seed") != 0 || node.options.Int("seed2") != 0;
      if (!seeded || (node.op != "MULTINOMIAL" && !node.op.starts_with("RANDOM_"))) continue;
      node.inputs.resize(PositionInput(node.op));
      node.inputs.push_back(static_cast<int>(subgraph.tensors.size()));
      subgraph.tensors.push_back(
          {.name = "random state", .type = DType::kUint64, .variable = true});
    }
  }
}

OpRows RandomOps() {
  constexpr Slot kPosition = Optional(Updated(kU64));
  return {
      Op<RandomFill<Uniform>>("RANDOM_UNIFORM", {kIndex, kPosition}, {kF32}).Impure(),
      Op<RandomFill<Normal>>("RANDOM_STANDARD_NORMAL", {kIndex, kPosition}, {kF32}).Impure(),
      Op<Multinomial>("MULTINOMIAL", {kF32, kI32, kPosition}, {kIndex}).Impure(),
      Op<RandomBits>("STABLEHLO_RNG_BIT_GENERATOR", {kU64}, {kU64, kIndex | kU32 | kU64}),
  };
}

}  // namespace tflserve
