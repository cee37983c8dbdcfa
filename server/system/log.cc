#include "server/system/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <atomic>
#include <ctime>
#include <memory>
#include <string>

#include "runtime/base/text.h"
#include "server/codec/json_writer.h"

namespace tflserve::server {
namespace {

constexpr const char* kTextPattern = "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v";
constexpr const char* kJsonPattern = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)";

struct Destination {
  spdlog::logger logger{"", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  bool json = false;
};

Destination& TheLog() {
  static auto* const log = new Destination;  // gRPC's threads may log during exit.
  return *log;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  using namespace spdlog::level;
  return std::array{info, warn, err}[static_cast<int>(level)];
}

std::string TextLine(std::string_view message, std::initializer_list<LogField> fields) {
  std::string line(message);
  for (const auto& [name, value] : fields) {
    if (!value.empty()) line += fmt::format(" {}={}", name, Quoted(value));
  }
  return line;
}

// The rest of the object that kJsonPattern opens.
std::string JsonLine(std::string_view message, std::initializer_list<LogField> fields) {
  JsonWriter json;
  json.Object([&] {
    json.Key("message").String(message);
    for (const auto& [name, value] : fields) {
      if (!value.empty()) json.Key(name).String(value);
    }
  });
  return json.Take().substr(1);
}

}  // namespace

void ConfigureLog(LogLevel least, bool json) {
  TheLog().json = json;
  TheLog().logger.set_level(ToSpdlog(least));
  TheLog().logger.set_pattern(json ? kJsonPattern : kTextPattern, spdlog::pattern_time_type::utc);
}

void LogWithFields(LogLevel level, std::string_view message,
                   std::initializer_list<LogField> fields) {
  const std::string line = TheLog().json ? JsonLine(message, fields) : TextLine(message, fields);
  TheLog().logger.log(ToSpdlog(level), spdlog::string_view_t(line));
}

bool MayLogClientError() {
  constexpr int kLinesPerSecond = 20;
  static std::atomic<std::time_t> second = 0;
  static std::atomic<int> lines = 0;
  if (const std::time_t now = std::time(nullptr); second.exchange(now) != now) lines = 0;
  return lines++ < kLinesPerSecond;
}

}  // namespace tflserve::server
