#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "runtime/base/text.h"
#include "runtime/exec/program.h"
#include "server/metrics/counters.h"
#include "server/models/binding.h"
#include "server/models/limits.h"
#include "server/models/memory.h"
#include "server/models/pool.h"

namespace tflserve::server {

// `model "ranker" v7`, for messages.
inline std::string DescribeVersion(std::string_view model, int64_t number) {
  return fmt::format("model {} v{}", Quoted(model), number);
}

// A loaded version of a model. Calls and sequences share it, so one that has been replaced lives
// until the last of them has ended. Any thread may use it.
struct ModelVersion {
  ModelVersion(std::string model, int64_t version, std::shared_ptr<const Program> compiled,
               const ModelLimits& model_limits, Memory& budget)
      : name(std::move(model)),
        number(version),
        program(std::move(compiled)),
        limits(model_limits),
        memory(budget),
        binder(program->signatures(), program->default_signature()),
        pool(program, limits, &memory.total()) {}

  std::string Describe() const { return DescribeVersion(name, number); }

  const std::string name;
  const int64_t number;
  const std::shared_ptr<const Program> program;
  const ModelLimits limits;
  Memory& memory;
  Lease weights;
  const Binder binder;
  Pool pool;
  Counters counters;
};

}  // namespace tflserve::server
