// Packing a matrix for the kernel in matmul.cc.
#include <algorithm>
#include <cstring>

#include "runtime/kernels/matmul.h"
#include "runtime/kernels/transpose.h"

namespace tflserve {
namespace {

// The columns of one panel: `count` from `first`, and then zeros up to `width`.
struct Columns {
  int64_t first;
  int64_t count;
  int64_t width;
};

// A float panel is [depth][width].
void PackFloats(int64_t depth, const MatrixSource& source, const Columns& columns, float* to) {
  const float* from =
      static_cast<const float*>(source.data) + source.start + columns.first * source.column_step;
  if (columns.count < columns.width) std::fill_n(to, depth * columns.width, 0.0F);
  if (source.depth_step == 1 &&
      TransposeWithVectors(
          {reinterpret_cast<const std::byte*>(from), source.column_step * 4,
           reinterpret_cast<std::byte*>(to), columns.width * 4, columns.count, depth},
          4)) {
    return;
  }
  for (int64_t k = 0; k < depth; ++k, from += source.depth_step, to += columns.width) {
    if (source.column_step == 1) {
      std::copy_n(from, columns.count, to);
    } else {
      for (int64_t c = 0; c < columns.count; ++c) to[c] = from[c * source.column_step];
    }
  }
}

// An integer panel is [padded depth / 4][width][4]. With fewer than 8 bits, that sequence is cut
// into pieces of panel_bytes, and the n-th piece goes in the n-th field of each byte.
template <bool kWholeBytes>
void PackIntegers(const MatrixLayout& layout, const MatrixSource& source, const Columns& columns,
                  uint8_t* to, uint32_t* sums) {
  const auto* from = static_cast<const uint8_t*>(source.data);
  const int flip = source.type == DType::kUint8 ? 0x80 : 0;
  std::memset(to, 0, layout.panel_bytes);
  for (int64_t c = 0; c < columns.count; ++c) {
    int64_t index = source.start + (columns.first + c) * source.column_step;
    for (int64_t run = 0; run < layout.runs; ++run) {
      uint32_t sum = 0;
      const int64_t start = run * layout.padded_run * columns.width + c * 4;
      for (int64_t k = 0; k < layout.run_length; ++k, index += source.depth_step) {
        const int64_t place = start + (k & ~3) * columns.width + (k & 3);
        if constexpr (kWholeBytes) {
          to[place] = from[index] ^ flip;
          sum += static_cast<int8_t>(from[index] ^ flip);
        } else {
          const int weight = PackedElement(source.type, from, index);
          const int field = weight & ((1 << layout.bits) - 1);
          to[place % layout.panel_bytes] |= field << (place / layout.panel_bytes * layout.bits);
          sum += weight;
        }
      }
      sums[(layout.blocks > 1 ? run : 0) * layout.padded_columns + columns.first + c] += sum;
    }
  }
}

}  // namespace

void PackMatrix(const MatrixLayout& layout, const MatrixSource& source, std::byte* packed) {
  auto* sums = reinterpret_cast<uint32_t*>(packed + layout.sums_offset());
  if (layout.bits != 32) std::fill_n(sums, layout.blocks * layout.padded_columns, 0);
  for (int64_t panel = 0; panel < layout.panels && layout.panel_bytes > 0; ++panel) {
    const int64_t first = panel * layout.panel_columns;
    const Columns columns{first, std::min(layout.panel_columns, layout.columns - first),
                          std::min(layout.panel_columns, layout.padded_columns - first)};
    std::byte* to = packed + panel * layout.panel_bytes;
    if (layout.bits == 32) {
      PackFloats(layout.depth(), source, columns, reinterpret_cast<float*>(to));
    } else if (layout.bits == 8) {
      PackIntegers<true>(layout, source, columns, reinterpret_cast<uint8_t*>(to), sums);
    } else {
      PackIntegers<false>(layout, source, columns, reinterpret_cast<uint8_t*>(to), sums);
    }
  }
}

}  // namespace tflserve
