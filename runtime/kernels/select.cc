#include "runtime/kernels/select.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/select.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

template <class D>
HWY_INLINE hn::Vec<D> LoadConditions(D d, const uint8_t* conditions) {
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, D>(), conditions);
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    return bytes;
  } else {
    return hn::PromoteTo(d, bytes);
  }
}

HWY_INLINE void SelectOneByOne(const uint8_t* conditions, Choice yes, Choice no, std::byte* out,
                               int64_t begin, int64_t end, int64_t width) {
  for (int64_t i = begin; i < end; ++i) {
    const Choice& chosen = conditions[i] != 0 ? yes : no;
    std::memmove(out + i * width, chosen.data + (chosen.repeated ? 0 : i * width), width);
  }
}

template <typename T>
void SelectWords(const uint8_t* conditions, Choice yes, Choice no, std::byte* out, int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kStep = hn::MaxLanes(hn::ScalableTag<T>());
  const T* yes_words = reinterpret_cast<const T*>(yes.data);
  const T* no_words = reinterpret_cast<const T*>(no.data);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    const auto if_true = yes.repeated ? hn::Set(d, *yes_words) : hn::LoadU(d, yes_words + i);
    const auto if_false = no.repeated ? hn::Set(d, *no_words) : hn::LoadU(d, no_words + i);
    const auto is_false = hn::Eq(LoadConditions(d, conditions + i), hn::Zero(d));
    hn::StoreU(hn::IfThenElse(is_false, if_false, if_true), d, reinterpret_cast<T*>(out) + i);
  }
  SelectOneByOne(conditions, yes, no, out, i, count, sizeof(T));
}

}  // namespace

void SelectAnyWidth(const uint8_t* conditions, Choice yes, Choice no, std::byte* out, int64_t count,
                    int64_t width) {
  if (width == 4) return SelectWords<uint32_t>(conditions, yes, no, out, count);
  if (width == 1) return SelectWords<uint8_t>(conditions, yes, no, out, count);
  if (width == 2) return SelectWords<uint16_t>(conditions, yes, no, out, count);
  if (width == 8) return SelectOneByOne(conditions, yes, no, out, 0, count, 8);
  SelectOneByOne(conditions, yes, no, out, 0, count, width);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(SelectAnyWidth);

void SelectElements(const uint8_t* conditions, Choice yes, Choice no, std::byte* out, int64_t count,
                    int64_t width) {
  HWY_DYNAMIC_DISPATCH(SelectAnyWidth)(conditions, yes, no, out, count, width);
}

}  // namespace tflserve
#endif
