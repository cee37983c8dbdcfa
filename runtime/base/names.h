#pragma once

#include <string>

#include "runtime/base/text.h"

namespace tflserve {

// The member `name` of each item, for a message: `"a", "b", "c"`, cut short if it is long.
template <typename Range, typename Name>
std::string ListNames(const Range& items, Name name) {
  constexpr int kMostShown = 8;
  std::string list;
  int shown = 0;
  for (const auto& item : items) {
    if (shown++ == kMostShown) return list + ", ...";
    list += (list.empty() ? "" : ", ") + Quoted(item.*name);
  }
  return list.empty() ? "none" : list;
}

}  // namespace tflserve
