// What the passes on branches and on loops share.
#pragma once

#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// Whether the node's subgraphs are its alone, and no tensor on either side is updated in place.
bool MayRefit(const Editor& edit, int n);

// If the caller's `argument` is a constant or the handle of a variable, makes the callee use one of
// its own in the place of `parameter`. A call that gives a handle back has to keep the caller's.
void TakeIn(const Editor& caller, int argument, Editor& callee, int parameter,
            bool returns_handles);

// The entries of `list` from `first` on for which `keep` is set, after those before `first`.
std::vector<int> Kept(const std::vector<int>& list, const std::vector<bool>& keep,
                      size_t first = 0);

}  // namespace tflserve
