// RNN and LSTM, for one step, for a sequence, and for a sequence in both directions.
#include <algorithm>
#include <array>
#include <vector>

#include "runtime/ops/op.h"
#include "runtime/ops/recurrent/cells.h"

namespace tflserve {
namespace {

using namespace recurrent;

// Which inputs are what, for each direction of the node.
std::vector<LayerInputs> InputsOf(const NodeInfo& node, bool lstm) {
  if (!node.op().starts_with("BIDIRECTIONAL")) {
    return {lstm ? LayerInputs{.hidden = 18, .gains = 20} : LayerInputs{.hidden = 4}};
  }
  LayerInputs forward{.hidden = lstm ? 35 : 4, .aux_weights = lstm ? 40 : 10};
  LayerInputs backward{
      .weights = lstm ? 18 : 5, .hidden = lstm ? 37 : 8, .aux_weights = lstm ? 44 : 11};
  // A second input goes to both directions if there are weights for it. If there are none, it is
  // the backward direction's only input.
  const int second = forward.aux_weights - 1;
  if (node.has_input(second)) {
    if (node.has_input(backward.aux_weights - 1)) {
      forward.aux = backward.aux = second;
    } else {
      backward.input = second;
    }
  }
  return {forward, backward};
}

struct Direction {
  LayerInputs inputs;
  Layer layer;
  bool backward = false;
  int output = 0;
  int64_t first_column = 0;  // In its output, which the two directions may share.
  int64_t output_width = 0;
};

struct Recurrent {
  struct Fixed {
    bool lstm = false;
    bool time_major = false;
    Weights weights;
    std::vector<Direction> directions;

    static StatusOr<Fixed> Create(NodeSetup& node);
  };

  const Fixed* fixed;
  int64_t steps, batch, rows_ahead;

  static StatusOr<Recurrent> Prepare(NodeShapes& node, const Fixed& fixed);
  void Run(const Operands& io) const;
  static void RunTogether(std::span<const Lane> lanes);

