#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

// Which scale and zero point each element of a tensor has: one for all, one for each channel, or
// one for each block. It points into the tensor. For floats it changes nothing.
class ScaleMap {
 public:
  // What can be checked without a shape. `divides`: the tensor is to be quantized.
  static Status Check(const Tensor& tensor, std::string_view role, bool divides);
  static StatusOr<ScaleMap> Of(const Tensor& tensor, const Shape& shape, std::string_view role);

  // Stored values to real ones and back, for `count` elements from number `first` on.
  void Dequantize(int64_t first, double* values, int64_t count) const;
  void Quantize(int64_t first, double* values, int64_t count) const;

 private:
  struct Step {
    double scale;
    double zero_point;
  };

  Step Entry(int64_t index) const;
  template <typename Change>
  void ChangeEach(int64_t first, double* values, int64_t count, const Change& change) const;

  const Tensor* tensor_ = nullptr;
  int64_t run_ = 1;      // How many neighbours share an entry.
  int64_t entries_ = 1;  // After the last comes the first again.
};

}  // namespace tflserve
