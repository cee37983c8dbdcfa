#include "runtime/ops/moving/padding.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"

namespace tflserve {

StatusOr<Padded> Padded::Plan(const Shape& in, const Shape& before, const Shape& after,
                              const Shape& spacing) {
  Padded padded;
  for (int axis = 0; axis < in.rank(); ++axis) {
    if (spacing[axis] < 1 || spacing[axis] > kMaxDimension) {
      return Invalid("axis {} is dilated by {}; expected 1 to {}", axis, spacing[axis],
                     kMaxDimension);
    }
    for (const int64_t margin : {before[axis], after[axis]}) {
      if (margin < -kMaxDimension || margin > kMaxDimension) {
        return Invalid("axis {} is padded by {}; the limit is {}", axis, margin, kMaxDimension);
      }
    }
    const int64_t spread = in[axis] == 0 ? 0 : (in[axis] - 1) * spacing[axis] + 1;
    padded.shape_.Append(std::max<int64_t>(before[axis] + spread + after[axis], 0));
  }
  RETURN_IF_ERROR(padded.shape_.Check());

  const Shape from = in.Strides();
  const Shape to = padded.shape_.Strides();
  for (int axis = 0; axis < in.rank(); ++axis) {
    const int64_t step = spacing[axis];
    const int64_t cut = CeilDiv(std::max<int64_t>(-before[axis], 0), step);
    const int64_t first = before[axis] + cut * step;
    const int64_t room = CeilDiv(std::max<int64_t>(padded.shape_[axis] - first, 0), step);
    const int64_t kept = std::clamp<int64_t>(in[axis] - cut, 0, room);
    padded.first_.Append(first);
    padded.kept_.Append(kept);
    padded.solid_ &= kept == 1 || (kept > 1 && step == 1);
    padded.copy_.Loop(kept, from[axis], kept > 1 ? step * to[axis] : 0);
    if (kept != 0) padded.copy_.Skip(cut * from[axis], first * to[axis]);
  }
  return padded;
}

void Padded::Run(const std::byte* in, const std::byte* value, std::byte* out, int64_t width,
                 const Workspace& workspace) const {
  if (solid_) {
    FillMargins(value, out, width);
  } else {
    FillRuns(value, out, shape_.Count(), width);
  }
  copy_.Run(in, out, width, workspace);
}

// The margins of each axis span what is kept of the axes before it, and all of those after it.
void Padded::FillMargins(const std::byte* value, std::byte* out, int64_t width) const {
  const Shape strides = shape_.Strides();
  StridedCopy outer;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    const auto fill = [&](int64_t begin, int64_t end) {
      if (begin == end) return;
      StridedCopy margin = outer;
      margin.Loop((end - begin) * strides[axis], 0, 1).Skip(0, begin * strides[axis]);
      margin.Run(value, out, width);
    };
    fill(0, first_[axis]);
    fill(first_[axis] + kept_[axis], shape_[axis]);
    outer.Loop(kept_[axis], 0, strides[axis]).Skip(0, first_[axis] * strides[axis]);
  }
}

}  // namespace tflserve
