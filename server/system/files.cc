#include "server/system/files.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

namespace tflserve::server {

StatusOr<std::string> ReadFile(const std::string& path, int64_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (file) {
    file.read(block.data(), block.size());
    contents.append(block.data(), file.gcount());
    if (std::ssize(contents) > max_bytes) return Invalid("it has more than {} bytes", max_bytes);
  }
  if (!file.eof()) return Error(absl::StatusCode::kNotFound, "cannot read it: {}", SystemError());
  return contents;
}

FileStamp FileStamp::Of(const std::string& path) {
  struct stat about {};
  if (stat(path.c_str(), &about) != 0) return {};
  return {.device = about.st_dev,
          .inode = about.st_ino,
          .size = about.st_size,
          .changed_ns = about.st_ctim.tv_sec * 1'000'000'000 + about.st_ctim.tv_nsec};
}

std::string SystemError() { return std::generic_category().message(errno); }

}  // namespace tflserve::server
