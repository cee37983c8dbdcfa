#include "runtime/kernels/broadcasting.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/broadcasting.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE void RepeatEachAs(const std::byte* from, int64_t count, int64_t times, std::byte* to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  static_assert(kStep * sizeof(T) <= Broadcasting::kSlackBytes);
  T* out = reinterpret_cast<T*>(to);
  for (int64_t i = 0; i < count; ++i, out += times) {
    T value;
    std::memcpy(&value, from + i * sizeof(T), sizeof(T));
    const auto copies = hn::Set(d, value);
    hn::StoreU(copies, d, out);
    for (int64_t k = kStep; k < times; k += kStep) hn::StoreU(copies, d, out + k);
  }
}

}  // namespace

// Writes each of `count` values `times` over, and up to a vector more at the end.
void RepeatEach(const std::byte* from, int width, int64_t count, int64_t times, std::byte* to) {
  if (width == 4) return RepeatEachAs<uint32_t>(from, count, times, to);
  if (width == 1) return RepeatEachAs<uint8_t>(from, count, times, to);
  if (width == 2) return RepeatEachAs<uint16_t>(from, count, times, to);
  RepeatEachAs<uint64_t>(from, count, times, to);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(RepeatEach);

namespace {

// Blocks are a multiple of this where they can be, so that they end on a whole vector.
constexpr int64_t kRoundLength = 16;

uint32_t RepeatedOperands(std::span<const Shape* const> operands, int from_end) {
  uint32_t repeated = 0;
  for (size_t k = 0; k < operands.size(); ++k) {
    if (operands[k] == nullptr) continue;
    const int axis = operands[k]->rank() - from_end;
    if (axis < 0 || (*operands[k])[axis] == 1) repeated |= uint32_t{1} << k;
  }
  return repeated;
}

}  // namespace

Broadcasting::Broadcasting(const Shape& result, std::span<const Shape* const> operands,
                           int64_t longest_block)
    : count_(result.Count()) {
  for (int axis = 0; axis < result.rank() && count_ != 0; ++axis) {
    if (result[axis] == 1) continue;
    const uint32_t repeated = RepeatedOperands(operands, result.rank() - axis);
    if (rank_ == 0 || repeated_[rank_ - 1] != repeated) {
      repeated_[rank_] = repeated;
      dims_[rank_++] = 1;
    }
    dims_[rank_ - 1] *= result[axis];
  }
  if (rank_ == 0) dims_[rank_++] = 1;

  for (split_ = rank_ - 1; split_ > 0 && row_length_ * dims_[split_] <= longest_block; --split_) {
    row_length_ *= dims_[split_];
  }
  for (int axis = split_; axis < rank_; ++axis) spread_ |= repeated_[axis];
  if (count_ <= longest_block) {
    block_rows_ = dims_[0];
    blocks_ = count_ == 0 ? 0 : 1;
    return;
  }
  block_rows_ = longest_block / row_length_;
  if (block_rows_ > kRoundLength) block_rows_ -= block_rows_ % kRoundLength;
  blocks_ = count_ / (dims_[split_] * row_length_) * CeilDiv(dims_[split_], block_rows_);
}

void Broadcasting::Seek(int64_t number, Block& block) const {
  const int64_t per_sweep = CeilDiv(dims_[split_], block_rows_);
  int64_t sweep = number / per_sweep;
  block.index[split_] = number % per_sweep * block_rows_;
  block.start = (sweep * dims_[split_] + block.index[split_]) * row_length_;
  for (int axis = split_ - 1; axis >= 0; sweep /= dims_[axis--]) {
    block.index[axis] = sweep % dims_[axis];
  }
  block.rows = std::min(block_rows_, dims_[split_] - block.index[split_]);
  block.length = block.rows * row_length_;
}

void Broadcasting::Advance(Block& block) const {
  block.start += block.length;
  block.index[split_] += block.rows;
  for (int axis = split_; axis > 0 && block.index[axis] == dims_[axis]; --axis) {
    block.index[axis] = 0;
    ++block.index[axis - 1];
  }
  block.rows = std::min(block_rows_, dims_[split_] - block.index[split_]);
  block.length = block.rows * row_length_;
}

int64_t Broadcasting::Step(int operand, int axis) const {
  int64_t step = 1;
  while (++axis < rank_) step *= Repeats(operand, axis) ? 1 : dims_[axis];
  return step;
}

int64_t Broadcasting::Offset(int operand, const Block& block) const {
  int64_t offset = 0;
  for (int axis = 0; axis <= split_; ++axis) {
    if (!Repeats(operand, axis)) offset = offset * dims_[axis] + block.index[axis];
  }
  return offset * Step(operand, split_);
}

void Broadcasting::Spread(int operand, const std::byte* from, int width, int64_t rows,
                          std::byte* to) const {
  if (rank_ == 1) return HWY_DYNAMIC_DISPATCH(RepeatEach)(from, width, 1, rows, to);
  SpreadAxis(operand, split_, rows, row_length_, from, width, to);
}

void Broadcasting::SpreadAxis(int operand, int axis, int64_t steps, int64_t step_length,
                              const std::byte* from, int width, std::byte* to) const {
  const bool repeats = Repeats(operand, axis);
  const int64_t source_step = Step(operand, axis);
  const int64_t step_bytes = step_length * width;
  if (source_step == 1) {
    return HWY_DYNAMIC_DISPATCH(RepeatEach)(from, width, repeats ? 1 : steps,
                                            repeats ? steps * step_length : step_length, to);
  }
  const int64_t distinct = repeats ? 1 : steps;
  if (source_step == step_length) {
    std::memcpy(to, from, distinct * step_bytes);
  } else {
    const int64_t inner_length = step_length / dims_[axis + 1];
    for (int64_t i = 0; i < distinct; ++i) {
      SpreadAxis(operand, axis + 1, dims_[axis + 1], inner_length, from + i * source_step * width,
                 width, to + i * step_bytes);
    }
  }
  for (int64_t done = distinct; done < steps; done *= 2) {
    std::memcpy(to + done * step_bytes, to, std::min(done, steps - done) * step_bytes);
  }
}

}  // namespace tflserve
#endif
