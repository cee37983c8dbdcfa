// Setting a tensor within a larger one that is otherwise filled with one value.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/ops/moving/strided_copy.h"

namespace tflserve {

class Padded {
 public:
  // Along each axis, elements are set `spacing` apart, with `before` more in front and `after` more
  // behind. A negative margin cuts. The lists have one entry for each axis.
  static StatusOr<Padded> Plan(const Shape& in, const Shape& before, const Shape& after,
                               const Shape& spacing);

  const Shape& shape() const { return shape_; }

  // Writes all of `out`, and each margin only once.
  void Run(const std::byte* in, const std::byte* value, std::byte* out, int64_t width,
           const Workspace& workspace) const;

 private:
  void FillMargins(const std::byte* value, std::byte* out, int64_t width) const;

  Shape shape_;
  Shape first_;  // Where the first element that is kept lands,
  Shape kept_;   // and how many are kept.
  StridedCopy copy_;
  bool solid_ = true;  // Whether those form a box with no gaps.
};

}  // namespace tflserve
