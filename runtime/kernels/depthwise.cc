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
  template <typename Length>
  HWY_INLINE void Store(VF32 sum, VF32 /*scales*/, std::byte* out, Length length) const {
    StoreLanes(ClampKeepingNan(sum, low, high), reinterpret_cast<float*>(out), length);
  }

  static constexpr int64_t kWidth = 4;
  VF32 low;
  VF32 high;
};

struct Integers {
  using Tag = I32;

  HWY_INLINE explicit Integers(const DepthwiseLine& line) : requantizer(line.requantization) {}
  static HWY_INLINE VI32 Add(VI32 sum, VI32 input, VI32 weights) {
    return AddDots(sum, input, weights);
  }
  template <typename Length>
  HWY_INLINE void Store(VI32 sum, VF32 scales, std::byte* out, Length length) const {
    StoreNarrowed(requantizer(sum, scales), reinterpret_cast<uint8_t*>(out), length);
  }

  static constexpr int64_t kWidth = 1;
  Requantizer requantizer;
};

// Moves a pointer on. Left to itself, the compiler would keep a register for every stop.
template <typename T>
HWY_INLINE void Step(T*& pointer, int64_t bytes) {
  pointer += bytes;
  asm("" : "+r"(pointer));
}

// Any taps: each is loaded for each position.
struct AnyWindow {
  template <typename Kind, int kPositions, typename V, typename T>
  static HWY_INLINE void Add(const DepthwiseLine& line, int64_t offset, const T* weights,
                             V (&sums)[kPositions]) {
    const typename Kind::Tag d;
    for (int64_t tap = 0; tap < line.tap_count; ++tap) {
      const std::byte* in = line.taps[tap] + offset;
      const V weight = hn::Load(d, weights + tap * kLanes);
      TFL_UNROLL for (int p = 0; p < kPositions; ++p, Step(in, line.in_step)) {
        sums[p] = Kind::Add(sums[p], hn::LoadU(d, reinterpret_cast<const T*>(in)), weight);
      }
    }
  }
};

// kRows rows of kAcross neighbouring taps: each input is loaded once, for all that read it.
template <int kRows, int kAcross, int kStride>
struct SlidingWindow {
  template <typename Kind, int kPositions, typename V, typename T>
  static HWY_INLINE void Add(const DepthwiseLine& line, int64_t offset, const T* weights,
                             V (&sums)[kPositions]) {
    const typename Kind::Tag d;
    TFL_UNROLL for (int row = 0; row < kRows; ++row) {
      V taps[kAcross];
      TFL_UNROLL for (int k = 0; k < kAcross; ++k) {
        taps[k] = hn::Load(d, weights + (row * kAcross + k) * kLanes);
      }
      const std::byte* in = line.taps[row * kAcross] + offset;
      TFL_UNROLL for (int x = 0; x < (kPositions - 1) * kStride + kAcross;
                      ++x, Step(in, line.in_step / kStride)) {
        const V input = hn::LoadU(d, reinterpret_cast<const T*>(in));
        TFL_UNROLL for (int k = 0; k < kAcross; ++k) {
          const int p = (x - k) / kStride;
          if (x >= k && (x - k) % kStride == 0 && p < kPositions) {
            sums[p] = Kind::Add(sums[p], input, taps[k]);
          }
        }
      }
    }
  }
};

// The line in tiles of kPositions, of which it has at least one. The last overlaps the one before.
template <typename Kind, typename Window, int kPositions>
HWY_NOINLINE void Tiles(const DepthwiseLine& given) {
  using T = hn::TFromD<typename Kind::Tag>;
  const typename Kind::Tag d;
  const DepthwiseLine line = given;  // A copy, which the stores cannot alias.
  const Kind kind(line);
  for (int64_t next = 0; next < line.positions; next += kPositions) {
    const int64_t first = std::min(next, line.positions - kPositions);
    const auto* weights = reinterpret_cast<const T*>(line.weights);
    for (int64_t channel = 0; channel < line.channels; channel += kLanes) {
      hn::Vec<typename Kind::Tag> sums[kPositions];
      TFL_UNROLL for (int p = 0; p < kPositions; ++p) sums[p] = hn::Load(d, weights);
      Window::template Add<Kind>(line, first * line.in_step + channel * 4,
                                 weights + kDepthwiseHeader * kLanes, sums);
      const auto store = [&](auto length) TFL_INLINED {
        const VF32 scales = hn::BitCast(F32(), hn::Load(d, weights + kLanes));
        std::byte* out = line.out + first * line.out_step + channel * Kind::kWidth;
        TFL_UNROLL for (int p = 0; p < kPositions; ++p, Step(out, line.out_step)) {
          kind.Store(sums[p], scales, out, length);
        }
      };
      if (channel + kLanes <= line.channels) {
        store(Whole());
      } else {
        store(line.channels - channel);
      }
      weights += (kDepthwiseHeader + line.tap_count) * kLanes;
    }
  }
}

// For a line of at least 7.
template <typename Kind, typename Window>
void LongLine(const DepthwiseLine& line) {
  const bool by_sevens = CeilDiv(line.positions, 7) * 7 < CeilDiv(line.positions, 8) * 8;
  if (by_sevens || line.positions == 7) return Tiles<Kind, Window, 7>(line);
  Tiles<Kind, Window, 8>(line);
}

template <typename Kind, int kRows, int kAcross>
bool TrySliding(const DepthwiseLine& line) {
  if (line.taps_across != kAcross || line.tap_count != kRows * kAcross || line.stride > 2) {
    return false;
  }
  if (line.stride == 1) {
    LongLine<Kind, SlidingWindow<kRows, kAcross, 1>>(line);
  } else {
    LongLine<Kind, SlidingWindow<kRows, kAcross, 2>>(line);
  }
  return true;
}

template <typename Kind>
void Line(const DepthwiseLine& line) {
  if constexpr (HWY_TARGET != HWY_EMU128) {
    if (line.positions >= 7) {
      if constexpr (std::is_same_v<Kind, Floats>) {
        if (TrySliding<Kind, 3, 3>(line) || TrySliding<Kind, 5, 5>(line)) return;
      } else {
        if (TrySliding<Kind, 1, 3>(line) || TrySliding<Kind, 2, 3>(line) ||
            TrySliding<Kind, 2, 5>(line)) {
          return;
        }
      }
      return LongLine<Kind, AnyWindow>(line);
    }
    if (line.positions == 6) return Tiles<Kind, AnyWindow, 6>(line);
    if (line.positions == 5) return Tiles<Kind, AnyWindow, 5>(line);
    if (line.positions >= 3) return Tiles<Kind, AnyWindow, 3>(line);
  }
  Tiles<Kind, AnyWindow, 1>(line);
}

}  // namespace

void RunLine(const DepthwiseLine& line) { (line.integer ? Line<Integers> : Line<Floats>)(line); }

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
  const VI32 flip = SignFlip(are_signed);
  const auto step = [&](int64_t at, int64_t length) TFL_INLINED {
    const auto load = [&](int row) TFL_INLINED {
      const auto bytes = length == kVectorBytes ? hn::LoadU(d8, rows[row] + at)
                                                : LoadPart(d8, rows[row] + at, length);
      return hn::BitCast(d8, hn::Xor(hn::TableLookupLanes(hn::BitCast(I32(), bytes), dealt), flip));
    };
    const auto store = [&](auto pairs, int64_t part) TFL_INLINED {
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
