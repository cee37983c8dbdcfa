#include "server/backend.h"

#include <absl/strings/match.h>
#include <openssl/crypto.h>

#include <utility>

namespace tflserve::server {
namespace {

void DropIdleInstances(Catalog& catalog) {
  for (const auto& version : catalog.LoadedVersions()) {
    version->pool.DropIdle(Clock::time_point::max(), 0);
  }
}

}  // namespace

Backend::Backend(ServeOptions settings, std::string bearer_token)
    : options(std::move(settings)),
      token(std::move(bearer_token)),
      memory(BudgetBytes(options), options.max_queued_bytes,
             [this] { DropIdleInstances(catalog); }),
      scheduler(options.threads, std::chrono::microseconds(options.busy_poll_micros)),
      dispatcher(catalog, memory, scheduler),
      repository(options.repository, catalog, memory) {}

Status Backend::Authorize(std::string_view header) const {
  if (token.empty()) return OkStatus();
  constexpr std::string_view kScheme = "Bearer ";
  if (header.size() == kScheme.size() + token.size() &&
      absl::StartsWithIgnoreCase({header.data(), header.size()},
                                 {kScheme.data(), kScheme.size()}) &&
      CRYPTO_memcmp(&header[kScheme.size()], token.data(), token.size()) == 0) {
    return OkStatus();
  }
  return Error(absl::StatusCode::kUnauthenticated,
               "the header \"authorization: Bearer TOKEN\" is missing or has the wrong token");
}

}  // namespace tflserve::server
