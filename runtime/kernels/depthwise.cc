#include "runtime/kernels/depthwise.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/depthwise.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

struct Floats {
  using Tag = F32;

  HWY_INLINE explicit Floats(const DepthwiseLine& line)
      : low(hn::Set(F32(), line.low)), high(hn::Set(F32(), line.high)) {}
  static HWY_INLINE VF32 Add(VF32 sum, VF32 input, VF32 weights) {
    return hn::MulAdd(input, weights, sum);
  }
  HWY_INLINE void Store(VF32 sum, VF32 /*scales*/, std::byte* out, int64_t channel,
                        int64_t count) const {
    float* to = reinterpret_cast<float*>(out) + channel;
    if (count == kLanes) {
      hn::StoreU(ClampKeepingNan(sum, low, high), F32(), to);
    } else {
      StorePart(ClampKeepingNan(sum, low, high), F32(), to, count);
    }
  }

  VF32 low;
  VF32 high;
};

struct Integers {
  using Tag = I32;

  HWY_INLINE explicit Integers(const DepthwiseLine& line) : requantizer(line.requantization) {}
  static HWY_INLINE VI32 Add(VI32 sum, VI32 input, VI32 weights) {
    return AddDots(sum, input, weights);
  }
  HWY_INLINE void Store(VI32 sum, VF32 scales, std::byte* out, int64_t channel,
                        int64_t count) const {
    requantizer.Store(sum, scales, reinterpret_cast<uint8_t*>(out) + channel, count);
  }

  Requantizer requantizer;
};

// `tiles` times kPositions positions, from `first` on.
template <typename Kind, int kPositions>
HWY_NOINLINE void Tiles(const DepthwiseLine& given, int64_t first, int64_t tiles) {
  using T = hn::TFromD<typename Kind::Tag>;
  const typename Kind::Tag d;
  const DepthwiseLine line = given;  // A copy, which the stores cannot alias.
  const Kind kind(line);
  for (; tiles > 0; --tiles, first += kPositions) {
    const auto* weights = reinterpret_cast<const T*>(line.weights);
    std::byte* out = line.out + first * line.out_step;
    for (int64_t channel = 0; channel < line.channels; channel += kLanes) {
      hn::Vec<typename Kind::Tag> sums[kPositions];  // NOLINT(modernize-avoid-c-arrays)
      TFL_UNROLL for (int p = 0; p < kPositions; ++p) sums[p] = hn::Load(d, weights);
      const VF32 scales = hn::BitCast(F32(), hn::Load(d, weights + kLanes));
      weights += kDepthwiseHeader * kLanes;
      const int64_t offset = first * line.in_step + channel * 4;
      int64_t tap = 0;
      do {
        const std::byte* in = line.taps[tap] + offset;
        const auto weight = hn::Load(d, weights);
        TFL_UNROLL for (int p = 0; p < kPositions; ++p) {
          sums[p] = Kind::Add(
              sums[p], hn::LoadU(d, reinterpret_cast<const T*>(in + p * line.in_step)), weight);
        }
        weights += kLanes;
      } while (++tap < line.tap_count);
      if (const int64_t left = line.channels - channel; left >= kLanes) {
        TFL_UNROLL for (int p = 0; p < kPositions; ++p)
            kind.Store(sums[p], scales, out + p * line.out_step, channel, kLanes);
      } else {
        TFL_UNROLL for (int p = 0; p < kPositions; ++p)
            kind.Store(sums[p], scales, out + p * line.out_step, channel, left);
      }
    }
  }
}

template <typename Kind>
void Line(const DepthwiseLine& line) {
  int64_t first = 0;
  const auto take = [&](auto tiles_of, int64_t size, int64_t tiles) HWY_ATTR {
    if (tiles > 0) tiles_of(line, first, tiles);
    first += size * tiles;
  };
  if constexpr (HWY_TARGET != HWY_EMU128) {
    // Eights and sevens make up most lengths with nothing left over.
    const int64_t tiles = CeilDiv(line.positions, 8);
    const int64_t sevens = 8 * tiles - line.positions;
    take(Tiles<Kind, 8>, 8, sevens <= tiles ? tiles - sevens : line.positions / 8);
    take(Tiles<Kind, 7>, 7, (line.positions - first) / 7);
    take(Tiles<Kind, 5>, 5, line.positions - first == 5 ? 1 : 0);
    take(Tiles<Kind, 3>, 3, (line.positions - first) / 3);
  }
  take(Tiles<Kind, 1>, 1, line.positions - first);
}

}  // namespace

void RunLine(const DepthwiseLine& line) {
  line.integer ? Line<Integers>(line) : Line<Floats>(line);
}

void Interleave(const std::array<const uint8_t*, 4>& given, int64_t count, bool are_signed,
                uint32_t* words) {
  const hn::Repartition<uint8_t, I32> d8;
  const hn::Repartition<uint16_t, I32> d16;
  const hn::RebindToUnsigned<I32> d32;
  const std::array<const uint8_t*, 4> rows = given;
  // Interleaving works within blocks of 16 bytes, so groups of four bytes are dealt out to the
  // blocks first.
  const VI32 lane = hn::Iota(I32(), 0);
  const auto dealt = hn::IndicesFromVec(
      I32(), hn::Add(hn::Mul(hn::And(lane, hn::Set(I32(), 3)), hn::Set(I32(), kLanes / 4)),
                     hn::ShiftRight<2>(lane)));
  const VI32 flip = hn::Set(I32(), are_signed ? static_cast<int32_t>(0x80808080) : 0);
  const auto step = [&](int64_t at, int64_t length) HWY_ATTR {
    const auto load = [&](int row) HWY_ATTR {
      const auto bytes = length == kVectorBytes ? hn::LoadU(d8, rows[row] + at)
                                                : LoadPart(d8, rows[row] + at, length);
      return hn::BitCast(d8, hn::Xor(hn::TableLookupLanes(hn::BitCast(I32(), bytes), dealt), flip));
    };
    const auto store = [&](auto pairs, int64_t part) HWY_ATTR {
      const int64_t left = length - part * kLanes;
      if (left >= kLanes) {
        hn::StoreU(hn::BitCast(d32, pairs), d32, words + at + part * kLanes);
      } else if (left > 0) {
        StorePart(hn::BitCast(d32, pairs), d32, words + at + part * kLanes, left);
      }
    };
    const auto a = load(0);
    const auto b = load(1);
    const auto c = load(2);
    const auto e = load(3);
    const auto ab_low = hn::BitCast(d16, hn::InterleaveLower(d8, a, b));
    const auto ab_high = hn::BitCast(d16, hn::InterleaveUpper(d8, a, b));
    const auto ce_low = hn::BitCast(d16, hn::InterleaveLower(d8, c, e));
    const auto ce_high = hn::BitCast(d16, hn::InterleaveUpper(d8, c, e));
    store(hn::InterleaveLower(d16, ab_low, ce_low), 0);
    store(hn::InterleaveUpper(d16, ab_low, ce_low), 1);
    store(hn::InterleaveLower(d16, ab_high, ce_high), 2);
    store(hn::InterleaveUpper(d16, ab_high, ce_high), 3);
  };
  int64_t at = 0;
  for (; at + kVectorBytes <= count; at += kVectorBytes) step(at, kVectorBytes);
  if (at < count) step(at, count - at);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(RunLine);
HWY_EXPORT(Interleave);

void Depthwise(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(RunLine)(line); }

void InterleaveRows(const std::array<const uint8_t*, 4>& rows, int64_t count, bool are_signed,
                    uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(Interleave)(rows, count, are_signed, words);
}

}  // namespace tflserve
#endif
