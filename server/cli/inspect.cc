#include "runtime/tools/inspect.h"

#include "runtime/format/reader.h"
#include "server/cli/command.h"
#include "server/codec/json_writer.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

struct Arguments {
  std::string model;
  std::string signature;
  std::vector<std::string> shapes;
  bool json = false;
  std::string svg;
};

class InspectionJson {
 public:
  std::string Write(const Inspection& inspection) && {
    json_.Object([&] {
      json_.Key("description").String(inspection.description);
      List("signatures", inspection.signatures);
      json_.Key("stateful").Bool(inspection.stateful);
      List("operators", inspection.census.operators);
      List("passes", inspection.census.passes);
      json_.Key("stored_weight_bytes").Signed(inspection.stored_weight_bytes);
      json_.Key("weight_bytes").Signed(inspection.weight_bytes);
      json_.Key("arena").Object([&] {
        if (inspection.arena.ok()) {
          Members(*inspection.arena);
        } else {
          json_.Key("error").String(Message(inspection.arena.status()));
        }
      });
    });
    return json_.Take();
  }

 private:
  template <typename Range>
  void List(std::string_view key, const Range& items) {
    json_.Key(key).Array([&] {
      for (const auto& item : items) Value(item);
    });
  }

  void Value(int64_t number) { json_.Signed(number); }
  void Value(float number) { json_.Real(number); }
  void Value(const Shape& shape) {
    json_.Array([&] {
      for (const int64_t dim : shape) Value(dim);
    });
  }
  template <typename T>
  void Value(const T& item) {
    json_.Object([&] { Members(item); });
  }

  void Members(const Signature& signature) {
    json_.Key("key").String(signature.key);
    List("inputs", signature.inputs);
    List("outputs", signature.outputs);
  }

  void Members(const TensorSpec& spec) {
    json_.Key("name").String(spec.name);
    json_.Key("type").String(ToString(spec.type));
    if (spec.ranked) List("shape", spec.shape);
    if (spec.quantization.scales.empty()) return;
    List("scales", spec.quantization.scales);
    List("zero_points", spec.quantization.zero_points);
    json_.Key("quantized_axis").Signed(spec.quantization.axis);
  }

  void Members(const Census::Count& count) {
    json_.Key("name").String(count.op);
    json_.Key("before").Signed(count.before);
    json_.Key("after").Signed(count.after);
  }

  void Members(const PassReport& pass) {
    json_.Key("name").String(pass.name);
    json_.Key("nodes_removed").Signed(pass.nodes_removed);
  }

  void Members(const ArenaReport& arena) {
    json_.Key("signature").String(arena.signature);
    List("input_shapes", arena.input_shapes);
    json_.Key("bytes").Signed(arena.bytes);
    json_.Key("lower_bound").Signed(arena.lower_bound);
    json_.Key("steps").Signed(arena.steps);
    json_.Key("dynamic_steps").Signed(arena.dynamic_steps);
    List("blocks", arena.blocks);
  }

  void Members(const ArenaBlock& block) {
    json_.Key("role").String(ToString(block.role));
    json_.Key("name").String(block.name);
    json_.Key("offset").Signed(block.offset);
    json_.Key("size").Signed(block.size);
    json_.Key("first_step").Signed(block.first);
    json_.Key("last_step").Signed(block.last);
  }

  JsonWriter json_;
};

StatusOr<Inspection> InspectFile(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Graph graph, ReadModel(arguments.model));
  return Inspect(std::move(graph), arguments.signature, arguments.shapes);
}

Status PrintInspection(const Arguments& arguments) {
  const StatusOr<Inspection> found = InspectFile(arguments);
  RETURN_IF_ERROR(Within(Quoted(arguments.model), found.status()));
  if (!arguments.svg.empty()) {
    RETURN_IF_ERROR(found->arena.status());
    RETURN_IF_ERROR(
        Within(Quoted(arguments.svg), ReplaceFile(arguments.svg, DrawArena(*found->arena))));
  }
  fmt::print("{}",
             arguments.json ? InspectionJson().Write(*found) + "\n" : FormatInspection(*found));
  return OkStatus();
}

}  // namespace

Command InspectCommand() {
  const auto arguments = std::make_shared<Arguments>();
  Arguments& a = *arguments;
  return {
      .name = "inspect",
      .summary = "Describe a model's signatures, operators and memory",
      .flags = {{"MODEL", &a.model, "A .tflite file", true},
                {"--signature", &a.signature, "The signature whose arena is shown"},
                ShapeFlag(a.shapes),
                {"--json", &a.json, "Print JSON"},
                {"--svg", &a.svg, "Write a picture of the arena to this file"}},
      .run = [arguments] { return PrintInspection(*arguments); },
  };
}

}  // namespace tflserve::server
