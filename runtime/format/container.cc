#include "runtime/format/container.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/base/text.h"

namespace tflserve {
namespace {

using namespace std::string_view_literals;

// What a file that is not a model seems to be, and what to do about it.
std::string Diagnose(std::string_view head) {
  constexpr std::string_view kPage = "an HTML or XML page; the download probably went wrong";
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kKinds = {{
      {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` to get the model"},
      {"<", kPage},
      {"\xEF\xBB\xBF<", kPage},
      {"\x08\x01\x12", "a TensorFlow SavedModel; convert it with tf.lite.TFLiteConverter"},
      {"\x89HDF", "a Keras HDF5 model; convert it with tf.lite.TFLiteConverter"},
      {"PK\x03\x04", "a zip archive; unpack the .tflite file from it, or convert the model"},
      {"\x1F\x8B", "compressed with gzip; unpack it first"},
      {"LITERTLM", "a LiteRT-LM bundle; extract the .tflite file from it"},
  }};
  if (head.empty()) return "it is empty";
  const std::string_view start =
      head.substr(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  for (const auto& [magic, meaning] : kKinds) {
    if (start.starts_with(magic)) return fmt::format("it is {}", meaning);
  }
  return fmt::format(R"(it starts with {}; a model has "TFL3" at byte 4)",
                     Quoted(head.substr(0, 8)));
}

}  // namespace

Container::Container(std::span<const std::byte> file)
    : file_(file), allowance_(4 * std::ssize(file) + (int64_t{64} << 20)) {}

StatusOr<Container> Container::Open(std::span<const std::byte> file) {
  const std::string_view head(reinterpret_cast<const char*>(file.data()),
                              std::min<size_t>(file.size(), 256));
  if (head.size() < 8 || head.substr(4, 4) != "TFL3"sv) {
    return Invalid("not a .tflite model: {}", Diagnose(head));
  }
  constexpr int kMostDepth = 64;
  constexpr int kMostTables = 4'000'000;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()),
                                 std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1),
                                 kMostDepth, kMostTables);
  if (!file::VerifyModelBuffer(verifier)) {
    return Invalid("the model is truncated or corrupt: its tables do not fit its {} bytes",
                   file.size());
  }
  Container container(file);
  if (const uint32_t version = container.model().version(); version != 3) {
    return Unsupported("the model has format version {}; expected 3", version);
  }
  return container;
}

StatusOr<std::span<const std::byte>> Container::Buffer(uint32_t index) const {
  if (index == 0) return std::span<const std::byte>();
  if (index >= SizeOf(model().buffers())) {
    return Invalid("buffer {} does not exist; the model has {}", index, SizeOf(model().buffers()));
  }
  const file::Buffer& buffer = *model().buffers()->Get(index);
  if (SizeOf(buffer.data()) > 0) {
    return std::as_bytes(std::span(buffer.data()->data(), buffer.data()->size()));
  }
  return Range(buffer.offset(), buffer.size());
}

StatusOr<std::span<const std::byte>> Container::Range(uint64_t offset, uint64_t size) const {
  if (offset <= 1) return std::span<const std::byte>();
  if (offset > file_.size() || size > file_.size() - offset) {
    return Invalid("the model is truncated: it has {} bytes, and refers to {} at offset {}",
                   file_.size(), size, offset);
  }
  return file_.subspan(offset, size);
}

Bytes Container::Copy(std::span<const std::byte> bytes) {
  Bytes& copy = copies_[{bytes.data(), bytes.size()}];
  if (!copy && Charge(bytes.size())) copy = Bytes::Of(bytes);
  return copy;
}

std::string Container::Copy(const flatbuffers::String* text) {
  return text != nullptr && Charge(text->size()) ? text->str() : std::string();
}

bool Container::Charge(size_t bytes) {
  if (allowance_ >= 0) allowance_ -= static_cast<int64_t>(bytes);
  return allowance_ >= 0;
}

Status Container::overdrawn() const {
  if (allowance_ >= 0) return OkStatus();
  return Invalid("the model's tables overlap, and describe far more than its {} bytes",
                 file_.size());
}

}  // namespace tflserve
