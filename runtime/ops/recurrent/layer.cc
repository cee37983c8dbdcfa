#include "runtime/ops/recurrent/layer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace tflserve::recurrent {
namespace {

// Where each part of the scratch starts, and where it ends.
struct ScratchLayout {
  int64_t from_input, from_aux, from_hidden, unprojected, for_products, end;

  ScratchLayout(const Layer& layer, int64_t rows_ahead) {
    int64_t used = 0;
    const auto take = [&](int64_t floats) {
      return std::exchange(used, used + RoundUp(floats * sizeof(float), kAlignment));
    };
    const int64_t columns = layer.from_input.columns();
    from_input = take(rows_ahead * columns);
    from_aux = take(rows_ahead * layer.from_aux.columns());
    from_hidden = take(Layer::kMaxTracks * std::max(columns, layer.width));
    unprojected = take(layer.projection.empty() ? 0 : Layer::kMaxTracks * layer.units);
    for_products = used;
    end = used + std::max({layer.from_input.ScratchBytes(rows_ahead),
                           layer.from_aux.ScratchBytes(rows_ahead),
                           layer.from_hidden.ScratchBytes(Layer::kMaxTracks),
                           layer.projection.ScratchBytes(Layer::kMaxTracks)});
  }
};

class Runner {
 public:
  Runner(const Layer& layer, const std::byte* weights, int64_t rows_ahead, std::byte* scratch)
      : layer_(layer), weights_(weights), scratch_(scratch), at_(layer, rows_ahead) {}

  // Multiplies the inputs of the steps from `begin` to `end`: a row for each track in each step.
  float* MultiplyInputs(std::span<const Track> tracks, int64_t begin, int64_t end) {
    const auto multiply = [&](const GateProduct& product, auto input, auto stride, float* out) {
      int64_t count = 0;
      for (int64_t step = begin; step < end; ++step) {
        for (const Track& track : tracks) rows_[count++] = track.*input + step * track.*stride;
      }
      Multiply(product, count, out);
      return count * product.columns();
    };
    float* sums = Floats(at_.from_input);
    multiply(layer_.from_input, &Track::input, &Track::input_stride, sums);
    if (!layer_.from_aux.empty()) {
      float* more = Floats(at_.from_aux);
      const int64_t count = multiply(layer_.from_aux, &Track::aux, &Track::aux_stride, more);
      for (int64_t i = 0; i < count; ++i) sums[i] += more[i];
    }
    return sums;
  }

  void Step(std::span<const Track> tracks, int64_t step, float* from_input) {
    const int64_t count = std::ssize(tracks);
    const int64_t columns = layer_.from_input.columns();
    float* products = Floats(at_.from_hidden);
    const auto is_blank = [&](const Track& track) { return step == 0 && IsBlank(track); };
    if (!layer_.from_hidden.empty() && !std::ranges::all_of(tracks, is_blank)) {
      for (int64_t k = 0; k < count; ++k) rows_[k] = tracks[k].hidden;
      Multiply(layer_.from_hidden, count, products);
    }
    const bool projects = !layer_.projection.empty();
    for (int64_t k = 0; k < count; ++k) {
      std::byte* out = projects ? scratch_ + at_.unprojected + k * layer_.units * sizeof(float)
                                : tracks[k].hidden;
      // Also where the product was made: infinite weights must not tell a call who its mates are.
      if (is_blank(tracks[k])) std::memset(products + k * columns, 0, columns * sizeof(float));
      layer_.cell->Step(weights_, from_input + k * columns, products + k * columns, tracks[k], out);
      rows_[k] = out;
    }
    if (projects) Multiply(layer_.projection, count, products);
    for (int64_t k = 0; k < count; ++k) {
      const Track& track = tracks[k];
      if (projects) layer_.cell->Project(weights_, products + k * layer_.width, track.hidden);
      CopyBytes(track.output + step * track.output_stride, track.hidden, HiddenBytes());
    }
  }

 private:
  float* Floats(int64_t offset) const { return reinterpret_cast<float*>(scratch_ + offset); }
  int64_t HiddenBytes() const { return layer_.width * layer_.value_bytes; }

  void Multiply(const GateProduct& product, int64_t rows, float* out) const {
    product.Apply(weights_, std::span(rows_.data(), rows), out, scratch_ + at_.for_products);
  }

  // As it is at the start of every call that is not part of a sequence.
  bool IsBlank(const Track& track) const {
    return std::count(track.hidden, track.hidden + HiddenBytes(), layer_.blank_state) ==
           HiddenBytes();
  }

  const Layer& layer_;
  const std::byte* weights_;
  std::byte* scratch_;
  ScratchLayout at_;
  std::array<const void*, Layer::kMaxRowsAhead> rows_{};
};

}  // namespace

int64_t Layer::WorkPerStep() const {
  constexpr int64_t kPerGateValue = 16;
  return from_input.WorkPerRow() + from_aux.WorkPerRow() + from_hidden.WorkPerRow() +
         projection.WorkPerRow() + kPerGateValue * from_input.columns();
}

int64_t Layer::ScratchBytes(int64_t rows_ahead) const {
  return ScratchLayout(*this, rows_ahead).end;
}

void Layer::Run(const std::byte* weights, std::span<Track> tracks, int64_t rows_ahead,
                std::byte* scratch) const {
  Runner runner(*this, weights, rows_ahead, scratch);
  int64_t step = 0;
  while (true) {
    const auto ended = [&](const Track& track) { return track.steps == step; };
    tracks = {tracks.begin(), std::remove_if(tracks.begin(), tracks.end(), ended)};
    if (tracks.empty()) return;
    int64_t end = step + rows_ahead / std::ssize(tracks);
    for (const Track& track : tracks) end = std::min(end, track.steps);
    for (float* sums = runner.MultiplyInputs(tracks, step, end); step < end; ++step) {
      runner.Step(tracks, step, sums);
      sums += std::ssize(tracks) * from_input.columns();
    }
  }
}

}  // namespace tflserve::recurrent
