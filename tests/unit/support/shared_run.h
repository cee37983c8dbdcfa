#pragma once

#include <memory>
#include <vector>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {

// One call of the first signature, whose large steps are shared among so many threads.
Outcome RunShared(const std::shared_ptr<const Program>& program, const std::vector<Array>& inputs,
                  int threads);

}  // namespace tflserve::testing
