#include "runtime/format/flex_options.h"

#include <flatbuffers/flexbuffers.h>

namespace tflserve {

StatusOr<Options> ParseFlexOptions(std::string_view bytes) {
  constexpr size_t kMostBytes = size_t{1} << 20;
  constexpr size_t kMostEntries = 256;
  Options options;
  if (bytes.empty()) return options;
  if (bytes.size() > kMostBytes) {
    return Invalid("its options take {} bytes; the limit is {}", bytes.size(), kMostBytes);
  }
  // The copy is aligned, and ends in a zero, so that no key runs past it.
  std::vector<uint8_t> copy(bytes.size() + 1);
  std::ranges::copy(bytes, copy.begin());
  std::vector<uint8_t> seen;
  if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &seen) ||
      !flexbuffers::GetRoot(copy.data(), bytes.size()).IsMap()) {
    return Invalid("its options are not a FlexBuffers map");
  }
  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  if (keys.size() != map.size() || map.size() > kMostEntries) {
    return Invalid("its options have {} names for {} values; expected as many, and at most {}",
                   keys.size(), map.size(), kMostEntries);
  }
  for (size_t k = 0; k < map.size(); ++k) {
    const flexbuffers::Reference value = map.Values()[k];
    const char* name = keys[k].AsKey();
    if (value.IsFloat()) options.SetFloat(name, value.AsFloat());
    if (value.IsIntOrUint() || value.IsBool()) options.SetInt(name, value.AsInt64());
    if (value.IsString()) options.SetText(name, value.AsString().str());
  }
  return options;
}

}  // namespace tflserve
