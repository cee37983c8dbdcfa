// Operators that look up rows of a table.
#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/kernels/convert.h"
#include "runtime/kernels/unpack.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"
#include "runtime/ops/weight_store.h"

namespace tflserve {
namespace {

// A table of integers with a float output stays as it is: only the rows asked for are dequantized.
struct EmbeddingLookup {
  struct Fixed {
    DType stored;
    bool dequantize;
    Quantization quantization;

    static bool IsSymmetric(const Quantization& q) {
      const auto is_zero = [](auto value) { return value == decltype(value){}; };
      return std::ranges::all_of(q.zero_points, is_zero) &&
             (q.block_zero_points == nullptr ||
              std::ranges::all_of(q.block_zero_points->data.span(), is_zero));
    }

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const Tensor& table = node.input(1);
      const DType out = node.output(0).type;
      if (out == table.type) return Fixed{table.type, false, {}};
      if (!(kI8 | kU8 | kI4 | kI2).Has(table.type) || !(kF32 | kF16 | kBf16).Has(out)) {
        return Invalid(
            "the table is {} and the output {}; expected one type, or integers of up to "
            "8 bits and floats",
            table.type, out);
      }
      Quantization q = table.quantization;
      if (q.empty() || !IsSymmetric(q)) {
        return Invalid("the table is {}; expected it to have scales, and zero points of 0",
                       table.type);
      }
      if (q.block_scales != nullptr && !(kF32 | kF16 | kBf16).Has(q.block_scales->type)) {
        return Invalid("the table's scales are {}; expected floats", q.block_scales->type);
      }
      q.zero_points = std::vector<int64_t>();
      RETURN_IF_ERROR(node.weights().Reserve(std::ssize(q.scales) * int64_t{sizeof(float)}));
      return Fixed{table.type, true, std::move(q)};
    }

    // Fails unless there is a scale for the table, for each row, or for each block.
    Status CheckScales(const Shape& table) const {
      const Quantization& q = quantization;
      if (q.block_scales == nullptr) {
        if (q.scales.size() == 1 || (q.axis == 0 && q.scales.size() == table[0])) return OkStatus();
        return Invalid(
            "the table {} has {} scales along axis {}; expected one, or one for each row", table,
            q.scales.size(), q.axis);
      }
      const int64_t scales = std::ssize(q.block_scales->data) / ByteWidth(q.block_scales->type);
      if (q.block_size > 0 && table.Count(1, table.rank()) % q.block_size == 0 &&
          table.Count() / q.block_size == scales) {
        return OkStatus();
      }
      return Invalid(
          "the table {} has {} scales for blocks of {}; expected rows of whole blocks, "
          "and a scale for each",
          table, scales, q.block_size);
    }
  };

  const Fixed* fixed;
  Target target;
  int64_t lookups, rows, length;
  DType index_type;

  static StatusOr<EmbeddingLookup> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape& table = node.shape(1);
    RETURN_IF_ERROR(ExpectLeastRank(node, 1, 1, "table"));
    ASSIGN_OR_RETURN(const Target target,
                     Target::Prepare(node, Join(node.shape(0), table.After(0))));
    const int64_t length = table.Count(1, table.rank());
    if (fixed.dequantize) {
      RETURN_IF_ERROR(fixed.CheckScales(table));
      if (target.count != 0) node.SetScratch(length * (int64_t{sizeof(float)} + 1));
    }
    return EmbeddingLookup{&fixed,   target, node.shape(0).Count(),
                           table[0], length, node.input(0).type};
  }

  void Dequantize(const Operands& io, int64_t row, std::byte* out) const {
    const Quantization& q = fixed->quantization;
    // Old files call the table uint8, but its bytes are signed.
    const int8_t* integers = nullptr;
    if (kSubByte.Has(fixed->stored)) {
      auto* unpacked = io.Scratch<int8_t>() + length * sizeof(float);
      UnpackIntegers(fixed->stored, io.In<uint8_t>(1), row * length, length, unpacked);
      integers = unpacked;
    } else {
      integers = io.In<int8_t>(1) + row * length;
    }
    const int64_t block = q.block_scales != nullptr ? q.block_size : length;
    const int64_t blocks = length / block;
    auto* scales = io.Scratch<float>();
    if (const Tensor* stored = q.block_scales.get(); stored != nullptr) {
      ToFloats({stored->type}, stored->data.data() + row * blocks * ByteWidth(stored->type), scales,
               blocks);
    } else {
      scales[0] = q.scales[q.scales.size() == 1 ? 0 : row];
    }
    for (int64_t b = 0; b < blocks; ++b) {
      Recode({DType::kInt8, scales[b]}, {target.type}, integers + b * block,
             out + b * block * target.width, block);
    }
  }

  Status Run(const Operands& io) const {
    const Writer out(io, target);
    const Indices ids(io.In(0), index_type);
    for (int64_t i = 0; i < lookups; ++i) {
      const int64_t row = ids[i];
      if (!IsBelow(row, rows)) return OutOfRange("ids", i, row, rows);
      if (fixed->dequantize) {
        Dequantize(io, row, io.Out(0) + i * length * target.width);
      } else {
        out.CopyRows(io.In(1), row * length, i * length, {}, length);
      }
    }
    return out.Finish();
  }
};

