#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/kernels/unary.h"
#include "runtime/ops/products/layer.h"

namespace tflserve {

// Runs convolutions that feed one another, a strip of rows at a time. What passes between two of
// them is a ring of a few rows, which stays in the cache and takes almost no room in the arena.
//
// Every layer after the first is depthwise or pointwise, and all of them read and write floats, or
// all bytes. A lone layer may have any types, and weights that are not constant.
class LayerChain {
 public:
  static constexpr int kMaxLayers = 5;

  struct Tensors {
    const std::byte* in = nullptr;
    std::byte* out = nullptr;
    const float* addend = nullptr;
    const std::byte* weights = nullptr;  // If they are not constant.
    const std::byte* bias = nullptr;
  };

  // The layer's output must not be empty. `asymmetric` is how a kScaled layer quantizes its input.
  void Add(const Layer& layer, const Geometry& geometry, std::optional<Unary> function,
           bool asymmetric);

  // After the last Add. Returns how much scratch Run needs.
  int64_t LayOut();

  // After LayOut. Arithmetic operations for each image.
  int64_t Work() const;

  void Run(int64_t images, const Tensors& tensors, const Workspace& workspace) const;

 private:
  struct Stage {
    const Layer* layer = nullptr;
    Geometry geometry;
    LayerNeeds needs;
    std::optional<Unary> function;
    // Its input ring, if it has one. Pixel 0 of row 0 is `margin` bytes after `offset`.
    Image ring;
    int64_t offset = 0;
    int64_t margin = 0;
  };
  class Band;

  const Stage& front() const { return stages_[0]; }
  const Stage& back() const { return stages_[count_ - 1]; }
  void RunImage(const Strip& whole, const Workspace& workspace) const;
  // Returns the input as the first layer reads it, and notes its scale in `strip`.
  const std::byte* ConvertInput(const std::byte* in, std::byte* room, Strip& strip) const;

  std::array<Stage, kMaxLayers> stages_;
  int count_ = 0;
  bool asymmetric_ = false;
  // The image is so small that threads can share each layer in turn, in place of a band each.
  bool shares_layers_ = false;
  // Scratch holds these three, and then for each thread the rings and the layers' temporaries.
  int64_t packing_bytes_ = 0;
  int64_t converted_in_bytes_ = 0;
  int64_t converted_out_bytes_ = 0;
  int64_t ring_bytes_ = 0;
  int64_t thread_bytes_ = 0;
};

}  // namespace tflserve
