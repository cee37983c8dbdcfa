#include "runtime/format/reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>
#include <system_error>

#include "runtime/format/archive.h"
#include "runtime/format/container.h"
#include "runtime/format/normalize.h"
#include "runtime/format/option_tables.h"
#include "runtime/format/tensor_reader.h"
#include "runtime/graph/validate.h"

namespace tflserve {
namespace {

using Names = std::vector<GraphSignature::Name>;
using NamedTensors = flatbuffers::Vector<flatbuffers::Offset<file::NamedTensor>>;

Status CheckIndices(const std::vector<int>& indices, int least, size_t tensor_count) {
  for (const int index : indices) {
    if (index < least || index >= static_cast<int64_t>(tensor_count)) {
      return Invalid("tensor {} does not exist; the subgraph has {}", index, tensor_count);
    }
  }
  return OkStatus();
}

Status ReadOperatorCode(Container& container, uint32_t index, Node& node) {
  const auto* codes = container.model().codes();
  if (index >= SizeOf(codes)) {
    return Invalid("operator code {} does not exist; the model has {}", index, SizeOf(codes));
  }
  const file::OperatorCode& code = *codes->Get(index);
  const auto builtin = std::max(code.builtin(), static_cast<file::Builtin>(code.small_builtin()));
  node.version = code.version();
  if (builtin == file::Builtin::CUSTOM) {
    node.origin = Origin::kCustom;
    node.op = container.Copy(code.custom_name());
  } else {
    node.op = file::EnumNameBuiltin(builtin);
    if (node.op.empty()) node.op = fmt::format("builtin #{}", static_cast<int>(builtin));
  }
  return OkStatus();
}

StatusOr<Node> ReadNode(Container& container, const file::Operator& stored, size_t tensor_count) {
  Node node{.inputs = container.Copy<int>(stored.inputs()),
            .outputs = container.Copy<int>(stored.outputs()),
            .intermediates = container.Copy<int>(stored.intermediates())};
  RETURN_IF_ERROR(ReadOperatorCode(container, stored.code(), node));
  RETURN_IF_ERROR(CheckIndices(node.inputs, kAbsent, tensor_count));
  RETURN_IF_ERROR(CheckIndices(node.outputs, 0, tensor_count));
  RETURN_IF_ERROR(CheckIndices(node.intermediates, 0, tensor_count));
  // An output may become a tensor of its own.
  container.Charge(ReadOptionTable(stored, node) + (1 + node.outputs.size()) * sizeof(Tensor) / 4);
  // Each operand is matched with each subgraph's.
  container.Charge(node.subgraphs.size() * (node.inputs.size() + node.outputs.size()) *
                   sizeof(int));

  ASSIGN_OR_RETURN(auto custom,
                   container.Range(stored.custom_options_offset(), stored.custom_options_size()));
  if (const auto* inline_options = stored.custom_options(); inline_options != nullptr) {
    custom = std::as_bytes(std::span(inline_options->data(), inline_options->size()));
  }
  if (!custom.empty() && container.Charge(custom.size())) {
    node.custom_options.assign(reinterpret_cast<const char*>(custom.data()), custom.size());
  }
  return node;
}

StatusOr<Subgraph> ReadSubgraph(Container& container, const file::Subgraph& stored) {
  Subgraph subgraph{.name = container.Copy(stored.name()),
                    .inputs = container.Copy<int>(stored.inputs()),
                    .outputs = container.Copy<int>(stored.outputs())};
  container.Charge((1 + subgraph.inputs.size() + subgraph.outputs.size()) * sizeof(Tensor) / 4);
  ASSIGN_OR_RETURN(subgraph.tensors, ReadTensors(container, stored));
  RETURN_IF_ERROR(Within("inputs", CheckIndices(subgraph.inputs, 0, subgraph.tensors.size())));
  RETURN_IF_ERROR(Within("outputs", CheckIndices(subgraph.outputs, 0, subgraph.tensors.size())));
  for (size_t k = 0; k < SizeOf(stored.operators()); ++k) {
    StatusOr<Node> node = ReadNode(container, *stored.operators()->Get(k), subgraph.tensors.size());
    if (!node.ok()) return Within(fmt::format("node {}", k), node.status());
    RETURN_IF_ERROR(container.overdrawn());
    subgraph.nodes.push_back(*std::move(node));
  }
  RETURN_IF_ERROR(container.overdrawn());
  for (const int input : subgraph.inputs) {
    subgraph.tensors[input].data = {};
    subgraph.tensors[input].sparsity = nullptr;
  }
  return subgraph;
}

// The tensors' own names, or `input_0`, `input_1`, ... if one of them is empty or repeated.
Names OwnNames(Container& container, const Subgraph& subgraph, const std::vector<int>& list,
               std::string_view kind) {
  Names names;
  std::set<std::string_view> distinct;
  for (const int tensor : list) {
    const std::string& name = subgraph.tensors[tensor].name;
    if (!container.Charge(2 * name.size() + sizeof(GraphSignature::Name))) return {};
    if (!name.empty()) distinct.insert(name);
    names.push_back({name, static_cast<int>(names.size()), name});
  }
  if (distinct.size() != list.size()) {
    for (auto& entry : names) entry.name = fmt::format("{}_{}", kind, entry.position);
  }
  return names;
}

// Binds a signature's names to positions in `list`, whose own names are `own`.
StatusOr<Names> BindNames(Container& container, const NamedTensors* stored,
                          const std::vector<int>& list, const Names& own) {
  std::multimap<int64_t, int> positions;
  for (int k = 0; k < std::ssize(list); ++k) positions.emplace(list[k], k);
  Names names;
  for (size_t k = 0; k < SizeOf(stored); ++k) {
    const file::NamedTensor& entry = *stored->Get(k);
    const auto found = positions.lower_bound(entry.tensor());
    std::string name = container.Copy(entry.name());
    if (found == positions.end() || found->first != entry.tensor()) {
      return Invalid("{} is tensor {}, which its subgraph does not list", Quoted(name),
                     entry.tensor());
    }
    const int position = found->second;
    container.Charge(own[position].tensor_name.size());
    RETURN_IF_ERROR(container.overdrawn());
    names.push_back({std::move(name), position, own[position].tensor_name});
    // A tensor that is listed twice gives its second name the second position.
    const auto next = std::next(found);
    if (next != positions.end() && next->first == found->first) positions.erase(found);
  }
  return names;
}

StatusOr<GraphSignature> ReadSignature(Container& container, const file::Signature& stored,
                                       const Graph& graph) {
  if (stored.subgraph() >= graph.subgraphs.size()) {
    return Invalid("subgraph {} does not exist; the model has {}", stored.subgraph(),
                   graph.subgraphs.size());
  }
  const Subgraph& subgraph = graph.subgraphs[stored.subgraph()];
  const Names inputs = OwnNames(container, subgraph, subgraph.inputs, "input");
  const Names outputs = OwnNames(container, subgraph, subgraph.outputs, "output");
  RETURN_IF_ERROR(container.overdrawn());
  GraphSignature signature{.key = container.Copy(stored.key()),
                           .subgraph = static_cast<int>(stored.subgraph()),
                           .inputs = inputs};
  ASSIGN_OR_RETURN(const Names named,
                   BindNames(container, stored.inputs(), subgraph.inputs, inputs));
  for (const auto& entry : named) signature.inputs[entry.position] = entry;
  ASSIGN_OR_RETURN(signature.outputs,
                   BindNames(container, stored.outputs(), subgraph.outputs, outputs));
  std::ranges::stable_sort(signature.outputs, {}, &GraphSignature::Name::position);
  return signature;
}

Status ReadSignatures(Container& container, Graph& graph) {
  const auto* stored = container.model().signatures();
  for (size_t k = 0; k < SizeOf(stored); ++k) {
    StatusOr<GraphSignature> signature = ReadSignature(container, *stored->Get(k), graph);
    if (!signature.ok()) return Within(fmt::format("signature {}", k), signature.status());
    graph.signatures.push_back(*std::move(signature));
  }
  if (graph.signatures.empty()) {
    const Subgraph& main = graph.subgraphs[0];
    graph.signatures.push_back({.key = "serving_default",
                                .inputs = OwnNames(container, main, main.inputs, "input"),
                                .outputs = OwnNames(container, main, main.outputs, "output"),
                                .declared = false});
  }
  return OkStatus();
}

Status ReadMetadata(Container& container, Graph& graph) {
  const auto* stored = container.model().metadata();
  for (size_t k = 0; k < SizeOf(stored); ++k) {
    std::string name = container.Copy(stored->Get(k)->name());
    if (name == "COMPRESSION_METADATA") {
      return Unsupported("its weights are compressed for TFLite Micro; use the uncompressed model");
    }
    // No operator needs metadata, so an entry that points nowhere is only left out.
    if (const auto bytes = container.Buffer(stored->Get(k)->buffer()); bytes.ok()) {
      graph.metadata.push_back({std::move(name), container.Copy(*bytes)});
    }
  }
  return OkStatus();
}

Status FileError(int error) {
  return Error(error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
               "the file cannot be read: {}", std::generic_category().message(error));
}

}  // namespace

StatusOr<Graph> ParseModel(std::span<const std::byte> file) {
  ASSIGN_OR_RETURN(Container container, Container::Open(file));
  const file::Model& model = container.model();
  if (SizeOf(model.subgraphs()) == 0) return Invalid("the model has no subgraph");

  Graph graph{.description = container.Copy(model.description()), .archive = ExtractArchive(file)};
  for (size_t k = 0; k < model.subgraphs()->size(); ++k) {
    StatusOr<Subgraph> subgraph = ReadSubgraph(container, *model.subgraphs()->Get(k));
    if (!subgraph.ok()) return Within(fmt::format("subgraph {}", k), subgraph.status());
    graph.subgraphs.push_back(*std::move(subgraph));
  }
  RETURN_IF_ERROR(ReadSignatures(container, graph));
  RETURN_IF_ERROR(ReadMetadata(container, graph));
  RETURN_IF_ERROR(container.overdrawn());

  for (Subgraph& subgraph : graph.subgraphs) GiveTensorsOneSource(subgraph);
  RETURN_IF_ERROR(Validate(graph));
  PassTypesToCallees(graph);
  return graph;
}

// The file is read and not mapped: a mapped file that someone truncates kills the process.
StatusOr<Graph> ReadModel(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return FileError(errno);
  const absl::Cleanup close_file = [descriptor] { close(descriptor); };
  struct stat facts{};
  if (fstat(descriptor, &facts) != 0) return FileError(errno);
  if (!S_ISREG(facts.st_mode)) return Invalid("not a .tflite model: it is not a regular file");

  const auto capacity = static_cast<size_t>(facts.st_size);
  std::byte* bytes = AllocateAligned(capacity);
  if (bytes == nullptr) return FileError(ENOMEM);
  const absl::Cleanup free_bytes = [&] { FreeAligned(bytes, capacity); };
  size_t size = 0;
  while (size < capacity) {
    const ssize_t got = read(descriptor, bytes + size, capacity - size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return FileError(errno);
    size += std::max<ssize_t>(got, 0);
  }
  return ParseModel({bytes, size});
}

}  // namespace tflserve
