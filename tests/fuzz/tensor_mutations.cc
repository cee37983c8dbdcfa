#include <algorithm>
#include <limits>

#include "runtime/graph/strings.h"
#include "runtime/kernels/convert.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutations.h"

namespace tflserve::fuzz {

int64_t Dice::Integer() {
  if (!OneIn(3)) return Below(12) - 3;
  const auto edge = Pick<int64_t>({16, 32, 64, 128, 256, 1024, 1 << 15, 1 << 16, 1 << 20, 1 << 30,
                                   INT32_MAX - 1, INT32_MAX, int64_t{1} << 32, INT64_MAX - 1});
  const int64_t near = edge + (Below(3) - 1);
  return OneIn(3) ? ~near : near;
}

float Dice::Real() {
  using Limits = std::numeric_limits<float>;
  const auto size = Pick<float>({0, 0.5, 1, 2, 100, 1e-3, 1e-10, 1e10, 0x1p31, 0x1p63, 1e-30, 1e30,
                                 Limits::denorm_min(), Limits::min(), Limits::max(),
                                 Limits::infinity(), Limits::quiet_NaN()});
  return OneIn(4) ? -size : size;
}

int64_t Dice::Dimension() {
  if (OneIn(2)) return Below(6);
  if (OneIn(5)) return Pick<int64_t>({1 << 12, 1 << 16, 1 << 20, 1 << 30, kMaxDimension});
  return Pick<int64_t>({7, 8, 12, 16, 24, 32, 48, 64, 128, 216}) + Below(3) - 1;
}

namespace {

using enum DType;

constexpr int64_t kMostConstantElements = 2048;

bool IsInteger(DType type) { return ToString(type).contains("int"); }
bool IsIndex(DType type) { return type == kInt32 || type == kInt64; }

// `element` has room for any one value.
void MakeElement(DType type, int64_t integer, float real, std::byte* element) {
  const double wide = real;
  if (type == kBool) {
    *element = static_cast<std::byte>(integer & 1);
  } else if (IsInteger(type)) {
    CopyBytes(element, &integer, std::max(ByteWidth(type), 1));
  } else if (type == kFloat64 || type == kComplex128) {
    CopyBytes(element, &wide, sizeof wide);
  } else {
    FromFloats({type == kComplex64 ? kFloat32 : type}, &real, element, 1);
  }
}

Bytes RandomData(DType type, int64_t count, Dice& dice) {
  if (type == kString) {
    std::vector<std::string_view> words(count);
    for (auto& word : words) {
      word = dice.Pick<std::string_view>({"", "a", "b c  d", " \xFF", "<S>"});
    }
    return PackStrings(words);
  }
  if (!HasFixedWidth(type)) return {};
  const int64_t size = ByteSize(type, count);
  return Bytes::Make<std::byte>(size, [&](std::byte* data) {
    for (int64_t at = 0; at < size; at += std::max(ByteWidth(type), 1)) {
      const int64_t integer = IsIndex(type) ? dice.Below(3) : dice.Below(256) - 128;
      MakeElement(type, integer, static_cast<float>(integer) / 32, data + at);
    }
  });
}

template <typename Visit>
void ForEachTensor(Graph& graph, const Visit& visit) {
  for (Subgraph& subgraph : graph.subgraphs) std::ranges::for_each(subgraph.tensors, visit);
}

// One tensor, chosen in a subgraph, and the changes that start from it.
class Mutator {
 public:
  Mutator(Graph& graph, Subgraph& subgraph, Dice& dice)
      : graph_(graph), subgraph_(subgraph), dice_(dice), chosen_(ChooseSource()) {}

  void Mutate() {
    (this->*dice_.Pick({&Mutator::ChangeSizeEverywhere, &Mutator::ChangeSizeEverywhere,
                        &Mutator::ChangeSizeEverywhere, &Mutator::ChangeSize, &Mutator::ChangeRank,
                        &Mutator::MakeEmptyAndHuge, &Mutator::ChangeType, &Mutator::ChangeType,
                        &Mutator::ChangeQuantization, &Mutator::ChangeQuantization,
                        &Mutator::ChangeValues, &Mutator::ChangeValues, &Mutator::ChangeValues,
                        &Mutator::ChangeSource, &Mutator::ChangeSource}))();
  }

 private:
  // The shapes of other tensors are only hints, so inputs and constants are chosen most.
  Tensor& ChooseSource() {
    Tensor* tensor = &dice_.From(subgraph_.tensors);
    for (int tries = 2; tries > 0 && !tensor->constant() && !IsInput(*tensor); --tries) {
      tensor = &dice_.From(subgraph_.tensors);
    }
    return *tensor;
  }

