#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "server/models/catalog.h"
#include "server/models/dispatcher.h"
#include "server/models/memory.h"
#include "server/models/scheduler.h"
#include "server/options.h"
#include "server/repository/repository.h"

namespace tflserve::server {

// All that the front ends share. Any thread may use it.
struct Backend {
  // `bearer_token` may be empty.
  Backend(ServeOptions settings, std::string bearer_token);

  // Checks the value of a request's Authorization header.
  Status Authorize(std::string_view header) const;

  const ServeOptions options;
  const std::string token;
  Memory memory;
  Catalog catalog;
  Scheduler scheduler;
  Dispatcher dispatcher;
  Repository repository;
  // The first loading pass has ended, and the daemon is not draining.
  std::atomic<bool> ready = false;
};

}  // namespace tflserve::server
