#include "runtime/format/writer.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "runtime/base/arithmetic.h"
#include "runtime/format/archive.h"
#include "runtime/format/option_tables.h"

namespace tflserve {
namespace {

using flatbuffers::Offset;

constexpr int64_t kBufferAlignment = 16;
// Above this, the buffers go after the flatbuffer, which must stay below 2 GiB.
constexpr int64_t kMostInlineBytes = int64_t{3} << 29;

StatusOr<file::Builtin> BuiltinOf(const Node& node) {
  if (node.origin == Origin::kCustom) return file::Builtin::CUSTOM;
  for (const file::Builtin builtin : file::EnumValuesBuiltin()) {
    if (Is(node, file::EnumNameBuiltin(builtin))) return builtin;
  }
  return Invalid("{} is not a standard operator, and cannot be written to a file", node.op);
}

class Writer {
 public:
  // `tail_start` is where the buffers go if they are not inline.
  explicit Writer(int64_t tail_start) : tail_start_(tail_start) {}

  Status Write(const Graph& graph) {
    std::vector<Offset<file::Subgraph>> subgraphs;
    for (const Subgraph& subgraph : graph.subgraphs) {
      ASSIGN_OR_RETURN(subgraphs.emplace_back(), WriteSubgraph(subgraph));
    }
    std::vector<Offset<file::Signature>> signatures;
    for (const GraphSignature& signature : graph.signatures) {
      if (!signature.declared) continue;
      const Subgraph& subgraph = graph.subgraphs[signature.subgraph];
      const auto inputs = WriteNames(signature.inputs, subgraph.inputs);
      const auto outputs = WriteNames(signature.outputs, subgraph.outputs);
      signatures.push_back(file::CreateSignature(
          builder_, inputs, outputs, builder_.CreateString(signature.key), signature.subgraph));
    }
    std::vector<Offset<file::Metadata>> metadata;
    metadata.reserve(graph.metadata.size());
    for (const Metadata& entry : graph.metadata) {
      metadata.push_back(
          file::CreateMetadata(builder_, builder_.CreateString(entry.name), BufferOf(entry.data)));
    }
    const auto buffers = WriteBuffers();
    file::FinishModelBuffer(builder_, file::CreateModelDirect(builder_, 3, &codes_, &subgraphs,
                                                              graph.description.c_str(), &buffers,
                                                              &metadata, &signatures));
    return OkStatus();
  }

  bool has_tail() const { return buffer_bytes_ > kMostInlineBytes; }
  int64_t size() const { return builder_.GetSize(); }

  std::string File() const {
    std::string file(reinterpret_cast<const char*>(builder_.GetBufferPointer()), size());
    if (!has_tail()) return file;
    file.reserve(tail_start_ + buffer_bytes_);
    file.resize(tail_start_);
    for (const Bytes& buffer : buffers_) {
      file.append(buffer.as<char>(), buffer.size());
      file.resize(RoundUp(std::ssize(file), kBufferAlignment));
    }
    return file;
  }

 private:
  uint32_t BufferOf(const Bytes& data) {
    if (data.size() == 0) return 0;
    const auto [entry, is_new] = buffer_indices_.try_emplace(data.data(), buffers_.size() + 1);
    if (is_new) {
      buffers_.push_back(data);
      buffer_bytes_ += RoundUp(static_cast<int64_t>(data.size()), kBufferAlignment);
    }
    return entry->second;
  }

  std::vector<Offset<file::Buffer>> WriteBuffers() {
    std::vector<Offset<file::Buffer>> tables = {file::CreateBuffer(builder_)};
    int64_t offset = tail_start_;
    for (const Bytes& data : buffers_) {
      if (has_tail()) {
        tables.push_back(file::CreateBuffer(builder_, 0, offset, data.size()));
        offset += RoundUp(static_cast<int64_t>(data.size()), kBufferAlignment);
      } else {
        builder_.ForceVectorAlignment(data.size(), 1, kBufferAlignment);
        tables.push_back(
            file::CreateBuffer(builder_, builder_.CreateVector(data.as<uint8_t>(), data.size())));
      }
    }
    return tables;
  }

