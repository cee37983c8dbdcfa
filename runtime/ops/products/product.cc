#include "runtime/ops/products/product.h"

#include <algorithm>

namespace tflserve {
namespace {

using Kind = Matmul::Kind;

template <typename T>
const T* Advanced(const T* pointer, int64_t bytes) {
  return pointer == nullptr
             ? nullptr
             : reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(pointer) + bytes);
}

// For each matrix: the bias or the initial sums, and then the scales of each block.
int64_t BytesPerMatrix(const MatrixLayout& layout) {
  return RoundUp(
      SaturatingMul(layout.padded_columns * 4, 1 + (layout.bits == 32 ? 0 : layout.blocks)),
      kAlignment);
}

// The weights of one matrix as real numbers, for types that the kernel does not read.
void PackAsFloats(const Arithmetic& arithmetic, const MatrixLayout& layout,
                  const MatrixSource& source, int64_t first_channel, int64_t channels,
                  std::byte* packed) {
  std::fill_n(packed, layout.bytes(), std::byte{0});
  for (int64_t column = 0; column < layout.columns; ++column) {
    const int64_t panel = column / layout.panel_columns;
    const int64_t width =
        std::min(layout.panel_columns, layout.padded_columns - panel * layout.panel_columns);
    float* to = reinterpret_cast<float*>(packed + panel * layout.panel_bytes) +
                column % layout.panel_columns;
    for (int64_t k = 0; k < layout.depth(); ++k) {
      const int64_t index = source.start + column * source.column_step + k * source.depth_step;
      to[k * width] = arithmetic.Weight(static_cast<const std::byte*>(source.data), index) *
                      arithmetic.WeightScale((first_channel + column) % channels,
                                             layout.blocks > 1 ? k / layout.run_length : 0);
    }
  }
}

}  // namespace

Matmul ReadyMatrices::operator[](int64_t index) const {
  Matmul matmul = first;
  if (index == 0) return matmul;
  matmul.weights += index * first.layout.bytes();
  matmul.bias = Advanced(first.bias, index * column_bytes);
  matmul.initial = Advanced(first.initial, index * column_bytes);
  matmul.scales = Advanced(first.scales, index * column_bytes);
  return matmul;
}

Matmul Product::Describe(const Matrices& matrices) const {
  const Arithmetic& a = arithmetic_;
  const int bits = BitWidth(a.weight_type) <= 8 ? BitWidth(a.weight_type) : 32;
  return {.kind = a.kind,
          .layout =
              a.blocks > 1
                  ? MatrixLayout::Make(bits, matrices.columns, a.blocks, a.block_size, true)
                  : MatrixLayout::Make(bits, matrices.columns, matrices.runs, matrices.run_length),
          .signed_input = a.signed_input(),
          .weight_offset = (a.weight_type == DType::kUint8 ? 128 : 0) - a.weight_zero_point,
          .low = a.bounds.low,
          .high = a.bounds.high,
          .requantization = a.requantization};
}

int64_t Product::WeightBytes(const Matrices& matrices) const {
  return SaturatingMul(matrices.count, Describe(matrices).layout.bytes());
}

int64_t Product::ColumnBytes(const Matrices& matrices) const {
  return SaturatingMul(matrices.count, BytesPerMatrix(Describe(matrices).layout));
}

int64_t Product::PackingBytes(const Matrices& matrices) const {
  return packed() ? 0 : WeightBytes(matrices) + ColumnBytes(matrices);
}

int64_t Product::KernelBytes(const Matrices& matrices) const {
  return packed() ? ready_.first.ScratchBytes() : Describe(matrices).ScratchBytes();
}

void Product::PackWeights(const Matrices& matrices, const std::byte* weights, std::byte* to) const {
  const MatrixLayout layout = Describe(matrices).layout;
  for (int64_t index = 0; index < matrices.count; ++index, to += layout.bytes()) {
    const MatrixSource source{.data = weights,
                              .type = arithmetic_.weight_type,
                              .start = index * layout.columns * layout.depth(),
                              .column_step = matrices.depth_major ? 1 : layout.depth(),
                              .depth_step = matrices.depth_major ? layout.columns : 1};
    if (BitWidth(source.type) == 16) {
      PackAsFloats(arithmetic_, layout, source, index * layout.columns, matrices.channels, to);
    } else {
      PackMatrix(layout, source, to);
    }
  }
}

