#include "runtime/ops/math/scale_map.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/cast.h"
#include "runtime/ops/op.h"
#include "runtime/ops/quantization.h"

namespace tflserve {
namespace {

bool HoldsFloats(const Tensor& tensor) { return (kFloat | kF8).Has(tensor.type); }

double ElementOf(const Tensor& tensor, int64_t index) {
  if (kSubByte.Has(tensor.type)) {
    return PackedElement(tensor.type, tensor.data.as<uint8_t>(), index);
  }
  double value = 0;
  Cast(tensor.type, DType::kFloat64, tensor.data.data() + ByteSize(tensor.type, index), &value, 1);
  return value;
}

Status CheckBlockEntries(const Tensor* entries, int64_t blocks, std::string_view role) {
  if (entries == nullptr) return OkStatus();
  if (!(kFloat | kInteger | kSubByte).Has(entries->type) || entries->shape.Count() != blocks ||
      static_cast<int64_t>(entries->data.size()) < ByteSize(entries->type, blocks)) {
    return Invalid("the {} has {} blocks, but its scales or zero points are {} {}", role, blocks,
                   entries->type, entries->shape);
  }
  return OkStatus();
}

}  // namespace

Status ScaleMap::Check(const Tensor& tensor, std::string_view role, bool divides) {
  if (HoldsFloats(tensor)) return OkStatus();
  const Quantization& q = tensor.quantization;
  if (q.empty()) return Invalid("the {} is {} with no quantization scale", role, tensor.type);
  if (divides && std::ranges::contains(q.scales, 0.0F)) {
    return Invalid("the {} has scale 0; expected above 0", role);
  }
  return OkStatus();
}

StatusOr<ScaleMap> ScaleMap::Of(const Tensor& tensor, const Shape& shape, std::string_view role) {
  ScaleMap map;
  if (HoldsFloats(tensor)) return map;
  const Quantization& q = tensor.quantization;
  map.tensor_ = &tensor;
  map.run_ = kMaxElements;
  if (q.block_scales != nullptr) {
    if (q.block_size < 1 || shape.Last() % q.block_size != 0) {
      return Invalid("the {} has shape {}, whose rows do not divide into blocks of {}", role, shape,
                     q.block_size);
    }
    map.run_ = q.block_size;
    map.entries_ = shape.Count() / q.block_size;
    RETURN_IF_ERROR(CheckBlockEntries(q.block_scales.get(), map.entries_, role));
    RETURN_IF_ERROR(CheckBlockEntries(q.block_zero_points.get(), map.entries_, role));
  } else if (q.scales.size() > 1) {
    map.entries_ = std::ssize(q.scales);
    if (q.axis < 0 || q.axis >= shape.rank() || shape[q.axis] != map.entries_) {
      return Invalid("the {} has shape {}, but {} scales along axis {}", role, shape, map.entries_,
                     q.axis);
    }
    map.run_ = shape.After(q.axis).Count();
  }
  return map;
}

ScaleMap::Step ScaleMap::Entry(int64_t index) const {
  const Quantization& q = tensor_->quantization;
  if (q.block_scales == nullptr) {
    return {q.scales[index], static_cast<double>(q.zero_points[index])};
  }
  return {ElementOf(*q.block_scales, index),
          q.block_zero_points == nullptr ? 0 : ElementOf(*q.block_zero_points, index)};
}

template <typename Change>
void ScaleMap::ChangeEach(int64_t first, double* values, int64_t count,
                          const Change& change) const {
  int64_t entry = first / run_ % entries_;
  int64_t end = run_ - first % run_;
  for (int64_t i = 0; i < count; end += run_, entry = entry + 1 == entries_ ? 0 : entry + 1) {
    const Step step = Entry(entry);
    for (const int64_t stop = std::min(end, count); i < stop; ++i) {
      values[i] = change(values[i], step);
    }
  }
}

void ScaleMap::Dequantize(int64_t first, double* values, int64_t count) const {
  if (tensor_ == nullptr) return;
  ChangeEach(first, values, count,
             [](double stored, Step step) { return (stored - step.zero_point) * step.scale; });
}

void ScaleMap::Quantize(int64_t first, double* values, int64_t count) const {
  if (tensor_ == nullptr) return;
  const Bounds<int32_t> range = RangeOf(tensor_->type);
  ChangeEach(first, values, count, [&](double real, Step step) {
    // Written so that NaN becomes the least value.
    const double stored =
        std::max<double>(range.low, std::round(real / step.scale) + step.zero_point);
    return std::min<double>(range.high, stored);
  });
}

}  // namespace tflserve
