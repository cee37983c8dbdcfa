#include "runtime/tools/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

namespace tflserve {
namespace {

std::string WithUnit(double value, std::initializer_list<std::string_view> units) {
  const std::string_view* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, *unit);
}

}  // namespace

std::string FormatTable(const std::vector<TableRow>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const TableRow& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t k = 0; k < row.size(); ++k) {
      const std::string gap(widths[k] - row[k].size(), ' ');
      line += "  " + (alignment[k] == 'r' ? gap + row[k] : row[k] + gap);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  return WithUnit(static_cast<double>(bytes) / 1000, {"kB", "MB", "GB", "TB"});
}

std::string FormatSeconds(double seconds) {
  return WithUnit(seconds * 1e9, {"ns", "us", "ms", "s"});
}

}  // namespace tflserve
