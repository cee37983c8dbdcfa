// Operators never see a handle. Where the file gives them one, they get what it refers to: the
// variable's value, or the hash table as a variant.
#pragma once

#include "runtime/ops/op.h"

namespace tflserve {

// What a variable or a table holds before anything is put in it: a constant with no elements.
Tensor Unassigned(DType type);
bool IsUnassigned(const Shape& shape);

// Whether input 0 is a handle.
inline bool TakesResource(const OpDef& def) {
  return !def.inputs.empty() && def.inputs[0].types == kResource.types;
}

}  // namespace tflserve
