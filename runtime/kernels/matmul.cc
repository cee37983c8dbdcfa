#include "runtime/kernels/matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/matmul.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/matmul_rows-inl.h"
#include "runtime/kernels/matmul_tile-inl.h"
#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

using Kind = Matmul::Kind;

constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
constexpr int64_t kOneRun = 0;

// Fields of 4 or 2 bits to bytes. The first field of every byte comes first, then the second, ...
void WidenFields(const MatrixLayout& layout, const std::byte* packed, std::byte* wide) {
  const hn::Repartition<uint8_t, I32> d8;
  const hn::Repartition<uint16_t, I32> d16;
  const auto mask = hn::Set(d8, (1 << layout.bits) - 1);
  const auto sign = hn::Set(d8, 1 << (layout.bits - 1));
  auto* to = reinterpret_cast<uint8_t*>(wide);
  for (int shift = 0; shift < 8; shift += layout.bits) {
    for (int64_t k = 0; k < layout.panel_bytes; k += kVectorBytes, to += kVectorBytes) {
      const auto bytes = hn::Load(d16, reinterpret_cast<const uint16_t*>(packed + k));
      const auto field = hn::And(hn::BitCast(d8, hn::ShiftRightSame(bytes, shift)), mask);
      hn::Store(hn::Sub(hn::Xor(field, sign), sign), d8, to);
    }
  }
}

void WidenToFloats(const Matmul& m, const Panel& panel, int vectors, float* to) {
  const MatrixLayout& layout = m.layout;
  const VI32 offset = hn::Set(I32(), m.weight_offset);
  for (int64_t run = 0; run < layout.runs; ++run) {
    const float* scales =
        m.scales + (layout.blocks > 1 ? run : 0) * layout.padded_columns + panel.column;
    for (int64_t k = 0; k < layout.run_length; ++k) {
      const std::byte* from = panel.weights + (run * layout.padded_run + k) / 4 * panel.step;
      for (int v = 0; v < vectors; ++v, to += kLanes) {
        const VI32 four = LoadWords(from + v * kVectorBytes, Whole());
        const VI32 one =
            hn::ShiftRight<24>(hn::ShiftLeftSame(four, static_cast<int>(24 - 8 * (k % 4))));
        const VF32 weights = hn::ConvertTo(F32(), hn::Add(one, offset));
        hn::Store(hn::Mul(weights, hn::LoadU(F32(), scales + v * kLanes)), F32(), to);
      }
    }
  }
}

// Results that the tiles do not finish themselves pass through here, a few rows at a time.
constexpr int64_t kBufferedRows = kTileRows;
struct alignas(kAlignment) Buffered {
  std::array<int32_t, kBufferedRows * kPanelColumns> sums;
  std::array<float, kBufferedRows * kPanelColumns> totals;
};

// Scales the sums of one block and adds them to those of the blocks before. After the last block,
// finishes the rows.
void AddScaledBlock(const Panel& panel, int vectors, int64_t block, Rows rows, Buffered& buffer) {
  const Matmul& m = *panel.matmul;
  const bool is_last = block + 1 == m.layout.blocks;
  const int64_t at = block * m.layout.padded_columns + panel.column;

  const VF32 low = hn::Set(F32(), m.low);
  const VF32 high = hn::Set(F32(), m.high);
  for (int v = 0; v < vectors; ++v) {
    const VF32 bias = FloatTile::Start(panel, v);
    const int64_t column = panel.column + v * kLanes;
    const int64_t count = v + 1 < vectors ? kLanes : panel.last_part;
    int64_t place = v * kLanes;
    for (const MatmulRow& row : rows) {
      VF32 total =
          IntegerTile::Scaled(m, row, hn::Load(I32(), &buffer.sums[place]), at + v * kLanes);
      if (block > 0) total = hn::Add(total, hn::Load(F32(), &buffer.totals[place]));
      if (is_last) {
        total = hn::MulAdd(total, hn::Set(F32(), row.scale), bias);
        if (row.addend != nullptr) {
          total = hn::Add(total, LoadPart(F32(), row.addend + column, count));
        }
        StorePart(ClampKeepingNan(total, low, high), F32(), static_cast<float*>(row.out) + column,
                  count);
      } else {
        hn::Store(total, F32(), &buffer.totals[place]);
      }
      place += kPanelColumns;
    }
  }
}

