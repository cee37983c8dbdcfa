// Any bytes as each of the files that the daemon and its commands read besides models.
#include <bit>
#include <boost/crc.hpp>

#include "runtime/format/flex_options.h"
#include "runtime/format/npy.h"
#include "server/repository/config.h"
#include "server/repository/warm_up.h"
#include "tests/fuzz/target.h"

namespace tflserve::server {
namespace {

// No mutation would get the checksums of a TFRecord right.
std::string AsRecord(std::string_view contents) {
  std::string file;
  const auto append_checked = [&](const void* data, size_t size) {
    boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
    crc.process_bytes(data, size);
    const uint32_t masked = std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xA282EAD8;
    file.append(static_cast<const char*>(data), size);
    file.append(reinterpret_cast<const char*>(&masked), sizeof masked);
  };
  const uint64_t size = contents.size();
  append_checked(&size, sizeof size);
  append_checked(contents.data(), contents.size());
  return file;
}

void Read(std::string_view file) {
  ParseModelConfig(file, {}).IgnoreError();
  ParseSslConfig(file).IgnoreError();
  ParseMetricsPath(file).IgnoreError();
  ReadWarmUpRequests(file).IgnoreError();
  ReadWarmUpRequests(AsRecord(file)).IgnoreError();
  ParseNpy(file).IgnoreError();
  ParseFlexOptions(file).IgnoreError();
}

}  // namespace
}  // namespace tflserve::server

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tflserve::server::Read({reinterpret_cast<const char*>(data), size});
  return 0;
}