  // In the narrowest type that holds them.
  std::pair<file::Indices, Offset<void>> WriteIndices(const std::vector<int32_t>& values) {
    if (values.empty()) {
      return {file::Indices::Int32s, file::CreateInt32sDirect(builder_, &values).Union()};
    }
    const auto [least, most] = std::ranges::minmax(values);
    if (least >= 0 && most <= UINT8_MAX) {
      const std::vector<uint8_t> narrow(values.begin(), values.end());
      return {file::Indices::Uint8s, file::CreateUint8sDirect(builder_, &narrow).Union()};
    }
    if (least >= 0 && most <= UINT16_MAX) {
      const std::vector<uint16_t> narrow(values.begin(), values.end());
      return {file::Indices::Uint16s, file::CreateUint16sDirect(builder_, &narrow).Union()};
    }
    return {file::Indices::Int32s, file::CreateInt32sDirect(builder_, &values).Union()};
  }

  Offset<file::Sparsity> WriteSparsity(const Sparsity& sparsity) {
    std::vector<Offset<file::SparseLevel>> levels;
    for (const Sparsity::Level& level : sparsity.levels) {
      const auto size = static_cast<int32_t>(level.size);
      if (!level.compressed) {
        levels.push_back(file::CreateSparseLevel(builder_, 0, size));
        continue;
      }
      const auto [segments_kind, segments] = WriteIndices(level.segments);
      const auto [indices_kind, indices] = WriteIndices(level.indices);
      levels.push_back(file::CreateSparseLevel(builder_, 1, size, segments_kind, segments,
                                               indices_kind, indices));
    }
    return file::CreateSparsityDirect(builder_, &sparsity.traversal_order, &sparsity.block_map,
                                      &levels);
  }

  // Blockwise parameters are added to the end of `tensors`.
  Offset<file::Quantization> WriteQuantization(const Quantization& q,
                                               std::vector<const Tensor*>& tensors) {
    if (q.empty()) return {};
    if (q.block_scales == nullptr) {
      return file::CreateQuantizationDirect(builder_, nullptr, nullptr, &q.scales, &q.zero_points,
                                            file::QuantizationDetails::NONE, 0, q.axis);
    }
    const auto add = [&](const Tensor* parameter) {
      if (parameter == nullptr) return -1;
      tensors.push_back(parameter);
      return static_cast<int>(tensors.size()) - 1;
    };
    const int scales = add(q.block_scales.get());
    const auto blocks = file::CreateBlockwise(builder_, scales, add(q.block_zero_points.get()),
                                              static_cast<int32_t>(q.block_size));
    return file::CreateQuantization(builder_, 0, 0, 0, 0, file::QuantizationDetails::Blockwise,
                                    blocks.Union());
  }

  // Tensors of one shape share its vector.
  Offset<flatbuffers::Vector<int32_t>> WriteShape(const std::vector<int32_t>& dims) {
    const auto [entry, is_new] = shapes_.try_emplace(dims);
    if (is_new) entry->second = builder_.CreateVector(dims);
    return entry->second;
  }

  Offset<file::Tensor> WriteTensor(const Tensor& tensor, std::vector<const Tensor*>& tensors) {
    const std::vector<int32_t> open(tensor.shape.begin(), tensor.shape.end());
    std::vector<int32_t> closed = open;
    std::ranges::replace(closed, -1, 1);
    const auto shape = WriteShape(closed);
    const auto open_shape = open == closed ? 0 : WriteShape(open);
    const auto name = builder_.CreateSharedString(tensor.name);
    const auto quantization = WriteQuantization(tensor.quantization, tensors);
    const auto sparsity = tensor.sparsity ? WriteSparsity(*tensor.sparsity) : 0;
    return file::CreateTensor(builder_, shape, static_cast<int8_t>(tensor.type),
                              BufferOf(tensor.data), name, quantization, tensor.variable, sparsity,
                              open_shape, tensor.ranked);
  }

