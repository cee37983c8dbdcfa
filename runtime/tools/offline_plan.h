// Arena offsets that TFLite Micro reads from a model, so that it need not plan on the device.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

inline constexpr std::string_view kOfflinePlanName = "OfflineMemoryAllocation";

// Plans the tensors of the first subgraph at their stored shapes, leaving the others to the device,
// and adds that to the metadata. The graph must not change afterwards. Returns the plan's size.
StatusOr<int64_t> AddOfflinePlan(Graph& graph);

}  // namespace tflserve
