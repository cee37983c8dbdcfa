// The innermost loops of the matrix kernel: a few rows by a few vectors of sums, kept in registers.

#if defined(TFLSERVE_KERNELS_MATMUL_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_MATMUL_TILE_INL_H_
#undef TFLSERVE_KERNELS_MATMUL_TILE_INL_H_
#else
#define TFLSERVE_KERNELS_MATMUL_TILE_INL_H_
#endif

#include "runtime/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

inline constexpr bool kHas32Registers =
    HWY_TARGET <= HWY_AVX3 || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128);
inline constexpr int kPanelVectors = kHas32Registers ? 4 : HWY_TARGET == HWY_EMU128 ? 1 : 2;
inline constexpr int kFullTileRows = 6;  // So many rows of a whole panel fill the registers.

// One panel of weights, and what is done with its sums.
struct Panel {
  const Matmul* matmul;
  const std::byte* weights;
  int64_t step;       // Bytes from the weights of one input, or of four bytes, to the next.
  int64_t next;       // Bytes to the next panel, for a tile that covers two.
  int64_t column;     // Its first.
  int64_t last_part;  // How many columns its last vector has.
  int64_t runs;
  int64_t run_bytes;  // Of input. These and the offsets count bytes from before any SplitRows.
  const int64_t* run_offsets;
  // The next panel is fetched from memory while this one is used, `ahead_step` bytes a `step`.
  const std::byte* ahead;
  const std::byte* ahead_end;
  int64_t ahead_step;
  // For integers.
  int64_t block_step;        // Inputs from one block to the next.
  const int32_t* initial;    // By column of the matrix. May be null.
  const int32_t* row_terms;  // Added to all the sums of a row. May be null.
  int32_t* sums;             // If set, the sums go here, kPanelVectors vectors to a row.
};

struct FloatTile {
  using Sum = VF32;
  static constexpr int kParts = 1;

  static HWY_INLINE VF32 Start(const Panel& panel, int vector) {
    const float* bias = panel.matmul->bias;
    return bias == nullptr ? hn::Zero(F32())
                           : hn::LoadU(F32(), bias + panel.column + vector * kLanes);
  }
  static HWY_INLINE VF32 Weights(const std::byte* at, int /*part*/) {
    return hn::LoadU(F32(), reinterpret_cast<const float*>(at));
  }
  static HWY_INLINE VF32 Input(const std::byte* at, VI32 /*flip*/) {
    return hn::Set(F32(), *reinterpret_cast<const float*>(at));
  }
  static HWY_INLINE VF32 Add(VF32 sum, VF32 input, VF32 weights) {
    return hn::MulAdd(input, weights, sum);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void Finish(const Panel& panel, const MatmulRow* rows, int64_t /*first_row*/,
                                VF32 (&sums)[kRows][kVectors]) {
    const int64_t column = panel.column;
    const VF32 low = hn::Set(F32(), panel.matmul->low);
    const VF32 high = hn::Set(F32(), panel.matmul->high);
    WithLength(panel.last_part, [&](auto last_part) TFL_INLINED {
      const auto each = [&](const auto& step) TFL_INLINED {
        TFL_UNROLL for (int r = 0; r < kRows; ++r) {
          TFL_UNROLL for (int v = 0; v + 1 < kVectors; ++v) step(r, v, Whole());
          step(r, kVectors - 1, last_part);
        }
      };
      if (rows[0].addend != nullptr) {
        each([&](int r, int v, auto length) TFL_INLINED {
          sums[r][v] = hn::Add(sums[r][v], LoadLanes(rows[r].addend + column + v * kLanes, length));
        });
      }
      each([&](int r, int v, auto length) TFL_INLINED {
        StoreLanes(ClampKeepingNan(sums[r][v], low, high),
                   static_cast<float*>(rows[r].out) + column + v * kLanes, length);
      });
    });
  }
};

// Without kHasDots, its inputs are those of SplitRows.
struct IntegerTile {
  using Sum = VI32;
  static constexpr int kParts = kHasDots ? 1 : 2;

