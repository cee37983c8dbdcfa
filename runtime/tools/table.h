// Laying out reports for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tflserve {

using TableRow = std::vector<std::string>;

// Lines whose columns are lined up. `alignment` has an 'l' or an 'r' for each column.
std::string FormatTable(const std::vector<TableRow>& rows, std::string_view alignment);

// "512 B", "1.50 kB", "20.1 MB": three digits, in powers of 1000.
std::string FormatBytes(int64_t bytes);
// "85.0 ns", "1.25 ms"
std::string FormatSeconds(double seconds);

}  // namespace tflserve
