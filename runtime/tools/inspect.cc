#include "runtime/tools/inspect.h"

#include <algorithm>

#include "runtime/exec/plan.h"
#include "runtime/load.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/tools/inputs.h"
#include "runtime/tools/table.h"

namespace tflserve {
namespace {

std::vector<ArenaBlock> BlocksOf(const Plan& plan) {
  // Pieces count in instructions, of which views and shape arithmetic have no step.
  std::vector<int> positions;
  for (const Step& step : std::span(plan.steps).first(plan.steps.size() - 1)) {
    positions.push_back(static_cast<int>(step.instruction - plan.code->instructions.data()));
  }
  const int last_step = std::max(static_cast<int>(positions.size()) - 1, 0);
  std::vector<ArenaBlock> blocks;
  for (const ArenaPiece& piece : plan.pieces) {
    if (piece.size == 0) continue;
    const auto from = std::ranges::lower_bound(positions, piece.first) - positions.begin();
    const auto to = std::ranges::upper_bound(positions, piece.last) - positions.begin() - 1;
    const int first = std::min(static_cast<int>(from), last_step);
    const bool scratch = piece.value == kAbsent;
    blocks.push_back({.role = scratch           ? ArenaBlock::Role::kScratch
                              : piece.first < 0 ? ArenaBlock::Role::kInput
                                                : ArenaBlock::Role::kTensor,
                      .name = scratch ? "" : plan.code->values[piece.value].tensor.name,
                      .offset = piece.offset,
                      .size = piece.size,
                      .first = first,
                      .last = std::max(static_cast<int>(to), first)});
  }
  return blocks;
}

StatusOr<ArenaReport> ReportArena(const Program& program, int index,
                                  const std::vector<Shape>& inputs) {
  std::vector<Shape> shapes = inputs;
  for (const State::Variable& variable : program.initial_state().variables) {
    shapes.push_back(variable.shape);
  }
  bool made = false;
  const auto plan = program.PlanFor(index, shapes, made);
  RETURN_IF_ERROR(Within("there is no plan for these input shapes", plan.status()));
  const std::vector<Step>& steps = (*plan)->steps;
  return ArenaReport{.signature = program.signatures()[index].key,
                     .input_shapes = inputs,
                     .steps = static_cast<int>(steps.size()) - 1,
                     .dynamic_steps = static_cast<int>(
                         std::ranges::count(steps, Step::Kind::kPrepareAndRun, &Step::kind)),
                     .bytes = (*plan)->layout.size,
                     .lower_bound = (*plan)->peak_bytes,
                     .blocks = BlocksOf(**plan)};
}

std::string DescribeQuantization(const Quantization& q) {
  if (q.scales.size() > 1) return fmt::format("{} scales along axis {}", q.scales.size(), q.axis);
  return q.scales.empty() ? "" : fmt::format("scale {}, zero point {}", q.scale(), q.zero_point());
}

std::string FormatSignature(const Signature& signature) {
  std::vector<TableRow> rows;
  for (const std::vector<TensorSpec>* list : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& spec : *list) {
      rows.push_back({list == &signature.inputs ? "input" : "output", Quoted(spec.name),
                      std::string(ToString(spec.type)),
                      spec.ranked ? ToString(spec.shape) : "any shape",
                      DescribeQuantization(spec.quantization)});
    }
  }
  return fmt::format("Signature {}\n{}\n", Quoted(signature.key), FormatTable(rows, "lllll"));
}

std::string FormatArena(const StatusOr<ArenaReport>& arena) {
  if (!arena.ok()) return fmt::format("Arena\n  {}\n", Message(arena.status()));
  std::string text = "Arena of " + Quoted(arena->signature);
  for (const Shape& shape : arena->input_shapes) text += " " + ToString(shape);
  text += "\n" + FormatTable({{"size", FormatBytes(arena->bytes)},
                              {"lower bound", FormatBytes(arena->lower_bound)},
                              {"steps", std::to_string(arena->steps)}},
                             "lr");
  if (arena->dynamic_steps > 0) {
    text +=
        fmt::format("  {} of the steps find their shapes as they run, and take memory besides.\n",
                    arena->dynamic_steps);
  }
  return text;
}

}  // namespace

std::string_view ToString(ArenaBlock::Role role) {
  constexpr std::string_view kNames[] = {"input", "tensor", "scratch"};
  return kNames[static_cast<int>(role)];
}

StatusOr<Inspection> Inspect(Graph graph, std::string_view signature,
                             std::span<const std::string> shapes) {
  Inspection inspection;
  inspection.description = graph.description;
  inspection.stored_weight_bytes = StoredBytes(graph);
  Census& census = inspection.census;
  census.Add(graph, &Census::Count::before);
  RETURN_IF_ERROR(Admit(graph));
  RETURN_IF_ERROR(RunPasses(graph, {.report = &census.passes}));
  census.Add(graph, &Census::Count::after);
  ASSIGN_OR_RETURN(const auto program,
                   Program::Compile(std::move(graph), LoadOptions().max_weight_bytes));
  inspection.signatures.assign(program->signatures().begin(), program->signatures().end());
  inspection.stateful = program->stateful();
  inspection.weight_bytes = program->weight_bytes();
  ASSIGN_OR_RETURN(const int index, FindSignature(*program, signature));
  ASSIGN_OR_RETURN(const auto inputs, ChooseShapes(program->signatures()[index], shapes));
  inspection.arena = ReportArena(*program, index, inputs);
  return inspection;
}

std::string FormatInspection(const Inspection& inspection) {
  std::string text;
  if (!inspection.description.empty()) {
    text += "Description " + Quoted(inspection.description) + "\n\n";
  }
  for (const Signature& signature : inspection.signatures) text += FormatSignature(signature);
  if (inspection.stateful) text += "It has variables, which a sequence keeps between calls.\n\n";
  const std::string weights =
      FormatTable({{"in the file", FormatBytes(inspection.stored_weight_bytes)},
                   {"as served", FormatBytes(inspection.weight_bytes)}},
                  "lr");
  return fmt::format("{}{}\nWeights\n{}\n{}", text, FormatCensus(inspection.census, false), weights,
                     FormatArena(inspection.arena));
}

}  // namespace tflserve
