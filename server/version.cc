#include "server/version.h"

namespace tflserve {

std::string_view ReleaseVersion() { return TFLSERVE_VERSION; }

}  // namespace tflserve
