#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace tflserve {

// The numbers below `count`, in sets that can be united.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // One member that stands for the whole set.
  int Find(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void Unite(int a, int b) {
    const int root = Find(b);
    parents_[Find(a)] = root;
  }

 private:
  std::vector<int> parents_;
};

}  // namespace tflserve
