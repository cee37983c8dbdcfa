#include "server/repository/warm_up.h"

#include <bit>
#include <boost/crc.hpp>
#include <cstdint>

#include "server/codec/predict.h"
#include "server/codec/wire.h"
#include "server/models/local_call.h"

namespace tflserve::server {
namespace {

constexpr size_t kMostRecords = 1000;
constexpr int64_t kChecksumBytes = sizeof(uint32_t);

// Takes `size` bytes and the masked CRC-32C that follows them.
StatusOr<ByteRun> TakeChecked(ByteRun& file, uint64_t size) {
  if (file.size() < kChecksumBytes || size > static_cast<uint64_t>(file.size() - kChecksumBytes)) {
    return Invalid("it is cut short");
  }
  const ByteRun data = file.Take(static_cast<int64_t>(size));
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  data.ForEachPiece([&](std::string_view piece) { crc.process_bytes(piece.data(), piece.size()); });
  uint32_t stored = 0;
  file.Take(kChecksumBytes).CopyTo(&stored);
  if (stored == std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xA282EAD8) return data;
  return Invalid("its checksum is wrong; expected an uncompressed TFRecord file");
}

StatusOr<ByteRun> TakeRequest(ByteRun& file) {
  constexpr int kPredictLog = 6;
  constexpr int kRequest = 1;
  uint64_t size = 0;
  ASSIGN_OR_RETURN(const ByteRun header, TakeChecked(file, sizeof size));
  header.CopyTo(&size);
  ASSIGN_OR_RETURN(const ByteRun record, TakeChecked(file, size));
  ASSIGN_OR_RETURN(const wire::Field log, wire::Find(record, wire::Delimited(kPredictLog)));
  if (log.tag == 0) return Unsupported("it is not a predict_log");
  ASSIGN_OR_RETURN(const wire::Field request, wire::Find(log.bytes, wire::Delimited(kRequest)));
  return request.bytes;
}

Status Replay(const std::shared_ptr<ModelVersion>& version, ByteRun request) {
  LocalCall call(Protocol::kTensorFlowServing, version->memory.queued().limit());
  RETURN_IF_ERROR(DecodePredict(request, call.request));
  return call.Run(version, [](const Reply&) { return OkStatus(); });
}

}  // namespace

StatusOr<std::vector<ByteRun>> ReadWarmUpRequests(std::string_view file) {
  std::vector<ByteRun> requests;
  for (ByteRun rest(file); !rest.empty();) {
    if (requests.size() == kMostRecords) return Invalid("more than {} records", kMostRecords);
    const StatusOr<ByteRun> request = TakeRequest(rest);
    if (!request.ok()) return Within(fmt::format("record {}", requests.size()), request.status());
    requests.push_back(*request);
  }
  return requests;
}

Status WarmUp(const std::shared_ptr<ModelVersion>& version, std::string_view file) {
  ASSIGN_OR_RETURN(const std::vector<ByteRun> requests, ReadWarmUpRequests(file));
  for (size_t index = 0; index < requests.size(); ++index) {
    RETURN_IF_ERROR(Within(fmt::format("record {}", index), Replay(version, requests[index])));
  }
  version->counters.Reset();
  return OkStatus();
}

}  // namespace tflserve::server
