// What the matrix kernel does to rows of bytes, once, before it multiplies them by each panel.

#if defined(TFLSERVE_KERNELS_MATMUL_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_MATMUL_ROWS_INL_H_
#undef TFLSERVE_KERNELS_MATMUL_ROWS_INL_H_
#else
#define TFLSERVE_KERNELS_MATMUL_ROWS_INL_H_
#endif

#include "runtime/kernels/matmul_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

using Rows = std::span<const MatmulRow>;

// So many groups of four bytes, from any address.
template <typename Length>
HWY_INLINE VI32 LoadWords(const std::byte* from, Length length) {
  if constexpr (kHasMasks<int32_t>) {
    return LoadLanes(reinterpret_cast<const int32_t*>(from), length);
  } else {
    const hn::Repartition<uint8_t, I32> d8;
    const auto* bytes = reinterpret_cast<const uint8_t*>(from);
    return hn::BitCast(I32(), std::is_same_v<Length, Whole> ? hn::LoadU(d8, bytes)
                                                            : LoadPart(d8, bytes, 4 * length));
  }
}

HWY_INLINE int64_t RunOffset(const Matmul& m, int64_t run) {
  return m.run_offsets != nullptr ? m.run_offsets[run] : run * m.layout.run_length;
}

// What the weights' offset adds to each sum of a row: the offset times the sum of the row's inputs.
inline void FindRowTerms(const Matmul& m, Rows rows, int32_t* terms) {
  const hn::Repartition<uint8_t, I32> d8;
  const int64_t length = m.layout.run_length;
  const VI32 flip = SignFlip(m.signed_input);
  const auto ones = hn::BitCast(I32(), hn::Set(d8, 1));
  const int64_t tail = length % kVectorBytes;
  const auto tail_ones =
      hn::BitCast(I32(), hn::IfThenElseZero(hn::FirstN(d8, tail), hn::Set(d8, 1)));
  const hn::FixedTag<int32_t, 4> d4;
  // Four rows at a time. The last may repeat.
  for (size_t first = 0; first < rows.size(); first += 4) {
    VI32 sums[4];
    const std::byte* in[4];
    TFL_UNROLL for (size_t r = 0; r < 4; ++r) {
      sums[r] = hn::Zero(I32());
      in[r] = static_cast<const std::byte*>(rows[std::min(first + r, rows.size() - 1)].in);
    }
    for (int64_t run = 0; run < m.layout.runs; ++run) {
      const int64_t end = RunOffset(m, run) + length - tail;
      for (int64_t k = RunOffset(m, run); k < end; k += kVectorBytes) {
        TFL_UNROLL for (int r = 0; r < 4; ++r) {
          sums[r] = AddDots(sums[r], hn::Xor(LoadWords(in[r] + k, Whole()), flip), ones);
        }
      }
      if (tail == 0) continue;
      TFL_UNROLL for (int r = 0; r < 4; ++r) {
        const VI32 bytes = LoadWords(in[r] + end, CeilDiv(tail, 4));
        sums[r] = AddDots(sums[r], hn::Xor(bytes, flip), tail_ones);
      }
    }
    const auto totals = SumEachOfFour(I32(), sums[0], sums[1], sums[2], sums[3]);
    hn::StoreU(hn::Mul(totals, hn::Set(d4, m.weight_offset)), d4, terms + first);
  }
}

// Without kHasDots, rows are split into their even and odd bytes once for all panels, so many at a
// time: enough that splitting the weights again pays, and few enough to stay in the cache.
inline int64_t SplitRowCount(const MatrixLayout& layout) {
  const int64_t bytes = std::max<int64_t>(2 * layout.runs * layout.padded_run, 1);
  const int64_t small = (int64_t{12} << 10) / bytes / kTileRows * kTileRows;
  const int64_t large = std::clamp<int64_t>((int64_t{256} << 10) / bytes, 1, kTileRows);
  return std::clamp(small, large, kMaxMatmulRows);
}

// The room for so many split rows. The last store may overshoot by a vector.
inline int64_t SplitBytes(const MatrixLayout& layout, int64_t rows) {
  return RoundUp(2 * rows * layout.runs * layout.padded_run, kAlignment) + kAlignment;
}

// Joins the runs of each row, and points `split` at the results. Every four bytes become unsigned
// numbers of 16 bits: the two even ones, and then the two odd ones.
inline void SplitRows(const Matmul& m, Rows rows, std::byte* room, MatmulRow* split) {
  const hn::Repartition<uint16_t, I32> d16;
  const hn::Rebind<uint8_t, decltype(d16)> d8;
  constexpr int64_t kStep = kVectorBytes / 2;
  HWY_ALIGN static constexpr uint8_t kOrder[16] = {0, 2,  1, 3,  4,  6,  5,  7,
                                                   8, 10, 9, 11, 12, 14, 13, 15};
  const auto order = hn::LoadDup128(d8, kOrder);
  const auto flip = hn::Set(d8, m.signed_input ? 0x80 : 0);
  const int64_t runs = m.layout.runs;
  const int64_t run_bytes = m.layout.padded_run;
  auto* const first = reinterpret_cast<uint16_t*>(room);
  bool adjacent = runs == 1;
  for (size_t r = 0; r < rows.size(); ++r) {
    split[r] = rows[r];
    split[r].in = first + r * runs * run_bytes;
    adjacent &= rows[r].in == static_cast<const std::byte*>(rows[0].in) + r * run_bytes;
  }
  // Rows of one run that follow one another are taken as one.
  const int64_t length = adjacent ? std::ssize(rows) * run_bytes : run_bytes;
  const int64_t whole = length - length % kStep;
  uint16_t* to = first;
  const auto store = [&](auto bytes, int64_t at) TFL_INLINED {
    hn::StoreU(hn::PromoteTo(d16, hn::TableLookupBytes(hn::Xor(bytes, flip), order)), d16, to + at);
  };
  for (const MatmulRow& row : rows.first(adjacent ? 1 : rows.size())) {
    for (int64_t run = 0; run < runs; ++run, to += length) {
      const std::byte* from = static_cast<const std::byte*>(row.in) + RunOffset(m, run);
      for (int64_t at = 0; at < whole; at += kStep) {
        store(hn::LoadU(d8, reinterpret_cast<const uint8_t*>(from + at)), at);
      }
      if (whole == length) continue;
      const VI32 rest = LoadWords(from + whole, (length - whole) / 4);
      store(hn::BitCast(d8, hn::LowerHalf(hn::Half<I32>(), rest)), whole);
    }
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