  static HWY_INLINE VI32 Start(const Panel& panel, int vector) {
    return panel.initial == nullptr
               ? hn::Zero(I32())
               : hn::LoadU(I32(), panel.initial + panel.column + vector * kLanes);
  }
  static HWY_INLINE VI32 Weights(const std::byte* at, int part) {
    const VI32 bytes = hn::LoadU(I32(), reinterpret_cast<const int32_t*>(at));
    return kHasDots ? bytes : HalfOfBytes<int16_t>(bytes, part);
  }
  static HWY_INLINE VI32 Input(const std::byte* at, VI32 flip) {
    int32_t four = 0;
    std::memcpy(&four, at, sizeof four);
    return kHasDots ? hn::Xor(hn::Set(I32(), four), flip) : hn::Set(I32(), four);
  }
  static HWY_INLINE VI32 Add(VI32 sum, VI32 input, VI32 weights) {
    return kHasDots ? AddDots(sum, input, weights) : AddPairs(sum, input, weights);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void Finish(const Panel& panel, const MatmulRow* rows, int64_t first_row,
                                VI32 (&sums)[kRows][kVectors]) {
    if (panel.row_terms != nullptr) {
      TFL_UNROLL for (int r = 0; r < kRows; ++r) {
        const VI32 term = hn::Set(I32(), panel.row_terms[first_row + r]);
        TFL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Add(sums[r][v], term);
      }
    }
    if (int32_t* to = panel.sums; to != nullptr) {
      TFL_UNROLL for (int r = 0; r < kRows; ++r) {
        TFL_UNROLL for (int v = 0; v < kVectors; ++v) {
          hn::Store(sums[r][v], I32(), to + ((first_row + r) * kPanelVectors + v) * kLanes);
        }
      }
      return;
    }
    if (panel.matmul->kind == Matmul::Kind::kScaled) return FinishScaled(panel, rows, sums);
    const Requantizer requantizer(panel.matmul->requantization);
    const int64_t column = panel.column;
    const float* scales = panel.matmul->scales + column;
    WithLength(panel.last_part, [&](auto last_part) TFL_INLINED {
      TFL_UNROLL for (int r = 0; r < kRows; ++r) {
        uint8_t* out = static_cast<uint8_t*>(rows[r].out) + column;
        constexpr int kTogether = std::min(kVectors, 4);
        TFL_UNROLL for (int first = 0; first < kVectors; first += kTogether) {
          VI32 results[kTogether];
          TFL_UNROLL for (int v = 0; v < kTogether; ++v) {
            results[v] =
                requantizer(sums[r][first + v], hn::LoadU(F32(), scales + (first + v) * kLanes));
          }
          StoreFirst(results, out + first * kLanes,
                     first + kTogether < kVectors ? kLanes : int64_t{last_part});
        }
      }
    });
  }

  // The low bytes of all the vectors but the last, and of `last_part` lanes of that.
  template <int kCount>
  static HWY_INLINE void StoreFirst(const VI32 (&results)[kCount], uint8_t* out,
                                    int64_t last_part) {
    if constexpr (kCount == 1) {
      StoreNarrowed(results[0], out, last_part);
    } else {
      const hn::CappedTag<uint8_t, (kCount == 2 ? 2 : 4) * kLanes> d;
      if constexpr (kCount == 2) {
        StorePart(hn::LowerHalf(d, LowBytes(results)), d, out, kLanes + last_part);
      } else {
        StorePart(LowBytes(results), d, out, (kCount - 1) * kLanes + last_part);
      }
    }
  }

  // A row's sums for one block and one vector of columns, as multiples of the row's scale.
  static HWY_INLINE VF32 Scaled(const Matmul& m, const MatmulRow& row, VI32 sums, int64_t at) {
    const auto* column_sums =
        reinterpret_cast<const int32_t*>(m.weights + m.layout.panels * m.layout.panel_bytes);
    const VI32 excess =
        hn::Mul(hn::Set(I32(), row.zero_point + 128), hn::LoadU(I32(), column_sums + at));
    return hn::Mul(hn::ConvertTo(F32(), hn::Sub(sums, excess)), hn::LoadU(F32(), m.scales + at));
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void FinishScaled(const Panel& panel, const MatmulRow* rows,
                                      VI32 (&sums)[kRows][kVectors]) {
    VF32 reals[kRows][kVectors];
    TFL_UNROLL for (int r = 0; r < kRows; ++r) {
      TFL_UNROLL for (int v = 0; v < kVectors; ++v) {
        reals[r][v] =
            hn::MulAdd(Scaled(*panel.matmul, rows[r], sums[r][v], panel.column + v * kLanes),
                       hn::Set(F32(), rows[r].scale), FloatTile::Start(panel, v));
      }
    }
    FloatTile::Finish(panel, rows, 0, reals);
  }
};

// Computes rows from `first` on, kRows at a time, for as long as that many are left before `last`.
// With kPanels above 1 it covers that many full panels, which gives a lone row enough independent
// sums to keep the multipliers busy. Returns the first row that is left.
template <typename Tile, int kRows, int kVectors, int kPanels = 1>
HWY_NOINLINE int64_t MultiplyTiles(Panel& panel, const MatmulRow* rows, int64_t first,
                                   int64_t last) {
  using Sum = typename Tile::Sum;
  constexpr int kWidth = kVectors * kPanels;
  // Shorter tiles already take weights as fast as memory gives them.
  constexpr bool kFetchesAhead =
      kRows >= (kHas32Registers ? 5 : 3) && kVectors >= kPanelVectors - 1;
  const VI32 flip = SignFlip(panel.matmul->signed_input);
  const int64_t step = panel.step;
  const int64_t run_bytes = panel.run_bytes;
  const int64_t ahead_step = panel.ahead_step;
  for (; first + kRows <= last; first += kRows) {
    Sum sums[kRows][kWidth];
    TFL_UNROLL for (int v = 0; v < kWidth; ++v) {
      const Sum start = Tile::Start(panel, v);
      TFL_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    const std::byte* weights = panel.weights;
    for (int64_t run = 0; run < panel.runs; ++run) {
      const int64_t end = Tile::kParts * (panel.run_offsets[run] + run_bytes);
      const std::byte* in[kRows];
      TFL_UNROLL for (int r = 0; r < kRows; ++r) {
        in[r] = static_cast<const std::byte*>(rows[first + r].in) + end;
      }
      // Once all is fetched, this points at lines that are in the cache anyway.
      const std::byte* ahead = weights;
      if (kFetchesAhead && panel.ahead < panel.ahead_end) {
        ahead = panel.ahead;
        panel.ahead += run_bytes / 4 * ahead_step;
      }
      for (int64_t k = -run_bytes; k < 0; k += 4, weights += step, ahead += ahead_step) {
        if constexpr (kFetchesAhead) __builtin_prefetch(ahead, 0, 2);
        TFL_UNROLL for (int part = 0; part < Tile::kParts; ++part) {
          Sum column[kWidth];
          TFL_UNROLL for (int v = 0; v < kWidth; ++v) {
            column[v] = Tile::Weights(
                weights + v / kVectors * panel.next + v % kVectors * kVectorBytes, part);
          }
          TFL_UNROLL for (int r = 0; r < kRows; ++r) {
            const Sum input = Tile::Input(in[r] + (Tile::kParts * k + 4 * part), flip);
            TFL_UNROLL for (int v = 0; v < kWidth; ++v) {
              sums[r][v] = Tile::Add(sums[r][v], input, column[v]);
            }
          }
        }
      }
    }
    Tile::Finish(panel, rows + first, first, sums);
  }
  return first;
}

// All the rows against a panel of `vectors` vectors, in the tallest tiles that fit the registers.
template <typename Tile, int kVectors = kPanelVectors>
HWY_INLINE void MultiplyPanel(Panel& panel, int vectors, const MatmulRow* rows, int64_t count) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return MultiplyPanel<Tile, kVectors - 1>(panel, vectors, rows, count);
  }
  constexpr int kTallest = HWY_TARGET == HWY_EMU128    ? 4
                           : kVectors == kPanelVectors ? kFullTileRows
                                                       : 8;
  int64_t done = 0;
  if constexpr (kTallest > 4) {
    // Tiles of one or two rows are slow, so a tall one is given up to avoid them.
    const int64_t left = count % kTallest;
    const int64_t tall = count > kTallest && left > 0 && left <= 2 ? count - kTallest : count;
    if (tall >= kTallest) done = MultiplyTiles<Tile, kTallest, kVectors>(panel, rows, 0, tall);
  }
  if constexpr (kTallest > 4) {
    if (const int64_t left = count - done; left == 5 || left >= 9) {
      done = MultiplyTiles<Tile, 5, kVectors>(panel, rows, done, count);
    }
  }
  if (count - done >= 4 && (kTallest == 4 || count - done != 6)) {
    done = MultiplyTiles<Tile, 4, kVectors>(panel, rows, done, count);
  }
  if (count - done >= 3) done = MultiplyTiles<Tile, 3, kVectors>(panel, rows, done, count);
  if (count - done >= 2) done = MultiplyTiles<Tile, 2, kVectors>(panel, rows, done, count);
  if (count - done >= 1) MultiplyTiles<Tile, 1, kVectors>(panel, rows, done, count);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
