#include <cmath>
#include <memory>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

struct Row {
  std::string_view op;
  std::vector<double> results;
  OptionList options{};
};

TEST(Binary, ComputesEachFunctionOfFloats) {
  const Row rows[] = {
      {"ADD", {9, -5, -1}},
      {"ADD", {6, 0, 0}, {{"activation", Activation::kRelu6}}},
      {"SUB", {5, -9, 3}},
      {"MUL", {14, -14, -2}},
      {"DIV", {3.5, -3.5, -0.5}},
      {"POW", {49, 49, 1}},
      {"ATAN2", {1.2924967, -1.2924967, 2.6779451}},
      {"MAXIMUM", {7, 2, 1}},
      {"MINIMUM", {2, -7, -2}},
      {"SQUARED_DIFFERENCE", {25, 81, 9}},
      {"FLOOR_DIV", {3, -4, -1}},
      {"FLOOR_MOD", {1, 1, -1}},
      {"PRELU", {7, -14, 1}},
      {"STABLEHLO_ADD", {9, -5, -1}},
      {"STABLEHLO_MULTIPLY", {14, -14, -2}},
      {"STABLEHLO_MAXIMUM", {7, 2, 1}},
      {"STABLEHLO_MINIMUM", {2, -7, -2}},
  };
  for (const auto& [op, results, options] : rows) {
    for (const DType type : {kFloat32, kFloat16}) {
      EXPECT_THAT(
          RunOp(op, {Numbers(type, {3}, {7, -7, 1}), Numbers(type, {3}, {2, 2, -2})}, options),
          Yields(Numbers(type, {3}, results), 1e-6))
          << op;
    }
  }
}

TEST(Binary, WrapsIntegersAroundAndRoundsThemAsNamed) {
  const Row rows[] = {
      {"ADD", {9, -5, INT32_MAX}},
      {"ADD", {1, -1, 1}, {{"activation", Activation::kReluN1To1}}},
      {"SUB", {5, -9, INT32_MIN + 1}},
      {"MUL", {14, -14, INT32_MIN}},
      {"DIV", {3, -3, INT32_MIN}},
      {"FLOOR_DIV", {3, -4, INT32_MIN}},
      {"FLOOR_MOD", {1, 1, 0}},
      {"MAXIMUM", {7, 2, -1}},
      {"SQUARED_DIFFERENCE", {25, 81, 1}},
      {"BITWISE_XOR", {5, -5, INT32_MAX}},
      {"STABLEHLO_AND", {2, 0, INT32_MIN}},
      {"RIGHT_SHIFT", {1, -2, INT32_MIN}},
      {"STABLEHLO_SHIFT_LEFT", {28, -28, 0}},
  };
  for (const auto& [op, results, options] : rows) {
    EXPECT_THAT(RunOp(op, {I32({3}, {7, -7, INT32_MIN}), I32({3}, {2, 2, -1})}, options),
                Yields(I32({3}, results)))
        << op;
  }
  EXPECT_THAT(RunOp("POW", {I32({3}, {-3, 0, 2}), I32({3}, {3, 0, 32})}),
              Yields(I32({3}, {-27, 1, 0})));
}

TEST(Binary, RefusesWhatIntegersCannotDo) {
  for (const char* op : {"DIV", "FLOOR_DIV", "FLOOR_MOD"}) {
    EXPECT_THAT(RunOp(op, {I32({}, {1}), I32({2}, {1, 0})}),
                FailsWith("element 1 of the divisor is 0"));
  }
  EXPECT_THAT(RunOp("DIV", {I8({}, {1}).Quantized(1), I8({}, {5}).Quantized(1, 5)}),
              FailsWith("division by zero"));
  EXPECT_THAT(RunOp("POW", {I32({}, {2}), I32({}, {-1})}), FailsWith("exponent is negative"));
  EXPECT_THAT(RunOp("PRELU", {I8({}, {2}), I8({}, {1})}), FailsWith("no quantization scale"));
}

