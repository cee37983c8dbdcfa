// Describing a model: its interface, its operators and its memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/exec/signature.h"
#include "runtime/tools/census.h"

namespace tflserve {

// A range of the arena, in use from one step to another, both included.
struct ArenaBlock {
  enum class Role : uint8_t { kInput, kTensor, kScratch };

  Role role = Role::kTensor;
  std::string name;  // Of the first tensor that it holds.
  int64_t offset = 0;
  int64_t size = 0;
  int first = 0;
  int last = 0;
};
std::string_view ToString(ArenaBlock::Role role);

// The plan of one signature for one set of input shapes.
struct ArenaReport {
  std::string signature;
  std::vector<Shape> input_shapes;
  int steps = 0;
  // Those whose shapes are only known as they run. Their tensors are not in `blocks`.
  int dynamic_steps = 0;
  int64_t bytes = 0;
  int64_t lower_bound = 0;  // The most that is in use at one step.
  std::vector<ArenaBlock> blocks;
};

struct Inspection {
  std::string description;
  std::vector<Signature> signatures;
  bool stateful = false;
  Census census;
  int64_t stored_weight_bytes = 0;  // The file's constants.
  int64_t weight_bytes = 0;         // Once they are expanded and packed.
  // An error if the model cannot be planned for these shapes.
  StatusOr<ArenaReport> arena;
};

// `signature` and `shapes` are as FindSignature and ChooseShapes take them.
StatusOr<Inspection> Inspect(Graph graph, std::string_view signature,
                             std::span<const std::string> shapes);

std::string FormatInspection(const Inspection& inspection);

// An SVG picture of the arena, with offsets going up and steps going right.
std::string DrawArena(const ArenaReport& arena);

}  // namespace tflserve
