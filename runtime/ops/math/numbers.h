// What the arithmetic operators share: how tensors store numbers, and how their work is divided.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string_view>

#include "runtime/kernels/convert.h"
#include "runtime/ops/op.h"

namespace tflserve {

// How many elements make a piece of work that stays in the first-level cache.
inline constexpr int64_t kBlockLength = 1024;

inline constexpr Slot kHalves = kF16 | kBf16;
inline constexpr Slot kBytes = kI8 | kU8;
// The types that can be computed as float32.
inline constexpr Slot kReal = kF32 | kHalves | kQuantized;

// Whether its integers of 8 or 16 bits stand for real numbers.
inline bool IsQuantized(const Tensor& tensor) {
  return kQuantized.Has(tensor.type) && !tensor.quantization.empty();
}

// Fails unless the tensor holds floats of at most 32 bits, or has one scale for integers of 8 or 16
// bits. `role` is what the message calls it.
StatusOr<Encoding> EncodingOf(const Tensor& tensor, std::string_view role);

// Gives output 0 the shape of input 0, and its place too if their types are equally wide. Returns
// the number of elements.
StatusOr<int64_t> ShapeLikeInput(NodeShapes& node);

// Workspace::ParallelRanges, at no cost for a small operator.
template <typename Task>
void ShareRanges(const Operands& io, int64_t count, int64_t grain, const Task& task) {
  if (io.workspace().crew == nullptr) return task(0, count, io.Scratch());
  io.workspace().ParallelRanges(count, grain, task);
}

// Lets a function of floats work on input 0 and output 0, however those are stored.
struct ThroughFloats {
  using Function = absl::FunctionRef<void(const float* in, float* out, int64_t count)>;

  static StatusOr<ThroughFloats> Of(const NodeInfo& node);

  bool needs_buffer() const { return from.type != DType::kFloat32 || to.type != DType::kFloat32; }
  // Applies `function` to the elements from `begin` up to `end`: at once if they are float32, and
  // otherwise `piece` at a time, in `buffer`.
  void Apply(const void* in, void* out, int64_t begin, int64_t end, float* buffer, int64_t piece,
             Function function) const;

  Encoding from;
  Encoding to;
};

}  // namespace tflserve
