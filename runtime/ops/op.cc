#include "runtime/ops/op.h"

namespace tflserve {

OpDef::OpDef(std::string_view op_name, std::initializer_list<Slot> input_slots,
             std::initializer_list<Slot> output_slots)
    : name(op_name), inputs(input_slots), outputs(output_slots) {}

}  // namespace tflserve