TEST(Binary, Broadcasts) {
  EXPECT_THAT(RunOp("SUB", {F32({2, 1}, {10, 20}), F32({3}, {1, 2, 3})}),
              Yields(F32({2, 3}, {9, 8, 7, 19, 18, 17})));
  EXPECT_THAT(RunOp("MUL", {I64({}, {2}), I64({1, 2}, {3, 4})}), Yields(I64({1, 2}, {6, 8})));
  EXPECT_THAT(RunOp("ADD", {F32({0, 1}, {}), F32({2}, {1, 2})}), Yields(F32({0, 2}, {})));
  EXPECT_THAT(RunOp("ADD", {F32({2}, {1, 2}), F32({3}, {1, 2, 3})}), FailsWith("do not broadcast"));
}

TEST(Binary, MultipliesComplexNumbers) {
  EXPECT_THAT(RunOp("MUL", {Numbers(kComplex64, {1}, {1, 2}), Numbers(kComplex64, {}, {3, 4})}),
              Yields(Numbers(kComplex64, {1}, {-5, 10})));
}

TEST(Binary, WorksOnWhatQuantizedValuesStandFor) {
  // 3 and -2, with 1.5 and 4. Results are in halves, from 10.
  const Row rows[] = {
      {"ADD", {19, 14}},
      {"SUB", {13, -2}},
      {"SUB", {13, 10}, {{"activation", Activation::kRelu}}},
      {"MUL", {19, -6}},
      {"DIV", {14, 9}},
      {"SQUARED_DIFFERENCE", {15, 82}},
      {"PRELU", {16, -6}},
  };
  for (const auto& [op, results, options] : rows) {
    for (const DType type : {kInt8, kInt16}) {
      const Array a = Numbers(type, {2}, {4, -1}).Quantized(1, 1);
      const Array b = Numbers(type, {2}, {4, 14}).Quantized(0.25, -2);
      EXPECT_THAT(RunOp(op, {a, b}, options, {{type, 0.5, 10}}),
                  Yields(Numbers(type, {2}, results)))
          << op;
    }
  }
}

TEST(Compare, GivesBools) {
  const Row rows[] = {{"EQUAL", {0, 1, 0}},   {"NOT_EQUAL", {1, 0, 1}},
                      {"LESS", {1, 0, 0}},    {"LESS_EQUAL", {1, 1, 0}},
                      {"GREATER", {0, 0, 1}}, {"GREATER_EQUAL", {0, 1, 1}}};
  for (const auto& [op, results, options] : rows) {
    for (const DType type : {kFloat32, kBfloat16, kInt64, kUint8}) {
      EXPECT_THAT(RunOp(op, {Numbers(type, {3}, {1, 2, 3}), Numbers(type, {}, {2})}, {}, {kBool}),
                  Yields(Bools({3}, results)))
          << op;
    }
    EXPECT_THAT(
        RunOp(op, {I8({3}, {1, 2, 3}).Quantized(0.5), I8({}, {5}).Quantized(0.25, 1)}, {}, {kBool}),
        Yields(Bools({3}, results)))
        << op;
  }
}

TEST(Compare, BroadcastsStrings) {
  const Array a = Strings({2, 1}, {"a", ""});
  const Array b = Strings({3}, {"", "a", "ab"});
  EXPECT_THAT(RunOp("EQUAL", {a, b}, {}, {kBool}), Yields(Bools({2, 3}, {0, 1, 0, 1, 0, 0})));
  EXPECT_THAT(RunOp("NOT_EQUAL", {a, b}, {}, {kBool}), Yields(Bools({2, 3}, {1, 0, 1, 0, 1, 1})));
}