  int IndexOf(const Tensor& t) const { return static_cast<int>(&t - subgraph_.tensors.data()); }
  bool IsInput(const Tensor& t) const { return std::ranges::count(subgraph_.inputs, IndexOf(t)); }
  static bool IsSmall(const Shape& shape) {
    return shape.Check().ok() && shape.Count() <= kMostConstantElements;
  }

  // A constant that would get too large becomes an input of the main subgraph, or stays as it is.
  void Reshape(Tensor& tensor, const Shape& shape) {
    if (tensor.constant() && !IsSmall(shape)) {
      if (!IsIn(tensor, graph_.subgraphs[0])) return;
      graph_.subgraphs[0].inputs.push_back(
          static_cast<int>(&tensor - graph_.subgraphs[0].tensors.data()));
      tensor.data = {};
    }
    if (tensor.constant() && tensor.sparsity == nullptr) tensor.data = Refilled(tensor, shape);
    tensor.shape = shape;
    tensor.ranked = true;
    Quantization& q = tensor.quantization;
    if (q.scales.size() > 1 && q.axis >= 0 && q.axis < shape.rank() && IsSmall({shape[q.axis]})) {
      q.scales.resize(shape[q.axis], float{q.scales[0]});
      q.zero_points.resize(shape[q.axis], int64_t{q.zero_points[0]});
    }
    if (q.block_scales != nullptr && IsSmall(shape)) QuantizeInBlocks(tensor);
  }

  static bool IsIn(const Tensor& tensor, const Subgraph& subgraph) {
    return std::ranges::any_of(subgraph.tensors, [&](const Tensor& t) { return &t == &tensor; });
  }

  // The same values over and over.
  Bytes Refilled(const Tensor& tensor, const Shape& shape) {
    const auto old = tensor.data.span();
    if (old.empty() || tensor.type == kString) return RandomData(tensor.type, shape.Count(), dice_);
    const int64_t size = ByteSize(tensor.type, shape.Count());
    return Bytes::Make<std::byte>(size, [&](std::byte* data) {
      for (int64_t at = 0; at < size; ++at) data[at] = old[at % old.size()];
    });
  }

  // Equal sizes in a model are mostly equal for a reason. So are small numbers that equal them.
  void ReplaceSize(int64_t from, int64_t to) {
    const bool in_values = dice_.OneIn(2);
    ForEachTensor(graph_, [&](Tensor& tensor) {
      if (tensor.constant() && IsIndex(tensor.type) && tensor.data.size() <= 32 &&
          tensor.quantization.empty() && !dice_.OneIn(4)) {
        if (in_values) ReplaceValue(tensor, from, to);
        return;
      }
      Shape shape;
      for (const int64_t dim : tensor.shape) shape.Append(dim == from ? to : dim);
      if (shape != tensor.shape) Reshape(tensor, shape);
    });
  }

  static void ReplaceValue(Tensor& tensor, int64_t from, int64_t to) {
    const auto old = tensor.data.span();
    const size_t width = ByteWidth(tensor.type);
    tensor.data = Bytes::Make<std::byte>(std::ssize(old), [&](std::byte* data) {
      for (size_t at = 0; at + width <= old.size(); at += width) {
        const void* source = &old[at];
        CopyBytes(data + at, std::memcmp(source, &from, width) == 0 ? &to : source, width);
      }
    });
  }

  int AnyAxis() { return dice_.Below(chosen_.shape.rank()); }

  void ChangeSizeEverywhere() {
    if (chosen_.shape.rank() > 0) ReplaceSize(chosen_.shape[AnyAxis()], dice_.Dimension());
  }

  void ChangeSize() {
    if (chosen_.shape.rank() == 0) return ChangeRank();
    const bool open = !chosen_.constant() && dice_.OneIn(3);
    Reshape(chosen_, chosen_.shape.With(AnyAxis(), open ? -1 : dice_.Dimension()));
  }

  // It takes no memory, so it gets past every limit with its other dimensions.
  void MakeEmptyAndHuge() {
    if (chosen_.shape.rank() < 2) return;
    ReplaceSize(chosen_.shape[AnyAxis()], 0);
    for (int left = 1 + dice_.Below(2); left > 0; --left) {
      const int64_t size = chosen_.shape[AnyAxis()];
      if (size != 0) ReplaceSize(size, dice_.Pick<int64_t>({1 << 9, 1 << 20, kMaxDimension}));
    }
  }

  void ChangeRank() {
    const Shape old = chosen_.shape;
    const int axis = dice_.Below(old.rank() + 1);
    const int added = dice_.OneIn(4) ? kMaxRank - old.rank() : dice_.Below(3);
    const Shape shape = added == 0 ? Join(old.Before(axis), old.After(axis))
                                   : Join(old.Before(axis),
                                          Shape::Filled(added, 1 + dice_.Below(2)), old.From(axis));
    const bool everywhere = dice_.OneIn(2);
    ForEachTensor(graph_, [&](Tensor& tensor) {
      if (&tensor == &chosen_ || (everywhere && tensor.shape == old)) Reshape(tensor, shape);
    });
  }

