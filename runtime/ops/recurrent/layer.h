// A recurrent layer: matrix products, which all kinds share, and a cell that does the rest.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/ops/recurrent/weights.h"

namespace tflserve::recurrent {

// One sequence of a batch, on its way through a layer. Strides are in bytes, from one step to the
// next, and are negative where it is read backwards.
struct Track {
  int64_t steps = 0;
  const std::byte* input = nullptr;
  const std::byte* aux = nullptr;  // A second input, if the layer has weights for one.
  std::byte* output = nullptr;
  int64_t input_stride = 0;
  int64_t aux_stride = 0;
  int64_t output_stride = 0;
  std::byte* hidden = nullptr;  // State: the last output.
  std::byte* cell = nullptr;    // State of an LSTM.
};

// What a layer does with its products, one track at a time. `weights` is what Weights::Ready gives.
class Cell {
 public:
  virtual ~Cell() = default;

  // Takes the products of the input and of the hidden state, gates side by side: floats, or int32
  // in an integer cell. It may overwrite them. Updates the track's cell state, and writes a
  // value for each unit to `out`.
  virtual void Step(const std::byte* weights, void* from_input, void* from_hidden,
                    const Track& track, std::byte* out) const = 0;

  // In a layer with a projection: from the product of `out` to the new hidden state.
  virtual void Project(const std::byte* /*weights*/, const void* /*product*/,
                       std::byte* /*hidden*/) const {}
};

struct Layer {
  // The most tracks that Run takes, and the least `rows_ahead`.
  static constexpr int kMaxTracks = 12;
  static constexpr int kMaxRowsAhead = GateProduct::kMaxRows;

  int64_t units = 0;
  int64_t width = 0;        // Of the output: `units`, unless there is a projection.
  int value_bytes = 0;      // Of an element of the input and the output.
  std::byte blank_state{};  // Each byte of a hidden state that stands for zero.
  GateProduct from_input;
  GateProduct from_aux;     // May be empty.
  GateProduct from_hidden;  // Empty where the cell applies diagonal weights itself.
  GateProduct projection;   // May be empty.
  std::unique_ptr<const Cell> cell;

  int64_t WorkPerStep() const;
  int64_t ScratchBytes(int64_t rows_ahead) const;

  // Takes all the tracks through all their steps together, so that a step reads the weights once.
  // Inputs are multiplied `rows_ahead` rows at a time. No track's result depends on another.
  void Run(const std::byte* weights, std::span<Track> tracks, int64_t rows_ahead,
           std::byte* scratch) const;
};

}  // namespace tflserve::recurrent
