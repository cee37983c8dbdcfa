// How much freed memory the process keeps for reuse. Any thread may call these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tflserve::server {

// Has malloc keep the buffers of large requests, up to `spare_bytes` for each thread, where it
// would otherwise map and fault each one in afresh.
void KeepFreedBuffers(int64_t spare_bytes);
void ReturnFreedMemory();

// malloc would keep a large reply's memory for each worker. These two keep one buffer for them all,
// which suits one large reply after another, and give the rest back to the system.
std::string EmptyMessage(size_t capacity);
void Recycle(std::string message);

}  // namespace tflserve::server
