#include "runtime/kernels/transpose.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/transpose.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

// Shuffles are cheap only within a block of this many bytes.
constexpr int64_t kBlockBytes = 16;

template <class D>
constexpr int64_t kLanesOf = hn::MaxLanes(D());
template <class D>
constexpr int64_t kBytesOf = kLanesOf<D> * sizeof(hn::TFromD<D>);

// Memory is addressed as bytes, since an element may be a run of narrower values.
template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const std::byte* from) {
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from)));
}

template <class D>
HWY_INLINE void StoreBytes(hn::Vec<D> v, D /*d*/, std::byte* to) {
  const hn::Repartition<uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, v), bytes, reinterpret_cast<uint8_t*>(to));
}

// A vector whose blocks lie `step` bytes apart in memory.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const std::byte* from, int64_t step) {
  if constexpr (kBytesOf<D> == kBlockBytes) {
    return LoadBytes(d, from);
  } else {
    const hn::Half<D> half;
    const std::byte* upper = from + kBytesOf<D> / kBlockBytes / 2 * step;
    return hn::Combine(d, LoadBlocks(half, upper, step), LoadBlocks(half, from, step));
  }
}

// Transposes a vector's worth of rows by a block's worth of columns. Each block of the vectors
// holds one square, which log2(side) perfect shuffles transpose.
template <class D>
HWY_INLINE void TransposeTile(D d, const std::byte* from, int64_t from_step, std::byte* to,
                              int64_t to_step) {
  constexpr int kSide = kBlockBytes / sizeof(hn::TFromD<D>);
  hn::Vec<D> rows[kSide];
  for (int i = 0; i < kSide; ++i) rows[i] = LoadBlocks(d, from + i * from_step, kSide * from_step);
  for (int done = 1; done < kSide; done *= 2) {
    hn::Vec<D> mixed[kSide];
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  for (int i = 0; i < kSide; ++i) StoreBytes(rows[i], d, to + i * to_step);
}

// The last tile in each direction is moved back to overlap its neighbour, so there are no tails.
template <class D>
bool TransposeTiles(D d, const Transposition m) {
  constexpr int64_t kWidth = sizeof(hn::TFromD<D>);
  constexpr int64_t kSide = kBlockBytes / kWidth;
  constexpr int64_t kStrip = 64;  // Columns, and so rows of the result, being written at a time.
  if (m.columns < kSide) return false;
  if (m.rows < kLanesOf<D>) {
    if constexpr (kBytesOf<D> == kBlockBytes) {
      return false;
    } else {
      return TransposeTiles(hn::FixedTag<hn::TFromD<D>, kSide>(), m);
    }
  }
  for (int64_t strip = 0; strip < m.columns; strip += kStrip) {
    const int64_t strip_end = std::min(strip + kStrip, m.columns);
    for (int64_t r = 0; r < m.rows; r += kLanesOf<D>) {
      const int64_t row = std::min(r, m.rows - kLanesOf<D>);
      for (int64_t c = strip; c < strip_end; c += kSide) {
        const int64_t column = std::min(c, m.columns - kSide);
        TransposeTile(d, m.from + row * m.from_step + column * kWidth, m.from_step,
                      m.to + column * m.to_step + row * kWidth, m.to_step);
      }
    }
  }
  return true;
}

// The planes of an image become its channels.
template <int kPlanes, class D>
bool Interleave(D d, const Transposition m) {
  using T = hn::TFromD<D>;
  for (int64_t c = 0; c < m.columns; c += kLanesOf<D>) {
    const int64_t column = std::min(c, m.columns - kLanesOf<D>);
    hn::Vec<D> v[kPlanes];
    for (int i = 0; i < kPlanes; ++i) {
      v[i] = LoadBytes(d, m.from + i * m.from_step + column * sizeof(T));
    }
    T* to = reinterpret_cast<T*>(m.to) + column * kPlanes;
    if constexpr (kPlanes == 2) hn::StoreInterleaved2(v[0], v[1], d, to);
    if constexpr (kPlanes == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to);
    if constexpr (kPlanes == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to);
  }
  return true;
}

// The channels of an image become its planes.
template <int kPlanes, class D>
bool Deinterleave(D d, const Transposition m) {
  using T = hn::TFromD<D>;
  for (int64_t r = 0; r < m.rows; r += kLanesOf<D>) {
    const int64_t row = std::min(r, m.rows - kLanesOf<D>);
    const T* from = reinterpret_cast<const T*>(m.from) + row * kPlanes;
    hn::Vec<D> v[kPlanes];
    if constexpr (kPlanes == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
    if constexpr (kPlanes == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
    if constexpr (kPlanes == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
    for (int i = 0; i < kPlanes; ++i) StoreBytes(v[i], d, m.to + i * m.to_step + row * sizeof(T));
  }
  return true;
}

template <typename T>
bool TransposeElements(const Transposition& m) {
  constexpr int64_t kWidth = sizeof(T);
  // Wider vectors would spend on crossing blocks what they save.
  const hn::FixedTag<T, kBlockBytes / kWidth> block;
  const auto aligned = [](const std::byte* p) {
    return reinterpret_cast<uintptr_t>(p) % kWidth == 0;
  };
  if (m.to_step == m.rows * kWidth && m.columns * kWidth >= kBlockBytes && aligned(m.to)) {
    if (m.rows == 2) return Interleave<2>(block, m);
    if (m.rows == 3) return Interleave<3>(block, m);
    if (m.rows == 4) return Interleave<4>(block, m);
  }
  if (m.from_step == m.columns * kWidth && m.rows * kWidth >= kBlockBytes && aligned(m.from)) {
    if (m.columns == 2) return Deinterleave<2>(block, m);
    if (m.columns == 3) return Deinterleave<3>(block, m);
    if (m.columns == 4) return Deinterleave<4>(block, m);
  }
  // Bytes take 16 vectors a tile, and 64 rows at once would not stay in the cache's ways.
  constexpr size_t kMostRows = kWidth == 1 ? 32 : 64 / kWidth;
  return TransposeTiles(hn::CappedTag<T, kMostRows>(), m);
}

}  // namespace

bool TransposeAnyWidth(const Transposition& matrix, int64_t width) {
  if (width == 4) return TransposeElements<uint32_t>(matrix);
  if (width == 2) return TransposeElements<uint16_t>(matrix);
  return width == 1 && TransposeElements<uint8_t>(matrix);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(TransposeAnyWidth);

bool TransposeWithVectors(const Transposition& matrix, int64_t width) {
  return HWY_DYNAMIC_DISPATCH(TransposeAnyWidth)(matrix, width);
}

}  // namespace tflserve
#endif