void MultiplyBuffered(Panel panel, int vectors, Rows all_rows) {
  const Matmul& m = *panel.matmul;
  const std::byte* weights = panel.weights;
  const int32_t* row_terms = panel.row_terms;
  Buffered buffer;  // Written before it is read.
  panel.sums = buffer.sums.data();
  int64_t block_offset = 0;
  if (m.layout.blocks > 1) {
    panel.runs = 1;
    panel.run_offsets = &block_offset;
  }
  for (size_t first = 0; first < all_rows.size(); first += kBufferedRows) {
    const Rows rows =
        all_rows.subspan(first, std::min<size_t>(kBufferedRows, all_rows.size() - first));
    if (row_terms != nullptr) panel.row_terms = row_terms + first;
    for (int64_t block = 0; block < m.layout.blocks; ++block) {
      block_offset = block * panel.block_step;
      panel.weights = weights + block * m.layout.padded_run / 4 * panel.step;
      MultiplyPanel<IntegerTile>(panel, vectors, rows.data(), std::ssize(rows));
      if (m.kind == Kind::kScaled) AddScaledBlock(panel, vectors, block, rows, buffer);
    }
    for (size_t r = 0; r < rows.size() && m.kind == Kind::kSums; ++r) {
      std::copy_n(&buffer.sums[r * kPanelColumns], (vectors - 1) * kLanes + panel.last_part,
                  static_cast<int32_t*>(rows[r].out) + panel.column);
    }
  }
}

// Points `panel` at panel number `index`, and returns how many vectors it has.
int Select(Panel& panel, int64_t index) {
  const Matmul& m = *panel.matmul;
  panel.column = index * m.layout.panel_columns;
  const int64_t columns = std::min(m.layout.panel_columns, m.layout.columns - panel.column);
  const auto vectors = static_cast<int>(CeilDiv(columns, kLanes));
  panel.last_part = columns - (vectors - 1) * kLanes;
  panel.weights = m.weights + index * panel.next;
  panel.step = m.unpacked_step != 0 ? m.unpacked_step * 4 : vectors * kVectorBytes;
  return vectors;
}

// A lone row waits for its weights, so it takes the full panels several at once. And it goes
// through them forwards and backwards in turn: in a loop, those that it read last are then still in
// the nearest cache. Returns the first panel that is left.
template <typename Tile>
int64_t MultiplyLoneRow(Panel& panel, const MatmulRow* row, int64_t first, int64_t last) {
  constexpr int kTogether = kHas32Registers ? 2 : 4;
  const MatrixLayout& layout = panel.matmul->layout;
  if (HWY_TARGET == HWY_EMU128 || layout.panel_columns != kPanelColumns) return first;
  const int64_t full = std::min(last, layout.columns / kPanelColumns) - first;
  if (full < kTogether) return first;
  static thread_local const std::byte* last_read_forwards = nullptr;
  const bool backwards = last_read_forwards == panel.matmul->weights;
  last_read_forwards = backwards ? nullptr : panel.matmul->weights;
  const int64_t groups = CeilDiv(full, kTogether);
  for (int64_t k = 0; k < groups; ++k) {
    const int64_t start = (backwards ? groups - 1 - k : k) * kTogether;
    for (int64_t done = 0; done < kTogether && start + done < full; ++done) {
      Select(panel, first + start + done);
      if (start + kTogether <= full) {
        MultiplyTiles<Tile, 1, kPanelVectors, kTogether>(panel, row, 0, 1);
        break;
      }
      MultiplyTiles<Tile, 1, kPanelVectors>(panel, row, 0, 1);
    }
  }
  return first + full;
}

