// Prints docs/operators.md from the operator table.
#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/ops/check.h"
#include "runtime/ops/table.h"

namespace tflserve {
namespace {

struct TypeGroup {
  std::string_view name;
  Slot slot;
};

// The widest come first.
constexpr std::array kGroups = {
    TypeGroup{"numbers", kWholeBytes},
    TypeGroup{"integers", kInteger},
    TypeGroup{"floats", kFloat},
    TypeGroup{"packed", kSubByte},
};

constexpr std::string_view kIntroduction = R"(# Operators

This page is printed from the operator table by `cmake --build build --target update_operators_page`.

A model with any other operator is refused when it loads, with all such operators named.
`tflserve inspect MODEL` tells whether a file loads, and [converting.md](converting.md) how to get one that does.

Inputs and outputs are listed in order, with the types that each position takes. Not every combination of them
means something; one that does not is refused with the reason.

| Notation | Meaning |
| --- | --- |
| `as 0` | The type of input 0 |
| `[x]` | Optional |
| `x ...` | Repeated |
| `3 × x` | Three such positions |
| `any` | Every type |
)";

void Append(std::string& list, std::string_view separator, std::string_view item) {
  if (!list.empty()) list += separator;
  list += item;
}

std::string TypeNames(Slot slot) {
  if (slot.same_as != kAbsent) return fmt::format("as {}", slot.same_as);
  if (slot.types == kAnyType.types) return "any";
  std::string names;
  for (const TypeGroup& group : kGroups) {
    if ((slot.types & group.slot.types) != group.slot.types) continue;
    Append(names, " ", group.name);
    slot.types &= ~group.slot.types;
  }
  for (int k = 0; k < kDTypeCount; ++k) {
    if (const auto type = static_cast<DType>(k); slot.Has(type)) Append(names, " ", ToString(type));
  }
  return names;
}

std::string Notation(const Slot& slot) {
  const std::string text = TypeNames(slot) + (slot.repeated ? " ..." : "");
  return slot.optional ? "[" + text + "]" : text;
}

std::string Cell(const std::vector<Slot>& slots) {
  std::string cell;
  for (auto first = slots.begin(); first != slots.end();) {
    const std::string text = Notation(*first);
    const auto end =
        std::find_if(first, slots.end(), [&](const Slot& slot) { return Notation(slot) != text; });
    Append(cell, ", ",
           end - first > 1 ? fmt::format("{} × `{}`", end - first, text) : "`" + text + "`");
    first = end;
  }
  return cell;
}

void PrintTable(std::string_view title, Origin origin) {
  fmt::print("\n## {} ({})\n\n| Operator | Inputs | Outputs |\n| --- | --- | --- |\n", title,
             std::ranges::count(AllOps(), origin, &OpDef::origin));
  for (const OpDef& def : AllOps()) {
    if (def.origin != origin) continue;
    fmt::print("| {} | {} | {} |\n", def.name, Cell(def.inputs), Cell(def.outputs));
  }
}

void PrintPage() {
  fmt::print("{}", kIntroduction);
  for (const TypeGroup& group : kGroups) {
    fmt::print("| `{}` | {} |\n", group.name, DescribeTypes(group.slot));
  }
  PrintTable("Builtin operators", Origin::kBuiltin);
  PrintTable("Custom and Flex operators", Origin::kCustom);
}

}  // namespace
}  // namespace tflserve

int main() { tflserve::PrintPage(); }
