#include "runtime/passes/facts/dim.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/base/arithmetic.h"

namespace tflserve {
namespace {

// The same whichever way round they come, for functions that do not care.
Dims Unordered(Dim a, Dim b) { return {std::min(a, b), std::max(a, b)}; }

Dim WithoutOffset(Dim dim) {
  dim.offset = 0;
  return dim;
}

}  // namespace

Dim Symbols::New(Symbol symbol) {
  symbols_.push_back(std::move(symbol));
  return Linear(1, static_cast<int>(symbols_.size()) - 1, 0);
}

Dim Symbols::Intern(Function function, const Dims& arguments, bool is_size) {
  const auto [entry, added] = applied_.try_emplace({function, arguments});
  if (added) {
    entry->second = New({.is_size = is_size,
                         .broadcast_of = function == Function::kBroadcast ? arguments : Dims()});
  }
  return entry->second;
}

Dim Symbols::Linear(int64_t factor, int symbol, int64_t offset) {
  if (std::max(std::abs(factor), std::abs(offset)) >= kSaturated / 2) return NewInteger();
  Dim dim(offset);
  dim.factor = factor;
  dim.symbol = factor == 0 ? 0 : symbol;
  return dim;
}

Dim Symbols::Sum(Dim a, Dim b) {
  const int64_t offset = SaturatingAdd(a.offset, b.offset);
  if (a.known() || b.known() || a.symbol == b.symbol) {
    return Linear(SaturatingAdd(a.factor, b.factor), a.known() ? b.symbol : a.symbol, offset);
  }
  a = WithoutOffset(a);
  b = WithoutOffset(b);
  return Linear(1, Intern(Function::kSum, Unordered(a, b), IsSize(a) && IsSize(b)).symbol, offset);
}

Dim Symbols::Product(Dim a, Dim b) {
  if (a.known()) std::swap(a, b);
  if (b.known()) {
    return Linear(SaturatingMul(a.factor, b.offset), a.symbol, SaturatingMul(a.offset, b.offset));
  }
  int64_t factor = 1;
  for (Dim* side : {&a, &b}) {
    if (side->offset == 0) factor = SaturatingMul(factor, std::exchange(side->factor, 1));
  }
  const Dim product = Intern(Function::kProduct, Unordered(a, b), IsSize(a) && IsSize(b));
  return Linear(factor, product.symbol, 0);
}

Dim Symbols::Product(std::span<const Dim> dims) {
  Dim product = 1;
  for (const Dim dim : dims) product = Product(product, dim);
  return product;
}

Dim Symbols::Quotient(Dim a, int64_t b) {
  if (a.factor % b == 0 && (a.offset >= 0 || a.offset % b == 0)) {
    return Linear(a.factor / b, a.symbol, a.offset / b);
  }
  return Apply(Function::kQuotient, {a, b});
}

Dim Symbols::Broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.known()) return b;
  if (a.known()) return a;
  for (const auto& [wide, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Dims& parts = symbols_[wide.symbol].broadcast_of;
    if (wide.factor == 1 && wide.offset == 0 && std::ranges::contains(parts, other)) return wide;
  }
  return Apply(Function::kBroadcast, Unordered(a, b));
}

}  // namespace tflserve