void MultiplyPanels(Panel& panel, Rows rows, int64_t first, int64_t last, std::byte* scratch) {
  const Matmul& m = *panel.matmul;
  const MatrixLayout& layout = m.layout;
  const bool floats = m.kind == Kind::kFloat;
  const bool finishes_in_tiles = m.kind != Kind::kSums && layout.blocks == 1;
  if (rows.size() == 1 && finishes_in_tiles && layout.bits == (floats ? 32 : 8)) {
    first = (floats ? MultiplyLoneRow<FloatTile> : MultiplyLoneRow<IntegerTile>)(panel, rows.data(),
                                                                                 first, last);
  }

  // Fetching is spread over all the tiles, since in a burst it holds up their own loads.
  const int64_t tiles = std::max<int64_t>(CeilDiv(std::ssize(rows), kFullTileRows), 1);
  panel.ahead_step = std::min<int64_t>(CeilDiv(layout.panel_columns * 4, tiles), 64);
  for (int64_t index = first; index < last; ++index) {
    const int vectors = Select(panel, index);
    panel.ahead = panel.weights + panel.next;
    panel.ahead_end = index + 1 < last || m.followed ? panel.ahead + panel.next : panel.ahead;
    std::byte* room = scratch;
    if (layout.bits < 8) {
      WidenFields(layout, panel.weights, room);
      panel.weights = room;
      room += layout.panel_bytes * (8 / layout.bits);
    }
    if (floats && layout.bits != 32) {
      WidenToFloats(m, panel, vectors, reinterpret_cast<float*>(room));
      panel.weights = room;
    }
    if (floats) {
      MultiplyPanel<FloatTile>(panel, vectors, rows.data(), std::ssize(rows));
    } else if (finishes_in_tiles) {
      MultiplyPanel<IntegerTile>(panel, vectors, rows.data(), std::ssize(rows));
    } else {
      MultiplyBuffered(panel, vectors, rows);
    }
  }
}

// Split rows up to this size are kept on the stack, and so take no room in every instance's arena.
constexpr int64_t kStackBytes = int64_t{64} << 10;

int64_t SplitScratchBytes(const MatrixLayout& layout) {
  const int64_t bytes = SplitBytes(layout, SplitRowCount(layout));
  return kHasDots || bytes <= kStackBytes ? 0 : bytes;
}

void MultiplySplit(Panel& panel, Rows rows, int64_t first, int64_t last, std::byte* scratch) {
  const Matmul& m = *panel.matmul;
  panel.runs = 1;
  panel.run_offsets = &kOneRun;
  panel.run_bytes = m.layout.padded_run * (m.layout.blocks > 1 ? 1 : m.layout.runs);
  panel.block_step = m.layout.padded_run;

  const int64_t most = SplitRowCount(m.layout);
  const int64_t bytes = SplitBytes(m.layout, most);
  alignas(kAlignment) std::array<std::byte, kStackBytes> stack;
  std::byte* room = bytes <= kStackBytes ? stack.data() : std::exchange(scratch, scratch + bytes);
  std::array<MatmulRow, kMaxMatmulRows> split;
  while (!rows.empty()) {
    const size_t count = std::min<size_t>(most, rows.size());
    SplitRows(m, rows.first(count), room, split.data());
    MultiplyPanels(panel, Rows(split).first(count), first, last, scratch);
    rows = rows.subspan(count);
    if (panel.row_terms != nullptr) panel.row_terms += count;
  }
}

}  // namespace

void MultiplyRows(const Matmul& m, Rows rows, int64_t first, int64_t last, std::byte* scratch) {
  const MatrixLayout& layout = m.layout;
  const bool floats = m.kind == Kind::kFloat;
  Panel panel{.matmul = &m,
              .next = m.unpacked_step != 0 ? layout.panel_columns * 4 : layout.panel_bytes,
              .runs = m.run_offsets != nullptr ? layout.runs : 1,
              .run_bytes = floats
                               ? 4 * (m.run_offsets != nullptr ? layout.run_length : layout.depth())
                               : layout.padded_run,
              .run_offsets = m.run_offsets != nullptr ? m.run_offsets : &kOneRun,
              .block_step = layout.run_length,
              .initial = m.initial};
  std::array<int32_t, kMaxMatmulRows> row_terms;
  if (!floats && m.weight_offset != 0) {
    FindRowTerms(m, rows, row_terms.data());
    panel.row_terms = row_terms.data();
  }
  if (floats || kHasDots) return MultiplyPanels(panel, rows, first, last, scratch);
  MultiplySplit(panel, rows, first, last, scratch);
}

void DotRows(const float* in, const float* matrix, int64_t rows, int64_t depth, float* out) {
  const int64_t whole = depth - depth % kLanes;
  const VF32 tail = LoadPart(F32(), in + whole, depth - whole);
  // Four rows at a time, so that their sums across lanes share the shuffles. The last may repeat.
  for (int64_t first = 0; first < rows; first += 4) {
    const float* row[4];
    VF32 sums[4];
    TFL_UNROLL for (int r = 0; r < 4; ++r) {
      row[r] = matrix + std::min(first + r, rows - 1) * depth;
      sums[r] = whole == depth ? hn::Zero(F32())
                               : hn::Mul(tail, LoadPart(F32(), row[r] + whole, depth - whole));
    }
    for (int64_t k = 0; k < whole; k += kLanes) {
      const VF32 x = hn::LoadU(F32(), in + k);
      TFL_UNROLL for (int r = 0; r < 4; ++r) {
        sums[r] = hn::MulAdd(x, hn::LoadU(F32(), row[r] + k), sums[r]);
      }
    }
    StorePart(SumEachOfFour(F32(), sums[0], sums[1], sums[2], sums[3]), hn::FixedTag<float, 4>(),
              out + first, std::min<int64_t>(4, rows - first));
  }
}

