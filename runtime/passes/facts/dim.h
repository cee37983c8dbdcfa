// Integers that are only known when a call runs, such as a batch size or a loop's counter.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace tflserve {

// factor * symbol + offset. Equal Dims are equal numbers in every call; unequal ones may be too.
struct Dim {
  constexpr Dim(int64_t number = 0) : offset(number) {}

  bool known() const { return factor == 0; }
  auto operator<=>(const Dim&) const = default;

  int64_t offset = 0;  // All of it, if it is known.
  int64_t factor = 0;
  int symbol = 0;
};
using Dims = std::vector<Dim>;

// Hands out symbols, and the same one each time for the same function of the same arguments.
class Symbols {
 public:
  enum class Function : uint8_t { kSum, kProduct, kQuotient, kBroadcast, kWindow, kSlice };

  // A number like no other: one that is not negative, and any integer.
  Dim NewSize() { return New({.is_size = true}); }
  Dim NewInteger() { return New({}); }
  // The result must be a size.
  Dim Apply(Function function, const Dims& arguments) { return Intern(function, arguments, true); }

  Dim Sum(Dim a, Dim b);
  Dim Difference(Dim a, Dim b) { return Sum(a, Product(b, -1)); }
  Dim Product(Dim a, Dim b);
  Dim Product(std::span<const Dim> dims);
  // Of a size by a positive number, rounded down.
  Dim Quotient(Dim a, int64_t b);
  // What two dimensions broadcast to, given that they do.
  Dim Broadcast(Dim a, Dim b);

  // Whether it certainly is not negative.
  bool IsSize(Dim dim) const {
    return dim.offset >= 0 && (dim.known() || (dim.factor > 0 && symbols_[dim.symbol].is_size));
  }

 private:
  struct Symbol {
    bool is_size = false;
    Dims broadcast_of{};
  };

  Dim New(Symbol symbol);
  Dim Intern(Function function, const Dims& arguments, bool is_size);
  Dim Linear(int64_t factor, int symbol, int64_t offset);

  std::vector<Symbol> symbols_;
  std::map<std::pair<Function, Dims>, Dim> applied_;
};

}  // namespace tflserve