// Weighted rows of a table, combined over the last axis of a sparse tensor of ids.
struct SparseLookup {
  enum Input : uint8_t { kIds, kIndices, kDenseShape, kWeights, kTable };
  enum class Combiner : uint8_t { kSum, kMean, kRootOfSquares };

  Shape buckets;
  int64_t lookups, rows, length;
  Combiner combiner;

  static StatusOr<SparseLookup> Prepare(NodeShapes& node) {
    const Shape& table = node.shape(kTable);
    RETURN_IF_ERROR(ExpectLeastRank(node, kTable, 1, "table"));
    RETURN_IF_ERROR(node.ExpectRank(kIds, 1, "list of ids"));
    const int64_t lookups = node.shape(kIds)[0];
    ASSIGN_OR_RETURN(const Shape dense, node.Ints(kDenseShape));
    if (dense.rank() == 0) return Invalid("the dense shape is []; expected at least one dimension");
    RETURN_IF_ERROR(node.ExpectShape(kIndices, {lookups, dense.rank()}, "tensor of indices"));
    RETURN_IF_ERROR(node.ExpectShape(kWeights, {lookups}, "list of weights"));
    const int64_t combiner = node.options().Int("combiner");
    if (!IsBelow(combiner, 3)) return Invalid("the combiner is {}; expected 0 to 2", combiner);
    const Shape buckets = dense.Before(dense.rank() - 1);
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(buckets, table.After(0))));
    const int64_t length = table.Count(1, table.rank());
    node.SetWork(SaturatingMul(2 * lookups, length));
    return SparseLookup{buckets, lookups, table[0], length, static_cast<Combiner>(combiner)};
  }

  // The last index of a tuple only tells the members of one bucket apart.
  StatusOr<int64_t> BucketOf(const Operands& io, int64_t lookup) const {
    const int64_t first = lookup * (buckets.rank() + 1);
    return Locate({io.In(kIndices), DType::kInt32}, first, buckets);
  }

  // The members of a bucket are neighbours, since a sparse tensor's indices are in order.
  Status Run(const Operands& io) const {
    const auto* ids = io.In<int32_t>(kIds);
    std::fill_n(io.Out<float>(0), buckets.Count() * length, 0.0F);
    for (int64_t i = 0; i < lookups;) {
      ASSIGN_OR_RETURN(const int64_t bucket, BucketOf(io, i));
      const std::span sums(io.Out<float>(0) + bucket * length, length);
      float total = 0;
      for (; i < lookups && BucketOf(io, i).value_or(-1) == bucket; ++i) {
        if (!IsBelow(ids[i], rows)) return OutOfRange("ids", i, ids[i], rows);
        const float weight = io.In<float>(kWeights)[i];
        const float* row = io.In<float>(kTable) + ids[i] * length;
        for (float& sum : sums) sum += weight * *row++;
        total += combiner == Combiner::kMean ? weight : weight * weight;
      }
      if (combiner == Combiner::kSum) continue;
      const float divisor = combiner == Combiner::kMean ? total : std::sqrt(total);
      for (float& sum : sums) sum /= divisor;
    }
    return OkStatus();
  }
};

// The rows for keys among a sorted list, with zeros or empty strings for those that are missing.
struct HashtableLookup {
  Target target;
  int64_t lookups, rows, length;

  static StatusOr<HashtableLookup> Prepare(NodeShapes& node) {
    const Shape& table = node.shape(2);
    RETURN_IF_ERROR(ExpectLeastRank(node, 2, 1, "table"));
    RETURN_IF_ERROR(node.ExpectShape(1, {table[0]}, "list of keys"));
    RETURN_IF_ERROR(node.SetOutputShape(1, node.shape(0)));
    ASSIGN_OR_RETURN(const Target target,
                     Target::Prepare(node, Join(node.shape(0), table.After(0))));
    return HashtableLookup{target, node.shape(0).Count(), table[0], table.Count(1, table.rank())};
  }

  // By hand, since the standard search requires an order that a model may not keep.
  int64_t Find(const int32_t* keys, int32_t key) const {
    for (int64_t low = 0, high = rows; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (keys[middle] == key) return middle;
      if (key < keys[middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return -1;
  }

  Status Run(const Operands& io) const {
    Element blank{};
    if (target.type == DType::kString) StringsWriter(blank.data(), 1).Append("");
    const StridedCopy miss = StridedCopy().Read(length, 0);
    const Writer out(io, target);
    for (int64_t i = 0; i < lookups; ++i) {
      const int64_t row = Find(io.In<int32_t>(1), io.In<int32_t>(0)[i]);
      io.Out<uint8_t>(1)[i] = row >= 0 ? 1 : 0;
      if (row >= 0) {
        out.CopyRows(io.In(2), row * length, i * length, {}, length);
      } else {
        out.Copy(blank.data(), miss, 0, i * length);
      }
    }
    return out.Finish();
  }
};

}  // namespace

OpRows EmbeddingOps() {
  constexpr Slot kTable = kWholeBytes | kSubByte;
  return {
      Op<EmbeddingLookup>("EMBEDDING_LOOKUP", {kIndex, kTable}, {kTable}),
      Op<SparseLookup>("EMBEDDING_LOOKUP_SPARSE", {kI32, kI32, kI32, kF32, kF32}, {kF32}),
      Op<HashtableLookup>("HASHTABLE_LOOKUP", {kI32, kI32, kMovable}, {SameAs(2), kU8}),
  };
}

}  // namespace tflserve
