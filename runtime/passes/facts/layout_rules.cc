// Shape rules of the operators that only move elements.
#include <algorithm>

#include "runtime/passes/facts/rules.h"

namespace tflserve {
namespace {

using Result = std::optional<Dims>;

Dims NewSizes(int64_t rank, Symbols& symbols) {
  Dims dims(rank);
  for (Dim& dim : dims) dim = symbols.NewSize();
  return dims;
}

// What a -1 in a RESHAPE's target stands for, where the rest of the target is `others`.
Dim Stretch(const Facts& in, const Dims& others, Symbols& symbols) {
  if (!in.dims) return symbols.NewSize();
  Dims left = *in.dims;
  Dim divisor = 1;
  bool cancelled = false;
  for (const Dim dim : others) {
    if (dim.known()) {
      divisor = symbols.Product(divisor, dim);
    } else if (const auto same = std::ranges::find(left, dim); same != left.end()) {
      left.erase(same);
      cancelled = true;
    } else {
      return symbols.NewSize();
    }
  }
  // If a cancelled size is 0, RESHAPE goes by the sizes that are not, so those must be known.
  const Dim count = symbols.Product(left);
  if (!divisor.known() || divisor.offset < 1 ||
      (cancelled && (!count.known() || count.offset == 0))) {
    return symbols.NewSize();
  }
  return symbols.Quotient(count, divisor.offset);
}

Result ReshapeTarget(const Site& site) {
  const int given = InputOf(site.node(), 1);
  if (given != kAbsent && (site.edit().tensor(given).type == DType::kInt32 ||
                           site.edit().tensor(given).type == DType::kInt64)) {
    if (site.in(1).rank() < 0) return std::nullopt;
    if (site.in(1).rank() == 1) return site.in(1).values;
  }
  const std::span<const int64_t> shape = site.options().Ints("shape");
  // Old files spell a scalar as [0].
  if (shape.size() > kMaxRank || (shape.size() == 1 && shape[0] == 0)) return std::nullopt;
  return Dims(shape.begin(), shape.end());
}

Result Reshape(const Site& site) {
  Symbols& symbols = site.symbols();
  Result dims = ReshapeTarget(site);
  if (!dims) return std::nullopt;
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    Dim& dim = (*dims)[axis];
    if (dim == -1) {
      Dims others = *dims;
      others.erase(others.begin() + static_cast<int>(axis));
      dim = Stretch(site.in(0), others, symbols);
    } else if (!symbols.IsSize(dim)) {
      dim = symbols.NewSize();
    }
  }
  return dims;
}

Result ExpandDims(const Site& site) {
  Result dims = site.in(0).dims;
  const std::optional<int> axis = AxisOf(site.in(1), site.in(0).rank() + 1);
  if (!dims || !axis) return std::nullopt;
  dims->insert(dims->begin() + *axis, 1);
  return dims;
}

Result Squeeze(const Site& site) {
  const Facts& in = site.in(0);
  const std::span<const int64_t> axes = site.options().Ints("axes");
  if (!in.dims || axes.empty()) return std::nullopt;
  Dims dims;
  for (int axis = 0; axis < in.rank(); ++axis) {
    const auto names_it = [&](int64_t named) { return AxisOf(named, in.rank()) == axis; };
    if (std::ranges::none_of(axes, names_it)) dims.push_back((*in.dims)[axis]);
  }
  return dims;
}

Result Transpose(const Site& site) {
  const Facts& in = site.in(0);
  const auto order = site.in(1).Ints();
  if (!order || std::ssize(*order) != in.rank()) return std::nullopt;
  Dims dims;
  for (const int64_t requested : *order) {
    const std::optional<int> axis = AxisOf(requested, in.rank());
    if (!axis) return std::nullopt;
    dims.push_back((*in.dims)[*axis]);
  }
  return dims;
}

Result Concatenation(const Site& site) {
  Result dims = site.in(0).dims;
  const std::optional<int> joined = AxisOf(site.options().Int("axis"), site.in(0).rank());
  if (!joined) return std::nullopt;
  for (size_t k = 1; k < site.node().inputs.size(); ++k) {
    if (site.in(k).rank() != site.in(0).rank()) return std::nullopt;
    for (int axis = 0; axis < site.in(0).rank(); ++axis) {
      const Dim dim = (*site.in(k).dims)[axis];
      if (axis == *joined) {
        (*dims)[axis] = site.symbols().Sum((*dims)[axis], dim);
      } else if (dim.known()) {
        (*dims)[axis] = dim;
      }
    }
  }
  return dims;
}

Result Pack(const Site& site) {
  Result dims = site.in(0).dims;
  const std::optional<int> axis = AxisOf(site.options().Int("axis"), site.in(0).rank() + 1);
  if (!dims || !axis) return std::nullopt;
  dims->insert(dims->begin() + *axis, std::ssize(site.node().inputs));
  return dims;
}

Result Unpack(const Site& site) {
  Result dims = site.in(0).dims;
  const std::optional<int> axis = AxisOf(site.options().Int("axis"), site.in(0).rank());
  if (!axis) return std::nullopt;
  dims->erase(dims->begin() + *axis);
  return dims;
}

Result Split(const Site& site) {
  Result dims = site.in(1).dims;
  const std::optional<int> axis = AxisOf(site.in(0), site.in(1).rank());
  if (!axis) return std::nullopt;
  (*dims)[*axis] = site.symbols().Quotient((*dims)[*axis], std::ssize(site.node().outputs));
  return dims;
}

Result Pad(const Site& site) {
  Result dims = site.in(0).dims;
  const Result& paddings = site.in(1).values;
  if (!dims) return std::nullopt;
  Symbols& symbols = site.symbols();
  if (!paddings || paddings->size() != 2 * dims->size()) {
    return NewSizes(std::ssize(*dims), symbols);
  }
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    const Dim added = symbols.Sum((*paddings)[2 * axis], (*paddings)[2 * axis + 1]);
    (*dims)[axis] = symbols.Sum((*dims)[axis], added);
  }
  return dims;
}

