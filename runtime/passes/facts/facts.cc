#include "runtime/passes/facts/facts.h"

#include <algorithm>
#include <limits>

namespace tflserve {

int64_t Facts::Size(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) return -1;
  const Dim dim = (*dims)[axis < 0 ? axis + rank() : axis];
  return dim.known() ? dim.offset : -1;
}

std::optional<Shape> Facts::shape() const {
  if (!dims || !std::ranges::all_of(*dims, &Dim::known)) return std::nullopt;
  Shape shape;
  for (const Dim dim : *dims) shape.Append(dim.offset);
  return shape.Check().ok() ? std::optional(shape) : std::nullopt;
}

std::optional<std::vector<int64_t>> Facts::Ints() const {
  if (!values || !std::ranges::all_of(*values, &Dim::known)) return std::nullopt;
  std::vector<int64_t> ints;
  ints.reserve(values->size());
  for (const Dim value : *values) ints.push_back(value.offset);
  return ints;
}

bool BroadcastsInto(const Facts& part, const Facts& whole) {
  if (part.rank() == 0) return true;
  if (!part.dims || part.rank() > whole.rank()) return false;
  return std::equal(part.dims->rbegin(), part.dims->rend(), whole.dims->rbegin(),
                    [](Dim a, Dim b) { return a == 1 || a == b; });
}

bool IsTrackedType(const Tensor& tensor) {
  return (tensor.type == DType::kInt32 || tensor.type == DType::kInt64) &&
         tensor.quantization.empty();
}

Facts DeclaredFacts(const Tensor& tensor, Symbols& symbols) {
  if (!tensor.ranked && !tensor.constant()) return {};
  Facts facts{.dims = Dims()};
  for (const int64_t dim : tensor.shape) facts.dims->push_back(dim < 0 ? symbols.NewSize() : dim);
  if (tensor.constant() && tensor.sparsity == nullptr && IsTrackedType(tensor) &&
      tensor.shape.Count() <= kMaxTrackedValues) {
    facts.values.emplace();
    for (int64_t k = 0; k < tensor.shape.Count(); ++k) {
      facts.values->emplace_back(tensor.type == DType::kInt32 ? tensor.data.as<int32_t>()[k]
                                                              : tensor.data.as<int64_t>()[k]);
    }
  }
  return Normalized(std::move(facts), tensor, symbols);
}

Facts Normalized(Facts facts, const Tensor& tensor, Symbols& symbols) {
  if (!facts.dims || facts.rank() > kMaxRank) return {};
  for (Dim& dim : *facts.dims) {
    if (dim.known() && (dim.offset < 0 || dim.offset > kMaxDimension)) dim = symbols.NewSize();
  }
  const std::optional<Shape> shape = IsTrackedType(tensor) ? facts.shape() : std::nullopt;
  if (!shape || shape->Count() > kMaxTrackedValues) return {.dims = std::move(facts.dims)};
  if (!facts.values || std::ssize(*facts.values) != shape->Count()) {
    facts.values.emplace(shape->Count());
    for (Dim& value : *facts.values) value = symbols.NewInteger();
  }
  // Beyond this range a sum may have wrapped round. No size or index needs more.
  for (Dim& value : *facts.values) {
    if (value.offset < std::numeric_limits<int32_t>::min() || value.offset > kMaxDimension) {
      value = symbols.NewInteger();
    }
  }
  return facts;
}

Facts Either(const Facts& a, const Facts& b, Symbols& symbols) {
  if (!a.dims || a.rank() != b.rank()) return {};
  Facts either{.dims = a.dims};
  for (int axis = 0; axis < a.rank(); ++axis) {
    if ((*a.dims)[axis] != (*b.dims)[axis]) (*either.dims)[axis] = symbols.NewSize();
  }
  return either;
}

}  // namespace tflserve
