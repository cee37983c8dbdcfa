// TFLite_Detection_PostProcess turns a detector's scores and box offsets into its best boxes. Only
// the boxes that suppression looks at are decoded.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <tuple>

#include "runtime/format/flex_options.h"
#include "runtime/ops/detection/boxes.h"
#include "runtime/ops/op.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

enum Input : uint8_t { kOffsets, kScores, kAnchors };
enum Output : uint8_t { kOutBoxes, kOutClasses, kOutScores, kOutCount };

// How to read an input, which is float32 or uint8.
struct Decoder {
  bool quantized = false;
  Affine affine;

  static StatusOr<Decoder> Of(const Tensor& tensor, std::string_view role) {
    if (tensor.type == DType::kFloat32) return Decoder{};
    ASSIGN_OR_RETURN(const Affine affine, AffineOf(tensor, role));
    return Decoder{true, affine};
  }

  float Real(float stored) const {
    return (stored - static_cast<float>(affine.zero_point)) * affine.scale;
  }
  float At(const std::byte* data, int64_t index) const {
    return quantized ? Real(reinterpret_cast<const uint8_t*>(data)[index])
                     : reinterpret_cast<const float*>(data)[index];
  }
};

// The largest of one or more values, leaving out NaNs. Blocks of a fixed length, of which the last
// may overlap the one before, are what the compiler turns into vector code.
template <typename T>
T Largest(const T* values, int64_t count) {
  constexpr int kBlock = 16 / sizeof(T);
  T largest = std::numeric_limits<T>::lowest();
  if (count < kBlock) {
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, values[i]);
    return largest;
  }
  std::array<T, kBlock> lanes;
  lanes.fill(largest);
  for (int64_t start = 0; start < count; start += kBlock) {
    const T* block = values + std::min(start, count - kBlock);
    for (int i = 0; i < kBlock; ++i) lanes[i] = lanes[i] < block[i] ? block[i] : lanes[i];
  }
  for (const T lane : lanes) largest = largest < lane ? lane : largest;
  return largest;
}

struct Detection {
  Box box;
  float score;
  int32_t label;
  int32_t anchor;
};

struct PostProcess {
  struct Fixed {
    int64_t classes, most_boxes, labels_per_box, most_per_class;
    bool by_class;  // Whether boxes suppress only those of their own class.
    float score_limit, overlap_limit;
    std::array<double, 4> divisors;  // Of the offsets: y, x, height, width.
    std::array<Decoder, 3> inputs;

    static StatusOr<Fixed> Create(NodeSetup& node);
  };

  const Fixed* fixed;
  int64_t anchors, offsets_per_anchor, scores_per_anchor;

  static StatusOr<PostProcess> Prepare(NodeShapes& node, const Fixed& fixed);
  void Run(const Operands& io) const;

 private:
  int64_t Rows() const { return fixed->most_boxes * fixed->labels_per_box; }
  // Room for the best boxes so far, and for those of one more class.
  int64_t DetectionRoom() const { return fixed->most_boxes + std::min(fixed->most_boxes, anchors); }
  // The background's columns come first.
  int64_t FirstScore(int64_t anchor) const {
    return (anchor + 1) * scores_per_anchor - fixed->classes;
  }
  float Score(const Operands& io, int64_t anchor, int64_t label) const {
    return fixed->inputs[kScores].At(io.In(kScores), FirstScore(anchor) + label);
  }
  float BestScore(const Operands& io, int64_t anchor) const {
    const Decoder& decoder = fixed->inputs[kScores];
    return decoder.quantized
               ? decoder.Real(Largest(io.In<uint8_t>(kScores) + FirstScore(anchor), fixed->classes))
               : Largest(io.In<float>(kScores) + FirstScore(anchor), fixed->classes);
  }
  Candidate* Candidates(const Operands& io) const {
    return reinterpret_cast<Candidate*>(io.Scratch<Detection>() + DetectionRoom());
  }

  Box Decode(const Operands& io, int64_t anchor) const;
  int64_t Suppress(const Operands& io, int64_t candidates, int64_t most, int32_t label,
                   Detection* kept) const;
  int64_t DetectByAnchor(const Operands& io) const;
  int64_t DetectByClass(const Operands& io) const;
};

