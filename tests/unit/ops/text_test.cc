// Features of text.
#include <string>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

Outcome Grams(std::string_view text, int size, int max_skip, int include_shorter) {
  return RunOp(
      "SKIP_GRAM", {Strings({1}, {text})},
      {{"ngram_size", size}, {"max_skip", max_skip}, {"include_shorter", include_shorter}});
}

TEST(SkipGram, ListsGramsWithSkips) {
  EXPECT_THAT(Grams("a b  c\td", 2, 1, 0),
              Yields(Strings({5}, {"a b", "a c", "b c", "b d", "c d"})));
  EXPECT_THAT(Grams("a b c ", 2, 0, 1), Yields(Strings({5}, {"a b", "a", "b c", "b", "c"})));
  EXPECT_THAT(Grams("a", 2, 0, 1), Yields(Strings({0}, {})));
  EXPECT_THAT(Grams("a", 0, 0, 1), FailsWith("the n-gram size is 0"));
}

TEST(SkipGram, DoesNotTryWhatCannotBeCompleted) {
  std::string sentence = "w";
  for (int words = 1; words < 60; ++words) sentence += " w";
  EXPECT_THAT(Grams(sentence, 60, 60, 0), Yields(Strings({1}, {sentence})));
}

TEST(SkipGram, RefusesASentenceOfTooManyWords) {
  std::string sentence = "w";
  for (int words = 0; words < 1 << 20; ++words) sentence += " w";
  EXPECT_THAT(Grams(sentence, 1, 0, 0), FailsWith("more than 1048576 words"));
}

TEST(LshProjection, GivesWhatLiteRtGives) {
  const Array seeds = F32({3, 2}, {0.123, 0.456, -0.321, 1.234, 5.678, -4.321});
  const Array rows = I32({5}, {12345, 54321, 67890, 9876, -12345678});
  EXPECT_THAT(
      RunOp("LSH_PROJECTION", {seeds, rows, F32({5}, {1, 1, 1, 1, 1})}, {{"kind", 2}}, {kInt32}),
      Yields(I32({6}, {0, 0, 0, 1, 0, 0})));
  EXPECT_THAT(RunOp("LSH_PROJECTION", {seeds, rows}, {{"kind", 1}}, {kInt32}),
              Yields(I32({3}, {0, 5, 8})));
  EXPECT_THAT(RunOp("LSH_PROJECTION", {seeds, rows}, {}, {kInt32}), FailsWith("1 (sparse) or 2"));
  EXPECT_THAT(
      RunOp("LSH_PROJECTION", {seeds, I32({kMaxDimension, 0}, {})}, {{"kind", 1}}, {kInt32}),
      FailsWith("expected rows that are not empty"));
}

}  // namespace
}  // namespace tflserve::testing
