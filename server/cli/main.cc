#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "server/cli/command.h"
#include "server/version.h"

namespace tflserve::server {
namespace {

constexpr int kUsageError = 2;

std::vector<Command> Commands() {
  return {
      ServeCommand(),   PredictCommand(),  HealthCommand(),
      InspectCommand(), OptimizeCommand(), BenchCommand(),
  };
}

CLI::Option* AddOption(CLI::App& app, const Flag& flag, bool& target) {
  return app.add_flag(flag.name, target, flag.help);
}

CLI::Option* AddOption(CLI::App& app, const Flag& flag, std::vector<std::string>& target) {
  return app.add_option(flag.name, target, flag.help)->allow_extra_args(flag.name[0] != '-');
}

CLI::Option* AddOption(CLI::App& app, const Flag& flag, std::string& target) {
  CLI::Option* option = app.add_option(flag.name, target, flag.help)->capture_default_str();
  return flag.choices.empty() ? option : option->check(CLI::IsMember(flag.choices));
}

template <typename Number>
CLI::Option* AddOption(CLI::App& app, const Flag& flag, Number& target) {
  const auto in_range = [&flag](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    if (value >= flag.least && value <= flag.most) return std::string();
    return value > flag.most ? fmt::format("{} is too much; the most is {}", text, flag.most)
                             : fmt::format("it is {}; the least is {}", text, flag.least);
  };
  CLI::Option* option = app.add_option(flag.name, target, flag.help)->check(in_range);
  return target == 0 ? option : option->capture_default_str();
}

void AddCommand(CLI::App& app, const Command& command) {
  CLI::App& parser = *app.add_subcommand(command.name, command.summary)->footer(command.footer);
  for (const Flag& flag : command.flags) {
    CLI::Option* option =
        std::visit([&](auto* target) { return AddOption(parser, flag, *target); }, flag.target);
    option->required(flag.required)->group(flag.group);
    if (flag.name[0] == '-' && !std::holds_alternative<std::vector<std::string>*>(flag.target)) {
      option->take_last();
    }
  }
}

// With flags and no subcommand, `serve` is meant, as TensorFlow Serving's manifests expect.
bool ImpliesServe(const std::string& first) {
  return first.starts_with("--") && first != "--help" && first != "--version";
}

int Main(std::vector<std::string> arguments) {
  CLI::App app("Serves TensorFlow Lite models over gRPC and HTTP.", "tflserve");
  app.set_version_flag("--version", fmt::format("tflserve {}", ReleaseVersion()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(46);
  const std::vector<Command> commands = Commands();
  for (const Command& command : commands) AddCommand(app, command);

  if (!arguments.empty() && ImpliesServe(arguments[0])) {
    arguments.insert(arguments.begin(), "serve");
  }
  std::reverse(arguments.begin(), arguments.end());  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::Error& error) {
    fmt::print(stderr, "tflserve: {} (see --help)\n", error.what());
    return kUsageError;
  }
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    const Status status = command.run();
    if (!status.ok()) fmt::print(stderr, "tflserve: {}\n", Message(status));
    return status.ok() ? 0 : 1;
  }
  fmt::print(stderr, "{}", app.help());
  return kUsageError;
}

}  // namespace
}  // namespace tflserve::server

int main(int argc, char** argv) { return tflserve::server::Main({argv + 1, argv + argc}); }
