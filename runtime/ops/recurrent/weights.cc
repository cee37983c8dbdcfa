#include "runtime/ops/recurrent/weights.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/kernels/convert.h"
#include "runtime/kernels/dynamic_quantize.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/weight_store.h"

namespace tflserve::recurrent {
namespace {

using Kind = Matmul::Kind;

// Beside floats, old files call signed bytes uint8.
DType SignedType(DType type) { return type == DType::kUint8 ? DType::kInt8 : type; }

// Where the integer sums start, so that they come out as if the inputs had no zero point.
void FindInitialSums(const Matmul& matmul, int32_t zero_point, const std::byte* packed,
                     int32_t* initial) {
  const MatrixLayout& layout = matmul.layout;
  const auto* column_sums = reinterpret_cast<const int32_t*>(packed + layout.sums_offset());
  const int64_t unsigned_zero = zero_point + (matmul.signed_input ? 128 : 0);
  for (int64_t c = 0; c < layout.padded_columns; ++c) {
    initial[c] = static_cast<int32_t>(-unsigned_zero *
                                      (column_sums[c] + layout.depth() * matmul.weight_offset));
  }
}

}  // namespace

StatusOr<Rows> Rows::Of(const Tensor& tensor, std::string_view role) {
  if (tensor.type == DType::kFloat32) return Rows{};
  ASSIGN_OR_RETURN(const Affine affine, AffineOf(tensor, role));
  return Rows{kBytes, affine.zero_point};
}

int64_t GateProduct::StagedBytes(int64_t rows) const {
  return matmul_.kind == Kind::kFloat ? 0 : RoundUp(rows * matmul_.layout.padded_run, kAlignment);
}

void GateProduct::Apply(const std::byte* weights, std::span<const void* const> rows, void* out,
                        std::byte* scratch) const {
  Matmul matmul = matmul_;
  matmul.weights = packed_.In(weights);
  matmul.scales = scales_.In(weights);
  matmul.initial = initial_.In(weights);
  std::array<MatmulRow, kMaxRows> block;
  for (int64_t r = 0; r < std::ssize(rows); ++r) {
    block[r] = {.in = rows[r], .out = static_cast<float*>(out) + r * columns()};
  }
  const std::span<MatmulRow> taken = std::span(block).first(rows.size());
  // The kernel reads bytes four at a time, and so perhaps beyond the end of the row itself.
  const int64_t step = matmul.layout.padded_run;
  if (matmul.kind == Kind::kSums) {
    for (int64_t r = 0; r < std::ssize(rows); ++r) {
      CopyBytes(scratch + r * step, rows[r], depth());
      taken[r].in = scratch + r * step;
    }
  } else if (matmul.kind == Kind::kScaled) {
    QuantizeRows(taken, depth(), asymmetric_, scratch, step);
  }
  Multiply(matmul, taken, scratch + StagedBytes(std::ssize(rows)));
}

StatusOr<Shape> MatrixShape(const NodeInfo& node, int k) {
  if (!node.has_input(k)) return Invalid("input {} is absent; expected weights", k);
  const Shape& shape = node.input(k).shape;
  if (shape.rank() != 2 || !shape.Check().ok() || shape.Count() == 0) {
    return Invalid(
        "input {} is declared with shape {}; expected a matrix of a fixed size, not empty", k,
        shape);
  }
  return shape;
}

StatusOr<GateProduct> Weights::AddProduct(const NodeInfo& node, const GateMatrices& matrices,
                                          Rows rows) {
  const int last = matrices.first + matrices.count - 1;
  RETURN_IF_ERROR(MatrixShape(node, last).status());
  const Tensor& model = node.input(last);
  const bool floats = model.type == DType::kFloat32;
  const bool unsigned_rows = node.input(0).type == DType::kUint8;
  const DType type = unsigned_rows ? model.type : SignedType(model.type);
  std::vector<float> scales;
  for (int k = matrices.first; k <= last; ++k) {
    RETURN_IF_ERROR(MatrixShape(node, k).status());
    const Tensor& matrix = node.input(k);
    const bool right_type =
        matrix.type == model.type && (rows.kind == Rows::kReal || type == node.input(0).type);
    RETURN_IF_ERROR(Use(node, k, {matrices.units, matrices.depth}, right_type));
    if (!floats && (unsigned_rows || matrix.quantization.scales.size() != 1)) {
      RETURN_IF_ERROR(AffineOf(matrix, "matrix of weights").status());
    }
    scales.push_back(rows.kind == Rows::kReal ? matrix.quantization.scale() : 1);
  }

  GateProduct product;
  Matmul& matmul = product.matmul_;
  matmul.layout =
      MatrixLayout::Make(floats ? 32 : 8, matrices.count * matrices.units, 1, matrices.depth);
  product.packed_.offset = Allocate(matmul.layout.bytes());
  if (rows.kind == Rows::kBytes) {
    matmul.kind = Kind::kSums;
    matmul.signed_input = !unsigned_rows;
    matmul.weight_offset = unsigned_rows ? 128 - model.quantization.zero_point() : 0;
    product.initial_.offset = Allocate(matmul.layout.padded_columns * sizeof(int32_t));
  } else if (!floats) {
    matmul.kind = rows.kind == Rows::kReal ? Kind::kScaled : Kind::kFloat;
    product.asymmetric_ = node.options().Flag("asymmetric");
    product.scales_.offset = Allocate(matmul.layout.padded_columns * sizeof(float));
  }
  form_ += fmt::format("rows {} {};", static_cast<int>(rows.kind), rows.zero_point);

  const int64_t matrix_bytes = ByteSize(type, matrices.units * matrices.depth);
  staging_bytes_ = std::max(staging_bytes_, RoundUp(matrices.count * matrix_bytes, kAlignment));
  steps_.emplace_back([=](DataOf data, std::byte* block, std::byte* staging) {
    for (int g = 0; g < matrices.count; ++g) {
      CopyBytes(staging + g * matrix_bytes, data(matrices.first + g), matrix_bytes);
      if (!product.scales_) continue;
      auto* column_scales = reinterpret_cast<float*>(block + product.scales_.offset);
      std::fill(column_scales + g * matrices.units, column_scales + matmul.layout.padded_columns,
                scales[g]);
    }
    std::byte* packed = block + product.packed_.offset;
    PackMatrix(matmul.layout, {.data = staging, .type = type, .column_step = matrices.depth},
               packed);
    if (product.initial_) {
      FindInitialSums(matmul, rows.zero_point, packed,
                      reinterpret_cast<int32_t*>(block + product.initial_.offset));
    }
  });
  return product;
}

Status Weights::AddReals(const NodeInfo& node, int k, const Shape& shape, Vector<float>& vector) {
  if (k == kAbsent || !node.has_input(k)) return OkStatus();
  const Tensor& tensor = node.input(k);
  RETURN_IF_ERROR(Use(node, k, shape, tensor.type != DType::kInt32));
  const Encoding encoding{SignedType(tensor.type), tensor.quantization.scale()};
  vector.offset = Allocate(shape.Count() * sizeof(float));
  steps_.emplace_back(
      [=, count = shape.Count()](DataOf data, std::byte* block, std::byte* /*staging*/) {
        ToFloats(encoding, data(k), reinterpret_cast<float*>(block + vector.offset), count);
      });
  return OkStatus();
}

Status Weights::AddCopy(const NodeInfo& node, int k, const Shape& shape, DType type,
                        int64_t& offset) {
  if (k == kAbsent || !node.has_input(k)) return OkStatus();
  RETURN_IF_ERROR(Use(node, k, shape, node.input(k).type == type));
  const int64_t bytes = ByteSize(type, shape.Count());
  offset = Allocate(bytes);
  steps_.emplace_back([=](DataOf data, std::byte* block, std::byte* /*staging*/) {
    CopyBytes(block + offset, data(k), bytes);
  });
  return OkStatus();
}

Status Weights::Use(const NodeInfo& node, int k, const Shape& shape, bool right_type) {
  const Tensor& tensor = node.input(k);
  if (!right_type) {
    return Invalid("input {} is {}, which does not go with a {} input and the other weights", k,
                   tensor.type, node.input(0).type);
  }
  if (tensor.shape != shape) {
    return Invalid("input {} has shape {}; expected {}", k, tensor.shape, shape);
  }
  inputs_.push_back(k);
  form_ +=
      fmt::format("{} {} {}{} {} {};", k, static_cast<const void*>(tensor.data.data()), tensor.type,
                  shape, tensor.quantization.scale(), tensor.quantization.zero_point());
  return OkStatus();
}

int64_t Weights::Allocate(int64_t bytes) {
  return std::exchange(bytes_, bytes_ + RoundUp(bytes, kAlignment));
}

void Weights::Fill(DataOf data, std::byte* block, std::byte* staging) const {
  for (const Step& step : steps_) step(data, block, staging);
}

Status Weights::Finish(NodeSetup& node) {
  if (!std::all_of(inputs_.begin(), inputs_.end(),
                   [&](int k) { return node.input(k).constant(); })) {
    return OkStatus();
  }
  const auto pack = [&]() -> StatusOr<Bytes> {
    RETURN_IF_ERROR(node.weights().Reserve(bytes_));
    std::vector<std::byte> staging(staging_bytes_);
    return Bytes::Make<std::byte>(bytes_, [&](std::byte* block) {
      Fill([&](int k) { return node.input(k).data.data(); }, block, staging.data());
    });
  };
  form_ += node.op();
  ASSIGN_OR_RETURN(packed_, node.weights().Derive<Bytes>(node.input(inputs_[0]).data, form_, pack));
  for (const int k : inputs_) node.Absorb(k);
  inputs_ = {};
  steps_ = {};
  form_ = {};
  return OkStatus();
}

Status Weights::Check(const NodeShapes& node) const {
  for (const int k : inputs_) RETURN_IF_ERROR(node.ExpectShape(k, node.input(k).shape, "weights"));
  return OkStatus();
}

const std::byte* Weights::Ready(const Operands& io) const {
  if (packed_ != nullptr) return packed_->data();
  Fill([&](int k) { return io.In(k); }, io.Scratch(), io.Scratch() + bytes_);
  return io.Scratch();
}

}  // namespace tflserve::recurrent
