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

// An exclusive or with this adds 128 to signed bytes, and so makes them unsigned.
HWY_INLINE VI32 SignFlip(bool are_signed) {
  return hn::Set(I32(), are_signed ? static_cast<int32_t>(0x80808080) : 0);
}

// Without an instruction for it, a dot product of four bytes is made of two, of pairs of 16-bit
// numbers. The instruction that multiplies pairs of bytes directly would saturate.
inline constexpr bool kHasDots = HWY_TARGET <= HWY_AVX3_DL;

// The even bytes, for half 0, or the odd ones, in 16 bits each.
template <typename Wide>
HWY_INLINE VI32 HalfOfBytes(VI32 bytes, int half) {
  const hn::Repartition<Wide, I32> d;
  const auto words = hn::BitCast(d, bytes);
  if (half == 1) return hn::BitCast(I32(), hn::ShiftRight<8>(words));
  return hn::BitCast(I32(), std::is_signed_v<Wide> ? hn::ShiftRight<8>(hn::ShiftLeft<8>(words))
                                                   : hn::And(words, hn::Set(d, 0xFF)));
}

// Adds to each lane of `sums` the two products of that lane's 16-bit numbers.
HWY_INLINE VI32 AddPairs(VI32 sums, VI32 a, VI32 b) {
  const hn::Repartition<int16_t, I32> d;
  VI32 rest = hn::Zero(I32());
  const VI32 products = hn::ReorderWidenMulAccumulate(I32(), hn::BitCast(d, a), hn::BitCast(d, b),
                                                      hn::Zero(I32()), rest);
  sums = hn::Add(sums, hn::RearrangeToOddPlusEven(products, rest));
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  // g++ would regroup the additions, and run out of registers for the products that wait.
  asm("" : "+v"(sums.raw));
#endif
  return sums;
}

// Adds to each lane of `sums` the four products of that lane's unsigned and signed bytes.
HWY_INLINE VI32 AddDots(VI32 sums, VI32 unsigned_bytes, VI32 signed_bytes) {
#if HWY_TARGET <= HWY_AVX3_DL
  // g++ surrounds the intrinsic with copies between registers.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  TFL_UNROLL for (int half = 0; half < 2; ++half) {
    sums = AddPairs(sums, HalfOfBytes<uint16_t>(unsigned_bytes, half),
                    HalfOfBytes<int16_t>(signed_bytes, half));
  }
#endif
  return sums;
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

  // The result is in the low bits of each lane.
  HWY_INLINE VI32 operator()(VF32 values, VF32 scales) const {
    return Clamped(hn::MulAdd(values, scales, offset_));
  }
  HWY_INLINE VI32 operator()(VI32 sums, VF32 scales) const {
    return (*this)(hn::ConvertTo(F32(), sums), scales);
  }
  // The two above round ties to even.
  HWY_INLINE VI32 WithTiesUp(VF32 values, VF32 scales) const {
    const VF32 rounded = hn::MulAdd(values, scales, offset_);
    const VF32 lost = hn::MulAdd(values, scales, hn::Sub(offset_, rounded));
    return Clamped(hn::Add(rounded, hn::IfThenElseZero(hn::Eq(lost, Splat(0.5F)), Splat(1))));
  }

 private:
  static constexpr float kMagic = 0x1.8p23F;

  HWY_INLINE VI32 Clamped(VF32 rounded) const {
    return hn::Min(hn::Max(hn::BitCast(I32(), rounded), low_), high_);
  }

  VF32 offset_;
  VI32 low_;
  VI32 high_;
};

// The low byte of each lane of up to four vectors, in order, as one vector: one store and not four.
template <int kCount>
HWY_INLINE auto LowBytes(const VI32 (&vectors)[kCount]) {
  const hn::Repartition<uint16_t, I32> d16;
  const hn::Repartition<uint8_t, I32> d8;
#if HWY_TARGET == HWY_AVX2
  // Within each half of a vector first, since crossing the halves is slow.
  if constexpr (kCount == 2) {
    const auto both =
        hn::OddEven(hn::BitCast(d16, hn::ShiftLeft<16>(vectors[1])), hn::BitCast(d16, vectors[0]));
    HWY_ALIGN static constexpr uint8_t kBytes[16] = {0, 4, 8, 12, 2, 6, 10, 14};
    HWY_ALIGN static constexpr int32_t kWords[8] = {0, 4, 1, 5};
    const auto halves = hn::TableLookupBytes(hn::BitCast(d8, both), hn::LoadDup128(d8, kBytes));
    return hn::BitCast(
        d8, hn::TableLookupLanes(hn::BitCast(I32(), halves), hn::SetTableIndices(I32(), kWords)));
  }
#endif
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
