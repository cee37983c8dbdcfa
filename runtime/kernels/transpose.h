// Transposing a matrix.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tflserve {

// The source has `rows` rows of `columns` elements. Steps between rows are in bytes.
struct Transposition {
  const std::byte* from;
  int64_t from_step;
  std::byte* to;
  int64_t to_step;
  int64_t rows;
  int64_t columns;
};

// Returns false, having done nothing, if the matrix is too small for vectors or its elements are
// not 1, 2 or 4 bytes wide. Nothing needs to be aligned.
bool TransposeWithVectors(const Transposition& matrix, int64_t width);

}  // namespace tflserve