  void ChangeType() {
    const DType from = chosen_.type;
    const DType to = dice_.OneIn(3) ? static_cast<DType>(dice_.Below(kDTypeCount))
                                    : dice_.Pick({kFloat32, kInt8, kUint8, kInt16, kInt32, kInt64});
    const bool everywhere = !dice_.OneIn(4);
    const bool quantized = IsInteger(to) && !IsIndex(to) && !dice_.OneIn(4);
    const float scale = 1.0F / static_cast<float>(1 << dice_.Below(16));
    ForEachTensor(graph_, [&](Tensor& tensor) {
      if (&tensor != &chosen_ && !(everywhere && tensor.type == from)) return;
      if (tensor.constant() && !IsSmall(tensor.shape)) return;
      tensor.type = to;
      if (tensor.constant()) tensor.data = RandomData(to, tensor.shape.Count(), dice_);
      if (quantized && tensor.quantization.empty()) tensor.quantization = {{scale}, {0}};
    });
  }

  void QuantizeInBlocks(Tensor& tensor) {
    const int64_t row = tensor.shape.Last();
    int64_t size = dice_.Pick({1, 2, 3, 4, 16, 32});
    if (row % size != 0) size = row;
    const Shape blocks = {tensor.shape.Count() / size};
    tensor.quantization = {.block_size = size,
                           .block_scales = std::make_shared<const Tensor>(
                               RandomConstant(dice_.Pick({kFloat16, kFloat32}), blocks, dice_))};
  }

  void ChangeQuantization() {
    Tensor& tensor = dice_.From(subgraph_.tensors);
    Quantization& q = tensor.quantization;
    const int choice = dice_.Below(8);
    if (choice == 0 && tensor.constant() && IsSmall(tensor.shape)) return QuantizeInBlocks(tensor);
    if (q.scales.empty()) q = {{0.25}, {0}};
    if (choice == 1) {
      q = {};
    } else if (choice == 2) {
      q.axis = dice_.OneIn(8) ? static_cast<int>(dice_.Integer()) : dice_.Below(4);
      const bool fits = q.axis >= 0 && q.axis < tensor.shape.rank() && !dice_.OneIn(8);
      const int64_t count = fits ? std::clamp<int64_t>(tensor.shape[q.axis], 1, 256) : 2;
      q.scales.resize(count, q.scales[0] / 2);
      q.zero_points.resize(count, int64_t{q.zero_points[0]});
    } else if (choice <= 4) {
      std::ranges::fill(q.zero_points, dice_.OneIn(2) ? dice_.Integer() : dice_.Below(384) - 128);
    } else {
      dice_.From(q.scales) = std::abs(dice_.Real());
    }
  }

  void ChangeValues() {
    if (!chosen_.constant()) ChangeSource();
    const auto old = chosen_.data.span();
    const int64_t width = std::max(ByteWidth(chosen_.type), 1);
    if (std::ssize(old) < width || chosen_.type == kString) return;
    const int64_t integer = dice_.Integer();
    const float real = dice_.Real();
    const bool all = dice_.OneIn(3);
    const int64_t first = all ? 0 : dice_.Below(old.size() / width) * width;
    chosen_.data = Bytes::Make<std::byte>(std::ssize(old), [&](std::byte* data) {
      CopyBytes(data, old.data(), old.size());
      for (int64_t at = first; at + width <= (all ? std::ssize(old) : first + width); at += width) {
        MakeElement(chosen_.type, integer, real, data + at);
      }
    });
  }

  // From an input to a value that is sent with the call, and between that and a constant.
  void ChangeSource() {
    if (&subgraph_ != graph_.subgraphs.data()) return;
    if (IsInput(chosen_) && IsSmall(chosen_.shape)) {
      std::erase(subgraph_.inputs, IndexOf(chosen_));
      chosen_.variable = dice_.OneIn(16);
      if (!chosen_.variable) chosen_.data = RandomData(chosen_.type, chosen_.shape.Count(), dice_);
    }
    if (chosen_.constant()) chosen_.name = chosen_.name == kSentName ? "" : kSentName;
  }

  Graph& graph_;
  Subgraph& subgraph_;
  Dice& dice_;
  Tensor& chosen_;
};

}  // namespace

Tensor RandomConstant(DType type, const Shape& shape, Dice& dice) {
  return {.type = type, .shape = shape, .data = RandomData(type, shape.Count(), dice)};
}

void MutateTensors(Graph& graph, Dice& dice) {
  Subgraph& subgraph = dice.OneIn(2) ? graph.subgraphs[0] : dice.From(graph.subgraphs);
  if (!subgraph.tensors.empty()) Mutator(graph, subgraph, dice).Mutate();
}

}  // namespace tflserve::fuzz
