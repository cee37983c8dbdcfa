#include "runtime/exec/signature.h"

#include <algorithm>

namespace tflserve {

Status TensorSpec::Accepts(const Shape& actual) const {
  if (const Status status = actual.Check(); !status.ok()) {
    return Within("input " + Quoted(name), status);
  }
  const auto fits = [](int64_t declared, int64_t dim) { return declared < 0 || declared == dim; };
  if (!ranked || std::ranges::equal(shape, actual, fits)) return OkStatus();
  return Invalid("input {} has shape {}; expected {}", Quoted(name), actual, shape);
}

int64_t State::bytes() const {
  int64_t total = 0;
  for (const Variable& variable : variables) total += static_cast<int64_t>(variable.data.size());
  return total;
}

}  // namespace tflserve
