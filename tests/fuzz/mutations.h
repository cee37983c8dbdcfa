// Random changes to a graph. They favour the values at which code goes wrong, and mostly keep
// related sizes and types in step. The result need not be valid.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "runtime/graph/graph.h"

namespace tflserve::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  // From 0 up to, not including, `count`, which must be above 0.
  int Below(size_t count) { return static_cast<int>((engine_() >> 4) % count); }
  bool OneIn(int count) { return Below(count) == 0; }
  // `items` must not be empty.
  template <typename Items>
  auto& From(Items& items) {
    return items[Below(std::size(items))];
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  int64_t Integer();
  float Real();
  int64_t Dimension();

 private:
  std::minstd_rand engine_;
};

// Shapes, types, quantization, values, and whether a value is known at load.
void MutateTensors(Graph& graph, Dice& dice);
// Operators, their options and wiring, and control flow around them.
void MutateNodes(Graph& graph, Dice& dice);
// Feeds outputs of `graph` to inputs of `tail`, whose outputs become the graph's.
void AppendGraph(Graph& graph, const Graph& tail, Dice& dice);

// A constant of small values. Of a type that has no constants, it has no data.
Tensor RandomConstant(DType type, const Shape& shape, Dice& dice);

}  // namespace tflserve::fuzz
