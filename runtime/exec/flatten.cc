#include "runtime/exec/flatten.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/exec/emitter.h"
#include "runtime/format/sparse.h"
#include "runtime/graph/bulk.h"
#include "runtime/ops/state.h"
#include "runtime/ops/table.h"

namespace tflserve {
namespace {

using Values = std::vector<int>;

Values Concatenated(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Flattener {
 public:
  Flattener(Compilation& compilation, std::span<const int> state)
      : compilation_(compilation),
        graph_(compilation.graph),
        variables_(compilation.variables),
        state_(state.begin(), state.end()) {}

  StatusOr<std::unique_ptr<const Code>> Flatten(int index, std::span<const int> positions) && {
    const Subgraph& subgraph = graph_.subgraphs[index];
    for (const Variables::Variable& variable : variables_.all) {
      RETURN_IF_ERROR(Spend(Bulk(variable.initial)));
    }
    for (const int input : subgraph.inputs) {
      code_->inputs.push_back(out_.AddValue(subgraph.tensors[input]));
    }
    const Values arguments = code_->inputs;
    for (const Variables::Variable& variable : variables_.all) {
      current_.push_back(out_.AddValue(variable.initial));
    }
    for (const int variable : state_) {
      current_[variable] = out_.AddValueLike(current_[variable]);
      code_->inputs.push_back(current_[variable]);
    }

    ASSIGN_OR_RETURN(const Values results, Call(index, arguments));
    for (const int position : positions) code_->outputs.push_back(results[position]);
    RETURN_IF_ERROR(SpendOnCopies(code_->outputs));
    code_->outputs = Concatenated(code_->outputs, CurrentState());
    for (const int output : code_->outputs) out_.Use(output);
    ReleaseAbsorbed();
    return std::move(code_);
  }

 private:
  // One call of a subgraph: the value that each of its tensors has.
  struct Frame {
    int index;
    const Subgraph& subgraph;
    Values values;
  };

  DType TypeOf(int value) const { return out_.tensor(value).type; }

  Status Spend(size_t operands) {
    compilation_.operands += static_cast<int64_t>(operands);
    if (compilation_.operands <= compilation_.max_operands) return OkStatus();
    return Unsupported("with its subgraphs inlined, the model has over {} operands, the limit",
                       compilation_.max_operands);
  }

  Status SpendOnCopies(const Values& values) {
    size_t operands = 0;
    for (const int value : values) operands += Bulk(out_.tensor(value));
    return Spend(operands);
  }

  StatusOr<int> ValueOf(Frame& frame, int index) {
    if (index == kAbsent) return kAbsent;
    const Tensor& tensor = frame.subgraph.tensors[index];
    if (tensor.variable) return current_[variables_.At(frame.index, index)];
    if (frame.values[index] != kAbsent) return frame.values[index];

    Tensor constant = tensor;
    if (tensor.sparsity != nullptr) {
      WeightStore& store = compilation_.expanded;
      const std::string form = fmt::format("{} {}", frame.index, index);
      ASSIGN_OR_RETURN(
          const auto dense, store.Derive<Bytes>(tensor.data, form, [&]() -> StatusOr<Bytes> {
            RETURN_IF_ERROR(store.Reserve(ByteSize(tensor.type, tensor.shape.Count())));
            return Densify(tensor);
          }));
      constant.data = *dense;
      constant.sparsity = nullptr;
    }
    return frame.values[index] = out_.AddValue(std::move(constant));
  }

  StatusOr<Values> ValuesOf(Frame& frame, const std::vector<int>& indices) {
    Values values;
    for (const int index : indices) {
      ASSIGN_OR_RETURN(values.emplace_back(), ValueOf(frame, index));
    }
    return values;
  }

  // Makes `values` those of the frame's tensors at `indices`.
  Status Bind(Frame& frame, const std::vector<int>& indices, const Values& values,
              std::string_view kind) {
    if (indices.size() != values.size()) {
      return Invalid("there are {} values for {} {}s", values.size(), indices.size(), kind);
    }
    for (size_t k = 0; k < values.size(); ++k) {
      const DType expected = frame.subgraph.tensors[indices[k]].type;
      if (TypeOf(values[k]) != expected) {
        return Invalid("{} {} is {}, but its value is {}", kind, k, expected, TypeOf(values[k]));
      }
      frame.values[indices[k]] = values[k];
    }
    return OkStatus();
  }

  StatusOr<Values> Call(int index, const Values& arguments) {
    const Subgraph& subgraph = graph_.subgraphs[index];
    RETURN_IF_ERROR(Spend(Bulk(subgraph) + subgraph.outputs.size()));
    Frame frame{index, subgraph, Values(subgraph.tensors.size(), kAbsent)};
    RETURN_IF_ERROR(Within(fmt::format("subgraph {}", index),
                           Bind(frame, subgraph.inputs, arguments, "input")));
    for (int k = 0; k < std::ssize(subgraph.nodes); ++k) {
      const std::string place = Describe(graph_, index, k);
      RETURN_IF_ERROR(Within(place, EmitNode(frame, subgraph.nodes[k], place)));
    }
    return ValuesOf(frame, subgraph.outputs);
  }

  Status EmitNode(Frame& frame, const Node& node, const std::string& place) {
    RETURN_IF_ERROR(Spend(node.inputs.size() + node.subgraphs.size()));
    ASSIGN_OR_RETURN(const Values inputs, ValuesOf(frame, node.inputs));
    const OpDef& def = *FindOp(node);
    StatusOr<Values> outputs = Values();
    if (TakesResource(def)) {
      outputs = EmitAccess(frame, node, inputs, place);
    } else if (def.prepare != nullptr) {
      outputs = EmitOperator(frame, node, inputs, place);
    } else if (node.op == "VAR_HANDLE" || node.op == "HASHTABLE") {
      outputs = Values{out_.AddValue({.type = DType::kResource})};
      handles_[outputs->front()] = variables_.At(frame.index, node.outputs[0]);
    } else if (node.subgraphs.empty()) {
      return Invalid("its options, which name its subgraphs, are missing");
    } else if (node.op == "WHILE") {
      outputs = EmitWhile(node, inputs, place);
    } else if (node.op == "STABLEHLO_COMPOSITE") {
      outputs = Call(node.subgraphs[0], inputs);
    } else if (node.op != "CALL_ONCE") {  // Which has run at load.
      outputs = EmitChoice(node, inputs, place);
    }
    RETURN_IF_ERROR(outputs.status());
    return Bind(frame, node.outputs, *outputs, "output");
  }

  StatusOr<Values> EmitOperator(Frame& frame, const Node& node, Values inputs,
                                const std::string& place, Values outputs = {}) {
    const OpDef& def = *FindOp(node);
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (inputs[k] == kAbsent) continue;
      if (TypeOf(inputs[k]) == DType::kResource) {
        return Unsupported("input {} is a resource handle", k);
      }
      if (!def.input_slot(k).updated) continue;
      const Tensor& declared = frame.subgraph.tensors[node.inputs[k]];
      inputs[k] = out_.Move(inputs[k], place);
      code_->values[inputs[k]].tensor.shape = declared.shape;
      code_->values[inputs[k]].tensor.ranked = declared.ranked;
      if (declared.variable) current_[variables_.At(frame.index, node.inputs[k])] = inputs[k];
    }
    for (const int output : node.outputs) {
      outputs.push_back(out_.AddValue(frame.subgraph.tensors[output]));
    }

    auto kept = std::make_shared<Node>(node);
    Instruction& instruction = out_.Compute(def, kept, std::move(inputs), outputs, place);
    NodeSetup setup(instruction.info(), graph_, frame.subgraph, compilation_.weights);
    if (def.create != nullptr) {
      ASSIGN_OR_RETURN(instruction.fixed, def.create(setup));
    }
    for (int k = 0; k < setup.input_count(); ++k) {
      if (setup.absorbed(k)) {
        instruction.absorbed_bytes += static_cast<int64_t>(setup.input(k).data.size());
        absorbed_.emplace(code_->instructions.size() - 1, k);
      }
    }
    kept->parts = nullptr;
    return outputs;
  }

  StatusOr<Values> EmitAccess(Frame& frame, const Node& node, Values inputs,
                              const std::string& place) {
    const auto handle = handles_.find(inputs[0]);
    if (handle == handles_.end()) return Unsupported("its handle is only known at run time");
    int& current = current_[handle->second];
    inputs[0] = current;

    const DType type = AccessedType(frame.subgraph, node);
    if (type != TypeOf(current)) {
      return Invalid("the resource is used as {} and as {}", type, TypeOf(current));
    }

    if (node.op == "ASSIGN_VARIABLE") {
      current = inputs[1];
      return Values();
    }
    if (node.op == "HASHTABLE_IMPORT") {
      current = out_.AddValueLike(current);
      RETURN_IF_ERROR(EmitOperator(frame, node, inputs, place, {current}).status());
      return Values();
    }
    // Weights that are kept in a variable can then be packed like any others.
    if (Tensor value = out_.tensor(current);
        node.op == "READ_VARIABLE" && value.constant() && !IsUnassigned(value.shape)) {
      const Quantization& declared = frame.subgraph.tensors[node.outputs[0]].quantization;
      if (declared.scales.size() <= 1) {
        value.quantization = declared;
        return Values{out_.AddValue(std::move(value))};
      }
    }
    return EmitOperator(frame, node, inputs, place);
  }

  Values CurrentState() const {
    Values values;
    for (const int variable : state_) values.push_back(current_[variable]);
    return values;
  }

  bool MayWriteState(const Node& node) const {
    return std::ranges::any_of(node.subgraphs,
                               [&](int callee) { return variables_.writes[callee]; });
  }

  // The values at `slots` of `list`, and then those of the state if `with_state`.
  StatusOr<Values> Carried(const Values& list, const std::vector<size_t>& slots, bool with_state) {
    Values carried;
    for (const size_t slot : slots) carried.push_back(list[slot]);
    if (with_state) carried = Concatenated(carried, CurrentState());
    RETURN_IF_ERROR(SpendOnCopies(carried));
    return carried;
  }

  // The reverse of Carried.
  void Resume(const Values& carried, const std::vector<size_t>& slots, Values& list) {
    for (size_t k = 0; k < carried.size(); ++k) {
      (k < slots.size() ? list[slots[k]] : current_[state_[k - slots.size()]]) = carried[k];
    }
  }

  Values AddValuesLike(Values values) {
    for (int& value : values) value = out_.AddValueLike(value);
    return values;
  }

  // Two paths meet with the same types, and with the same handles.
  Status CheckAlike(const Values& found, const Values& expected, int subgraph) const {
    if (found.size() != expected.size()) {
      return Invalid("subgraph {} has {} outputs; expected {}", subgraph, found.size(),
                     expected.size());
    }
    for (size_t k = 0; k < found.size(); ++k) {
      if (TypeOf(found[k]) != TypeOf(expected[k])) {
        return Invalid("output {} of subgraph {} is {}; expected {}", k, subgraph, TypeOf(found[k]),
                       TypeOf(expected[k]));
      }
      if (TypeOf(found[k]) == DType::kResource && found[k] != expected[k]) {
        return Unsupported("output {} of subgraph {} is a handle that changes at run time", k,
                           subgraph);
      }
    }
    return OkStatus();
  }

  StatusOr<Values> EmitWhile(const Node& node, Values values, const std::string& place) {
    const Subgraph& body = graph_.subgraphs[node.subgraphs[1]];
    if (body.inputs.size() != values.size() || body.outputs.size() != values.size()) {
      return Invalid("it has {} loop variables, but its body takes {} and gives {}", values.size(),
                     body.inputs.size(), body.outputs.size());
    }
    // What the body passes through is not state at all: the loop reads the value from outside.
    std::vector<size_t> slots;
    for (size_t k = 0; k < values.size(); ++k) {
      if (body.inputs[k] != body.outputs[k] && TypeOf(values[k]) != DType::kResource) {
        slots.push_back(k);
      }
    }
    const bool with_state = MayWriteState(node);
    ASSIGN_OR_RETURN(const Values initial, Carried(values, slots, with_state));
    const Values state = AddValuesLike(initial);
    out_.Handover(initial, state, place);
    out_.BeginLoop(state);
    Resume(state, slots, values);

    ASSIGN_OR_RETURN(const Values verdict, Call(node.subgraphs[0], values));
    if (verdict.size() != 1 || TypeOf(verdict[0]) != DType::kBool) {
      return Invalid("its condition, subgraph {}, must give one bool", node.subgraphs[0]);
    }
    ASSIGN_OR_RETURN(const Values live, Carried(values, slots, with_state));
    const int exit = out_.Branch(verdict[0], 1, place, live);

    out_.BeginConditional();
    ASSIGN_OR_RETURN(const Values next, Call(node.subgraphs[1], values));
    RETURN_IF_ERROR(CheckAlike(next, values, node.subgraphs[1]));
    ASSIGN_OR_RETURN(const Values carried, Carried(next, slots, with_state));
    out_.Handover(carried, state, place);
    out_.EndConditional();
    Resume(out_.EndLoop(exit, live), slots, values);
    return values;
  }

  // IF and CASE. The last branch takes every selector that no other matches.
  StatusOr<Values> EmitChoice(const Node& node, const Values& inputs, const std::string& place) {
    const Values arguments(inputs.begin() + 1, inputs.end());
    const Values before = CurrentState();
    const bool with_state = MayWriteState(node);
    Values results;
    Values merged;
    std::vector<size_t> slots;
    std::vector<int> ends;
    for (int k = 0; k < std::ssize(node.subgraphs); ++k) {
      const bool last = k + 1 == std::ssize(node.subgraphs);
      const int skip = last ? 0 : out_.Branch(inputs[0], node.op == "IF" ? 1 : k, place);
      out_.BeginConditional();
      RETURN_IF_ERROR(Spend(before.size()));
      Resume(before, {}, results);
      ASSIGN_OR_RETURN(const Values given, Call(node.subgraphs[k], arguments));
      if (k == 0) {
        results = given;
        for (size_t slot = 0; slot < given.size(); ++slot) {
          if (TypeOf(given[slot]) != DType::kResource) slots.push_back(slot);
        }
      }
      RETURN_IF_ERROR(CheckAlike(given, results, node.subgraphs[k]));
      ASSIGN_OR_RETURN(const Values carried, Carried(given, slots, with_state));
      if (k == 0) merged = AddValuesLike(carried);
      out_.Handover(carried, merged, place);
      out_.EndConditional();
      ends.push_back(out_.Jump());
      if (!last) out_.Land(skip);
    }
    for (const int end : ends) out_.Land(end);
    Resume(merged, slots, results);
    return results;
  }

  // Drops the bytes of each constant that nothing reads any more.
  void ReleaseAbsorbed() {
    std::vector<bool> read(code_->values.size());
    for (const int output : code_->outputs) read[output] = true;
    for (size_t position = 0; position < code_->instructions.size(); ++position) {
      const Values& inputs = code_->instructions[position].inputs;
      for (int k = 0; k < std::ssize(inputs); ++k) {
        if (inputs[k] != kAbsent && !absorbed_.contains({position, k})) read[inputs[k]] = true;
      }
    }
    const Bytes nothing = Bytes::Copy(nullptr, 0);
    for (size_t value = 0; value < read.size(); ++value) {
      Tensor& tensor = code_->values[value].tensor;
      if (tensor.constant() && !read[value]) tensor.data = nothing;
    }
  }

  Compilation& compilation_;
  const Graph& graph_;
  const Variables& variables_;
  const std::vector<int> state_;
  std::unique_ptr<Code> code_ = std::make_unique<Code>();
  Emitter out_{*code_};
  Values current_;                             // The value of each variable at this point.
  std::map<int, int> handles_;                 // The variable that each handle names.
  std::set<std::pair<size_t, int>> absorbed_;  // Instruction and input.
};

}  // namespace

int64_t OperandLimit(const Graph& graph) {
  int64_t own = 0;
  for (const Subgraph& subgraph : graph.subgraphs) own += Bulk(subgraph);
  return std::clamp<int64_t>(32 * own, 250'000, 2'000'000);
}

StatusOr<std::unique_ptr<const Code>> Flatten(Compilation& compilation, int subgraph,
                                              std::span<const int> output_positions,
                                              std::span<const int> state) {
  return Flattener(compilation, state).Flatten(subgraph, output_positions);
}

}  // namespace tflserve