Result Tile(const Site& site) {
  Result dims = site.in(0).dims;
  const Result& times = site.in(1).values;
  if (!dims || !times || times->size() != dims->size()) return std::nullopt;
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    (*dims)[axis] = site.symbols().Product((*dims)[axis], (*times)[axis]);
  }
  return dims;
}

Result Gather(const Site& site) {
  const Facts& data = site.in(0);
  const Facts& indices = site.in(1);
  const std::optional<int> axis = AxisOf(site.options().Int("axis"), data.rank());
  if (!axis || !indices.dims || site.options().Int("batch_dims") != 0) return std::nullopt;
  Dims dims = *data.dims;
  dims.insert(dims.erase(dims.begin() + *axis), indices.dims->begin(), indices.dims->end());
  return dims;
}

Result EmbeddingLookup(const Site& site) {
  if (site.in(0).rank() != 1 || site.in(1).rank() < 1) return std::nullopt;
  Dims dims = *site.in(1).dims;
  dims[0] = site.in(0).dims->front();
  return dims;
}

Result Slice(const Site& site) {
  Result dims = site.in(0).dims;
  const Result& begin = site.in(1).values;
  const Result& size = site.in(2).values;
  if (!dims) return std::nullopt;
  Symbols& symbols = site.symbols();
  if (!begin || !size || begin->size() != dims->size() || size->size() != dims->size()) {
    return NewSizes(std::ssize(*dims), symbols);
  }
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    Dim& dim = (*dims)[axis];
    if ((*size)[axis] == -1) {
      dim = symbols.Difference(dim, (*begin)[axis]);
    } else {
      dim = symbols.IsSize((*size)[axis]) ? (*size)[axis] : symbols.NewSize();
    }
  }
  return dims;
}

