#include "server/repository/policy.h"

namespace tflserve::server {

std::set<int64_t> WantedVersions(const VersionPolicy& policy, const Labels& labels,
                                 const std::set<int64_t>& usable) {
  std::set<int64_t> wanted;
  for (auto version = usable.rbegin(); version != usable.rend(); ++version) {
    if (policy.specific.empty() ? std::ssize(wanted) < policy.latest
                                : policy.specific.contains(*version)) {
      wanted.insert(*version);
    }
  }
  for (const auto& [label, version] : labels) {
    if (usable.contains(version)) wanted.insert(version);
  }
  return wanted;
}

Labels MoveLabels(const Labels& current, const Labels& wanted, const std::set<int64_t>& loaded) {
  Labels labels = wanted;
  for (auto& [label, version] : labels) {
    const auto before = current.find(label);
    if (!loaded.contains(version) && before != current.end() && loaded.contains(before->second)) {
      version = before->second;
    }
  }
  return labels;
}

}  // namespace tflserve::server
