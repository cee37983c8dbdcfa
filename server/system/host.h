// What the machine, or the container, lets this process use.
#pragma once

#include <cstdint>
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

}  // namespace tflserve::server