// How many elements a STRIDED_SLICE takes along one axis. A bound that is masked is absent.
Dim SliceLength(Dim size, std::optional<Dim> begin, std::optional<Dim> end, Dim stride,
                Symbols& symbols) {
  if (!stride.known() || stride.offset < 1) return symbols.NewSize();
  const auto resolve = [&](Dim bound) -> Dim {
    if (!bound.known() || !size.known()) return bound;
    return std::clamp<int64_t>(bound.offset + (bound.offset < 0 ? size.offset : 0), 0, size.offset);
  };
  const Dim first = resolve(begin.value_or(0));
  const Dim last = resolve(end.value_or(size));
  Dim length = size;
  if (size.known() && first.known() && last.known()) {
    length = std::max<int64_t>(last.offset - first.offset, 0);
  } else if (first != 0 || last != size) {
    length = symbols.Apply(Symbols::Function::kSlice, {size, first, last});
  }
  return symbols.Quotient(symbols.Sum(length, stride.offset - 1), stride.offset);
}

Result StridedSlice(const Site& site) {
  const Facts& in = site.in(0);
  const Result& begin = site.in(1).values;
  const Result& end = site.in(2).values;
  const Result& strides = site.in(3).values;
  const Options& options = site.options();
  if (!in.dims || !begin || !end || !strides || begin->size() != end->size() ||
      begin->size() != strides->size() || std::ssize(*begin) > in.rank() ||
      options.Flag("ellipsis_mask") || options.Flag("new_axis_mask") || options.Flag("offset")) {
    return std::nullopt;
  }
  Dims dims;
  for (int axis = 0; axis < in.rank(); ++axis) {
    const auto masked = [&](std::string_view mask) { return (options.Int(mask) >> axis & 1) != 0; };
    if (axis >= std::ssize(*begin)) {
      if (masked("shrink_axis_mask")) return std::nullopt;
      dims.push_back((*in.dims)[axis]);
    } else if (!masked("shrink_axis_mask")) {
      dims.push_back(SliceLength(
          (*in.dims)[axis], masked("begin_mask") ? std::nullopt : std::optional((*begin)[axis]),
          masked("end_mask") ? std::nullopt : std::optional((*end)[axis]), (*strides)[axis],
          site.symbols()));
    }
  }
  return dims;
}

Result ShapeOf(const Site& site) {
  return Dims{site.in(0).dims ? Dim(site.in(0).rank()) : site.symbols().NewSize()};
}

Result Fill(const Site& site) { return site.in(0).values; }
Result BroadcastTo(const Site& site) { return site.in(1).values; }
Result Scalar(const Site& /*site*/) { return Dims(); }

Result SpaceAndBatch(const Site& site) {
  if (site.in(0).rank() < 3) return std::nullopt;
  Dims dims = NewSizes(site.in(0).rank(), site.symbols());
  dims.back() = site.in(0).dims->back();
  return dims;
}

}  // namespace

std::optional<int> AxisOf(const Facts& axis, int rank) {
  const auto values = axis.Ints();
  return values && values->size() == 1 ? AxisOf(values->front(), rank) : std::nullopt;
}

ShapeRule FindLayoutRule(const Node& node) {
  static constexpr std::pair<std::string_view, ShapeRule> kRules[] = {
      {"BATCH_TO_SPACE_ND", SpaceAndBatch},
      {"BROADCAST_TO", BroadcastTo},
      {"CONCATENATION", Concatenation},
      {"EMBEDDING_LOOKUP", EmbeddingLookup},
      {"EXPAND_DIMS", ExpandDims},
      {"FILL", Fill},
      {"GATHER", Gather},
      {"MIRROR_PAD", Pad},
      {"PACK", Pack},
      {"PAD", Pad},
      {"PADV2", Pad},
      {"RANK", Scalar},
      {"RESHAPE", Reshape},
      {"SHAPE", ShapeOf},
      {"SLICE", Slice},
      {"SPACE_TO_BATCH_ND", SpaceAndBatch},
      {"SPLIT", Split},
      {"SQUEEZE", Squeeze},
      {"STRIDED_SLICE", StridedSlice},
      {"TILE", Tile},
      {"TRANSPOSE", Transpose},
      {"UNPACK", Unpack},
  };
  for (const auto& [op, rule] : kRules) {
    if (Is(node, op)) return rule;
  }
  return nullptr;
}

}  // namespace tflserve
