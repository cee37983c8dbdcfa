#pragma once

#include <cstddef>

namespace tflserve {

// A piece of an instance's memory, or a constant.
struct Block {
  std::byte* data = nullptr;
  size_t size = 0;
  size_t capacity = 0;  // Only for a block that can grow.
};

// Where a tensor is. Loops swap the blocks of their state, so addresses are resolved on each use.
struct Address {
  size_t block = 0;
  size_t offset = 0;
};

}  // namespace tflserve
