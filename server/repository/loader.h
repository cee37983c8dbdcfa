#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "server/models/model_version.h"
#include "server/repository/layout.h"

namespace tflserve::server {

// Loads a version and makes it ready for its first call. If the budget has no room for it, the
// error is UNAVAILABLE.
StatusOr<std::shared_ptr<ModelVersion>> LoadVersion(const std::string& model, int64_t number,
                                                    const VersionFile& file,
                                                    const ModelLimits& limits, Memory& memory);

}  // namespace tflserve::server
