// What the two kinds of non-maximum suppression share: boxes, and a queue of them by score.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tflserve {

struct Box {
  float y_min, x_min, y_max, x_max;

  float Area() const { return (y_max - y_min) * (x_max - x_min); }
};

// Intersection over union; 0 if either box has no area.
inline float Overlap(const Box& a, const Box& b) {
  if (a.Area() <= 0 || b.Area() <= 0) return 0;
  const float height = std::min(a.y_max, b.y_max) - std::max(a.y_min, b.y_min);
  const float width = std::min(a.x_max, b.x_max) - std::max(a.x_min, b.x_min);
  const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
  return shared / (a.Area() + b.Area() - shared);
}

struct Candidate {
  float score;  // Never NaN.
  int32_t index;
  int32_t compared = 0;  // How many of the chosen boxes have already lowered its score.
};

// Gives out candidates from the highest score down, and equal scores by index. It is a heap, since
// suppression usually stops after the first few. It works in the caller's array.
class CandidateQueue {
 public:
  CandidateQueue(Candidate* candidates, int64_t count) : heap_(candidates), count_(count) {
    std::make_heap(heap_, heap_ + count_, ComesLater());
  }

  bool empty() const { return count_ == 0; }
  Candidate Pop() {
    std::pop_heap(heap_, heap_ + count_, ComesLater());
    return heap_[--count_];
  }
  // Only after a Pop.
  void PutBack(Candidate candidate) {
    heap_[count_++] = candidate;
    std::push_heap(heap_, heap_ + count_, ComesLater());
  }

 private:
  struct ComesLater {
    bool operator()(const Candidate& a, const Candidate& b) const {
      return a.score < b.score || (a.score == b.score && a.index > b.index);
    }
  };

  Candidate* heap_;
  int64_t count_;
};

}  // namespace tflserve
