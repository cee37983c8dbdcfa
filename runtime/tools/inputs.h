// Inputs for trying a model out.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/exec/program.h"

namespace tflserve {

// The signature with this key, or the default one if `key` is empty.
StatusOr<int> FindSignature(const Program& program, std::string_view key);

// A command-line argument about one input: "NAME=VALUE", or just "VALUE" if there is only one.
struct InputArgument {
  int input = 0;
  std::string value;
};
StatusOr<InputArgument> ParseInputArgument(const Signature& signature, std::string_view argument);

// A shape for each input. `arguments` look like "tokens=1,128"; an input that has none gets its
// declared shape, with 1 for each open dimension.
StatusOr<std::vector<Shape>> ChooseShapes(const Signature& signature,
                                          std::span<const std::string> arguments);

// Seeded values that most models accept: floats from -1 to 1, integers of up to 16 bits over their
// whole range, short words, and ones for wider integers, which are often indices or counts.
StatusOr<Tensor> MakeUpInput(const TensorSpec& spec, const Shape& shape, uint32_t seed);

}  // namespace tflserve
