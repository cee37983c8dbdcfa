// A call whose shapes an instance has seen before takes nothing from the heap.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <new>

#include "runtime/base/arithmetic.h"
#include "runtime/base/crew.h"
#include "runtime/exec/instance.h"
#include "tests/unit/support/graph_builder.h"

namespace {

thread_local int64_t allocations = 0;

}  // namespace

// All other forms of new and delete call these.
void* operator new(size_t size, std::align_val_t alignment) {
  ++allocations;
  const auto unit = static_cast<int64_t>(alignment);
  void* data = std::aligned_alloc(unit, tflserve::RoundUp(std::max<int64_t>(size, 1), unit));
  if (data == nullptr) throw std::bad_alloc();
  return data;
}
void* operator new(size_t size) {
  return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t /*size*/) noexcept { std::free(data); }
void operator delete(void* data, std::align_val_t /*alignment*/) noexcept { std::free(data); }

namespace tflserve::testing {
namespace {

using enum DType;

// How often the heap is used by one call for each of `requests`, all in lockstep.
int64_t CountAllocations(std::deque<Instance>& instances, const std::vector<Array>& requests,
                         Crew& crew) {
  const int64_t before = allocations;
  std::array<Instance*, kMaxLockstep> all{};
  for (size_t k = 0; k < requests.size(); ++k) {
    all[k] = &instances[k];
    EXPECT_TRUE(all[k]->Begin(0, std::array{InputShape{requests[k].shape}}).ok());
    std::ranges::copy(requests[k].data.span(), all[k]->input(0).begin());
  }
  for (std::span running(all.data(), requests.size()); !running.empty();) {
    Advance(running, Clock::time_point::max(), &crew);
    const auto done = std::ranges::remove_if(running, &Instance::done);
    running = running.first(running.size() - done.size());
  }
  for (const Instance& instance : instances) EXPECT_TRUE(instance.status().ok());
  return allocations - before;
}

// The instances swap requests between rounds, so each meets all the shapes.
void ExpectNoneOnceWarm(const GraphBuilder& g, std::vector<Array> requests) {
  const auto program = g.Load().value();
  std::deque<Instance> instances;
  for (size_t k = 0; k < requests.size(); ++k) instances.emplace_back(program);
  Crew crew(2);
  const auto meet_all = [&] {
    int64_t count = 0;
    for (size_t round = 0; round < requests.size(); ++round) {
      std::ranges::rotate(requests, requests.begin() + 1);
      count += CountAllocations(instances, requests, crew);
    }
    return count;
  };
  EXPECT_GT(meet_all(), 0);
  EXPECT_EQ(meet_all(), 0);
}

TEST(WarmCall, OfConvolutions) {
  GraphBuilder g;
  const OptionList same = {{"stride_h", 1}, {"stride_w", 1}, {"padding", Padding::kSame}};
  int x = g.Input(kFloat32, {1, -1, 40, 16});
  x = g.Op("CONV_2D", {x, g.Constant(Random(kFloat32, {32, 3, 3, 16}, 1))}, same);
  x = g.Op("DEPTHWISE_CONV_2D", {x, g.Constant(Random(kFloat32, {1, 3, 3, 32}, 2))}, same);
  x = g.Op("CONV_2D", {x, g.Constant(Random(kFloat32, {8, 1, 1, 32}, 3))}, same);
  g.Output(g.Op("SOFTMAX", {x}, {{"beta", 1.0}}));
  ExpectNoneOnceWarm(g,
                     {Random(kFloat32, {1, 40, 40, 16}, 4), Random(kFloat32, {1, 31, 40, 16}, 5)});
}

TEST(WarmCall, OfProductsInLockstep) {
  GraphBuilder g;
  const int weights = g.Constant(Random(kInt8, {900, 300}, 1).Quantized(0.01F));
  g.Output(g.Op("TANH", {g.Op("FULLY_CONNECTED", {g.Input(kFloat32, {-1, 300}), weights})}));
  ExpectNoneOnceWarm(g, {Random(kFloat32, {1, 300}, 2), Random(kFloat32, {3, 300}, 3),
                         Random(kFloat32, {2, 300}, 4)});
}

TEST(WarmCall, WhoseShapesDependOnValues) {
  GraphBuilder g;
  const int found = g.Op("WHERE", {g.Input(kBool, {4})}, {}, {kInt64})[0];
  g.Output(g.Op("ADD", {found, found}));
  ExpectNoneOnceWarm(g, {Bools({4}, {1, 0, 0, 0}), Bools({4}, {1, 1, 0, 1})});
}

TEST(WarmCall, OfALoopWhoseStateGrows) {
  GraphBuilder g;
  SubgraphBuilder condition = g.AddSubgraph();
  const int size = condition.Op("SHAPE", {condition.Input(kFloat32, {-1})}, {}, {kInt32})[0];
  condition.Output(
      condition.Op("LESS", {size, condition.Constant(I32({1}, {500}))}, {}, {kBool})[0]);
  SubgraphBuilder body = g.AddSubgraph();
  body.Output(body.Op("CONCATENATION", {body.Input(kFloat32, {-1}), body.Constant(F32({1}, {7}))}));
  g.Output(g.While({g.Input(kFloat32, {-1})}, condition, body)[0]);
  ExpectNoneOnceWarm(g, {F32({1}, {1}), F32({3}, {1, 2, 3})});
}

}  // namespace
}  // namespace tflserve::testing