TEST(Logical, KeepsBoolsAtZeroOrOne) {
  const Array a = Bools({4}, {0, 0, 1, 1});
  const Array b = Bools({4}, {0, 1, 0, 1});
  EXPECT_THAT(RunOp("LOGICAL_AND", {a, b}), Yields(Bools({4}, {0, 0, 0, 1})));
  EXPECT_THAT(RunOp("LOGICAL_OR", {a, b}), Yields(Bools({4}, {0, 1, 1, 1})));
  EXPECT_THAT(RunOp("STABLEHLO_ADD", {a, b}), Yields(Bools({4}, {0, 1, 1, 1})));
  EXPECT_THAT(RunOp("LOGICAL_NOT", {a}), Yields(Bools({4}, {1, 1, 0, 0})));
}

TEST(AddN, SumsTensorsOfOneShape) {
  const Array a = I32({2}, {1, 2});
  EXPECT_THAT(RunOp("ADD_N", {a, I32({2}, {10, 20}), a}), Yields(I32({2}, {12, 24})));
  EXPECT_THAT(RunOp("ADD_N", {F32({1}, {5})}), Yields(F32({1}, {5})));
  EXPECT_THAT(RunOp("ADD_N", {a, I32({}, {1})}), FailsWith("has shape []; expected [2]"));
}

TEST(Unary, ComputesEachFunctionOfFloats) {
  const Row rows[] = {
      {"ABS", {1.5, 0.25, 9}},
      {"NEG", {1.5, -0.25, -9}},
      {"SIGN", {-1, 1, 1}},
      {"SQUARE", {2.25, 0.0625, 81}},
      {"SQRT", {NAN, 0.5, 3}},
      {"RSQRT", {NAN, 2, 0.333333}},
      {"EXP", {0.223130, 1.284025, 8103.084}},
      {"LOG", {NAN, -1.386294, 2.197225}},
      {"SIN", {-0.997495, 0.247404, 0.412118}},
      {"COS", {0.070737, 0.968912, -0.911130}},
      {"FLOOR", {-2, 0, 9}},
      {"CEIL", {-1, 1, 9}},
      {"ROUND", {-2, 0, 9}},
      {"RELU", {0, 0.25, 9}},
      {"RELU6", {0, 0.25, 6}},
      {"RELU_N1_TO_1", {-1, 0.25, 1}},
      {"RELU_0_TO_1", {0, 0.25, 1}},
      {"LEAKY_RELU", {-0.75, 0.25, 9}, {{"alpha", 0.5}}},
      {"ELU", {-0.776870, 0.25, 9}},
      {"GELU", {-0.100211, 0.149677, 9}},
      {"GELU", {-0.100428, 0.149675, 9}, {{"approximate", 1}}},
      {"HARD_SWISH", {-0.375, 0.135417, 9}},
      {"LOGISTIC", {0.182426, 0.562177, 0.999877}},
      {"TANH", {-0.905148, 0.244919, 1}},
  };
  for (const auto& [op, results, options] : rows) {
    EXPECT_THAT(RunOp(op, {F32({3}, {-1.5, 0.25, 9})}, options),
                Yields(F32({3}, results), op == "EXP" ? 2e-3 : 2e-6))
        << op;
  }
}

TEST(Unary, TakesOtherTypes) {
  EXPECT_THAT(RunOp("ABS", {I32({2}, {-3, INT32_MIN})}), Yields(I32({2}, {3, INT32_MIN})));
  EXPECT_THAT(RunOp("NEG", {I64({2}, {-3, 4})}), Yields(I64({2}, {3, -4})));
  EXPECT_THAT(RunOp("SIGN", {Numbers(kFloat64, {2}, {-1e300, 0})}),
              Yields(Numbers(kFloat64, {2}, {-1, 0})));
  EXPECT_THAT(RunOp("FLOOR", {Numbers(kFloat16, {}, {2.5})}), Yields(Numbers(kFloat16, {}, {2})));
  EXPECT_THAT(RunOp("LOGISTIC", {I8({3}, {-128, 2, 127}).Quantized(0.1, 2)}, {},
                    {{kInt8, 1 / 256.0, -128}}),
              Yields(I8({3}, {-128, 0, 127})));
  EXPECT_THAT(RunOp("RELU6", {I16({3}, {-5, 5, 50}).Quantized(0.5)}, {}, {{kInt16, 0.25}}),
              Yields(I16({3}, {0, 10, 24})));
  EXPECT_THAT(RunOp("TANH", {I8({}, {1})}), FailsWith("0 quantization scales; expected 1"));
}

