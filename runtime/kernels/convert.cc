#include "runtime/kernels/convert.h"

#include <algorithm>
#include <limits>

#include "runtime/base/bytes.h"
#include "runtime/base/status.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/convert.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

HWY_INLINE VI32 Int(int32_t value) { return hn::Set(I32(), value); }
HWY_INLINE VF32 AsFloats(VI32 bits) { return hn::BitCast(F32(), bits); }
HWY_INLINE VI32 AsInts(VF32 x) { return hn::BitCast(I32(), x); }

// Each codec turns a vector of stored values, widened to 32 bits, into floats and back.

template <typename T>
struct Quantized {
  using Stored = T;

  HWY_INLINE VF32 Decode(VI32 stored) const {
    return hn::Mul(hn::ConvertTo(F32(), hn::Sub(stored, Int(zero_point))), Splat(scale));
  }
  HWY_INLINE VI32 Encode(VF32 x) const {
    const VF32 low = Splat(static_cast<float>(std::numeric_limits<T>::min() - zero_point));
    const VF32 high = Splat(static_cast<float>(std::numeric_limits<T>::max() - zero_point));
    const VF32 inverse = Splat(std::min(1 / scale, std::numeric_limits<float>::max()));
    return hn::Add(RoundWithin(hn::Mul(x, inverse), low, high), Int(zero_point));
  }

  float scale;
  int32_t zero_point;
};

// A float with fewer bits of exponent than float32 has. If it lacks infinities, its one NaN has all
// bits set.
template <typename T, int kMantissaBits, bool kHasInfinity>
struct SmallFloat {
  using Stored = T;
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr int kBias = (1 << (kBits - kMantissaBits - 2)) - 1;
  static constexpr int kRebias = (127 - kBias) << 23;
  static constexpr int kNan = (1 << (kBits - 1)) - 1;
  static constexpr int kOverflow = kHasInfinity ? kNan >> kMantissaBits << kMantissaBits : kNan;
  static constexpr float kLeastNormal = 1.0F / (1 << (kBias - 1));
  static constexpr float kLeast = kLeastNormal / (1 << kMantissaBits);

  HWY_INLINE VF32 Decode(VI32 stored) const {
    const VI32 size = hn::And(stored, Int(kNan));
    const VI32 shifted = hn::ShiftLeft<kDropped>(size);
    const VI32 subnormal = AsInts(hn::Mul(hn::ConvertTo(F32(), size), Splat(kLeast)));
    VI32 bits = hn::Add(shifted, Int(kRebias));
    bits = hn::IfThenElse(hn::Lt(size, Int(1 << kMantissaBits)), subnormal, bits);
    bits = hn::IfThenElse(hn::Lt(size, Int(kOverflow)), bits, hn::Or(shifted, Int(0x7F800000)));
    return hn::CopySignToAbs(AsFloats(bits), AsFloats(hn::ShiftLeft<32 - kBits>(stored)));
  }

  HWY_INLINE VI32 Encode(VF32 x) const {
    const VI32 size = AsInts(hn::Abs(x));
    const VI32 odd = hn::And(hn::ShiftRight<kDropped>(size), Int(1));
    const VI32 normal = hn::ShiftRight<kDropped>(
        hn::Add(hn::Add(size, Int((1 << (kDropped - 1)) - 1 - kRebias)), odd));
    // Floats of this size are kLeast apart, so the addition does the rounding.
    const VF32 rounder = Splat(kLeast * 0x1p23F);
    const VI32 subnormal = hn::Sub(AsInts(hn::Add(hn::Abs(x), rounder)), AsInts(rounder));
    VI32 stored = hn::Min(normal, Int(kOverflow));
    stored = hn::IfThenElse(hn::Lt(size, AsInts(Splat(kLeastNormal))), subnormal, stored);
    stored = hn::IfThenElse(hn::Gt(size, Int(0x7F800000)), Int(kNan), stored);
    return hn::Or(stored, hn::And(hn::ShiftRight<31>(AsInts(x)), Int(kNan + 1)));
  }
};

struct Bfloat16 {
  using Stored = uint16_t;

  static HWY_INLINE VF32 Decode(VI32 stored) { return AsFloats(hn::ShiftLeft<16>(stored)); }
  static HWY_INLINE VI32 Encode(VF32 x) {
    const VI32 bits =
        hn::IfThenElse(hn::RebindMask(I32(), hn::IsNaN(x)), Int(0x7FC00000), AsInts(x));
    const VI32 odd = hn::And(hn::ShiftRight<16>(bits), Int(1));
    return hn::And(hn::ShiftRight<16>(hn::Add(hn::Add(bits, Int(0x7FFF)), odd)), Int(0xFFFF));
  }
};

template <typename Use>
HWY_INLINE void WithCodec(const Encoding& encoding, const Use& use) {
  switch (encoding.type) {
    case DType::kInt8:
      return use(Quantized<int8_t>{encoding.scale, encoding.zero_point});
    case DType::kUint8:
      return use(Quantized<uint8_t>{encoding.scale, encoding.zero_point});
    case DType::kInt16:
      return use(Quantized<int16_t>{encoding.scale, encoding.zero_point});
    case DType::kUint16:
      return use(Quantized<uint16_t>{encoding.scale, encoding.zero_point});
    case DType::kFloat16:
      return use(SmallFloat<uint16_t, 10, true>());
    case DType::kFloat8E5m2:
      return use(SmallFloat<uint8_t, 2, true>());
    case DType::kFloat8E4m3:
      return use(SmallFloat<uint8_t, 3, false>());
    default:
      TFL_CHECK(encoding.type == DType::kBfloat16);
      return use(Bfloat16());
  }
}

}  // namespace

