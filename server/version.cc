#include "server/version.h"

namespace tflserve::server {

std::string_view ReleaseVersion() { return TFLSERVE_VERSION; }

}  // namespace tflserve::server
