#include "runtime/ops/products/layer_chain.h"

#include <algorithm>

#include "runtime/base/even_parts.h"
#include "runtime/kernels/dynamic_quantize.h"

namespace tflserve {
namespace {

using Kind = Matmul::Kind;

// Threads share an image in pieces of at most about so many rows.
constexpr int64_t kTallestPiece = 14;
// A band makes the rows at its edges again, so fewer rows than this are not worth splitting.
constexpr int64_t kLeastBandRows = 4;

int64_t InputCount(const Geometry& g) { return g.y.input * g.x.input * g.in_channels; }
int64_t OutputCount(const Geometry& g) {
  return SaturatingMul(SaturatingMul(g.y.output, g.x.output), g.out_channels);
}
int64_t InputWidth(const Layer& layer) { return layer.reads_floats() ? 4 : 1; }
int64_t OutputWidth(const Layer& layer) {
  return layer.arithmetic().kind == Kind::kRequantized ? 1 : 4;
}

Image WholeImage(const std::byte* data, int64_t columns, int64_t pixel_bytes) {
  // Inputs are only read.
  return {const_cast<std::byte*>(data), pixel_bytes, columns * pixel_bytes};
}

// Copies one row of a tensor into a ring, repeating each channel `times` times.
template <typename T>
void CopyRow(const Geometry& g, const std::byte* from, std::byte* to, int64_t pixel_step) {
  const int64_t times = g.out_channels / g.in_channels;
  const auto* in = reinterpret_cast<const T*>(from);
  if (times == 1 && pixel_step == g.in_channels * sizeof(T)) {
    return CopyBytes(to, from, g.x.input * pixel_step);
  }
  for (int64_t x = 0; x < g.x.input; ++x, in += g.in_channels) {
    auto* out = reinterpret_cast<T*>(to + x * pixel_step);
    if (times == 1) {
      std::copy_n(in, g.in_channels, out);
    } else {
      for (int64_t c = 0; c < g.in_channels; ++c) std::fill_n(out + c * times, times, in[c]);
    }
  }
}

}  // namespace

// One thread's pass over a range of output rows. Each layer asks the one before for the rows that
// it is about to read.
class LayerChain::Band {
 public:
  Band(const LayerChain& chain, const Strip& whole, std::byte* scratch)
      : chain_(chain), whole_(whole) {
    whole_.temporary = scratch + chain.ring_bytes_;
    for (int k = 0; k < chain.count_; ++k) {
      const Stage& stage = chain.stages_[k];
      inputs_[k] = stage.ring.ring == 0 ? whole.in : stage.ring;
      if (stage.ring.ring != 0) inputs_[k].data = scratch + stage.offset + stage.margin;
      if (stage.needs.padded) ClearPadding(stage, scratch + stage.offset);
    }
  }

  void Make(int index, int64_t first, int64_t last) {
    const Stage& stage = chain_.stages_[index];
    const Geometry& g = stage.geometry;
    const bool is_last = index + 1 == chain_.count_;
    Strip strip = whole_;
    strip.in = inputs_[index];
    if (!is_last) {
      strip.out = inputs_[index + 1];
      strip.addend = nullptr;
    }
    for (strip.first = first; strip.first < last; strip.first = strip.last) {
      strip.last = std::min(strip.first + stage.needs.strip, last);
      if (stage.ring.ring != 0) {
        Provide(index, strip.first * g.y.stride - g.y.pad,
                (strip.last - 1) * g.y.stride - g.y.pad + g.y.Extent());
      }
      stage.layer->Run(g, strip);
      for (int64_t y = strip.first; y < strip.last && stage.function; ++y) {
        auto* row = reinterpret_cast<float*>(strip.out.Row(y));
        ApplyUnary(*stage.function, row, row, g.x.output * strip.out.pixel_step / 4);
      }
    }
  }

  // Makes the whole image a layer at a time, with all threads writing to this band's rings, which
  // must have room for all rows.
  void MakeTogether(const Workspace& workspace) {
    for (int index = 0; index < chain_.count_; ++index) {
      const Stage& stage = chain_.stages_[index];
      const Window& y = stage.geometry.y;
      if (index == 0 && stage.ring.ring != 0) Provide(0, 0, y.input);
      provided_[index] = y.input;
      const bool splits = stage.needs.splits_itself;
      const EvenParts parts(y.output, stage.needs.grain, splits ? 1 : workspace.Threads());
      workspace.ParallelFor(parts.count(), [&](int64_t part, std::byte* scratch) {
        Band own = *this;
        own.whole_.temporary = scratch + chain_.ring_bytes_;
        own.whole_.crew = splits ? workspace.crew : nullptr;
        own.Make(index, parts.Start(part), parts.Start(part + 1));
      });
    }
  }

