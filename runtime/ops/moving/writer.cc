#include "runtime/ops/moving/writer.h"

#include <bit>
#include <cstring>

namespace tflserve {

StatusOr<Target> Target::Prepare(NodeShapes& node, const Shape& shape) {
  RETURN_IF_ERROR(node.SetOutputShape(0, shape));
  return Reserve(node, shape.Count());
}

Target Target::Reserve(NodeShapes& node, int64_t count) {
  const DType type = node.output(0).type;
  if (type == DType::kString) node.SetScratch(count * int64_t{sizeof(std::string_view)});
  return {count, type, static_cast<uint8_t>(ByteWidth(type))};
}

void Writer::Pick(const std::byte* source, int64_t from, int64_t to, CopyAxis blocks,
                  std::span<const int64_t> picks, int64_t length) const {
  if (length == 0) return;
  if (const int64_t width = target_.width; width != 0) {
    return PickRuns(source + from * width, io_.Out(output_) + to * width,
                    {blocks.count, blocks.from * width, blocks.to * width}, picks, length * width);
  }
  for (int64_t block = 0; block < blocks.count; ++block) {
    int64_t next = to + block * blocks.to;
    for (const int64_t pick : picks) {
      CopyRowSingly(source, from + block * blocks.from + pick * length, next, {length, 1, 1});
      next += length;
    }
  }
}

void Writer::CopyManyRows(const std::byte* source, int64_t from, int64_t to, CopyAxis rows,
                          int64_t length) const {
  Copy(source, StridedCopy().Loop(rows.count, rows.from, rows.to).Loop(length, 1, 1), from, to);
}

void Writer::CopySingly(const std::byte* source, const StridedCopy& copy, int64_t from,
                        int64_t to) const {
  copy.ForEachRow([&](int64_t row_from, int64_t row_to, CopyAxis row) {
    CopyRowSingly(source, from + row_from, to + row_to, row);
  });
}

void Writer::CopyRowSingly(const std::byte* source, int64_t from, int64_t to, CopyAxis row) const {
  if (target_.type == DType::kString) {
    const StringsView strings(source);
    auto* noted = io_.Scratch<std::string_view>();
    for (int64_t i = 0; i < row.count; ++i) noted[to + i * row.to] = strings[from + i * row.from];
    return;
  }
  const int bits = BitWidth(target_.type);
  const int per_byte = 8 / bits;
  auto* out = io_.Out<uint8_t>(output_);
  int64_t done = 0;
  if (row.from == 1 && row.to == 1 && from % per_byte == 0 && to % per_byte == 0) {
    CopyBytes(out + to / per_byte, source + from / per_byte, row.count / per_byte);
    done = row.count - row.count % per_byte;
  }
  const auto* packed = reinterpret_cast<const uint8_t*>(source);
  const unsigned mask = (1U << bits) - 1;
  for (int64_t i = done; i < row.count; ++i) {
    const unsigned value = PackedElement(target_.type, packed, from + i * row.from) & mask;
    const int64_t bit = (to + i * row.to) * bits;
    out[bit / 8] = (out[bit / 8] & ~(mask << bit % 8)) | value << bit % 8;
  }
}

Status Writer::FinishSingles() const {
  if (target_.type == DType::kString) {
    const auto* noted = io_.Scratch<std::string_view>();
    return io_.WriteStrings(output_, target_.count, [noted](int64_t i) { return noted[i]; });
  }
  // The bits after the last element still hold what was in the arena.
  const int64_t bits = target_.count * BitWidth(target_.type);
  if (bits % 8 != 0) io_.Out<uint8_t>(output_)[bits / 8] &= (1U << bits % 8) - 1;
  return OkStatus();
}

Status Rearrangement::SetShape(NodeShapes& node, const Shape& shape) {
  ASSIGN_OR_RETURN(target, Target::Prepare(node, shape));
  return OkStatus();
}

void Rearrangement::OfferSlice(NodeShapes& node) const {
  if (target.width != 0 && copy.contiguous()) {
    node.OutputIsSlice(0, source, copy.from() * target.width);
  }
}

Status Rearrangement::Run(const Operands& io) const {
  const Writer out(io, target);
  out.Copy(io.In(source), copy);
  return out.Finish();
}

Element ZeroOf(const Tensor& tensor) {
  static_assert(std::endian::native == std::endian::little);
  Element zero{};
  if (kQuantized.Has(tensor.type)) {
    const int32_t zero_point = tensor.quantization.zero_point();
    std::memcpy(zero.data(), &zero_point, sizeof zero_point);
  }
  return zero;
}

}  // namespace tflserve
