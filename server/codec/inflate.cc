#include "server/codec/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>

namespace tflserve::server {

StatusOr<std::string> Inflate(std::string_view compressed, int64_t max_bytes) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(compressed.data()),
                  .avail_in = static_cast<uInt>(compressed.size())};
  int result = inflateInit2(&stream, kGzipOrZlib);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, inflateEnd);
  std::string text;
  std::array<char, 1 << 16> block{};
  while (result == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    result = inflate(&stream, Z_NO_FLUSH);
    if (static_cast<int64_t>(stream.total_out) > max_bytes) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "the body inflates to more than {} bytes (--max_request_bytes)", max_bytes);
    }
    text.append(block.data(), block.size() - stream.avail_out);
  }
  if (result != Z_STREAM_END || stream.avail_in != 0) return Invalid("the body does not inflate");
  return text;
}

}  // namespace tflserve::server
