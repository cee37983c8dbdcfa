#include "runtime/format/archive.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace tflserve {
namespace {

// The record that ends a zip file, and an entry of its central directory.
constexpr uint32_t kEndMagic = 0x06054b50;
constexpr int64_t kEndBytes = 22, kEndDirectorySize = 12, kEndDirectoryOffset = 16;
constexpr int64_t kEndCommentSize = 20;
constexpr uint32_t kEntryMagic = 0x02014b50;
constexpr int64_t kEntryBytes = 46, kEntryNameSize = 28, kEntryExtraSize = 30;
constexpr int64_t kEntryCommentSize = 32, kEntryFileOffset = 42;

template <typename T>
T Field(std::span<const std::byte> file, int64_t at) {
  T value{};
  std::memcpy(&value, &file[at], sizeof value);
  return value;
}

struct Directory {
  std::vector<int64_t> offset_fields;  // Where the file holds an offset.
  int64_t least_offset = 0;
  int64_t start = 0;  // Where in the file that offset points.
};

std::optional<Directory> ReadDirectory(std::span<const std::byte> file) {
  const int64_t last = std::ssize(file) - kEndBytes;
  const auto ends_here = [&](int64_t at) {
    return Field<uint32_t>(file, at) == kEndMagic &&
           Field<uint16_t>(file, at + kEndCommentSize) == last - at;
  };
  int64_t end = last;
  while (end >= 0 && !ends_here(end)) {
    if (last - --end > UINT16_MAX) return std::nullopt;
  }
  if (end < 0) return std::nullopt;

  const int64_t first_entry = end - Field<uint32_t>(file, end + kEndDirectorySize);
  const int64_t claimed = Field<uint32_t>(file, end + kEndDirectoryOffset);
  Directory directory{.offset_fields = {end + kEndDirectoryOffset}, .least_offset = claimed};
  for (int64_t at = first_entry; at < end;) {
    if (at < 0 || at + kEntryBytes > end || Field<uint32_t>(file, at) != kEntryMagic) {
      return std::nullopt;
    }
    directory.offset_fields.push_back(at + kEntryFileOffset);
    directory.least_offset =
        std::min<int64_t>(directory.least_offset, Field<uint32_t>(file, at + kEntryFileOffset));
    at += kEntryBytes + Field<uint16_t>(file, at + kEntryNameSize) +
          Field<uint16_t>(file, at + kEntryExtraSize) +
          Field<uint16_t>(file, at + kEntryCommentSize);
  }
  directory.start = first_entry - (claimed - directory.least_offset);
  if (directory.start < 0) return std::nullopt;
  return directory;
}

// Copies the archive in `file` to `to`, with offsets as if its first byte were at `position`.
void Relocate(std::span<const std::byte> file, const Directory& directory, int64_t position,
              std::byte* to) {
  std::ranges::copy(file.subspan(directory.start), to);
  for (const int64_t at : directory.offset_fields) {
    const auto moved =
        static_cast<uint32_t>(Field<uint32_t>(file, at) - directory.least_offset + position);
    std::memcpy(to + at - directory.start, &moved, sizeof moved);
  }
}

}  // namespace

Bytes ExtractArchive(std::span<const std::byte> file) {
  const std::optional<Directory> directory = ReadDirectory(file);
  if (!directory) return {};
  return Bytes::Make<std::byte>(std::ssize(file) - directory->start,
                                [&](std::byte* to) { Relocate(file, *directory, 0, to); });
}

void AppendArchive(const Bytes& archive, std::string& file) {
  const std::optional<Directory> directory = ReadDirectory(archive.span());
  if (!directory) return;
  const int64_t position = std::ssize(file);
  file.resize(position + archive.size() - directory->start);
  // Past the reach of 32-bit offsets, readers find an archive that stands alone by its end.
  Relocate(archive.span(), *directory, file.size() <= UINT32_MAX ? position : 0,
           reinterpret_cast<std::byte*>(&file[position]));
}

}  // namespace tflserve