StatusOr<PostProcess::Fixed> PostProcess::Fixed::Create(NodeSetup& node) {
  ASSIGN_OR_RETURN(const Options options, ParseFlexOptions(node.custom_options()));
  Fixed fixed{.classes = options.Int("num_classes"),
              .most_boxes = options.Int("max_detections"),
              .labels_per_box = options.Int("max_classes_per_detection"),
              .most_per_class = options.Int("detections_per_class", 100),
              .by_class = options.Flag("use_regular_nms"),
              .score_limit = options.Float("nms_score_threshold"),
              .overlap_limit = options.Float("nms_iou_threshold"),
              .divisors = {options.Float("y_scale"), options.Float("x_scale"),
                           options.Float("h_scale"), options.Float("w_scale")}};
  if (fixed.classes < 1 || fixed.most_boxes < 0 || fixed.labels_per_box < 1 ||
      SaturatingMul(fixed.most_boxes, fixed.labels_per_box) > kMaxDimension) {
    return Invalid(
        "num_classes is {}, max_detections {} and max_classes_per_detection {}; expected positive "
        "numbers that give at most {} rows",
        fixed.classes, fixed.most_boxes, fixed.labels_per_box, kMaxDimension);
  }
  if (!(fixed.overlap_limit > 0 && fixed.overlap_limit <= 1)) {
    return Invalid("nms_iou_threshold is {}; expected above 0 and at most 1", fixed.overlap_limit);
  }
  ASSIGN_OR_RETURN(fixed.inputs[kOffsets], Decoder::Of(node.input(kOffsets), "box input"));
  ASSIGN_OR_RETURN(fixed.inputs[kScores], Decoder::Of(node.input(kScores), "score input"));
  ASSIGN_OR_RETURN(fixed.inputs[kAnchors], Decoder::Of(node.input(kAnchors), "anchor input"));
  return fixed;
}

StatusOr<PostProcess> PostProcess::Prepare(NodeShapes& node, const Fixed& fixed) {
  RETURN_IF_ERROR(node.ExpectRank(kAnchors, 2, "anchors"));
  const PostProcess op{&fixed, node.shape(kAnchors)[0], node.shape(kOffsets).Last(),
                       node.shape(kScores).Last()};
  RETURN_IF_ERROR(node.ExpectShape(kAnchors, {op.anchors, 4}, "anchors"));
  RETURN_IF_ERROR(node.ExpectShape(
      kOffsets, {1, op.anchors, std::max<int64_t>(op.offsets_per_anchor, 4)}, "boxes"));
  RETURN_IF_ERROR(node.ExpectShape(
      kScores, {1, op.anchors, std::max(op.scores_per_anchor, fixed.classes)}, "scores"));
  RETURN_IF_ERROR(node.SetOutputShape(kOutBoxes, {1, op.Rows(), 4}));
  RETURN_IF_ERROR(node.SetOutputShape(kOutClasses, {1, op.Rows()}));
  RETURN_IF_ERROR(node.SetOutputShape(kOutScores, {1, op.Rows()}));
  RETURN_IF_ERROR(node.SetOutputShape(kOutCount, {1}));
  node.SetScratch(op.DetectionRoom() * sizeof(Detection) + op.anchors * sizeof(Candidate) +
                  fixed.classes * sizeof(int32_t));
  // At worst, each anchor is compared with each box that is kept.
  node.SetWork(ScalarWork(SaturatingMul(op.anchors * (fixed.by_class ? fixed.classes : 1),
                                        std::min(fixed.most_boxes, op.anchors))));
  return op;
}

Box PostProcess::Decode(const Operands& io, int64_t anchor) const {
  const auto offset = [&](int k) {
    return fixed->inputs[kOffsets].At(io.In(kOffsets), anchor * offsets_per_anchor + k) /
           fixed->divisors[k];
  };
  const auto prior = [&](int k) {
    return fixed->inputs[kAnchors].At(io.In(kAnchors), anchor * 4 + k);
  };
  const auto y = static_cast<float>(offset(0) * prior(2) + prior(0));
  const auto x = static_cast<float>(offset(1) * prior(3) + prior(1));
  const auto half_height = static_cast<float>(0.5 * std::exp(offset(2)) * prior(2));
  const auto half_width = static_cast<float>(0.5 * std::exp(offset(3)) * prior(3));
  return {y - half_height, x - half_width, y + half_height, x + half_width};
}

