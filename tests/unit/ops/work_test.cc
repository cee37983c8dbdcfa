// Operators whose time can outgrow their tensors are held to the limit on one step's work.
#include <string>

#include "runtime/exec/instance.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

// How a model with no inputs ends, where a step may take about a millisecond.
std::string FailureOf(const GraphBuilder& g) {
  Instance instance(g.Load(/*rewrite=*/false).value(), {.max_step_work = int64_t{1} << 27});
  Instance* const instances[] = {&instance};
  if (const Status begun = instance.Begin(0, {}); !begun.ok()) return std::string(Message(begun));
  while (!instance.done()) Advance(instances, Clock::time_point::max());
  return std::string(Message(instance.status()));
}

int Filled(GraphBuilder& g, const std::vector<double>& shape, const Array& value) {
  return g.Op("FILL", {g.Constant(I32({std::ssize(shape)}, shape)), g.Constant(value)}, {},
              {value.type})[0];
}

TEST(Work, OfAddNCountsEachAddend) {
  const auto add = [](int addends) {
    GraphBuilder g;
    g.Output(g.Op("ADD_N", std::vector<int>(addends, Filled(g, {100000}, F32({}, {1})))));
    return FailureOf(g);
  };
  EXPECT_EQ(add(10), "");
  EXPECT_THAT(add(1000), HasSubstr("operations at a stretch"));
}

TEST(Work, OfAddingListsCountsEachList) {
  const auto add = [](int lists) {
    GraphBuilder g;
    const int list =
        g.Op("TensorListFromTensor",
             {Filled(g, {10, 1000}, F32({}, {1})), g.Constant(I32({}, {-1}))}, {}, {kVariant})[0];
    const int sum = g.Op("VariantAddN", std::vector<int>(lists, list));
    g.Output(g.Op("TensorListLength", {sum}, {}, {kInt32})[0]);
    return FailureOf(g);
  };
  EXPECT_EQ(add(10), "");
  EXPECT_THAT(add(1000), HasSubstr("operations at a stretch"));
}

TEST(Work, OfComparingStringsCountsTheirLengths) {
  const auto compare = [](size_t length) {
    GraphBuilder g;
    const Array text = Strings({}, {std::string(length, 'a')});
    g.Output(g.Op("EQUAL", {Filled(g, {100, 1}, text), Filled(g, {100}, text)}, {}, {kBool})[0]);
    return FailureOf(g);
  };
  EXPECT_EQ(compare(10), "");
  EXPECT_THAT(compare(10000), HasSubstr("operations at a stretch"));
}

}  // namespace
}  // namespace tflserve::testing
