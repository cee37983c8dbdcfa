#include "server/codec/text.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

namespace tflserve::server {
namespace {

struct NullSink {
  void Put(char /*c*/) {}
};

}  // namespace

bool IsUtf8(std::string_view text) {
  rapidjson::MemoryStream in(text.data(), text.size());
  NullSink out;
  while (in.Tell() < text.size()) {
    if (!rapidjson::UTF8<>::Validate(in, out)) return false;
  }
  return true;
}

}  // namespace tflserve::server
