// RNN, LSTM and SVDF.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "runtime/exec/instance.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;
using Reals = std::vector<double>;

Array Zeros(DType type, const Shape& shape) { return Numbers(type, shape, Reals(shape.Count())); }

// One unit: h = x + 2 h + 1.
std::vector<Argument> OneUnit(int64_t batch) {
  return {Const(F32({1, 1}, {1})), Const(F32({1, 1}, {2})), Const(F32({1}, {1})),
          Zeros(kFloat32, {batch, 1})};
}

std::vector<Argument> Joined(std::initializer_list<std::vector<Argument>> groups) {
  std::vector<Argument> all;
  for (const auto& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

TEST(Rnn, KeepsItsStateFromOneNodeToTheNext) {
  GraphBuilder g;
  const std::vector<int> inputs = {g.Input(kFloat32, {1, 1}), g.Constant(F32({2, 1}, {1, -1})),
                                   g.Constant(F32({2, 2}, {2, 0, 3, 0})),
                                   g.Constant(F32({2}, {1, 0})), g.Variable(kFloat32, {1, 2})};
  for (int step = 0; step < 2; ++step) {
    g.Output(g.Op("RNN", inputs, {{"activation", Activation::kRelu6}}));
  }
  EXPECT_THAT(g.Run({F32({1, 1}, {1})}), YieldsAll({F32({1, 2}, {2, 0}), F32({1, 2}, {6, 5})}));
}

TEST(Rnn, ReadsASequenceInEitherLayout) {
  const auto run = [](const Array& x, int time_major, int64_t batch = 2) {
    return RunOp("UNIDIRECTIONAL_SEQUENCE_RNN", Joined({{x}, OneUnit(batch)}),
                 {{"time_major", time_major}});
  };
  const Array x = F32({2, 2, 1}, {1, 2, 3, 4});
  EXPECT_THAT(run(x, 0), Yields(F32({2, 2, 1}, {2, 7, 4, 13})));
  EXPECT_THAT(run(x, 1), Yields(F32({2, 2, 1}, {2, 3, 8, 11})));
  EXPECT_THAT(run(F32({2, 0, 1}, {}), 0), Yields(F32({2, 0, 1}, {})));
  EXPECT_THAT(run(x, 0, 3), FailsWith("expected [2,1]"));
  EXPECT_THAT(run(F32({2, 1, 2}, {1, 2, 3, 4}), 0), FailsWith("expected [2,1,1]"));
}

TEST(Rnn, RunsBothWaysWithASecondInput) {
  const auto run = [](const std::vector<Argument>& second, int merged) {
    return RunOp("BIDIRECTIONAL_SEQUENCE_RNN",
                 Joined({{F32({1, 2, 1}, {1, 2})}, OneUnit(1), OneUnit(1), second}),
                 {{"merge_outputs", merged}}, std::vector<Typed>(2 - merged, kFloat32));
  };
  const Array second = F32({1, 2, 1}, {10, 20});
  EXPECT_THAT(run({}, 0), YieldsAll({F32({1, 2, 1}, {2, 7}), F32({1, 2, 1}, {8, 3})}));
  EXPECT_THAT(run({second}, 1), Yields(F32({1, 2, 2}, {2, 53, 7, 21})));
  EXPECT_THAT(run({second, F32({1, 1}, {1}), F32({1, 1}, {-1})}, 1),
              Yields(F32({1, 2, 2}, {12, -42, 47, -17})));
}

TEST(Rnn, CallsOfDifferentLengthsInLockstepGiveWhatEachGivesAlone) {
  GraphBuilder g;
  g.Output(g.Op("UNIDIRECTIONAL_SEQUENCE_RNN",
                {g.Input(kFloat32, {2, -1, 9}), g.Constant(Random(kFloat32, {70, 9}, 1)),
                 g.Constant(Random(kFloat32, {70, 70}, 2)), g.Constant(Random(kFloat32, {70}, 3)),
                 g.Variable(kFloat32, {2, 70})},
                {{"activation", Activation::kTanh}}));
  const auto program = g.Load().value();
  std::vector<Array> inputs;
  std::vector<std::unique_ptr<Instance>> calls;
  std::vector<Instance*> running;
  for (const int64_t steps : {5, 1, 30, 2, 5, 9, 17}) {
    const Array& x = inputs.emplace_back(Random(kFloat32, {2, steps, 9}, inputs.size()));
    Instance* call = calls.emplace_back(std::make_unique<Instance>(program)).get();
    const InputShape shape{x.shape};
    ASSERT_TRUE(call->Begin(0, {&shape, 1}).ok());
    std::memcpy(call->input(0).data(), x.data.data(), x.data.size());
    running.push_back(call);
  }
  while (!running.empty()) {
    Advance(running, Clock::time_point::max());
    std::erase_if(running, [](const Instance* call) { return call->done(); });
  }
  for (size_t k = 0; k < calls.size(); ++k) {
    const TensorView y = calls[k]->output(0);
    EXPECT_THAT(g.Run({inputs[k]}), Yields({kFloat32, y.shape, Bytes::Of(y.bytes)}));
  }
}

Reals RealsOf(const Array& array) {
  Reals reals = array.Numbers();
  if (array.quantization.empty()) return reals;
  for (double& x : reals) x = (x - array.quantization.zero_point()) * array.quantization.scale();
  return reals;
}

// An LSTM with seeded weights, by the positions that the operator gives them, and a plain
// evaluation of it in double.
struct Lstm {
  enum Form : uint8_t { kFloat, kHybrid, kInteger };
  static constexpr int64_t kDepth = 5;
  static constexpr int64_t kSteps = 6;
  static constexpr float kStep = 1.0F / 128;  // Of an integer input and output.

  Form form = kFloat;
  int64_t units = 20;
  int64_t projection = 0;
  int64_t batch = 1;
  bool coupled = false;
  bool peepholes = false;
  bool normalized = false;
  bool diagonal = false;
  double clip = 0;
  std::map<int, Array> at{};

  int64_t width() const { return projection > 0 ? projection : units; }

  Lstm& Fill() {
    const auto add = [&](int k, const Shape& shape, DType integer_type, float scale) {
      const bool real = form == kFloat || (form == kHybrid && integer_type != kInt8);
      at[k] = real ? Random(kFloat32, shape, k) : Random(integer_type, shape, k).Quantized(scale);
    };
    at[0] = Random(form == kInteger ? kInt8 : kFloat32, {batch, kSteps, kDepth}, 0);
    if (form == kInteger) at[0] = at[0].Quantized(kStep, 3);
    for (int gate = coupled ? 1 : 0; gate < 4; ++gate) {
      add(1 + gate, {units, kDepth}, kInt8, kStep);
      add(5 + gate, diagonal ? Shape{units} : Shape{units, width()}, kInt8, kStep / 4);
      if (peepholes && gate != 2) add(9 + std::min(gate, 2), {units}, kInt16, 0x1p-15F);
      add(12 + gate, {units}, kInt32, normalized ? 0x1p-25F : kStep * kStep);
      if (normalized) add(20 + gate, {units}, kInt16, 0x1p-15F);
    }
    if (projection > 0) add(16, {projection, units}, kInt8, kStep / 4);
    if (projection > 0 && form != kInteger) add(17, {projection}, kInt32, 0);
    return *this;
  }

  Reals Times(int k, const Reals& x, int64_t rows) const {
    const Reals matrix = RealsOf(at.at(k));
    Reals product(rows);
    for (size_t i = 0; i < matrix.size(); ++i) {
      product[at.at(k).shape.rank() == 1 ? i : i / x.size()] += matrix[i] * x[i % x.size()];
    }
    return product;
  }

  Reals Gate(int gate, const Reals& x, const Reals& hidden, const Reals& cell) const {
    Reals sums = Times(1 + gate, x, units);
    const auto add = [&](const Reals& more) {
      std::ranges::transform(sums, more, sums.begin(), std::plus());
    };
    add(Times(5 + gate, hidden, units));
    if (peepholes && gate != 2) add(Times(9 + std::min(gate, 2), cell, units));
    if (normalized) {
      double mean = 0;
      double variance = 0;
      for (const double sum : sums) mean += sum / static_cast<double>(units);
      for (const double sum : sums) {
        variance += (sum - mean) * (sum - mean) / static_cast<double>(units);
      }
      for (double& sum : sums) sum = (sum - mean) / std::sqrt(variance);
      sums = Times(20 + gate, sums, units);
    }
    add(RealsOf(at.at(12 + gate)));
    for (double& sum : sums) sum = gate == 2 ? std::tanh(sum) : 1 / (1 + std::exp(-sum));
    return sums;
  }

  void Step(const Reals& x, Reals& hidden, Reals& cell) const {
    const auto clipped = [&](double value) {
      return clip > 0 ? std::clamp(value, -clip, clip) : value;
    };
    const Reals forget = Gate(1, x, hidden, cell);
    const Reals input = coupled ? forget : Gate(0, x, hidden, cell);
    const Reals news = Gate(2, x, hidden, cell);
    for (int64_t i = 0; i < units; ++i) {
      cell[i] = clipped(forget[i] * cell[i] + (coupled ? 1 - input[i] : input[i]) * news[i]);
    }
    hidden = Gate(3, x, hidden, cell);
    for (int64_t i = 0; i < units; ++i) hidden[i] *= std::tanh(cell[i]);
    if (projection == 0) return;
    hidden = Times(16, hidden, projection);
    const Reals bias = at.contains(17) ? RealsOf(at.at(17)) : Reals(projection);
    for (int64_t i = 0; i < projection; ++i) hidden[i] = clipped(hidden[i] + bias[i]);
  }

  Array Expected(bool backward = false) const {
    const Reals input = RealsOf(at.at(0));
    Reals out(batch * kSteps * width());
    for (int64_t item = 0; item < batch; ++item) {
      Reals hidden(width());
      Reals cell(units);
      for (int64_t step = 0; step < kSteps; ++step) {
        const int64_t row = item * kSteps + (backward ? kSteps - 1 - step : step);
        Step({input.begin() + row * kDepth, input.begin() + (row + 1) * kDepth}, hidden, cell);
        std::ranges::copy(hidden, out.begin() + row * width());
      }
    }
    if (form != kInteger) return F32({batch, kSteps, width()}, out);
    for (double& x : out) x = std::clamp(std::round(x / kStep), -128.0, 127.0);
    return I8({batch, kSteps, width()}, out);
  }

  std::vector<Argument> Arguments(int first, int end, bool constant = true) const {
    std::vector<Argument> arguments;
    for (int k = first; k < end; ++k) {
      arguments.push_back(!at.contains(k) ? Absent() : constant ? Const(at.at(k)) : at.at(k));
    }
    return arguments;
  }
  std::vector<Argument> State() const {
    return {Zeros(kFloat32, {batch, width()}), Zeros(kFloat32, {batch, units})};
  }
  OptionList Options() const {
    return {{"activation", Activation::kTanh}, {"cell_clip", clip}, {"projection_clip", clip}};
  }

  Outcome Run(bool constant = true, const char* op = "UNIDIRECTIONAL_SEQUENCE_LSTM") const {
    return RunOp(
        op, Joined({{at.at(0)}, Arguments(1, 18, constant), State(), Arguments(20, 24, constant)}),
        Options());
  }

  Outcome RunIntegers(float cell_scale, const std::vector<float>& intermediate_scales) const {
    GraphBuilder g;
    std::vector<int> inputs(24, kAbsent);
    for (const auto& [k, value] : at) inputs[k] = g.Constant(value);
    inputs[18] = g.Variable({kInt8, kStep}, {batch, width()});
    inputs[19] = g.Variable({kInt16, cell_scale}, {batch, units});
    g.Output(g.Op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, Options(), {{kInt8, kStep}})[0]);
    for (const float scale : intermediate_scales) {
      const int tensor = g.Constant(I8({0}, {}).Quantized(scale));
      g.last_node().intermediates.push_back(tensor);
    }
    return g.Run();
  }
};

TEST(Lstm, MatchesThePlainFormulasOnEveryTarget) {
  for (Lstm lstm :
       {Lstm{.units = 3, .batch = 13}, Lstm{.units = 16, .coupled = true, .clip = 0.4},
        Lstm{.units = 37, .projection = 4, .peepholes = true, .normalized = true, .clip = 0.9},
        Lstm{.units = 19, .batch = 2, .diagonal = true}}) {
    const Array expected = lstm.Fill().Expected();
    ForEachTarget([&] {
      EXPECT_THAT(lstm.Run(), Yields(expected, 2e-5)) << lstm.units;
      EXPECT_THAT(lstm.Run(/*constant=*/false), Yields(expected, 2e-5)) << lstm.units;
    });
  }
}

TEST(Lstm, RunsBothWays) {
  const Lstm lstm = Lstm{.batch = 2, .peepholes = true}.Fill();
  const auto inputs = Joined(
      {{lstm.at.at(0)}, lstm.Arguments(1, 18), lstm.Arguments(1, 18), lstm.State(), lstm.State()});
  OptionList options = lstm.Options();
  options.emplace_back("time_major", 0);
  EXPECT_THAT(RunOp("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, options, {kFloat32, kFloat32}),
              YieldsAll({lstm.Expected(), lstm.Expected(/*backward=*/true)}, 2e-5));
  EXPECT_THAT(RunOp("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, options),
              FailsWith("it has 1 outputs; expected 2"));
}

TEST(Lstm, TakesOneStepOfAMatrix) {
  Lstm lstm = Lstm{}.Fill();
  Reals first = lstm.Expected().Numbers();
  first.resize(lstm.units);
  Reals x = lstm.at[0].Numbers();
  x.resize(Lstm::kDepth);
  lstm.at[0] = F32({1, Lstm::kDepth}, x);
  EXPECT_THAT(lstm.Run(true, "LSTM"), Yields(F32({1, lstm.units}, first), 2e-6));
}

TEST(Lstm, HybridIsCloseToFloat) {
  const Lstm lstm = Lstm{.form = Lstm::kHybrid, .projection = 7, .batch = 3}.Fill();
  EXPECT_THAT(lstm.Run(), Yields(lstm.Expected(), 0.01));
}

TEST(Lstm, IntegerFormsAreCloseToFloat) {
  const std::vector<float> wide = {0x1p-12F, 0x1p-12F, 0x1p-12F, 0x1p-12F, Lstm::kStep};
  for (Lstm lstm : {Lstm{.batch = 2}, Lstm{.projection = 6, .coupled = true, .clip = 0.5},
                    Lstm{.peepholes = true, .normalized = true}}) {
    lstm.form = Lstm::kInteger;
    lstm.Fill();
    const Outcome outcome = lstm.RunIntegers(0x1p-11F, wide);
    ASSERT_THAT(outcome, Yields(lstm.Expected(), 1));
    ForEachTarget([&] { EXPECT_THAT(lstm.RunIntegers(0x1p-11F, wide), YieldsAll(*outcome)); });
  }
  const Lstm lstm =
      Lstm{.form = Lstm::kInteger, .projection = 6, .coupled = true, .normalized = true}.Fill();
  std::vector<float> narrow;
  for (int gate = 0; gate < 4; ++gate) narrow.insert(narrow.end(), {0x1p-12F, 0x1p-5F, 0x1p-7F});
  EXPECT_THAT(lstm.RunIntegers(0x1p-15F, narrow), Yields(lstm.Expected(), 1));
  EXPECT_THAT(lstm.RunIntegers(0.001F, wide), FailsWith("expected a power of two"));
  EXPECT_THAT(lstm.RunIntegers(0x1p-11F, {}), FailsWith("it has 0 intermediate tensors"));
}

TEST(Lstm, RefusesWeightsThatDoNotFitTogether) {
  Lstm lstm = Lstm{}.Fill();
  lstm.at[6] = Random(kFloat32, {20, 19}, 1);
  EXPECT_THAT(lstm.Run(), FailsWith("input 6 has shape [20,19]; expected [20,20]"));
  lstm.Fill().at[2] = Random(kInt8, {20, 5}, 1).Quantized(1);
  EXPECT_THAT(lstm.Run(), FailsWith("input 2 is int8, which does not go with"));
}

// The gates come to 0, 2, 0 and 1, so the cell is (tanh(2) + 1) / 2 = 0.982.
TEST(BasicLstm, StepsInFloatAndInBytes) {
  EXPECT_THAT(
      RunOp("LSTM",
            {F32({1, 1}, {.5}), F32({1, 1}, {.25}), Const(F32({4, 2}, {0, 0, 2, 4, 1, -2, 0, 0})),
             Const(F32({4}, {0, 0, 0, 1})), F32({1, 1}, {1})},
            {{"basic", 1}}, {kFloat32, kFloat32, kFloat32, kFloat32}),
      YieldsAll({F32({1, 1}, {.5512}), F32({1, 1}, {.9820}), F32({1, 2}, {.5, .25}),
                 F32({1, 4}, {0, 2, 0, 1})},
                1e-4));
  const Typed byte(kUint8, 0x1p-7F, 128);
  EXPECT_THAT(RunOp("LSTM",
                    {U8({1, 1}, {192}), U8({1, 1}, {160}),
                     Const(U8({4, 2}, {9, 9, 11, 13, 10, 7, 9, 9}).Quantized(1, 9)),
                     Const(I32({4}, {0, 0, 0, 128}).Quantized(0x1p-7F)), I16({1, 1}, {2048})},
                    {{"basic", 1}}, {byte, {kInt16, 0x1p-11F}, byte, {kInt16, 0x1p-12F}}),
              YieldsAll({U8({1, 1}, {199}), I16({1, 1}, {2011}), U8({1, 2}, {192, 160}),
                         I16({1, 4}, {0, 8192, 0, 4096})},
                        1));
}

TEST(Svdf, GivesEachUnitItsOwnFilters) {
  ForEachTarget([] {
    EXPECT_THAT(RunOp("SVDF",
                      {F32({1, 1}, {5}), F32({2, 1}, {1, 2}), F32({2, 2}, {1, 2, 3, -4}), Absent(),
                       F32({1, 4}, {1, 2, 3, 4})},
                      {{"rank", 1}}),
                Yields(F32({1, 2}, {12, -28})));
  });
}

// Two filters, which remember 1, 2 and 3, 4 and now see 5 and 10, make one unit.
TEST(Svdf, ShiftsItsMemoryAndWeighsIt) {
  const Array state = F32({1, 4}, {1, 2, 3, 4});
  const auto run = [&](const Array& features, const Array& time, int rank) {
    return RunOp("SVDF",
                 {F32({1, 1}, {5}), Const(features), Const(time), Const(F32({1}, {100})), state},
                 {{"rank", rank}});
  };
  const Array time = F32({2, 2}, {1, 2, 3, -4});
  EXPECT_THAT(run(F32({2, 1}, {1, 2}), time, 2), Yields(F32({1, 1}, {84})));
  EXPECT_THAT(run(I8({2, 1}, {2, 4}).Quantized(.5), I8({2, 2}, {2, 4, 6, -8}).Quantized(.5), 2),
              Yields(F32({1, 1}, {84}), 1e-4));
  EXPECT_THAT(run(F32({2, 1}, {1, 2}), time, 0),
              FailsWith("the rank is 0; expected a divisor of the 2 filters"));
  EXPECT_THAT(RunOp("SVDF",
                    {I8({1, 1}, {8}).Quantized(1, 3), Const(I8({2, 1}, {1, 2}).Quantized(1)),
                     Const(I16({2, 2}, {1, 2, 3, -4}).Quantized(1)), Const(I32({1}, {100})),
                     I16({1, 4}, {1, 2, 3, 4}).Quantized(1)},
                    {{"rank", 2}}, {{kInt8, 2, -2}}),
              Yields(I8({1, 1}, {40})));
}

}  // namespace
}  // namespace tflserve::testing
