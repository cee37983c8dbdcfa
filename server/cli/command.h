// How a subcommand describes itself. To add one, write a file that defines `Command XCommand()`,
// declare that below, and list it in main.cc, which alone knows the command-line library.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "runtime/base/status.h"

namespace tflserve::server {

struct Flag {
  // A vector gathers repeats. For the others the last value wins, and the value that the target
  // has at the start is shown as the default.
  using Target =
      std::variant<bool*, int*, int64_t*, double*, std::string*, std::vector<std::string>*>;

  std::string name;  // "--port", or "MODEL" for a positional argument.
  Target target;
  std::string help;
  bool required = false;
  double least = 0;  // Of a number.
  double most = std::numeric_limits<double>::max();
  std::vector<std::string> choices{};  // Of a string, if there are any.
  std::string group = "Options";       // The heading in the help. Empty hides the flag.
};

// For the commands that pass it to ChooseShapes.
inline Flag ShapeFlag(std::vector<std::string>& shapes) {
  return {"--shape", &shapes, "An input's shape, as NAME=1,128; open sizes are 1 otherwise"};
}

// The flags point into state that `run` owns, such as a shared_ptr that it has captured.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  // An error is printed as one line, and the exit code is then 1.
  std::function<Status()> run;
  std::string footer{};
};

Command ServeCommand();
Command PredictCommand();
Command HealthCommand();
Command InspectCommand();
Command OptimizeCommand();
Command BenchCommand();

}  // namespace tflserve::server
