// Rows of activations times a packed matrix of weights: the one kernel behind fully connected
// layers, batched products and convolutions.
//
// Each row has its own pointers, so one call can serve the pixels of an image or the rows of many
// requests. A result depends on its own row alone, bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arithmetic.h"
#include "runtime/graph/dtype.h"

namespace tflserve {

// How many 32-bit values a vector holds on this CPU. Packed weights depend on it.
int64_t VectorLanes();

// How a matrix is packed. It is cut into panels of a few vectors' columns, each stored in the order
// that it is read.
//
// A row's inputs come in `runs` contiguous pieces, such as the lines of a convolution's window.
struct MatrixLayout {
  // `bits` is 32 for floats, and 8, 4 or 2 for integers. If `blockwise`, runs have own scales.
  static MatrixLayout Make(int bits, int64_t columns, int64_t runs, int64_t run_length,
                           bool blockwise = false);

  int bits = 32;
  int64_t columns = 0;
  int64_t runs = 1;
  int64_t run_length = 0;
  int64_t blocks = 1;          // Sets of column sums and scales.
  int64_t padded_run = 0;      // Integers are taken four at a time.
  int64_t padded_columns = 0;  // A whole number of vectors.
  int64_t panel_columns = 0;   // The last panel may have fewer.
  int64_t panel_bytes = 0;
  int64_t panels = 0;

  int64_t depth() const { return runs * run_length; }
  // Integer panels are followed by the sum of each column, for each block.
  int64_t sums_offset() const { return SaturatingMul(panels, panel_bytes); }
  int64_t bytes() const;
};

// Weight (column, k) is element `start + column * column_step + k * depth_step` of `data`.
struct MatrixSource {
  const void* data = nullptr;
  // For 32 bits: float32. Otherwise int8 or a narrower signed type, or uint8, packed less 128.
  DType type = DType::kFloat32;
  int64_t start = 0;
  int64_t column_step = 0;
  int64_t depth_step = 1;
};

// Writes layout.bytes() bytes, to aligned memory.
void PackMatrix(const MatrixLayout& layout, const MatrixSource& source, std::byte* packed);

struct MatmulRow {
  const void* in;
  void* out;
  const float* addend;  // Added to float results before clamping. It may be null, or `out`.
  // For kScaled: the input is scale * (stored - zero_point).
  float scale;
  int32_t zero_point;
};

// Fills `rows` with `first` and those that follow it, whose pointers are so many bytes apart.
void SpaceRows(const MatmulRow& first, int64_t in_step, int64_t out_step, int64_t addend_step,
               std::span<MatmulRow> rows);

// From a 32-bit sum to an 8-bit result, signed or not: sum * scale + zero_point, rounded and
// clamped.
struct Requantization {
  int32_t zero_point = 0;
  int32_t low = 0;
  int32_t high = 0;
};

struct Matmul {
  enum class Kind : uint8_t {
    kFloat,        // float32 in and out. Integer weights are widened: (w + weight_offset) * scale.
    kRequantized,  // 8 bits in and out.
    kSums,         // 8 bits in, int32 out.
    kScaled,       // int8 in, with a scale for each row; float32 out.
  };

  Kind kind = Kind::kFloat;
  MatrixLayout layout;
  const std::byte* weights = nullptr;
  // If not 0, `weights` are floats that were never packed, in rows this many elements apart. The
  // columns must then be a whole number of vectors.
  int64_t unpacked_step = 0;
  bool followed = false;  // By the matrix that will be used next, which is then fetched early.
  // In bytes from a row's `in`. If null, the runs follow one another. With 8-bit inputs, each run
  // is read up to its padded length.
  const int64_t* run_offsets = nullptr;

  // Each has padded_columns entries; `scales` has that many for each block.
  const float* bias = nullptr;       // kFloat and kScaled. May be null.
  const int32_t* initial = nullptr;  // kRequantized and kSums: where each sum starts.
  const float* scales = nullptr;

  // 8-bit inputs are multiplied as unsigned numbers: signed ones have 128 added first.
  bool signed_input = true;
  int32_t weight_offset = 0;  // Added to every packed integer.

  float low = -__builtin_inff();  // Of float results.
  float high = __builtin_inff();
  Requantization requantization;

  // Room to widen one panel and a few rows, where they are narrower than the arithmetic.
  int64_t ScratchBytes() const;
};

// A multiple of this many rows is whole tiles, whatever their height.
inline constexpr int64_t kTileRows = 24;

// The most rows in one call. Callers with more go in blocks, which also keeps the rows in cache.
inline constexpr int64_t kMaxMatmulRows = 9 * kTileRows;

// Computes the columns of panels `first` up to `last`. Either all rows have an addend or none has.
void Multiply(const Matmul& matmul, std::span<const MatmulRow> rows, int64_t first, int64_t last,
              std::byte* scratch);
inline void Multiply(const Matmul& matmul, std::span<const MatmulRow> rows, std::byte* scratch) {
  Multiply(matmul, rows, 0, matmul.layout.panels, scratch);
}

// out[c] = the dot product of `in` with row c of `matrix`. For a single use this beats packing.
void DotWithRows(const float* in, const float* matrix, int64_t rows, int64_t depth, float* out);

}  // namespace tflserve
