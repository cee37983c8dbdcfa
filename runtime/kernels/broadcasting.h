// The one loop of all operators that broadcast.
//
// A result is cut into blocks that fit the first-level cache. Where an operand is repeated within a
// block, its values are first spread out in a buffer, and kept for the next block that wants the
// same ones. Kernels therefore see only equally long runs, however short the last axis is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/graph/shape.h"

namespace tflserve {

// How a result is cut into blocks. Plain data.
class Broadcasting {
 public:
  static constexpr int kMaxOperands = 32;
  // How far spreading may write past the end of a block.
  static constexpr int64_t kSlackBytes = 64;

  struct Block {
    int64_t start = 0;  // In elements of the result.
    int64_t rows = 0;   // How many steps it covers along the axis that blocks divide.
    int64_t length = 0;
    std::array<int64_t, kMaxRank> index;  // Up to that axis, if there are several blocks.
  };

  Broadcasting() = default;
  // Each of `operands` broadcasts to `result`, or is null. No block is longer than `longest_block`.
  Broadcasting(const Shape& result, std::span<const Shape* const> operands, int64_t longest_block);

  int64_t count() const { return count_; }
  int64_t blocks() const { return blocks_; }
  // Whether every operand has as many elements as the result.
  bool flat() const { return rank_ == 1 && repeated_[0] == 0; }
  // Whether this operand needs a buffer.
  bool spreads(int operand) const { return (spread_ >> operand & 1) != 0; }

  // Calls `visit(block)` for the blocks numbered from `begin` up to `end`.
  template <typename Visit>
  void ForEachBlock(int64_t begin, int64_t end, const Visit& visit) const {
    Block block;
    block.rows = block_rows_;
    block.length = count_;
    if (blocks_ > 1) Seek(begin, block);
    for (int64_t n = begin; n < end; ++n) {
      if (n != begin) Advance(block);
      visit(block);
    }
  }

  // The operand's element that belongs to the block's first.
  int64_t Offset(int operand, const Block& block) const;
  // Writes the operand's values for a block of `rows`. `from` points at its Offset, and `width` is
  // 1, 2, 4 or 8.
  void Spread(int operand, const std::byte* from, int width, int64_t rows, std::byte* to) const;

 private:
  bool Repeats(int operand, int axis) const { return (repeated_[axis] >> operand & 1) != 0; }
  // How many of the operand's elements the axes after `axis` cover.
  int64_t Step(int operand, int axis) const;
  void Seek(int64_t number, Block& block) const;
  void Advance(Block& block) const;
  void SpreadAxis(int operand, int axis, int64_t steps, int64_t step_length, const std::byte* from,
                  int width, std::byte* to) const;

  // Neighbouring axes along which the same operands repeat are merged.
  int rank_ = 0;
  int split_ = 0;  // The axis that blocks divide. Each has the whole of all later ones.
  uint32_t spread_ = 0;
  std::array<uint32_t, kMaxRank> repeated_{};  // A bit for each operand.
  std::array<int64_t, kMaxRank> dims_{};
  int64_t row_length_ = 1;
  int64_t block_rows_ = 1;
  int64_t count_ = 0;
  int64_t blocks_ = 0;
};

// One operand's values, block after block.
class OperandReader {
 public:
  OperandReader() = default;
  // `buffer` is needed if the operand spreads. It holds the longest block and the slack.
  OperandReader(int operand, const std::byte* data, int width, std::byte* buffer)
      : operand_(operand), width_(width), data_(data), buffer_(buffer), held_(nullptr), rows_(0) {}

  const std::byte* Read(const Broadcasting& loop, const Broadcasting::Block& block) {
    const std::byte* from =
        block.start == 0 ? data_ : data_ + loop.Offset(operand_, block) * width_;
    if (!loop.spreads(operand_)) return from;
    if (from != held_ || block.rows > rows_) {
      loop.Spread(operand_, from, width_, block.rows, buffer_);
      held_ = from;
      rows_ = block.rows;
    }
    return buffer_;
  }

 private:
  int operand_;
  int width_;
  const std::byte* data_;
  std::byte* buffer_;
  const std::byte* held_;  // Where the values in the buffer came from.
  int64_t rows_;
};

}  // namespace tflserve
