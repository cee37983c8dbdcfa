#include "server/system/host.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include "runtime/base/arithmetic.h"

namespace tflserve::server {
namespace {

// The numbers at the start of a file. "max" and a missing file give none.
std::vector<int64_t> ReadNumbers(const std::string& path) {
  std::vector<int64_t> numbers;
  std::ifstream file(path);
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

// The folders of this process's cgroup and of those above it, whose limits bind too. In
// /proc/self/cgroup each line is "id:controllers:path", and version 2 has no controllers.
std::vector<std::string> CgroupFolders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    const bool listed = ("," + controllers + ",").contains("," + controller + ",");
    if (!controllers.empty() && !listed) continue;
    const std::string mount = root + "/sys/fs/cgroup" + (listed ? "/" + controller : "");
    for (; path.starts_with('/'); path.resize(path.rfind('/'))) folders.push_back(mount + path);
    folders.push_back(mount);
  }
  return folders;
}

}  // namespace

int UsableCores(const std::string& root) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& folder : CgroupFolders(root, "cpu")) {
    std::vector<int64_t> quota_and_period;
    for (const char* name : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
      for (const int64_t number : ReadNumbers(folder + name)) quota_and_period.push_back(number);
    }
    if (quota_and_period.size() == 2 && quota_and_period[0] > 0 && quota_and_period[1] > 0) {
      cores = std::min(cores, CeilDiv(quota_and_period[0], quota_and_period[1]));
    }
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t UsableMemory(const std::string& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      for (const int64_t limit : ReadNumbers(folder + name)) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int64_t ResidentBytes() {
  const std::vector<int64_t> pages = ReadNumbers("/proc/self/statm");
  return pages.size() < 2 ? 0 : pages[1] * sysconf(_SC_PAGESIZE);
}

int64_t RaiseFileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int64_t>(std::min<rlim_t>(files.rlim_cur, std::numeric_limits<int>::max()));
}

}  // namespace tflserve::server