TEST(Unary, DrawsFunctionsOfInt16AsStraightLines) {
  // These are LiteRT's results. The exact ones are 1000, 2718 and 135, and 1000, 2000 and 31623.
  EXPECT_THAT(RunOp("EXP", {I16({3}, {0, 1000, -2000}).Quantized(0.001)}, {}, {{kInt16, 0.001}}),
              Yields(I16({3}, {999, 2717, 135}), 1));
  EXPECT_THAT(RunOp("RSQRT", {I16({3}, {1000, 250, 1}).Quantized(0.001)}, {}, {{kInt16, 0.001}}),
              Yields(I16({3}, {1000, 2001, 25679}), 1));
}

TEST(Unary, TakesComplexNumbersApart) {
  const Array z = Numbers(kComplex64, {2}, {3, -4, 0, 1});
  EXPECT_THAT(RunOp("REAL", {z}, {}, {kFloat32}), Yields(F32({2}, {3, 0})));
  EXPECT_THAT(RunOp("IMAG", {z}, {}, {kFloat32}), Yields(F32({2}, {-4, 1})));
  EXPECT_THAT(RunOp("COMPLEX_ABS", {z}, {}, {kFloat32}), Yields(F32({2}, {5, 1})));
  EXPECT_THAT(RunOp("REAL", {z}, {}, {kFloat64}),
              FailsWith("the output is float64; expected float32"));
}

TEST(Cast, TruncatesSaturatesAndWraps) {
  const auto cast = [](const Array& in, DType to) { return RunOp("CAST", {in}, {}, {to}); };
  EXPECT_THAT(cast(F32({4}, {-1.9, 3e9, -3e9, NAN}), kInt32),
              Yields(I32({4}, {-1, INT32_MAX, INT32_MIN, INT32_MAX})));
  EXPECT_THAT(cast(I32({2}, {257, -1}), kUint8), Yields(U8({2}, {1, 255})));
  EXPECT_THAT(cast(F32({3}, {0, 0.1, -2}), kBool), Yields(Bools({3}, {0, 1, 1})));
  EXPECT_THAT(cast(Bools({2}, {0, 1}), kFloat16), Yields(Numbers(kFloat16, {2}, {0, 1})));
  EXPECT_THAT(cast(I64({1}, {7}), kComplex64), Yields(Numbers(kComplex64, {1}, {7, 0})));
  EXPECT_THAT(cast(Numbers(kComplex64, {1}, {7, 1}), kInt16), Yields(I16({1}, {7})));
  EXPECT_THAT(cast(F32({3}, {-9, 2.5, 9}), kInt4), Yields(Numbers(kInt4, {3}, {-8, 2, 7})));
  EXPECT_THAT(cast(Numbers(kInt2, {5}, {-2, -1, 0, 1, -2}), kFloat32),
              Yields(F32({5}, {-2, -1, 0, 1, -2})));
}