// Keeps up to `most` of the candidates, best first, and returns how many.
int64_t PostProcess::Suppress(const Operands& io, int64_t candidates, int64_t most, int32_t label,
                              Detection* kept) const {
  CandidateQueue queue(Candidates(io), candidates);
  int64_t count = 0;
  while (count < most && !queue.empty()) {
    const Candidate next = queue.Pop();
    const Box box = Decode(io, next.index);
    const auto hides = [&](const Detection& d) {
      return Overlap(d.box, box) > fixed->overlap_limit;
    };
    if (std::none_of(kept, kept + count, hides)) {
      kept[count++] = {box, next.score, label, next.index};
    }
  }
  return count;
}

void WriteRow(const Operands& io, int64_t row, const Box& box, int32_t label, float score) {
  std::memcpy(io.Out<float>(kOutBoxes) + 4 * row, &box, sizeof box);
  io.Out<float>(kOutClasses)[row] = static_cast<float>(label);
  io.Out<float>(kOutScores)[row] = score;
}

// Each anchor competes with its best score, and a winner gives a row for each of its best classes.
int64_t PostProcess::DetectByAnchor(const Operands& io) const {
  Candidate* candidates = Candidates(io);
  int64_t passed = 0;
  for (int32_t anchor = 0; anchor < anchors; ++anchor) {
    candidates[passed] = {BestScore(io, anchor), anchor};
    passed += candidates[passed].score >= fixed->score_limit ? 1 : 0;
  }
  auto* kept = io.Scratch<Detection>();
  const int64_t count = Suppress(io, passed, fixed->most_boxes, 0, kept);

  auto* labels = reinterpret_cast<int32_t*>(candidates + anchors);
  const int64_t best = std::min(fixed->labels_per_box, fixed->classes);
  for (int64_t k = 0; k < count; ++k) {
    const auto score = [&](int32_t label) { return Score(io, kept[k].anchor, label); };
    std::iota(labels, labels + fixed->classes, 0);
    std::partial_sort(labels, labels + best, labels + fixed->classes, [&](int32_t a, int32_t b) {
      return score(a) > score(b) || (std::isnan(score(b)) && !std::isnan(score(a)));
    });
    for (int64_t i = 0; i < best; ++i) {
      WriteRow(io, k * fixed->labels_per_box + i, kept[k].box, labels[i], score(labels[i]));
    }
  }
  return count;
}

bool IsBetter(const Detection& a, const Detection& b) {
  return std::tie(b.score, a.label, a.anchor) < std::tie(a.score, b.label, b.anchor);
}

// Each class is suppressed by itself, and the best boxes of all classes win. Those so far are a
// heap with the worst on top, so that a class costs only its own boxes.
int64_t PostProcess::DetectByClass(const Operands& io) const {
  Candidate* candidates = Candidates(io);
  auto* kept = io.Scratch<Detection>();
  int64_t count = 0;
  for (int32_t label = 0; label < fixed->classes; ++label) {
    const bool full = count > 0 && count == fixed->most_boxes;
    const float limit = full ? kept[0].score : fixed->score_limit;
    int64_t passed = 0;
    for (int32_t anchor = 0; anchor < anchors; ++anchor) {
      const float score = Score(io, anchor, label);
      if (score >= limit) candidates[passed++] = {score, anchor};
    }
    if (passed == 0) continue;
    const int64_t most = std::min(fixed->most_per_class, fixed->most_boxes);
    const int64_t end = count + Suppress(io, passed, most, label, kept + count);
    while (count < end) std::push_heap(kept, kept + ++count, IsBetter);
    while (count > fixed->most_boxes) std::pop_heap(kept, kept + count--, IsBetter);
  }
  std::sort_heap(kept, kept + count, IsBetter);
  for (int64_t k = 0; k < count; ++k) WriteRow(io, k, kept[k].box, kept[k].label, kept[k].score);
  return count;
}

void PostProcess::Run(const Operands& io) const {
  for (int64_t row = 0; row < Rows(); ++row) WriteRow(io, row, {}, 0, 0);
  const int64_t count = fixed->by_class ? DetectByClass(io) : DetectByAnchor(io);
  *io.Out<float>(kOutCount) = static_cast<float>(count);
}

}  // namespace

OpRows DetectionOps() {
  return {
      Op<PostProcess>("TFLite_Detection_PostProcess", {kF32 | kU8, kF32 | kU8, kF32 | kU8},
                      {kF32, kF32, kF32, kF32})
          .Custom(),
  };
}

}  // namespace tflserve
