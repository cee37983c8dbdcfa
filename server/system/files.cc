#include "server/system/files.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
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

Status ReplaceFile(const std::string& path, std::string_view contents) {
  const auto failure = [] { return Invalid("cannot write it: {}", SystemError()); };
  if (struct stat about{}; stat(path.c_str(), &about) == 0 && !S_ISREG(about.st_mode)) {
    return Invalid("it is not a regular file");
  }
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  std::FILE* file = std::fopen(draft.c_str(), "wbx");
  if (file == nullptr) return failure();
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size() &&
                       std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  Status status = written ? OkStatus() : failure();
  std::fclose(file);
  if (status.ok() && std::rename(draft.c_str(), path.c_str()) != 0) status = failure();
  if (!status.ok()) std::remove(draft.c_str());
  return status;
}

StatusOr<std::string> ReadToken(const std::string& path) {
  if (path.empty()) return "";
  StatusOr<std::string> token = ReadFile(path);
  RETURN_IF_ERROR(Within("--auth_token_file", token.status()));
  absl::StripAsciiWhitespace(&*token);
  if (token->empty() || !std::all_of(token->begin(), token->end(), absl::ascii_isgraph)) {
    return Invalid("--auth_token_file: expected one word of printable ASCII");
  }
  return token;
}

FileStamp FileStamp::Of(const std::string& path) {
  struct stat about{};
  if (stat(path.c_str(), &about) != 0) return {};
  return {.device = about.st_dev,
          .inode = about.st_ino,
          .size = about.st_size,
          .changed_ns = about.st_ctim.tv_sec * 1'000'000'000 + about.st_ctim.tv_nsec};
}

std::string SystemError() { return std::generic_category().message(errno); }

}  // namespace tflserve::server