void Space(const MatmulRow& first, int64_t in_step, int64_t out_step, int64_t addend_step,
           std::span<MatmulRow> rows) {
  // A row is four words, of which the first three are its pointers.
  using Words = uint64_t __attribute__((vector_size(sizeof(MatmulRow))));
  const auto word = [](const void* pointer) { return reinterpret_cast<uint64_t>(pointer); };
  const auto rest = std::bit_cast<uint32_t>(first.scale) |
                    uint64_t{static_cast<uint32_t>(first.zero_point)} << 32;
  Words words = {word(first.in), word(first.out), word(first.addend), rest};
  const Words steps = {static_cast<uint64_t>(in_step), static_cast<uint64_t>(out_step),
                       static_cast<uint64_t>(addend_step), 0};
  for (MatmulRow& row : rows) {
    std::memcpy(&row, &words, sizeof row);
    words += steps;
  }
}

int64_t Lanes() { return kLanes; }
int64_t WidestPanel() { return kPanelVectors; }

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(MultiplyRows);
HWY_EXPORT(SplitScratchBytes);
HWY_EXPORT(DotRows);
HWY_EXPORT(Space);
HWY_EXPORT(Lanes);
HWY_EXPORT(WidestPanel);

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(Lanes)(); }

MatrixLayout MatrixLayout::Make(int bits, int64_t columns, int64_t runs, int64_t run_length,
                                bool blockwise) {
  const int64_t lanes = VectorLanes();
  const int64_t vectors = CeilDiv(columns, lanes);
  MatrixLayout layout{.bits = bits,
                      .columns = columns,
                      .runs = runs,
                      .run_length = run_length,
                      .blocks = blockwise ? runs : 1,
                      .padded_run = bits == 32 ? run_length : RoundUp(run_length, 4),
                      .padded_columns = vectors * lanes,
                      .panels = CeilDiv(vectors, HWY_DYNAMIC_DISPATCH(WidestPanel)())};
  // Panels are as even as can be, since a narrow one is slow.
  layout.panel_columns = CeilDiv(vectors, std::max<int64_t>(layout.panels, 1)) * lanes;
  const int64_t weights =
      SaturatingMul(SaturatingMul(runs, layout.padded_run), layout.panel_columns);
  layout.panel_bytes = RoundUp(CeilDiv(SaturatingMul(weights, bits), 8), kAlignment);
  return layout;
}

int64_t MatrixLayout::bytes() const {
  const int64_t sums = bits == 32 ? 0 : SaturatingMul(blocks, padded_columns * 4);
  return RoundUp(SaturatingAdd(sums_offset(), sums), kAlignment);
}

int64_t Matmul::ScratchBytes() const {
  const int64_t as_bytes = layout.bits < 8 ? layout.panel_bytes * (8 / layout.bits) : 0;
  if (kind != Kind::kFloat) return HWY_DYNAMIC_DISPATCH(SplitScratchBytes)(layout) + as_bytes;
  return as_bytes +
         (layout.bits != 32 ? RoundUp(layout.depth() * layout.panel_columns * 4, kAlignment) : 0);
}

void Multiply(const Matmul& matmul, std::span<const MatmulRow> rows, int64_t first, int64_t last,
              std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(MultiplyRows)(matmul, rows, first, last, scratch);
}

void SpaceRows(const MatmulRow& first, int64_t in_step, int64_t out_step, int64_t addend_step,
               std::span<MatmulRow> rows) {
  HWY_DYNAMIC_DISPATCH(Space)(first, in_step, out_step, addend_step, rows);
}

void DotWithRows(const float* in, const float* matrix, int64_t rows, int64_t depth, float* out) {
  HWY_DYNAMIC_DISPATCH(DotRows)(in, matrix, rows, depth, out);
}

}  // namespace tflserve
#endif
