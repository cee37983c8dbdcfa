#include "runtime/ops/products/shared_multiply.h"

#include "runtime/base/even_parts.h"

namespace tflserve {
namespace {

// Up to this size, it costs little for every core to read all the weights.
constexpr int64_t kLightWeightBytes = int64_t{2} << 20;

}  // namespace

void MultiplyShared(const Matmul& matmul, std::span<const MatmulRow> rows, std::byte* scratch,
                    Crew* crew) {
  if (crew == nullptr) return Multiply(matmul, rows, scratch);
  const Workspace workspace{scratch, static_cast<size_t>(matmul.ScratchBytes()), crew};
  const MatrixLayout& layout = matmul.layout;
  const int64_t threads = workspace.Threads();
  // Rows divide more evenly than a few panels do, and stay on their core from layer to layer.
  const bool by_rows = std::ssize(rows) >= kTileRows * threads &&
                       (layout.bytes() <= kLightWeightBytes || layout.panels < 4 * threads);
  if (by_rows) {
    const EvenParts parts(std::ssize(rows), 1, threads);
    return workspace.ParallelFor(parts.count(), [&](int64_t part, std::byte* own) {
      Multiply(matmul, rows.first(parts.Start(part + 1)).subspan(parts.Start(part)), own);
    });
  }
  workspace.ParallelRanges(layout.panels, 1, [&](int64_t first, int64_t last, std::byte* own) {
    Multiply(matmul, rows, first, last, own);
  });
}

}  // namespace tflserve
