// A request of several rows to a model that takes one: cutting the inputs, stacking the answers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/instance.h"
#include "server/codec/request.h"
#include "server/models/memory.h"

namespace tflserve::server {

// Row `row` of an input that is cut into `rows`. With one row, the whole input.
InputShape ShapeOfRow(const Input& input, int64_t row, int64_t rows);
void CopyRow(const Input& input, int64_t row, int64_t rows, std::span<std::byte> to);

// Gathers the outputs of a call's rows, in any order.
class RowStack {
 public:
  RowStack(int64_t rows, int64_t max_bytes, Memory& memory)
      : rows_(rows), max_bytes_(max_bytes), memory_(memory) {}

  Status Put(int64_t row, std::span<const Output> outputs);
  // After every row was put. The views last as long as the stack.
  std::vector<Output> Stacked();

 private:
  struct Column {
    Output first;  // Of the row that ended first; its bytes are gone.
    std::string bytes;
    std::vector<std::string> strings;
    Bytes packed_strings;
  };

  Status Grow(int64_t bytes);
  Status AddColumn(const Output& output);
  Status PutInColumn(int64_t row, const TensorView& value, Column& column);

  const int64_t rows_;
  const int64_t max_bytes_;
  Memory& memory_;
  Lease lease_;
  std::vector<Column> columns_;
};

}  // namespace tflserve::server
