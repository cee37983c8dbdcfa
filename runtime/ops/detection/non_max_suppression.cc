// NON_MAX_SUPPRESSION_V4 picks boxes by score, leaving out those that overlap an earlier pick. V5
// also lowers the scores of boxes that overlap less, by a Gaussian of the overlap.
#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/ops/detection/boxes.h"
#include "runtime/ops/op.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

enum Input : uint8_t { kBoxes, kScores, kMostPicks, kOverlapLimit, kScoreLimit, kSigma };

// The two corners may come in either order.
Box BoxAt(const float* corners, int64_t index) {
  const float* c = corners + 4 * index;
  return {std::min(c[0], c[2]), std::min(c[1], c[3]), std::max(c[0], c[2]), std::max(c[1], c[3])};
}

struct Rule {
  float overlap_limit, score_limit;
  float decay;  // 0 for hard suppression.

  // The candidate's score, given the picks that it has not met yet.
  float Rescore(const Candidate& candidate, const float* corners,
                std::span<const int32_t> picks) const {
    const Box box = BoxAt(corners, candidate.index);
    float score = candidate.score;
    for (int64_t k = std::ssize(picks) - 1; k >= candidate.compared && score > score_limit; --k) {
      const float overlap = Overlap(box, BoxAt(corners, picks[k]));
      if (overlap >= overlap_limit) return -std::numeric_limits<float>::infinity();
      if (decay != 0) score *= std::exp(decay * overlap * overlap);
    }
    return score;
  }
};

struct NonMaxSuppression {
  int64_t boxes, most_picks;
  bool soft;

  static StatusOr<NonMaxSuppression> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectRank(kScores, 1, "scores"));
    const int64_t boxes = node.shape(kScores)[0];
    RETURN_IF_ERROR(node.ExpectShape(kBoxes, {boxes, 4}, "boxes"));
    for (int k = kOverlapLimit; k < node.input_count(); ++k) {
      RETURN_IF_ERROR(node.ExpectRank(k, 0, k == kSigma ? "sigma" : "threshold"));
    }
    ASSIGN_OR_RETURN(const int64_t most_picks, node.Int(kMostPicks));
    const int count_output = node.output_count() - 1;
    for (int k = 0; k < count_output; ++k) RETURN_IF_ERROR(node.SetOutputShape(k, {most_picks}));
    RETURN_IF_ERROR(node.SetOutputShape(count_output, {}));
    node.SetScratch(boxes * sizeof(Candidate));
    node.SetWork(ScalarWork(boxes * std::min(boxes, most_picks)));
    return NonMaxSuppression{boxes, most_picks, node.has_input(kSigma)};
  }

  Status Run(const Operands& io) const {
    const float sigma = soft ? *io.In<float>(kSigma) : 0;
    if (sigma < 0) return Invalid("sigma is {}; expected 0 or more", sigma);
    const Rule rule{.overlap_limit = *io.In<float>(kOverlapLimit),
                    .score_limit = *io.In<float>(kScoreLimit),
                    .decay = sigma > 0 ? -0.5F / sigma : 0};
    auto* picks = io.Out<int32_t>(0);
    std::fill_n(picks, most_picks, 0);
    if (soft) std::fill_n(io.Out<float>(1), most_picks, 0.0F);

    CandidateQueue queue = Above(rule.score_limit, io);
    int32_t count = 0;
    while (count < most_picks && !queue.empty()) {
      const Candidate next = queue.Pop();
      const float score = rule.Rescore(next, io.In<float>(kBoxes), {picks, picks + count});
      if (!(score > rule.score_limit)) continue;
      if (score != next.score) {
        queue.PutBack({score, next.index, count});
        continue;
      }
      if (soft) io.Out<float>(1)[count] = score;
      picks[count++] = next.index;
    }
    *io.Out<int32_t>(soft ? 2 : 1) = count;
    return OkStatus();
  }

  CandidateQueue Above(float limit, const Operands& io) const {
    const auto* scores = io.In<float>(kScores);
    auto* candidates = io.Scratch<Candidate>();
    int64_t count = 0;
    for (int32_t index = 0; index < boxes; ++index) {
      if (scores[index] > limit) candidates[count++] = {scores[index], index};
    }
    return {candidates, count};
  }
};

}  // namespace

OpRows NonMaxSuppressionOps() {
  return {
      Op<NonMaxSuppression>("NON_MAX_SUPPRESSION_V4", {kF32, kF32, kI32, kF32, kF32}, {kI32, kI32}),
      Op<NonMaxSuppression>("NON_MAX_SUPPRESSION_V5", {kF32, kF32, kI32, kF32, kF32, kF32},
                            {kI32, kF32, kI32}),
  };
}

}  // namespace tflserve