 private:
  static void ClearPadding(const Stage& stage, std::byte* start) {
    const Image& ring = stage.ring;
    const int64_t inside = stage.geometry.x.input * ring.pixel_step;
    for (int64_t row = 0; row < ring.ring; ++row, start += ring.row_step) {
      std::memset(start, 0, stage.margin);
      std::memset(start + stage.margin + inside, 0, ring.row_step - stage.margin - inside);
    }
    std::memset(start, 0, ring.row_step);
  }

  // Makes sure that these rows of a layer's input are in its ring.
  void Provide(int index, int64_t first, int64_t last) {
    const Stage& stage = chain_.stages_[index];
    first = std::max(first, provided_[index]);
    last = std::min(last, stage.geometry.y.input);
    if (first >= last) return;
    provided_[index] = last;
    if (index > 0) return Make(index - 1, first, last);
    const auto copy = stage.layer->reads_floats() ? CopyRow<uint32_t> : CopyRow<uint8_t>;
    for (int64_t y = first; y < last; ++y) {
      copy(stage.geometry, whole_.in.Row(y), inputs_[0].Row(y), inputs_[0].pixel_step);
    }
  }

  const LayerChain& chain_;
  Strip whole_;
  std::array<Image, kMaxLayers> inputs_;
  std::array<int64_t, kMaxLayers> provided_{};
};

void LayerChain::Add(const Layer& layer, const Geometry& geometry, std::optional<Unary> function,
                     bool asymmetric) {
  stages_[count_++] = {&layer, geometry, layer.Needs(geometry), function};
  asymmetric_ = asymmetric;
}

int64_t LayerChain::LayOut() {
  int64_t temporary_bytes = 0;
  shares_layers_ = back().needs.splits_itself;
  for (int k = count_ - 1; k >= 0; --k) {
    Stage& stage = stages_[k];
    const Geometry& g = stage.geometry;
    LayerNeeds& needs = stage.needs;
    // A layer takes enough rows at a time for the layer before it to work well.
    if (k > 0 && stages_[k - 1].needs.strip >= g.y.input) {
      needs.strip = g.y.output;
    } else if (k > 0 && stages_[k - 1].needs.weight_bytes > 0) {
      needs.strip *=
          std::max<int64_t>(stages_[k - 1].needs.strip / SaturatingMul(needs.strip, g.y.stride), 1);
    }
    temporary_bytes = std::max(temporary_bytes, stage.layer->TemporaryBytes(g, needs.strip));
    if (k == 0 && !needs.reads_ring) continue;

    int64_t row_bytes = SaturatingMul(g.x.input, needs.pixel_step);
    if (needs.padded) {
      const int64_t reach = (g.x.output - 1) * g.x.stride + g.x.Extent() - g.x.pad;
      stage.margin = RoundUp(SaturatingMul(g.x.pad, needs.pixel_step), kAlignment);
      row_bytes =
          stage.margin + SaturatingMul(std::max(reach, g.x.input), needs.pixel_step) + kAlignment;
    }
    const int64_t rows =
        std::min(SaturatingMul(needs.strip - 1, g.y.stride) + g.y.Extent(), g.y.input);
    stage.ring = {nullptr, needs.pixel_step, RoundUp(row_bytes, kAlignment),
                  std::max<int64_t>(rows, 1)};
    shares_layers_ &= rows == g.y.input;
    stage.offset = ring_bytes_;
    ring_bytes_ += SaturatingMul(stage.ring.ring + (needs.padded ? 1 : 0), stage.ring.row_step);
  }
  thread_bytes_ = ring_bytes_ + temporary_bytes;

  const Arithmetic& a = front().layer->arithmetic();
  const int64_t in_count = InputCount(front().geometry);
  packing_bytes_ = front().needs.packing_bytes;
  if (a.kind == Kind::kScaled) converted_in_bytes_ = RoundUp(in_count, kAlignment);
  if (front().layer->reads_floats() &&
      (a.kind == Kind::kScaled || a.input.type != DType::kFloat32)) {
    converted_in_bytes_ += RoundUp(4 * in_count, kAlignment);
  }
  if (a.kind == Kind::kFloat && a.output.type != DType::kFloat32) {
    converted_out_bytes_ = RoundUp(4 * OutputCount(back().geometry), kAlignment);
  }
  return packing_bytes_ + converted_in_bytes_ + converted_out_bytes_ + thread_bytes_;
}

int64_t LayerChain::Work() const {
  // With a wide dilation, padding the strips and the rings takes far longer than the arithmetic.
  int64_t work = 0;
  for (int k = 0; k < count_; ++k) {
    const Geometry& g = stages_[k].geometry;
    work += std::max(SaturatingMul(2 * OutputCount(g), g.y.taps * g.x.taps * g.group_channels()),
                     stages_[k].needs.copied_bytes);
  }
  return std::max(work, ring_bytes_);
}

const std::byte* LayerChain::ConvertInput(const std::byte* in, std::byte* room,
                                          Strip& strip) const {
  if (converted_in_bytes_ == 0) return in;
  const Layer& layer = *front().layer;
  const int64_t count = InputCount(front().geometry);
  Encoding encoding = layer.arithmetic().input;
  if (layer.arithmetic().kind == Kind::kScaled) {
    MatmulRow image{.in = in};
    QuantizeRows({&image, 1}, count, asymmetric_, room, 0);
    strip.input_scale = image.scale;
    strip.input_zero_point = image.zero_point;
    if (!layer.reads_floats()) return room;
    encoding = {DType::kInt8, image.scale, image.zero_point};
    in = room;
    room += RoundUp(count, kAlignment);
  }
  ToFloats(encoding, in, reinterpret_cast<float*>(room), count);
  return room;
}

void LayerChain::RunImage(const Strip& whole, const Workspace& workspace) const {
  const Stage& last = back();
  const int64_t rows = last.geometry.y.output;
  const int64_t threads = workspace.Threads();
  if (threads == 1) return Band(*this, whole, workspace.scratch).Make(count_ - 1, 0, rows);
  if (shares_layers_ && (count_ == 1 || rows < kLeastBandRows * threads)) {
    return Band(*this, whole, workspace.scratch).MakeTogether(workspace);
  }

  const int64_t strips = std::max(CeilDiv(rows, last.needs.strip), rows / kTallestPiece);
  const EvenParts pieces(rows, last.needs.grain, RoundUp(strips, threads));
  const int64_t least = count_ > 1 ? CeilDiv(kLeastBandRows * pieces.count(), rows) : 1;
  workspace.ParallelSweeps(pieces.count(), least,
                           [&](int64_t piece, auto more, std::byte* scratch) {
                             Band band(*this, whole, scratch);
                             for (bool taken = true; taken; taken = more(), ++piece) {
                               band.Make(count_ - 1, pieces.Start(piece), pieces.Start(piece + 1));
                             }
                           });
}

void LayerChain::Run(int64_t images, const Tensors& tensors, const Workspace& workspace) const {
  const Layer& first = *front().layer;
  const Layer& last = *back().layer;
  const Geometry& in = front().geometry;
  const Geometry& out = back().geometry;
  std::byte* converted_in = workspace.scratch + packing_bytes_;
  std::byte* converted_out = converted_in + converted_in_bytes_;
  const Workspace rest{converted_out + converted_out_bytes_, static_cast<size_t>(thread_bytes_),
                       workspace.crew};
  if (packing_bytes_ > 0) first.Pack(in, tensors.weights, tensors.bias, workspace.scratch);

  const auto run = [&](int64_t image, const Workspace& own) {
    Strip whole{
        .addend = tensors.addend == nullptr ? nullptr : tensors.addend + image * OutputCount(out),
        .packing = workspace.scratch};
    const std::byte* from =
        tensors.in + ByteSize(first.arithmetic().input.type, image * InputCount(in));
    std::byte* to = tensors.out + ByteSize(last.arithmetic().output.type, image * OutputCount(out));
    whole.in = WholeImage(ConvertInput(from, converted_in, whole), in.x.input,
                          in.in_channels * InputWidth(first));
    whole.out = WholeImage(converted_out_bytes_ > 0 ? converted_out : to, out.x.output,
                           out.out_channels * OutputWidth(last));
    RunImage(whole, own);
    if (converted_out_bytes_ > 0) {
      last.arithmetic().Encode(reinterpret_cast<float*>(converted_out), to, OutputCount(out));
    }
  };
  if (images >= rest.Threads() && converted_in_bytes_ + converted_out_bytes_ == 0 && images > 1) {
    return rest.ParallelFor(images, [&](int64_t image, std::byte* scratch) {
      run(image, {scratch, rest.scratch_bytes});
    });
  }
  for (int64_t image = 0; image < images; ++image) run(image, rest);
}

}  // namespace tflserve
