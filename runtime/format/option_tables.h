// Between the option tables of a file and Options. The schema alone says which tables and fields
// there are, so a new option needs no code here.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include "runtime/base/status.h"
#include "runtime/format/tflite_generated.h"
#include "runtime/graph/graph.h"

namespace tflserve {

// Sets `node.options` and `node.subgraphs`, and returns how many bytes they took. A table that
// belongs to another operator than `node.op` is ignored, as it is in LiteRT.
size_t ReadOptionTable(const file::Operator& op, Node& node);

struct OptionTable {
  bool second_union = false;
  uint8_t tag = 0;  // 0: the operator has no table.
  flatbuffers::Offset<void> offset;
};

StatusOr<OptionTable> WriteOptionTable(const Node& node, flatbuffers::FlatBufferBuilder& builder);

}  // namespace tflserve