void DecodeRun(const Encoding& from, const void* in, float* out, int64_t count) {
  WithCodec(from, [=](const auto codec) HWY_ATTR {
    const auto* stored = static_cast<const typename decltype(codec)::Stored*>(in);
    ForEachVector(count, [=](int64_t i, auto length) HWY_ATTR {
      const VI32 wide = hn::PromoteTo(I32(), LoadLanes(stored + i, length));
      StoreLanes(codec.Decode(wide), out + i, length);
    });
  });
}

void EncodeRun(const Encoding& to, const float* in, void* out, int64_t count) {
  WithCodec(to, [=](const auto codec) HWY_ATTR {
    auto* stored = static_cast<typename decltype(codec)::Stored*>(out);
    ForEachVector(count, [=](int64_t i, auto length) HWY_ATTR {
      StoreNarrowed(codec.Encode(LoadLanes(in + i, length)), stored + i, length);
    });
  });
}

void FlipTopBits(const uint8_t* in, uint8_t* out, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    hn::StoreU(hn::Xor(hn::LoadU(d, in + i), hn::Set(d, 0x80)), d, out + i);
  }
  StorePart(hn::Xor(LoadPart(d, in + i, count - i), hn::Set(d, 0x80)), d, out + i, count - i);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

void LookUpRun(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count) {
  const __m512i quarters[] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                              _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  for (int64_t i = 0; i < count; i += 64) {
    const __mmask64 valid = _bzhi_u64(~uint64_t{0}, std::min<int64_t>(count - i, 64));
    const __m512i index = _mm512_maskz_loadu_epi8(valid, in + i);
    const __m512i low = _mm512_permutex2var_epi8(quarters[0], index, quarters[1]);
    const __m512i high = _mm512_permutex2var_epi8(quarters[2], index, quarters[3]);
    _mm512_mask_storeu_epi8(out + i, valid,
                            _mm512_mask_blend_epi8(_mm512_movepi8_mask(index), low, high));
  }
}

#else

void LookUpRun(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
  // Sixteen shuffles of sixteen entries. Each gives 0 where the index has its top bit set.
  const hn::ScalableTag<uint8_t> d;
  for (; i + 32 <= count; i += 32) {
    auto index = hn::LoadU(d, in + i);
    auto found = hn::Zero(d);
    for (const uint8_t* part = table; part != table + 256; part += 16) {
      const auto local = hn::SaturatedAdd(index, hn::Set(d, 0x70));
      found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(d, part), local));
      index = hn::Sub(index, hn::Set(d, 16));
    }
    hn::StoreU(found, d, out + i);
  }
#endif
  for (; i < count; ++i) out[i] = table[in[i]];
}

#endif

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(DecodeRun);
HWY_EXPORT(EncodeRun);
HWY_EXPORT(FlipTopBits);
HWY_EXPORT(LookUpRun);

namespace {

bool IsUnsignedTwin(const Encoding& a, const Encoding& b) {
  return a.type == DType::kInt8 && b == Encoding{DType::kUint8, a.scale, a.zero_point + 128};
}

}  // namespace

void ToFloats(const Encoding& from, const void* in, float* out, int64_t count) {
  if (from.type == DType::kFloat32) return CopyBytes(out, in, count * sizeof(float));
  HWY_DYNAMIC_DISPATCH(DecodeRun)(from, in, out, count);
}

void FromFloats(const Encoding& to, const float* in, void* out, int64_t count) {
  if (to.type == DType::kFloat32) return CopyBytes(out, in, count * sizeof(float));
  HWY_DYNAMIC_DISPATCH(EncodeRun)(to, in, out, count);
}

void Recode(const Encoding& from, const Encoding& to, const void* in, void* out, int64_t count) {
  const auto* source = static_cast<const uint8_t*>(in);
  auto* target = static_cast<uint8_t*>(out);
  if (count == 0 || from == to) return CopyBytes(out, in, ByteSize(from.type, count));
  if (from.type == DType::kFloat32) {
    return FromFloats(to, static_cast<const float*>(in), out, count);
  }
  if (to.type == DType::kFloat32) return ToFloats(from, in, static_cast<float*>(out), count);
  if (IsUnsignedTwin(from, to) || IsUnsignedTwin(to, from)) {
    return HWY_DYNAMIC_DISPATCH(FlipTopBits)(source, target, count);
  }
  constexpr int64_t kBlock = 1024;
  alignas(kAlignment) float reals[kBlock];
  for (int64_t i = 0; i < count; i += kBlock) {
    const int64_t length = std::min(kBlock, count - i);
    ToFloats(from, source + ByteSize(from.type, i), reals, length);
    FromFloats(to, reals, target + ByteSize(to.type, i), length);
  }
}

void LookUpBytes(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(LookUpRun)(table, in, out, count);
}

}  // namespace tflserve
#endif