TEST(Quantize, ChangesScalesAndTypes) {
  const auto quantize = [](const Array& in, const Typed& to) {
    return RunOp("QUANTIZE", {in}, {}, {to});
  };
  EXPECT_THAT(quantize(F32({3}, {-1, 0.25, 99}), {kInt8, 0.5, 3}), Yields(I8({3}, {1, 4, 127})));
  EXPECT_THAT(quantize(F32({3}, {-9, 0.25, 99}), {kInt4, 0.5, 3}),
              Yields(Numbers(kInt4, {3}, {-8, 4, 7})));
  EXPECT_THAT(quantize(U8({2}, {0, 200}).Quantized(1, 128), {kInt8, 1}),
              Yields(I8({2}, {-128, 72})));
  EXPECT_THAT(quantize(I8({2}, {-7, 100}).Quantized(1), {kUint8, 2, 10}), Yields(U8({2}, {6, 60})));
  EXPECT_THAT(quantize(I16({1}, {32767}).Quantized(1), {kInt32, 1.0 / 1024, 1}),
              Yields(I32({1}, {33553409})));
  EXPECT_THAT(quantize(F32({}, {1}), kInt8), FailsWith("no quantization scale"));
  EXPECT_THAT(quantize(F32({}, {1}), {kInt8, 0}), FailsWith("scale 0"));

  Typed by_column(kInt8);
  by_column.quantization = {.scales = {1, 0.5}, .zero_points = {0, 1}, .axis = 1};
  EXPECT_THAT(quantize(F32({2, 2}, {1, 2, 3, 4}), by_column), Yields(I8({2, 2}, {1, 5, 3, 9})));
  EXPECT_THAT(quantize(F32({2}, {1, 2}), by_column), FailsWith("2 scales along axis 1"));
}

TEST(Dequantize, TakesEveryKindOfScale) {
  const auto dequantize = [](const Array& in) {
    return RunOp("DEQUANTIZE", {Const(in)}, {}, {kFloat32});
  };
  EXPECT_THAT(dequantize(U8({2}, {0, 255}).Quantized(0.5, 1)), Yields(F32({2}, {-0.5, 127})));
  EXPECT_THAT(dequantize(Numbers(kFloat16, {1}, {-1.5})), Yields(F32({1}, {-1.5})));
  EXPECT_THAT(dequantize(Numbers(kInt4, {2, 3}, {1, 2, 3, -1, -2, -8}).PerChannel({1, 10}, 0)),
              Yields(F32({2, 3}, {1, 2, 3, -10, -20, -80})));

  Array blocks = Numbers(kInt4, {1, 4}, {1, 2, 3, 4});
  blocks.quantization.block_size = 2;
  blocks.quantization.block_scales = std::make_shared<Tensor>(
      Tensor{.type = kFloat16, .shape = {1, 2}, .data = Numbers(kFloat16, {2}, {0.5, 4}).data});
  EXPECT_THAT(dequantize(blocks), Yields(F32({1, 4}, {0.5, 1, 12, 16})));
}

TEST(FakeQuant, SnapsToARangeThatHoldsZero) {
  const Array in = F32({4}, {-5, 0.4, 0.6, 5});
  EXPECT_THAT(RunOp("FAKE_QUANT", {in}, {{"min", -0.9}, {"max", 2.1}, {"bits", 2}}),
              Yields(F32({4}, {-1, 0, 1, 2}), 1e-6));
  EXPECT_THAT(RunOp("FAKE_QUANT", {in}, {{"min", 1.0}, {"max", 1.0}, {"bits", 8}}),
              FailsWith("the range is 1 to 1"));
  EXPECT_THAT(RunOp("FAKE_QUANT", {in}, {{"max", 1.0}, {"bits", 40}}), FailsWith("40 bits"));
}

TEST(Bucketize, CountsTheBoundariesReached) {
  const Array in = I64({4}, {-5, 0, 9, 10});
  EXPECT_THAT(RunOp("BUCKETIZE", {in}, {Option::Floats("boundaries", {0, 10})}, {kInt32}),
              Yields(I32({4}, {0, 1, 1, 2})));
  EXPECT_THAT(RunOp("BUCKETIZE", {in}, {Option::Floats("boundaries", {1, 0})}, {kInt32}),
              FailsWith("rising order"));
}

}  // namespace
}  // namespace tflserve::testing
