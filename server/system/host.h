// What the machine, or the container, lets this process use.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace tflserve::server {

// What the CPU affinity and the cgroup's quota allow; at least 1. Tests give another `root` for
// /proc and /sys.
int UsableCores(const std::string& root = "");
// The cgroup's memory limit, or else the machine's memory.
int64_t UsableMemory(const std::string& root = "");

int64_t ResidentBytes();
// Raises the limit on open files as far as it goes, and returns it.
int64_t RaiseFileLimit();

// Has malloc keep the buffers of large requests for reuse, up to `spare_bytes`, where it would
// otherwise map and fault each one in afresh.
void KeepFreedBuffers(int64_t spare_bytes);
void ReturnFreedMemory();
// For a buffer that is about to be freed, and that malloc should not keep resident.
void ReturnPages(std::span<char> buffer);

}  // namespace tflserve::server
