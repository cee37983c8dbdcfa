// What a caller needs to know of a model.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/bytes.h"
#include "runtime/base/status.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

struct TensorSpec {
  std::string name;
  std::string tensor_name;  // The tensor's own name in the file, such as "serving_default_x:0".
  DType type = DType::kFloat32;
  Shape shape;         // -1 where any size goes. For an output it is only what the file declares.
  bool ranked = true;  // False: any rank.
  Quantization quantization;

  // Whether an input may have this shape; if not, the error names the input and what it expects.
  Status Accepts(const Shape& actual) const;
};

struct Signature {
  std::string key;  // "serving_default" for a file that has no signatures.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

// A model's variables between two calls. Copies are cheap, and share their immutable bytes.
struct State {
  struct Variable {
    Shape shape;
    Bytes data;
  };
  std::vector<Variable> variables;

  int64_t bytes() const;
};

}  // namespace tflserve