 private:
  Status CheckShapes(const NodeShapes& node, const Direction& direction) const;
  Track TrackOf(const Operands& io, const Direction& direction, int64_t item) const;
};

StatusOr<Recurrent::Fixed> Recurrent::Fixed::Create(NodeSetup& node) {
  Fixed fixed{.lstm = node.op().ends_with("LSTM"), .time_major = node.options().Flag("time_major")};
  for (const LayerInputs& inputs : InputsOf(node, fixed.lstm)) {
    ASSIGN_OR_RETURN(Layer layer, (fixed.lstm ? ReadLstm : ReadRnn)(node, inputs, fixed.weights));
    const int index = static_cast<int>(fixed.directions.size());
    const int64_t width = layer.width;
    fixed.directions.push_back({inputs, std::move(layer), index == 1, index, 0, width});
  }
  const bool merged = node.options().Flag("merge_outputs");
  const int64_t outputs = merged ? 1 : std::ssize(fixed.directions);
  if (node.output_count() != outputs) {
    return Invalid("it has {} outputs; expected {}", node.output_count(), outputs);
  }
  if (merged && fixed.directions.size() == 2) {
    Direction& forward = fixed.directions[0];
    Direction& backward = fixed.directions[1];
    backward.output = 0;
    backward.first_column = forward.layer.width;
    forward.output_width = backward.output_width = forward.layer.width + backward.layer.width;
  }
  RETURN_IF_ERROR(fixed.weights.Finish(node));
  return fixed;
}

StatusOr<Recurrent> Recurrent::Prepare(NodeShapes& node, const Fixed& fixed) {
  const Shape& in = node.shape(0);
  if (in.rank() != 2 && in.rank() != 3) {
    return Invalid("the input has shape {}; expected rank 2 or 3", in);
  }
  const int64_t rows = in.Count(0, in.rank() - 1);
  const Recurrent op{
      .fixed = &fixed,
      .steps = in.rank() == 2 ? 1 : in[fixed.time_major ? 0 : 1],
      .batch = in[in.rank() == 3 && fixed.time_major ? 1 : 0],
      .rows_ahead = std::clamp<int64_t>(rows, Layer::kMaxTracks, Layer::kMaxRowsAhead)};
  RETURN_IF_ERROR(fixed.weights.Check(node));
  int64_t scratch = 0;
  int64_t work = 0;
  for (const Direction& direction : fixed.directions) {
    RETURN_IF_ERROR(op.CheckShapes(node, direction));
    RETURN_IF_ERROR(
        node.SetOutputShape(direction.output, in.With(in.rank() - 1, direction.output_width)));
    scratch = std::max(scratch, direction.layer.ScratchBytes(op.rows_ahead));
    work += SaturatingMul(rows, direction.layer.WorkPerStep());
  }
  node.SetScratch(fixed.weights.scratch_bytes() + scratch);
  node.SetWork(work);
  node.SetSharedWeights(SaturatingMul(fixed.weights.packed_bytes(), op.steps));
  return op;
}

Status Recurrent::CheckShapes(const NodeShapes& node, const Direction& direction) const {
  const LayerInputs& at = direction.inputs;
  const Layer& layer = direction.layer;
  const Shape outer = node.shape(0).Before(node.shape(0).rank() - 1);
  RETURN_IF_ERROR(node.ExpectShape(at.input, Join(outer, layer.from_input.depth()), "input"));
  if (at.aux != kAbsent) {
    RETURN_IF_ERROR(node.ExpectShape(at.aux, Join(outer, layer.from_aux.depth()), "second input"));
  }
  // Old files give the state other shapes of the same size.
  const auto check_state = [&](int k, int64_t width) {
    if (node.shape(k).Count() == batch * width) return OkStatus();
    return node.ExpectShape(k, {batch, width}, "state");
  };
  RETURN_IF_ERROR(check_state(at.hidden, layer.width));
  return fixed->lstm ? check_state(at.hidden + 1, layer.units) : OkStatus();
}

Track Recurrent::TrackOf(const Operands& io, const Direction& direction, int64_t item) const {
  const LayerInputs& at = direction.inputs;
  const Layer& layer = direction.layer;
  const int64_t bytes = layer.value_bytes;
  // In rows.
  int64_t stride = fixed->time_major ? batch : 1;
  int64_t first = fixed->time_major ? item : item * steps;
  if (direction.backward) {
    first += (steps - 1) * stride;
    stride = -stride;
  }
  const int64_t input_row = layer.from_input.depth() * bytes;
  const int64_t aux_row = layer.from_aux.depth() * bytes;
  const int64_t output_row = direction.output_width * bytes;
  const int64_t cell_row = layer.units * std::max<int64_t>(bytes, sizeof(int16_t));
  return {.steps = steps,
          .input = io.In(at.input) + first * input_row,
          .aux = at.aux == kAbsent ? nullptr : io.In(at.aux) + first * aux_row,
          .output = io.Out(direction.output) + first * output_row + direction.first_column * bytes,
          .input_stride = stride * input_row,
          .aux_stride = stride * aux_row,
          .output_stride = stride * output_row,
          .hidden = io.Updated(at.hidden) + item * layer.width * bytes,
          .cell = fixed->lstm ? io.Updated(at.hidden + 1) + item * cell_row : nullptr};
}

void Recurrent::Run(const Operands& io) const {
  const std::byte* weights = fixed->weights.Ready(io);
  const int64_t groups = CeilDiv(batch, Layer::kMaxTracks);
  io.workspace().ParallelFor(
      groups * std::ssize(fixed->directions), [&](int64_t task, std::byte* scratch) {
        const Direction& direction = fixed->directions[task / groups];
        const int64_t first = task % groups * Layer::kMaxTracks;
        const int64_t count = std::min<int64_t>(Layer::kMaxTracks, batch - first);
        std::array<Track, Layer::kMaxTracks> tracks;
        for (int64_t k = 0; k < count; ++k) tracks[k] = TrackOf(io, direction, first + k);
        direction.layer.Run(weights, std::span(tracks.data(), count), rows_ahead,
                            scratch + fixed->weights.scratch_bytes());
      });
}

void Recurrent::RunTogether(std::span<const Lane> lanes) {
  const auto& leader = lanes[0].op<Recurrent>();
  const Fixed& fixed = *leader.fixed;
  if (fixed.weights.packed_bytes() == 0) {
    for (const Lane& lane : lanes) lane.op<Recurrent>().Run(lane.io);
    return;
  }
  for (const Direction& direction : fixed.directions) {
    std::array<Track, Layer::kMaxTracks> tracks;
    size_t count = 0;
    const auto flush = [&] {
      direction.layer.Run(fixed.weights.Ready(lanes[0].io), std::span(tracks.data(), count),
                          leader.rows_ahead, lanes[0].io.Scratch());
      count = 0;
    };
    for (const Lane& lane : lanes) {
      const auto& op = lane.op<Recurrent>();
      for (int64_t item = 0; item < op.batch; ++item) {
        if (count == tracks.size()) flush();
        tracks[count++] = op.TrackOf(lane.io, direction, item);
      }
    }
    flush();
  }
}

using Slots = std::vector<Slot>;

OpDef Row(std::string_view name, std::initializer_list<Slots> inputs, bool two_outputs = false) {
  OpDef row = Op<Recurrent>(name, {}, {SameAs(0)});
  for (const Slots& group : inputs) row.inputs.insert(row.inputs.end(), group.begin(), group.end());
  if (two_outputs) row.outputs.push_back(Optional(SameAs(0)));
  return row;
}

}  // namespace

OpRows RecurrentOps() {
  constexpr Slot kMatrix = kF32 | kI8 | kU8;
  constexpr Slot kVector = Optional(kMatrix | kI16);
  constexpr Slot kBias = Optional(kF32 | kI32);
  const Slots gates = {Optional(kMatrix), kMatrix, kMatrix, kMatrix};
  const Slots rest = {kVector, kVector, kVector,           kBias, kBias,
                      kBias,   kBias,   Optional(kMatrix), kBias};
  const Slots state = {Updated(SameAs(0)), Updated(kF32 | kI16)};
  const Slots gains(kGateCount, kVector);
  const Slots rnn = {kMatrix, kMatrix, kF32, Updated(kF32)};
  return {
      Row("RNN", {{kF32}, rnn}),
      Row("UNIDIRECTIONAL_SEQUENCE_RNN", {{kF32}, rnn}),
      Row("BIDIRECTIONAL_SEQUENCE_RNN",
          {{kF32}, rnn, rnn, {Optional(kF32)}, Slots(2, Optional(kMatrix))}, true),
      Row("LSTM", {{kF32 | kI8}, gates, gates, rest, state, gains}),
      Row("UNIDIRECTIONAL_SEQUENCE_LSTM", {{kF32 | kI8}, gates, gates, rest, state, gains}),
      Row("BIDIRECTIONAL_SEQUENCE_LSTM",
          {{kF32},
           gates,
           gates,
           rest,
           gates,
           gates,
           rest,
           state,
           state,
           {Optional(kF32)},
           Slots(2 * kGateCount, Optional(kMatrix))},
          true),
  };
}

}  // namespace tflserve