ReadyMatrices Product::FillColumns(const Matrices& matrices, const std::byte* packed,
                                   const std::byte* bias, std::byte* to) const {
  const Arithmetic& a = arithmetic_;
  ReadyMatrices ready{.first = Describe(matrices)};
  const MatrixLayout& layout = ready.first.layout;
  const bool integer = a.kind == Kind::kRequantized || a.kind == Kind::kSums;
  ready.column_bytes = BytesPerMatrix(layout);
  ready.first.weights = packed;
  ready.first.scales = reinterpret_cast<float*>(to) + layout.padded_columns;
  if (integer) {
    ready.first.initial = reinterpret_cast<int32_t*>(to);
  } else if (bias != nullptr) {
    ready.first.bias = reinterpret_cast<float*>(to);
  } else if (layout.bits == 32) {
    return ready;
  }

  std::fill_n(to, matrices.count * ready.column_bytes, std::byte{0});
  for (int64_t index = 0; index < matrices.count; ++index, to += ready.column_bytes) {
    const auto* sums =
        reinterpret_cast<const uint32_t*>(packed + index * layout.bytes() + layout.sums_offset());
    float* scales = reinterpret_cast<float*>(to) + layout.padded_columns;
    for (int64_t column = 0; column < layout.columns; ++column) {
      const int64_t channel = (index * layout.columns + column) % matrices.channels;
      if (integer) {
        // The kernel multiplies stored inputs, so what their zero point adds is taken off here.
        const uint32_t weight_sum =
            sums[column] + static_cast<uint32_t>(layout.depth() * ready.first.weight_offset);
        reinterpret_cast<uint32_t*>(to)[column] =
            static_cast<uint32_t>(a.IntegerBias(bias, channel)) -
            weight_sum * a.unsigned_zero_point();
        scales[column] = a.OutputScale(channel);
        continue;
      }
      reinterpret_cast<float*>(to)[column] = a.RealBias(bias, channel);
      for (int64_t block = 0; block < layout.blocks && layout.bits != 32; ++block) {
        scales[block * layout.padded_columns + column] = a.WeightScale(channel, block);
      }
    }
  }
  return ready;
}

Status Product::PackConstants(const Matrices& matrices, const Bytes& weights, const Bytes& bias,
                              WeightStore& store) {
  std::string form = fmt::format("matrices {} {} {} {} {} {} {}", arithmetic_.weight_type,
                                 matrices.count, matrices.columns, matrices.runs,
                                 matrices.run_length, matrices.depth_major, arithmetic_.blocks);
  // Only int16 weights are packed with their scales applied, so they are not shared.
  if (arithmetic_.weight_type == DType::kInt16) form += fmt::format(" {}", store.bytes());
  ASSIGN_OR_RETURN(weights_, store.Derive<Bytes>(weights, form, [&]() -> StatusOr<Bytes> {
    RETURN_IF_ERROR(store.Reserve(WeightBytes(matrices)));
    return Bytes::Make<std::byte>(
        WeightBytes(matrices), [&](std::byte* to) { PackWeights(matrices, weights.data(), to); });
  }));
  RETURN_IF_ERROR(store.Reserve(ColumnBytes(matrices)));
  columns_ = Bytes::Make<std::byte>(ColumnBytes(matrices), [&](std::byte* to) {
    ready_ = FillColumns(matrices, weights_->data(), bias.data(), to);
  });
  return OkStatus();
}

ReadyMatrices Product::Ready(const Matrices& matrices, const std::byte* weights,
                             const std::byte* bias, std::byte* scratch) const {
  if (packed()) return ready_;
  PackWeights(matrices, weights, scratch);
  return FillColumns(matrices, scratch, bias, scratch + WeightBytes(matrices));
}

}  // namespace tflserve
