// 8-bit dot products and requantization, for the matrix and depthwise kernels.

#if defined(TFLSERVE_KERNELS_INTEGER_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_INTEGER_DOT_INL_H_
#undef TFLSERVE_KERNELS_INTEGER_DOT_INL_H_
#else
#define TFLSERVE_KERNELS_INTEGER_DOT_INL_H_
#endif

#include <algorithm>
#include <bit>

#include "runtime/kernels/matmul.h"
#include "runtime/kernels/runs-inl.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define TFL_UNROLL _Pragma("GCC unroll 32")
// Follows the parameters of a lambda in an inner loop.
#define TFL_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

inline constexpr int64_t kVectorBytes = kLanes * 4;

// Adds to each lane of `sums` the four products of that lane's unsigned and signed bytes.
HWY_INLINE VI32 AddDots(VI32 sums, VI32 unsigned_bytes, VI32 signed_bytes) {
#if HWY_TARGET <= HWY_AVX3_DL
  // g++ surrounds the intrinsic with copies between registers.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
  return sums;
#else
  // Through 16 bits: the instruction that multiplies bytes directly saturates.
  const hn::Repartition<int16_t, I32> d16;
  const hn::Repartition<uint16_t, I32> du16;
  const auto a = hn::BitCast(du16, unsigned_bytes);
  const auto b = hn::BitCast(d16, signed_bytes);
  VI32 rest = hn::Zero(I32());
  VI32 dots =
      hn::ReorderWidenMulAccumulate(I32(), hn::BitCast(d16, hn::And(a, hn::Set(du16, 0xFF))),
                                    hn::ShiftRight<8>(hn::ShiftLeft<8>(b)), hn::Zero(I32()), rest);
  dots = hn::ReorderWidenMulAccumulate(I32(), hn::BitCast(d16, hn::ShiftRight<8>(a)),
                                       hn::ShiftRight<8>(b), dots, rest);
  return hn::Add(sums, hn::RearrangeToOddPlusEven(dots, rest));
#endif
}

// The sum of a vector's blocks of four lanes.
template <class D>
HWY_INLINE auto SumBlocks([[maybe_unused]] D d, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return SumBlocks(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// The sums across the lanes of four vectors, which share the shuffles.
template <class D>
HWY_INLINE auto SumEachOfFour(D d, hn::Vec<D> a, hn::Vec<D> b, hn::Vec<D> c, hn::Vec<D> e) {
  const auto fold = [d](hn::Vec<D> x, hn::Vec<D> y) TFL_INLINED {
    return hn::Add(hn::InterleaveLower(d, x, y), hn::InterleaveUpper(d, x, y));
  };
  return SumBlocks(d, fold(fold(a, c), fold(b, e)));
}

// Adding 1.5 * 2^23 to a float rounds it to an integer, which is then in its low bits, ready to be
// clamped and stored.
class Requantizer {
 public:
  HWY_INLINE explicit Requantizer(const Requantization& q)
      : offset_(hn::Set(F32(), kMagic + static_cast<float>(q.zero_point))),
        low_(hn::Set(I32(), std::bit_cast<int32_t>(kMagic) + q.low)),
        high_(hn::Set(I32(), std::bit_cast<int32_t>(kMagic) + q.high)) {}

  // The result is in the low byte of each lane.
  HWY_INLINE VI32 operator()(VF32 values, VF32 scales) const {
    return hn::Min(hn::Max(hn::BitCast(I32(), hn::MulAdd(values, scales, offset_)), low_), high_);
  }
  HWY_INLINE VI32 operator()(VI32 sums, VF32 scales) const {
    return (*this)(hn::ConvertTo(F32(), sums), scales);
  }

 private:
  static constexpr float kMagic = 0x1.8p23F;

  VF32 offset_;
  VI32 low_;
  VI32 high_;
};

// The low byte of each lane of up to four vectors, in order, as one vector: one store and not four.
template <int kCount>
HWY_INLINE auto LowBytes(const VI32 (&vectors)[kCount]) {
  const hn::Repartition<uint16_t, I32> d16;
  const hn::Repartition<uint8_t, I32> d8;
  const auto pair = [&](int first) TFL_INLINED {
    return hn::BitCast(
        d8, hn::ConcatEven(d16, hn::BitCast(d16, vectors[std::min(first + 1, kCount - 1)]),
                           hn::BitCast(d16, vectors[first])));
  };
  return hn::ConcatEven(d8, pair(kCount > 2 ? 2 : 0), pair(0));
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
