#pragma once

#include <functional>
#include <memory>

#include "runtime/base/status.h"
#include "server/options.h"
#include "server/repository/config.h"

namespace tflserve::server {

class Catalog;
class Memory;

// Fills the catalog from disk, and then keeps it up to date on a thread of its own. That thread
// also frees what is no longer used.
class Repository {
 public:
  Repository(const RepositoryOptions& options, Catalog& catalog, Memory& memory);
  ~Repository();
  Repository(const Repository&) = delete;
  Repository& operator=(const Repository&) = delete;

  // The first loading pass, on this thread. It ends early once `interrupted` returns true. Unless
  // `keep_going` is set, it fails if some model has no version that loads.
  Status LoadAll(const std::function<bool()>& interrupted);
  void StartWatching();

  // Serves the models of `config` and no others. `done` is called once they have loaded, or failed
  // to. Any thread may call this.
  void Reload(ModelConfig config, std::function<void(Status)> done);

 private:
  class Watcher;

  std::unique_ptr<Watcher> watcher_;
};

}  // namespace tflserve::server
