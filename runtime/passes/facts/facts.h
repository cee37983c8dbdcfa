// What is certain about a tensor. Declared shapes are only hints, so passes go by these.
#pragma once

#include <optional>

#include "runtime/graph/tensor.h"
#include "runtime/passes/facts/dim.h"

namespace tflserve {

// Values are followed in int32 and int64 tensors of up to this many elements: enough for paddings.
inline constexpr int kMaxTrackedValues = 2 * kMaxRank;

// These hold in every call that gets as far as computing the tensor, provided that arithmetic on
// dimensions does not overflow its type. They do not say that a node will succeed. Inside a loop a
// symbol stands for its value in the current trip.
struct Facts {
  std::optional<Dims> dims{};    // Absent if not even the rank is known. At most kMaxRank.
  std::optional<Dims> values{};  // In row-major order, and only where the shape is fully known.

  // -1 if it is unknown.
  int rank() const { return dims ? static_cast<int>(dims->size()) : -1; }
  // The size of an axis, which may count from the end. -1 if it is unknown or out of range.
  int64_t Size(int64_t axis) const;
  // If every dimension is known. It has passed Shape::Check.
  std::optional<Shape> shape() const;
  // If every value is known.
  std::optional<std::vector<int64_t>> Ints() const;

  bool operator==(const Facts&) const = default;
};

// Whether the two certainly have the same shape.
inline bool SameShape(const Facts& a, const Facts& b) { return a.dims && a.dims == b.dims; }

// Whether broadcasting `part` against `whole` certainly succeeds and gives the shape of `whole`.
bool BroadcastsInto(const Facts& part, const Facts& whole);

bool IsTrackedType(const Tensor& tensor);

// For a constant, a variable or an input of a signature: the only tensors whose declaration binds.
Facts DeclaredFacts(const Tensor& tensor, Symbols& symbols);

// Makes `facts` keep the promises above, and gives new symbols to values that could be followed.
Facts Normalized(Facts facts, const Tensor& tensor, Symbols& symbols);

// What holds of a tensor that is one of the two. It has no values.
Facts Either(const Facts& a, const Facts& b, Symbols& symbols);

}  // namespace tflserve
