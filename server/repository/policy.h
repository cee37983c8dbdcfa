// Which versions of a model should be loaded.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "server/models/limits.h"

namespace tflserve::server {

using Labels = std::map<std::string, int64_t>;

struct VersionPolicy {
  int64_t latest = 1;          // How many of the highest.
  std::set<int64_t> specific;  // If there are any, these instead.
};

// How one model is served.
struct ModelSettings {
  VersionPolicy policy;
  Labels labels;
  ModelLimits limits;
};

// Of the `usable` versions, those that the policy picks and those that a label names.
std::set<int64_t> WantedVersions(const VersionPolicy& policy, const Labels& labels,
                                 const std::set<int64_t>& usable);

// The labels to publish. One that is being moved stays where it is until its new version is loaded.
Labels MoveLabels(const Labels& current, const Labels& wanted, const std::set<int64_t>& loaded);

}  // namespace tflserve::server