  StatusOr<uint32_t> CodeOf(const Node& node) {
    const auto [entry, is_new] =
        code_indices_.try_emplace({node.origin, node.op, node.version}, codes_.size());
    if (is_new) {
      ASSIGN_OR_RETURN(const file::Builtin builtin, BuiltinOf(node));
      const auto small = std::min(builtin, file::Builtin::PLACEHOLDER_FOR_GREATER_OP_CODES);
      const auto name = node.origin == Origin::kCustom ? builder_.CreateString(node.op) : 0;
      codes_.push_back(file::CreateOperatorCode(builder_, static_cast<int8_t>(small), name,
                                                node.version, builtin));
    }
    return entry->second;
  }

  StatusOr<Offset<file::Operator>> WriteNode(const Node& node) {
    ASSIGN_OR_RETURN(const uint32_t code, CodeOf(node));
    ASSIGN_OR_RETURN(const OptionTable options, WriteOptionTable(node, builder_));
    const auto inputs = builder_.CreateVector(node.inputs);
    const auto outputs = builder_.CreateVector(node.outputs);
    const auto intermediates =
        node.intermediates.empty() ? 0 : builder_.CreateVector(node.intermediates);
    const std::vector<uint8_t> custom_bytes(node.custom_options.begin(), node.custom_options.end());
    const auto custom = custom_bytes.empty() ? 0 : builder_.CreateVector(custom_bytes);

    file::OperatorBuilder table(builder_);
    table.add_code(code);
    table.add_inputs(inputs);
    table.add_outputs(outputs);
    table.add_intermediates(intermediates);
    table.add_custom_options(custom);
    if (options.second_union) {
      table.add_more_options_type(static_cast<file::MoreOptions>(options.tag));
      table.add_more_options(options.offset);
    } else {
      table.add_options_type(static_cast<file::Options>(options.tag));
      table.add_options(options.offset);
    }
    return table.Finish();
  }

  StatusOr<Offset<file::Subgraph>> WriteSubgraph(const Subgraph& subgraph) {
    std::vector<const Tensor*> sources;
    sources.reserve(subgraph.tensors.size());
    for (const Tensor& tensor : subgraph.tensors) sources.push_back(&tensor);
    std::vector<Offset<file::Tensor>> tensors;
    while (tensors.size() < sources.size()) {
      tensors.push_back(WriteTensor(*sources[tensors.size()], sources));
    }
    std::vector<Offset<file::Operator>> nodes;
    for (const Node& node : subgraph.nodes) {
      ASSIGN_OR_RETURN(nodes.emplace_back(), WriteNode(node));
    }
    return file::CreateSubgraphDirect(builder_, &tensors, &subgraph.inputs, &subgraph.outputs,
                                      &nodes, subgraph.name.c_str());
  }

  Offset<flatbuffers::Vector<Offset<file::NamedTensor>>> WriteNames(
      const std::vector<GraphSignature::Name>& names, const std::vector<int>& list) {
    std::vector<Offset<file::NamedTensor>> tables;
    tables.reserve(names.size());
    for (const auto& entry : names) {
      tables.push_back(file::CreateNamedTensor(builder_, builder_.CreateString(entry.name),
                                               list[entry.position]));
    }
    return builder_.CreateVector(tables);
  }

  const int64_t tail_start_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<file::OperatorCode>> codes_;
  std::map<std::tuple<Origin, std::string, int>, uint32_t> code_indices_;
  std::map<std::vector<int32_t>, Offset<flatbuffers::Vector<int32_t>>> shapes_;
  std::vector<Bytes> buffers_;
  std::map<const std::byte*, uint32_t> buffer_indices_;
  int64_t buffer_bytes_ = 0;
};

}  // namespace

StatusOr<std::string> SerializeModel(const Graph& graph) {
  // Offsets of buffers after the flatbuffer depend on its size, which a first attempt measures.
  auto writer = std::make_unique<Writer>(kBufferAlignment);
  RETURN_IF_ERROR(writer->Write(graph));
  if (writer->has_tail()) {
    writer = std::make_unique<Writer>(RoundUp(writer->size(), kBufferAlignment));
    RETURN_IF_ERROR(writer->Write(graph));
  }
  std::string file = writer->File();
  AppendArchive(graph.archive, file);
  return file;
}

}  // namespace tflserve
