// Resource variables and hash tables.
#include "runtime/ops/state.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <bit>

namespace tflserve {
namespace {

struct ReadVariable {
  static StatusOr<ReadVariable> Prepare(NodeShapes& node) {
    if (IsUnassigned(node.shape(0))) return Invalid("the variable is read before it is assigned");
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    return ReadVariable{};
  }
};

// A list of int64s or strings, each seen as its bytes.
struct Column {
  const std::byte* data;
  bool strings;

  std::string_view operator[](int64_t k) const {
    if (strings) return StringsView(data)[k];
    return {reinterpret_cast<const char*>(data) + k * sizeof(int64_t), sizeof(int64_t)};
  }
  int64_t Bytes(int64_t count) const { return strings ? StringsView(data).byte_size() : count * 8; }
};

// A table is this header, the slots of an open-addressed index, the keys and the values.
struct Table {
  static constexpr int32_t kEmptySlot = -1;

  int64_t size;  // Distinct keys.
  int64_t slot_count;
  int64_t keys_offset;
  int64_t values_offset;
  int32_t string_keys;
  int32_t string_values;

  const std::byte* bytes() const { return reinterpret_cast<const std::byte*>(this); }
  Column keys() const { return {bytes() + keys_offset, string_keys != 0}; }
  Column values() const { return {bytes() + values_offset, string_values != 0}; }
  const int32_t* slots() const { return reinterpret_cast<const int32_t*>(this + 1); }

  // The slot that holds the key's row, or else the empty one where it would go.
  int64_t SlotOf(std::string_view key) const {
    auto slot = static_cast<int64_t>(absl::Hash<std::string_view>()(key) & (slot_count - 1));
    while (slots()[slot] != kEmptySlot && keys()[slots()[slot]] != key) {
      slot = (slot + 1) & (slot_count - 1);
    }
    return slot;
  }
};

bool HoldsStrings(const Tensor& tensor) { return tensor.type == DType::kString; }
DType ColumnType(bool strings) { return strings ? DType::kString : DType::kInt64; }

// Its output, which the file does not have, is the table from here on.
struct Import {
  int64_t count;
  bool string_keys;
  bool string_values;
  bool already_done;

  static StatusOr<Import> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectShape(2, node.shape(1), "list of values"));
    const int64_t count = node.shape(1).Count();
    if (count > INT32_MAX) return Invalid("it has {} keys; the limit is {}", count, INT32_MAX);
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    node.AllowInPlace(0);
    return Import{count, HoldsStrings(node.input(1)), HoldsStrings(node.input(2)),
                  !IsUnassigned(node.shape(0))};
  }

  Status Run(const Operands& io) const {
    if (already_done) {
      ASSIGN_OR_RETURN(std::byte* const same, io.Resize(0, static_cast<int64_t>(io.InputSize(0))));
      CopyBytes(same, io.In(0), io.InputSize(0));
      return OkStatus();
    }
    const Column keys{io.In(1), string_keys};
    const Column values{io.In(2), string_values};
    Table header{.slot_count = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * count + 1)),
                 .string_keys = string_keys,
                 .string_values = string_values};
    header.keys_offset = static_cast<int64_t>(sizeof(Table) + header.slot_count * sizeof(int32_t));
    header.values_offset = header.keys_offset + keys.Bytes(count);
    ASSIGN_OR_RETURN(std::byte* const out,
                     io.Resize(0, header.values_offset + values.Bytes(count)));
    CopyBytes(out + header.keys_offset, keys.data, keys.Bytes(count));
    CopyBytes(out + header.values_offset, values.data, values.Bytes(count));

    auto* table = new (out) Table(header);
    auto* slots = reinterpret_cast<int32_t*>(table + 1);
    std::fill_n(slots, header.slot_count, Table::kEmptySlot);
    for (int32_t row = 0; row < count; ++row) {
      int32_t& slot = slots[table->SlotOf(keys[row])];
      if (slot != Table::kEmptySlot) continue;  // The first of equal keys wins.
      slot = row;
      ++table->size;
    }
    return OkStatus();
  }
};

struct Find {
  int64_t count;
  bool string_keys;
  bool string_values;

  static StatusOr<Find> Prepare(NodeShapes& node) {
    if (IsUnassigned(node.shape(0))) return Invalid("the table is read before it is imported");
    if (node.shape(2).Count() == 0) {
      return Invalid("the default value is empty; expected one element");
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(1)));
    return Find{node.shape(1).Count(), HoldsStrings(node.input(1)), HoldsStrings(node.input(2))};
  }

  Status Run(const Operands& io) const {
    const Table& table = *io.In<Table>(0);
    if (table.keys().strings != string_keys || table.values().strings != string_values) {
      return Invalid("it looks up {} for {}; expected {} for {}, as the table has",
                     ColumnType(string_values), ColumnType(string_keys),
                     ColumnType(table.values().strings), ColumnType(table.keys().strings));
    }
    const Column keys{io.In(1), string_keys};
    const auto find = [&](int64_t k) {
      const int32_t row = table.slots()[table.SlotOf(keys[k])];
      return row == Table::kEmptySlot ? Column{io.In(2), string_values}[0] : table.values()[row];
    };
    if (string_values) return io.WriteStrings(0, count, find);
    for (int64_t k = 0; k < count; ++k) std::memcpy(io.Out<int64_t>(0) + k, find(k).data(), 8);
    return OkStatus();
  }
};

struct TableSize {
  bool imported;

  static StatusOr<TableSize> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, {1}));
    return TableSize{!IsUnassigned(node.shape(0))};
  }

  void Run(const Operands& io) const { *io.Out<int64_t>(0) = imported ? io.In<Table>(0)->size : 0; }
};

}  // namespace

Tensor Unassigned(DType type) {
  return {.type = type,
          .shape = Shape::Filled(kMaxRank, 0),
          .data = type == DType::kString ? PackStrings({}) : Bytes::Copy(nullptr, 0)};
}

bool IsUnassigned(const Shape& shape) { return shape == Shape::Filled(kMaxRank, 0); }

OpRows StateOps() {
  constexpr Slot kStored = kWholeBytes | kSubByte | kString;
  constexpr Slot kColumn = kI64 | kString;
  return {
      OpDef("VAR_HANDLE", {}, {kResource}).Impure(),
      OpDef("ASSIGN_VARIABLE", {kResource, kStored}, {}).Impure(),
      Op<ReadVariable>("READ_VARIABLE", {kResource}, {kStored}).View().Impure(),
      OpDef("HASHTABLE", {}, {kResource}).Impure(),
      Op<Import>("HASHTABLE_IMPORT", {kResource, kColumn, kColumn}, {}).Impure(),
      Op<Find>("HASHTABLE_FIND", {kResource, kColumn, kColumn}, {SameAs(2)}).Impure(),
      Op<TableSize>("HASHTABLE_SIZE", {kResource}, {kI64}).Impure(),
  };
}

}  // namespace tflserve
