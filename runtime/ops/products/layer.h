// A convolution that computes its output a strip of rows at a time.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/base/workspace.h"
#include "runtime/kernels/window.h"
#include "runtime/ops/products/arithmetic.h"
#include "runtime/ops/weight_store.h"

namespace tflserve {

// Rows of pixels, with the channels innermost.
struct Image {
  std::byte* data = nullptr;
  int64_t pixel_step = 0;  // In bytes.
  int64_t row_step = 0;
  // If not 0, only so many rows are kept, each taking the place of an earlier one.
  int64_t ring = 0;

  std::byte* Row(int64_t y) const {
    return data +
           (ring == 0 ? y : static_cast<uint32_t>(y) % static_cast<uint32_t>(ring)) * row_step;
  }
};

// The sizes of a convolution. At load, the windows have only taps, stride and dilation.
struct Geometry {
  Window y;
  Window x;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t groups = 1;    // For a depthwise convolution, one for each input channel.
  int64_t channels = 0;  // How many scales and biases there are. See Matrices::channels.

  int64_t group_channels() const { return in_channels / groups; }
};

// What a layer needs for one Geometry.
struct LayerNeeds {
  int64_t strip = 1;  // How many output rows it likes to make at a time. It may be given more.
  int64_t grain = 1;  // Strips start at multiples of this.
  int64_t copied_bytes = 0;   // Of input and padding, into its temporary, for a whole image.
  int64_t packing_bytes = 0;  // For weights that are not constant.
  int64_t weight_bytes = 0;
  bool splits_itself = false;  // It shares its work better than bands of rows would.

  // If set, it reads from a ring and never from a tensor. Each pixel has a channel for each output
  // channel, and takes `pixel_step` bytes. With `padded`, rows have zeros for the padding on either
  // side and a vector's slack, and a row of zeros follows the ring.
  bool reads_ring = false;
  bool padded = false;
  int64_t pixel_step = 0;
};

// How many pixels of this size make a strip that is worth the cost of starting one.
inline int64_t LeastStripPixels(int64_t pixel_bytes) { return (int64_t{24} << 10) / pixel_bytes; }

// One strip of work.
struct Strip {
  Image in;
  Image out;
  int64_t first = 0;  // Output rows.
  int64_t last = 0;
  const float* addend = nullptr;  // The whole of one image, shaped like the output.
  float input_scale = 1;          // With the next, for kScaled.
  int32_t input_zero_point = 0;
  const std::byte* packing = nullptr;  // What Pack wrote, if the weights are not constant.
  std::byte* temporary = nullptr;
  Crew* crew = nullptr;
};

class Layer {
 public:
  Layer() = default;
  virtual ~Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;

  virtual const Arithmetic& arithmetic() const = 0;
  // Whether it reads floats, and not bytes. It writes bytes only for kRequantized.
  virtual bool reads_floats() const = 0;

  // `bias` may have no bytes.
  virtual Status PackConstants(const Geometry& geometry, const Bytes& weights, const Bytes& bias,
                               WeightStore& store) = 0;
  // For weights that are not constant: fills LayerNeeds::packing_bytes.
  virtual void Pack(const Geometry& geometry, const std::byte* weights, const std::byte* bias,
                    std::byte* packing) const = 0;

  virtual LayerNeeds Needs(const Geometry& geometry) const = 0;
  // The size of Strip::temporary, for strips of up to `rows` rows.
  virtual int64_t TemporaryBytes(const Geometry& geometry, int64_t rows) const = 0;
  virtual void Run(const Geometry& geometry, const Strip& strip) const = 0;
};

// Weights are [out channels][height][width][channels of a group].
std::unique_ptr<Layer> MakeMatmulLayer(Arithmetic arithmetic);
// Weights are [height][width][out channels].
std::unique_ptr<Layer> MakeDepthwiseLayer(Arithmetic arithmetic);
// As the first, for constant weights only. Null unless this is a float 3x3 convolution that
// Winograd's method speeds up on an output of about the size that `geometry` gives.
std::unique_ptr<Layer> MakeWinogradLayer(const Arithmetic& arithmetic, const Geometry& geometry);

}  // namespace tflserve
