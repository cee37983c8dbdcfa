// Usage: TARGET [-runs=N] [-seed=N] FOLDER_OR_FILE...
// Runs a fuzz target on each file, and then on N seeded mutations of them, with no guidance.
// A mutation that ends the process is left in the file "crash".
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "tests/fuzz/target.h"

namespace {

using Input = std::vector<uint8_t>;

constexpr size_t kMostBytes = size_t{64} << 10;

Input mutation;

void KeepMutation(int signal) {
  const int file = creat("crash", 0644);
  _exit(write(file, mutation.data(), mutation.size()) < 0 ? 1 : 128 + signal);
}

Input Read(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

// For targets that have no mutator of their own: changes a byte, or cuts the input short.
[[gnu::weak]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t /*max_size*/,
                                             unsigned seed) {
  if (size == 0) return 0;
  std::minstd_rand dice(seed);
  if (dice() % 16 == 0) return dice() % size;
  const size_t at = dice() % size;
  data[at] = dice() % 2 == 0 ? dice() : data[dice() % size];
  return size;
}

int main(int argc, char** argv) {
  int runs = 0;
  std::mt19937 dice;  // Unseeded, so that a run repeats.
  std::set<std::filesystem::path> paths;
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    if (argument.starts_with("-runs=")) {
      runs = std::stoi(argument.substr(argument.find('=') + 1));
    } else if (argument.starts_with("-seed=")) {
      dice.seed(std::stoi(argument.substr(argument.find('=') + 1)));
    } else if (std::filesystem::is_directory(argument)) {
      for (const auto& entry : std::filesystem::directory_iterator(argument)) paths.insert(entry);
    } else {
      paths.insert(argument);
    }
  }
  std::vector<Input> corpus;
  for (const std::filesystem::path& path : paths) {
    const Input& input = corpus.emplace_back(Read(path));
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  if (corpus.empty()) return 1;

  for (const int signal : {SIGABRT, SIGFPE, SIGSEGV}) std::signal(signal, KeepMutation);
  for (int run = 0; run < runs; ++run) {
    Input input = corpus[dice() % corpus.size()];
    size_t size = input.size();
    input.resize(std::max(size, kMostBytes));
    for (int left = 1 + run % 5; left > 0; --left) {
      size = LLVMFuzzerCustomMutator(input.data(), size, input.size(), dice());
    }
    mutation = Input(input.data(), input.data() + size);
    LLVMFuzzerTestOneInput(mutation.data(), size);
  }
  fmt::print("ran {} files and {} mutations\n", corpus.size(), runs);
}
