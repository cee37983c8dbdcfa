#include "runtime/format/tensor_reader.h"

#include <algorithm>

#include "runtime/graph/strings.h"

namespace tflserve {
namespace {

std::vector<int32_t> ReadIndices(Container& container, file::Indices kind, const void* table) {
  if (table == nullptr) return {};
  switch (kind) {
    case file::Indices::Int32s:
      return container.Copy<int32_t>(static_cast<const file::Int32s*>(table)->values());
    case file::Indices::Uint16s:
      return container.Copy<int32_t>(static_cast<const file::Uint16s*>(table)->values());
    case file::Indices::Uint8s:
      return container.Copy<int32_t>(static_cast<const file::Uint8s*>(table)->values());
    default:
      return {};
  }
}

std::shared_ptr<const Sparsity> ReadSparsity(Container& container, const file::Sparsity& stored) {
  auto sparsity = std::make_shared<Sparsity>();
  sparsity->traversal_order = container.Copy<int32_t>(stored.traversal_order());
  sparsity->block_map = container.Copy<int32_t>(stored.block_map());
  for (size_t k = 0; k < SizeOf(stored.levels()) && container.Charge(sizeof(Sparsity::Level));
       ++k) {
    const file::SparseLevel& level = *stored.levels()->Get(k);
    sparsity->levels.push_back({
        .compressed = level.compressed() != 0,
        .size = level.size(),
        .segments = ReadIndices(container, level.segments_type(), level.segments()),
        .indices = ReadIndices(container, level.indices_type(), level.indices()),
    });
  }
  return sparsity;
}

Quantization ReadQuantization(Container& container, const file::Quantization& stored, int rank) {
  Quantization quantization{.scales = container.Copy<float>(stored.scales())};
  if (quantization.scales.empty()) return quantization;
  quantization.zero_points = container.Copy<int64_t>(stored.zero_points());
  // Writers save space by giving one zero point, or none, for all channels.
  if (quantization.zero_points.size() <= 1) {
    const int64_t common = quantization.zero_points.empty() ? 0 : quantization.zero_points[0];
    quantization.zero_points.assign(quantization.scales.size(), common);
  }
  // Old files give a depthwise bias the axis of its filter.
  if (quantization.scales.size() > 1 && rank != 1) quantization.axis = stored.axis();
  return quantization;
}

Status ReadShape(const file::Tensor& stored, bool exact, Tensor& tensor) {
  const bool open = !exact && SizeOf(stored.open_shape()) > 0;
  const flatbuffers::Vector<int32_t>* dims = open ? stored.open_shape() : stored.shape();
  if (SizeOf(dims) > kMaxRank) {
    return Unsupported("it has {} dimensions; the limit is {}", SizeOf(dims), kMaxRank);
  }
  for (size_t k = 0; k < SizeOf(dims); ++k) tensor.shape.Append(std::max(dims->Get(k), -1));
  tensor.ranked = exact || tensor.shape.rank() > 0 || stored.has_rank();
  return exact ? tensor.shape.Check() : OkStatus();
}

Status ReadData(Container& container, std::span<const std::byte> bytes, Tensor& tensor) {
  if (tensor.variable) return Invalid("it is a variable, and yet has data");
  if (tensor.type == DType::kString) {
    RETURN_IF_ERROR(CheckStrings(bytes, tensor.shape.Count()));
    bytes = bytes.first(StringsView(bytes.data()).byte_size());
  } else if (!HasFixedWidth(tensor.type)) {
    return Unsupported("it is a constant of type {}", tensor.type);
  } else if (tensor.sparsity == nullptr) {
    const int64_t size = ByteSize(tensor.type, tensor.shape.Count());
    if (std::ssize(bytes) < size) {
      return Invalid("it has {} bytes of data; {} {} needs {}", bytes.size(), tensor.type,
                     tensor.shape, size);
    }
    bytes = bytes.first(size);
  }
  if (tensor.type != DType::kBool) {
    tensor.data = container.Copy(bytes);
  } else if (container.Charge(bytes.size())) {
    tensor.data = Bytes::Make<bool>(std::ssize(bytes), [&](bool* values) {
      std::ranges::transform(bytes, values, [](std::byte b) { return b != std::byte{0}; });
    });
  }
  return OkStatus();
}

Status ReadTensor(Container& container, const file::Tensor& stored, Tensor& tensor) {
  if (stored.type() < 0 || stored.type() >= kDTypeCount) {
    return Unsupported("its type is {}; the known ones are 0 to {}", stored.type(),
                       kDTypeCount - 1);
  }
  if (stored.external_buffer() != 0) {
    return Unsupported("its data is in another file; export the model with its weights inside");
  }
  tensor.type = static_cast<DType>(stored.type());
  tensor.variable = stored.variable();
  ASSIGN_OR_RETURN(const auto bytes, container.Buffer(stored.buffer()));
  const bool sparse = SizeOf(stored.sparsity() ? stored.sparsity()->levels() : nullptr) > 0;
  const bool constant = !bytes.empty() || sparse;
  RETURN_IF_ERROR(ReadShape(stored, constant || tensor.variable, tensor));
  if (stored.quantization() != nullptr) {
    tensor.quantization = ReadQuantization(container, *stored.quantization(), tensor.shape.rank());
  }
  if (sparse) tensor.sparsity = ReadSparsity(container, *stored.sparsity());
  return constant ? ReadData(container, bytes, tensor) : OkStatus();
}

// Blockwise parameters are other tensors of the subgraph, so they are read once all are there.
Status ReadBlocks(const file::Quantization& stored, std::vector<Tensor>& tensors, Tensor& tensor) {
  if (stored.details_as_MultiAxis() != nullptr) {
    return Unsupported("it is quantized along several axes; use per-channel or blockwise weights");
  }
  const file::Blockwise* blocks = stored.details_as_Blockwise();
  if (blocks == nullptr) return OkStatus();
  const auto parameter = [&](int index) -> StatusOr<std::shared_ptr<const Tensor>> {
    if (index < 0 || index >= std::ssize(tensors) || !tensors[index].constant()) {
      return Invalid("its blockwise parameters are in tensor {}, which is not a constant", index);
    }
    const Tensor& source = tensors[index];
    return std::make_shared<const Tensor>(
        Tensor{.type = source.type, .shape = source.shape, .data = source.data});
  };
  Quantization quantization{.block_size = blocks->block_size()};
  ASSIGN_OR_RETURN(quantization.block_scales, parameter(blocks->scales()));
  if (blocks->zero_points() >= 0) {
    ASSIGN_OR_RETURN(quantization.block_zero_points, parameter(blocks->zero_points()));
  }
  tensor.quantization = std::move(quantization);
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<Tensor>> ReadTensors(Container& container, const file::Subgraph& subgraph) {
  std::vector<Tensor> tensors;
  const auto place = [&](size_t k) {
    return fmt::format("tensor {} {}", k, Quoted(tensors[k].name));
  };
  for (size_t k = 0; k < SizeOf(subgraph.tensors()); ++k) {
    const file::Tensor& stored = *subgraph.tensors()->Get(k);
    container.Charge(sizeof(Tensor) / 4);
    tensors.push_back({.name = container.Copy(stored.name())});
    const Status status = ReadTensor(container, stored, tensors[k]);
    RETURN_IF_ERROR(container.overdrawn());
    if (!status.ok()) return Within(place(k), status);
  }
  for (size_t k = 0; k < tensors.size(); ++k) {
    const file::Quantization* stored = subgraph.tensors()->Get(k)->quantization();
    if (stored == nullptr) continue;
    const Status status = ReadBlocks(*stored, tensors, tensors[k]);
    if (!status.ok()) return Within(place(k), status);
  }
  return tensors;
}

}  // namespace tflserve
