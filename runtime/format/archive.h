// The zip file that metadata tools append to a model, with its labels and vocabularies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "runtime/base/bytes.h"

namespace tflserve {

// The archive at the end of `file`, as a zip file that stands alone. No bytes if there is none.
Bytes ExtractArchive(std::span<const std::byte> file);

// A zip file's offsets count from the start of whatever it is appended to, so they are moved.
void AppendArchive(const Bytes& archive, std::string& file);

}  // namespace tflserve
