// Runs of real numbers, from one way of storing them to another.
#pragma once

#include <cstdint>

#include "runtime/graph/dtype.h"

namespace tflserve {

// How real numbers are stored. Either `type` is float32, float16, bfloat16 or a float8, and the
// other fields are ignored; or it is an integer of 8 or 16 bits whose range holds `zero_point`, and
// real = scale * (stored - zero_point).
struct Encoding {
  DType type = DType::kFloat32;
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Encoding&) const = default;
};

// Dequantizes or widens. `out` may be `in` only for float32.
void ToFloats(const Encoding& from, const void* in, float* out, int64_t count);

// Quantizes or narrows. Integers saturate, round ties away from zero, and store NaN as their least
// value. Floats round ties to even, and overflow to infinity, or to NaN if they have none. `out`
// may be `in`.
void FromFloats(const Encoding& to, const float* in, void* out, int64_t count);

// Requantizes: ToFloats, then FromFloats. `out` may be `in` unless its elements are wider.
void Recode(const Encoding& from, const Encoding& to, const void* in, void* out, int64_t count);

// out[i] = table[in[i]], for a table of 256 bytes. `out` may be `in`.
void LookUpBytes(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count);

}  // namespace tflserve
