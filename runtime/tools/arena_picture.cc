#include <algorithm>

#include "runtime/tools/inspect.h"
#include "runtime/tools/table.h"

namespace tflserve {
namespace {

constexpr int kWidth = 1000;
constexpr int kHeight = 560;
// The edges of the plot.
constexpr double kLeft = 80;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 70;
constexpr double kBottom = kHeight - 50;

constexpr std::string_view kStyle =
    "<style>text{font:13px sans-serif;fill:#222}.title{font-size:16px;font-weight:bold}"
    ".input{fill:#e69f00}.tensor{fill:#4a90c9}.scratch{fill:#9e9e9e}"
    ".input,.tensor,.scratch{stroke:#fff;stroke-width:.5}"
    ".grid{stroke:#e3e3e3}.bound{stroke:#c0392b;stroke-width:1.5;stroke-dasharray:6 4}</style>\n";

// `text` has been through Quoted, so it is valid UTF-8 without control characters.
std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return escaped;
}

// 1, 2 or 5 times a power of ten, which cuts `range` into at most eight parts.
int64_t TickStep(int64_t range) {
  for (int64_t power = 1;; power *= 10) {
    for (const int64_t step : {power, 2 * power, 5 * power}) {
      if (range <= 8 * step) return step;
    }
  }
}

class Picture {
 public:
  explicit Picture(const ArenaReport& arena)
      : arena_(arena),
        steps_(std::max(arena.steps, 1)),
        bytes_(std::max<int64_t>(arena.bytes, 1)) {}

  std::string Draw() && {
    svg_ = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" "
        "viewBox=\"0 0 {0} {1}\">\n{2}<rect width=\"{0}\" height=\"{1}\" fill=\"#fff\"/>\n",
        kWidth, kHeight, kStyle);
    DrawHeading();
    DrawAxes();
    for (const ArenaBlock& block : arena_.blocks) DrawBlock(block);
    Line("bound", kLeft, Y(arena_.lower_bound), kRight, Y(arena_.lower_bound));
    return std::move(svg_) + "</svg>\n";
  }

 private:
  double X(double step) const { return kLeft + (kRight - kLeft) * step / steps_; }
  double Y(int64_t offset) const {
    return kBottom - (kBottom - kTop) * static_cast<double>(offset) / static_cast<double>(bytes_);
  }

  void Text(double x, double y, std::string_view attributes, std::string_view text) {
    svg_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes,
                        Escaped(text));
  }
  void Line(std::string_view kind, double x1, double y1, double x2, double y2) {
    svg_ += fmt::format(
        "<line class=\"{}\" x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\"/>\n", kind, x1,
        y1, x2, y2);
  }
  void Box(ArenaBlock::Role role, double x, double y, double width, double height,
           std::string_view tip) {
    svg_ += fmt::format(
        "<rect class=\"{}\" x=\"{:.2f}\" y=\"{:.2f}\" width=\"{:.2f}\" height=\"{:.2f}\">"
        "<title>{}</title></rect>\n",
        ToString(role), x, y, width, height, Escaped(tip));
  }

  void DrawHeading() {
    Text(kLeft, 26, "class=\"title\"",
         fmt::format("Arena of {}: {}", Quoted(arena_.signature), FormatBytes(arena_.bytes)));
    double x = kLeft;
    using enum ArenaBlock::Role;
    for (const ArenaBlock::Role role : {kInput, kTensor, kScratch}) {
      Box(role, x, 40, 14, 14, ToString(role));
      Text(x + 20, 52, "", ToString(role));
      x += 90;
    }
    Line("bound", x, 47, x + 26, 47);
    Text(x + 32, 52, "", "most in use at once: " + FormatBytes(arena_.lower_bound));
  }

  void DrawAxes() {
    for (int64_t offset = 0; offset <= bytes_; offset += TickStep(bytes_)) {
      Line("grid", kLeft - 4, Y(offset), kRight, Y(offset));
      Text(kLeft - 8, Y(offset) + 4, "text-anchor=\"end\"", FormatBytes(offset));
    }
    for (int step = 0; step < steps_; step += static_cast<int>(TickStep(steps_))) {
      Text(X(step + 0.5), kBottom + 18, "text-anchor=\"middle\"", std::to_string(step));
    }
    Text((kLeft + kRight) / 2, kBottom + 38, "text-anchor=\"middle\"", "step");
  }

  void DrawBlock(const ArenaBlock& block) {
    const double top = Y(block.offset + block.size);
    Box(block.role, X(block.first), top, X(block.last + 1) - X(block.first),
        std::max(Y(block.offset) - top, 1.0),
        fmt::format("{} {}: {} at offset {}, steps {} to {}", ToString(block.role),
                    Quoted(block.name), FormatBytes(block.size), block.offset, block.first,
                    block.last));
  }

  const ArenaReport& arena_;
  int steps_;
  int64_t bytes_;
  std::string svg_;
};

}  // namespace

std::string DrawArena(const ArenaReport& arena) { return Picture(arena).Draw(); }

}  // namespace tflserve
