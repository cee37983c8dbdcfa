#include "runtime/ops/products/dense.h"

#include <algorithm>
#include <array>

#include "runtime/kernels/dynamic_quantize.h"
#include "runtime/ops/products/shared_multiply.h"

namespace tflserve {
namespace {

using Kind = Matmul::Kind;

// What goes through scratch on its way in and out, in bytes for each row.
struct Staging {
  Staging(const Arithmetic& a, int64_t depth, int64_t columns) {
    if (a.kind == Kind::kFloat) {
      in = a.input.type == DType::kFloat32 ? 0 : depth * 4;
      out = a.output.type == DType::kFloat32 ? 0 : columns * 4;
    } else if (a.kind == Kind::kScaled || depth % 4 != 0) {
      in = RoundUp(depth + (a.blocks > 1 ? 3 : 0), 4);  // The kernel reads whole groups of four.
    }
  }

  int64_t Bytes(int64_t rows) const { return RoundUp(rows * (in + out), kAlignment); }

  int64_t in = 0;
  int64_t out = 0;
};

void Stage(const Dense& dense, const MatrixLayout& layout, const Staging& staging,
           const DenseRows& set, MatmulRow* rows) {
  const Arithmetic& a = *dense.arithmetic;
  const int64_t depth = layout.depth();
  const int64_t in_step = depth * ByteWidth(a.input.type);
  const int64_t out_step = layout.columns * ByteWidth(a.output.type);
  for (int64_t r = 0; r < set.count; ++r) {
    rows[r] = {set.in + r * in_step, set.out + r * out_step,
               set.addend == nullptr ? nullptr : set.addend + r * layout.columns, 1, 0};
  }
  if (staging.in + staging.out == 0) return;
  std::byte* staged = set.scratch + set.count * staging.out;
  if (a.kind == Kind::kScaled) {
    return QuantizeRows(std::span(rows, set.count), depth, dense.asymmetric, staged, staging.in);
  }
  for (int64_t r = 0; r < set.count; ++r, staged += staging.in) {
    MatmulRow& row = rows[r];
    if (staging.out != 0) row.out = set.scratch + r * staging.out;
    if (staging.in == 0) continue;
    if (a.kind == Kind::kFloat) {
      ToFloats(a.input, row.in, reinterpret_cast<float*>(staged), depth);
    } else {
      std::memcpy(staged, row.in, depth);
    }
    row.in = staged;
  }
}

void Finish(const Dense& dense, int64_t columns, const Staging& staging, const DenseRows& set) {
  if (staging.out != 0) {
    dense.arithmetic->Encode(reinterpret_cast<float*>(set.scratch), set.out, set.count * columns);
  } else if (dense.function) {
    auto* out = reinterpret_cast<float*>(set.out);
    ApplyUnary(*dense.function, out, out, set.count * columns);
  }
}

}  // namespace

int64_t Dense::ScratchBytes(int64_t rows, int64_t depth, int64_t columns,
                            int64_t kernel_bytes) const {
  return Staging(*arithmetic, depth, columns).Bytes(std::min(rows, kMaxMatmulRows)) + kernel_bytes;
}

void Dense::RunTogether(const Matmul& matmul, std::span<const DenseRows> sets, Crew* crew) const {
  const MatrixLayout& layout = matmul.layout;
  const Staging staging(*arithmetic, layout.depth(), layout.columns);
  std::array<MatmulRow, kMaxMatmulRows> all;
  size_t count = 0;
  for (const DenseRows& set : sets) {
    Stage(*this, layout, staging, set, &all[count]);
    count += set.count;
  }
  const std::span<const MatmulRow> rows(all.data(), count);
  std::byte* scratch = sets[0].scratch + staging.Bytes(sets[0].count);
  MultiplyShared(matmul, rows, scratch, crew);
  for (const DenseRows& set : sets) Finish(*this, layout.columns, staging, set);
}

void Dense::Run(const Matmul& matmul, const DenseRows& rows, Crew* crew) const {
  const MatrixLayout& layout = matmul.layout;
  if (rows.count <= kMaxMatmulRows) return RunTogether(matmul, {&rows, 1}, crew);

  const auto bytes =
      ScratchBytes(rows.count, layout.depth(), layout.columns, matmul.ScratchBytes());
  const Workspace workspace{rows.scratch, static_cast<size_t>(bytes), crew};
  const int64_t blocks = RoundUp(CeilDiv(rows.count, kMaxMatmulRows), workspace.Threads());
  const int64_t block = RoundUp(CeilDiv(rows.count, blocks), kTileRows);
  workspace.ParallelFor(CeilDiv(rows.count, block), [&](int64_t index, std::byte* scratch) {
    const int64_t first = index * block;
    const DenseRows part{rows.in + first * layout.depth() * ByteWidth(arithmetic->input.type),
                         rows.out + first * layout.columns * ByteWidth(arithmetic->output.type),
                         std::min(block, rows.count - first),
                         rows.addend == nullptr ? nullptr : rows.addend + first * layout.columns,
                         scratch};
    RunTogether(matmul, {&part, 1}, nullptr);
  });
}

}  // namespace tflserve
