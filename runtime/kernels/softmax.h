// Softmax over `rows` adjacent rows of `columns` floats. `out` may be `in`. A row's result does not
// depend on the other rows.
#pragma once

#include <cstdint>

namespace tflserve {

// exp(scale * (x - the row's maximum)), divided by its sum over the row.
void Softmax(const float* in, float* out, int64_t rows, int64_t columns, float scale);

// The logarithm of Softmax with a scale of 1.
void LogSoftmax(const float* in, float* out, int64_t rows, int64_t columns);

}  // namespace tflserve
