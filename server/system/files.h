#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tflserve::server {

// All of a file. Errors do not name the path.
StatusOr<std::string> ReadFile(const std::string& path, int64_t max_bytes = int64_t{1} << 30);

// Writes the file whole, or leaves what was at `path` as it was. Errors do not name the path.
Status ReplaceFile(const std::string& path, std::string_view contents);

// The bearer token in a file. Empty if `path` is.
StatusOr<std::string> ReadToken(const std::string& path);

// Changes whenever a file is written or replaced. Links are followed.
struct FileStamp {
  static FileStamp Of(const std::string& path);  // All zeros if there is no such file.

  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t changed_ns = 0;  // Since 1970.

  bool exists() const { return changed_ns != 0 || inode != 0; }
  bool operator==(const FileStamp&) const = default;
};

// The text of the current errno.
std::string SystemError();

}  // namespace tflserve::server
