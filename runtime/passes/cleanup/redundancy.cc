#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/numbering.h"

namespace tflserve {

void RemoveDeadCode(Editor& edit) { edit.Sweep(); }

void MergeCommonNodes(Editor& edit) {
  Numbering numbering(edit);
  const auto read_firsts = [&](int n) {
    for (int k = 0; k < std::ssize(edit.node(n).inputs); ++k) {
      const int t = edit.node(n).inputs[k];
      if (numbering.First(t) != t) edit.SetInput(n, k, numbering.First(t));
    }
  };
  for (const int n : edit.Nodes()) {
    read_firsts(n);
    numbering.Visit(n);
  }
  for (const int t : std::vector(edit.outputs())) edit.Replace(t, numbering.First(t));
}

}  // namespace tflserve
