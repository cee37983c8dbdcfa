#include "server/models/rows.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/base/text.h"
#include "runtime/graph/strings.h"

namespace tflserve::server {
namespace {

template <typename Visit>
void ForEachStringOfRow(const Input& input, int64_t row, int64_t rows, const Visit& visit) {
  input.data.ForEachPiece([&](std::string_view whole) {
    const StringsView strings(reinterpret_cast<const std::byte*>(whole.data()));
    const int64_t count = strings.size() / rows;
    for (int64_t index = row * count; index < (row + 1) * count; ++index) visit(strings[index]);
  });
}

}  // namespace

InputShape ShapeOfRow(const Input& input, int64_t row, int64_t rows) {
  InputShape result{.shape = rows == 1 ? input.shape : input.shape.With(0, 1)};
  if (input.type == DType::kString) {
    result.string_bytes = StringTensorBytes(result.shape.Count(), 0);
    ForEachStringOfRow(input, row, rows,
                       [&](std::string_view text) { result.string_bytes += std::ssize(text); });
  }
  return result;
}

void CopyRow(const Input& input, int64_t row, int64_t rows, std::span<std::byte> to) {
  if (input.type == DType::kString) {
    StringsWriter writer(to.data(), input.shape.Count() / rows);
    ForEachStringOfRow(input, row, rows, [&](std::string_view text) { writer.Append(text); });
    return;
  }
  const int64_t size = input.data.size() / rows;
  ByteRun data = input.data;
  data.Take(row * size);
  data.First(size).CopyTo(to.data());
}

Status RowStack::Grow(int64_t bytes) {
  if (bytes > std::min(max_bytes_, kMaxStringTensorBytes) - lease_.bytes()) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the outputs of {} rows take more than {} bytes; send fewer rows", rows_,
                 std::min(max_bytes_, kMaxStringTensorBytes));
  }
  return memory_.Take(bytes, lease_);
}

Status RowStack::AddColumn(const Output& output) {
  const TensorView& value = output.value;
  if (value.shape.rank() == 0) return Invalid("it is a scalar, and has no rows to stack");
  const int64_t count = SaturatingMul(rows_, value.shape.Count());
  const bool strings = value.type == DType::kString;
  RETURN_IF_ERROR(
      Grow(SaturatingMul(count, strings ? sizeof(std::string) : ByteWidth(value.type))));
  Column& column = columns_.emplace_back(Column{.first = output});
  if (strings) {
    column.strings.resize(count);
  } else {
    column.bytes.resize(rows_ * value.bytes.size());
  }
  return OkStatus();
}

Status RowStack::PutInColumn(int64_t row, const TensorView& value, Column& column) {
  if (value.shape != column.first.value.shape) {
    return Invalid("it has shape {} in one row and {} in another; send the rows one by one",
                   column.first.value.shape, value.shape);
  }
  if (value.type != DType::kString) {
    CopyBytes(&column.bytes[row * value.bytes.size()], value.bytes.data(), value.bytes.size());
    return OkStatus();
  }
  const StringsView strings(value.bytes.data());
  RETURN_IF_ERROR(Grow(strings.byte_size()));
  for (int64_t i = 0; i < strings.size(); ++i) {
    column.strings[row * strings.size() + i] = strings[i];
  }
  return OkStatus();
}

Status RowStack::Put(int64_t row, std::span<const Output> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    Status status = index < columns_.size() ? OkStatus() : AddColumn(outputs[index]);
    if (status.ok()) status = PutInColumn(row, outputs[index].value, columns_[index]);
    if (!status.ok()) return Within("output " + Quoted(outputs[index].name), status);
  }
  return OkStatus();
}

std::vector<Output> RowStack::Stacked() {
  std::vector<Output> outputs;
  for (Column& column : columns_) {
    TensorView& value = outputs.emplace_back(column.first).value;
    value.shape[0] *= rows_;
    value.bytes = std::as_bytes(std::span(column.bytes));
    if (value.type == DType::kString) {
      column.packed_strings =
          PackStrings(std::vector<std::string_view>(column.strings.begin(), column.strings.end()));
      value.bytes = column.packed_strings.span();
    }
  }
  return outputs;
}

}  // namespace tflserve::server
