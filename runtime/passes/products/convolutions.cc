// Choosing which pixels a convolution computes.
#include <algorithm>
#include <array>

#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/products/products.h"

namespace tflserve {
namespace {

// For the height and for the width.
using Pair = std::array<int64_t, 2>;

constexpr Pair kOnes = {1, 1};
// Larger windows, strides and blocks are left to the operators to judge.
constexpr int64_t kLargestStep = 1 << 12;
// How many operators a stride is moved past.
constexpr int kMostHoistedPast = 6;

bool IsModest(const Pair& pair) {
  return std::ranges::min(pair) >= 1 && std::ranges::max(pair) <= kLargestStep;
}

Pair PairOf(const Node& node, const std::string& option) {
  return {node.options.Int(option + "_h"), node.options.Int(option + "_w")};
}

void SetPair(Node& node, const std::string& option, const Pair& pair) {
  node.options.SetInt(option + "_h", pair[0]).SetInt(option + "_w", pair[1]);
}

Pair TapsOf(const Editor& edit, const Node& convolution) {
  const Facts& filter = edit.facts(convolution.inputs[1]);
  return {filter.Size(1), filter.Size(2)};
}

bool HasPadding(const Node& node, Padding padding) {
  return node.options.Int("padding") == static_cast<int>(padding);
}

// A well-formed convolution each of whose pixels depends on its own window alone.
bool IsPlainConvolution(const Editor& edit, int n) {
  if (n == kAbsent || !edit.pure(n)) return false;
  const Node& node = edit.node(n);
  return IsAny(node, {"CONV_2D", "DEPTHWISE_CONV_2D"}) && !IsHybrid(edit, node) &&
         edit.facts(node.inputs[0]).rank() == 4 && IsModest(TapsOf(edit, node)) &&
         IsModest(PairOf(node, "stride")) && IsModest(PairOf(node, "dilation")) &&
         (HasPadding(node, Padding::kSame) || HasPadding(node, Padding::kValid));
}

// What SAME adds with a stride of 1: top, bottom, left, right.
std::vector<int64_t> SameAmounts(const Editor& edit, const Node& convolution) {
  std::vector<int64_t> amounts;
  for (const int axis : {0, 1}) {
    const int64_t total =
        (TapsOf(edit, convolution)[axis] - 1) * PairOf(convolution, "dilation")[axis];
    amounts.insert(amounts.end(), {total / 2, total - total / 2});
  }
  return amounts;
}

// Adds a copy of `node` that reads `inputs` first, ahead of `before`, and returns its output.
int AddCopy(Editor& edit, int before, Node node, const std::vector<int>& inputs) {
  std::ranges::copy(inputs, node.inputs.begin());
  node.outputs = {edit.AddTensorLike(node.outputs[0])};
  return edit.node(edit.Add(before, std::move(node))).outputs[0];
}

// The padding that is not cropped again. Both may depend on the image's size.
std::optional<std::vector<int64_t>> NetPadding(const Editor& edit, int paddings, int crops) {
  const std::optional<Dims>& added = edit.facts(paddings).values;
  const std::optional<Dims>& cut = edit.facts(crops).values;
  if (!added || !cut || added->size() != 4 || cut->size() != 4) return std::nullopt;
  std::vector<int64_t> amounts;
  for (size_t k = 0; k < 4; ++k) {
    const Dim net = edit.symbols().Difference((*added)[k], (*cut)[k]);
    if (!net.known() || net.offset < 0 || net.offset > kMaxDimension) return std::nullopt;
    amounts.push_back(net.offset);
  }
  return amounts;
}

// Rebuilds the nodes that lead up to a tensor so that they give only every `stride`th pixel.
class Subsampler {
 public:
  Subsampler(Editor& edit, const Pair& stride) : edit_(edit), stride_(stride) {}

  // Whether that would spare some convolution work. Nothing else needs the whole of `t`.
  bool Saves(int t, int depth) const {
    const int n = edit_.Producer(t);
    if (IsPlainConvolution(edit_, n)) return PairOf(edit_.node(n), "stride") == kOnes;
    return depth < kMostHoistedPast && IsPointwise(n) &&
           std::ranges::any_of(
               edit_.node(n).inputs,
               [&](int input) { return IsImageLike(input, t) && SavesAlone(input, depth + 1); });
  }

  // `t` must be one for which Saves holds.
  int Rebuild(int t, int depth) {
    const int n = edit_.Producer(t);
    if (IsPlainConvolution(edit_, n)) return RebuildConvolution(n, depth);
    std::vector<int> inputs = edit_.node(n).inputs;
    for (int& input : inputs) {
      if (!IsImageLike(input, t)) continue;
      input = SavesAlone(input, depth + 1) ? Rebuild(input, depth + 1) : Slice(n, input);
    }
    return AddCopy(edit_, n, edit_.node(n), inputs);
  }

 private:
  bool SavesAlone(int t, int depth) const { return edit_.Uses(t).size() == 1 && Saves(t, depth); }

  bool IsImageLike(int t, int image) const {
    const Facts& a = edit_.facts(t);
    const Facts& b = edit_.facts(image);
    return a.rank() == 4 && b.rank() == 4 && (*a.dims)[1] == (*b.dims)[1] &&
           (*a.dims)[2] == (*b.dims)[2];
  }

  bool IsSameForAllPixels(int t) const {
    const Facts& facts = edit_.facts(t);
    return facts.dims && (facts.rank() < 2 || facts.Size(-2) == 1) &&
           (facts.rank() < 3 || facts.Size(-3) == 1);
  }

  bool IsPointwise(int n) const {
    if (n == kAbsent || !edit_.pure(n)) return false;
    const Node& node = edit_.node(n);
    return (IsUnaryElementwise(node) || IsBroadcasting(node)) &&
           edit_.tensor(node.outputs[0]).quantization.scales.size() <= 1 &&
           std::ranges::all_of(node.inputs, [&](int t) {
             return ByteWidth(edit_.tensor(t).type) > 0 &&
                    edit_.tensor(t).quantization.scales.size() <= 1 &&
                    (IsImageLike(t, node.outputs[0]) || IsSameForAllPixels(t));
           });
  }

  int RebuildConvolution(int n, int depth) {
    Node node = edit_.node(n);
    int input = node.inputs[0];
    if (TapsOf(edit_, node) == kOnes && depth < kMostHoistedPast && SavesAlone(input, depth + 1)) {
      return AddCopy(edit_, n, node, {Rebuild(input, depth + 1)});
    }
    // With a stride, SAME would put its windows elsewhere.
    if (HasPadding(node, Padding::kSame)) {
      input = AddImagePad(edit_, n, input, SameAmounts(edit_, node));
      node.options.SetInt("padding", static_cast<int>(Padding::kValid));
    }
    SetPair(node, "stride", stride_);
    return AddCopy(edit_, n, std::move(node), {input});
  }

  int Slice(int before, int t) {
    constexpr int kAllAxes = 0b1111;
    const int unused = edit_.AddInts({4}, {0, 0, 0, 0});
    const int strides = edit_.AddInts({4}, {1, stride_[0], stride_[1], 1});
    return edit_.AddOp(before, "STRIDED_SLICE", {t, unused, unused, strides}, t,
                       Options().SetInt("begin_mask", kAllAxes).SetInt("end_mask", kAllAxes));
  }

  Editor& edit_;
  Pair stride_;
};

// The resize that makes `t` out of a single pixel, or null.
const Node* SpreadFromOnePixel(const Editor& edit, int t) {
  const Node* resize = edit.ProducedBy(t, "RESIZE_BILINEAR");
  if (resize == nullptr) resize = edit.ProducedBy(t, "RESIZE_NEAREST_NEIGHBOR");
  if (resize == nullptr) return nullptr;
  const Facts& pixel = edit.facts(resize->inputs[0]);
  return pixel.Size(1) == 1 && pixel.Size(2) == 1 ? resize : nullptr;
}

// Whether a concatenation certainly joins images of one size, into so many channels.
bool JoinsChannels(const Editor& edit, const Node& join, int64_t channels) {
  const int64_t axis = join.options.Int("axis");
  if ((axis != 3 && axis != -1) || HasActivation(join)) return false;
  const Facts& first = edit.facts(join.inputs[0]);
  for (const int t : join.inputs) {
    const Facts& image = edit.facts(t);
    if (image.rank() != 4 || image.Size(3) <= 0 ||
        !std::equal(image.dims->begin(), image.dims->end() - 1, first.dims->begin())) {
      return false;
    }
    channels -= image.Size(3);
  }
  return channels == 0;
}

// A 1x1 filter's weights for `count` input channels from `first` on, and for all the others.
std::pair<int, int> SplitFilter(Editor& edit, const Tensor& filter, int64_t first, int64_t count) {
  const int64_t outputs = filter.shape[0];
  const int64_t inputs = filter.shape[3];
  std::vector<float> taken;
  std::vector<float> others;
  for (int64_t k = 0; k < outputs * inputs; ++k) {
    const bool inside = k % inputs >= first && k % inputs < first + count;
    (inside ? taken : others).push_back(filter.data.as<float>()[k]);
  }
  return {edit.AddFloats({outputs, 1, 1, count}, taken),
          edit.AddFloats({outputs, 1, 1, inputs - count}, others)};
}

}  // namespace

void ProjectBeforeSpreading(Editor& edit) {
  edit.Each({"CONV_2D"}, [&](int n) {
    Node convolution = edit.node(n);
    const int joined = convolution.inputs[0];
    const Node* join = edit.ProducedBy(joined, "CONCATENATION");
    const Tensor* filter = edit.Constant(convolution.inputs[1]);
    if (join == nullptr || filter == nullptr || join->inputs.size() < 2 ||
        edit.Uses(joined).size() > 1 || !IsPlainConvolution(edit, n) ||
        !ReadsOnlyFloats(edit, convolution) || TapsOf(edit, convolution) != kOnes ||
        PairOf(convolution, "stride") != kOnes || filter->shape.rank() != 4 ||
        filter->shape.Count() == 0 || !JoinsChannels(edit, *join, filter->shape[3])) {
      return;
    }
    Node others = *join;
    const auto plane =
        std::ranges::find_if(others.inputs, [&](int t) { return SpreadFromOnePixel(edit, t); });
    if (plane == others.inputs.end() || !edit.Replaceable(convolution.inputs[1]) ||
        !edit.graph().allowances().derived_bytes.Spend(std::ssize(filter->data.span()))) {
      return;
    }
    const Node resize = *SpreadFromOnePixel(edit, *plane);
    int64_t first = 0;
    for (const int t : std::span(others.inputs.begin(), plane)) first += edit.facts(t).Size(3);
    const auto [for_pixel, for_others] =
        SplitFilter(edit, *filter, first, edit.facts(*plane).Size(3));
    const int no_bias = edit.AddFloats({filter->shape[0]}, std::vector<float>(filter->shape[0]));
    others.inputs.erase(plane);

    const int result = convolution.outputs[0];
    const Options activation =
        Options().SetInt("activation", convolution.options.Int("activation"));
    convolution.options.SetInt("activation", 0);
    const int pixel = AddCopy(edit, n, convolution, {resize.inputs[0], for_pixel});
    const int spread = AddCopy(edit, n, resize, {pixel});
    const int image = others.inputs.size() > 1 ? AddCopy(edit, n, others, {}) : others.inputs[0];
    convolution.inputs = {image, for_others, no_bias};
    const int rest = AddCopy(edit, n, std::move(convolution), {});
    edit.Replace(result, edit.AddOp(n, "ADD", {rest, spread}, result, activation));
  });
}

void RestoreDilation(Editor& edit) {
  edit.Each({"BATCH_TO_SPACE_ND"}, [&](int n) {
    const Node& to_space = edit.node(n);
    const int middle = edit.Producer(to_space.inputs[0]);
    if (!IsPlainConvolution(edit, middle) || edit.Uses(to_space.inputs[0]).size() > 1) return;
    Node convolution = edit.node(middle);
    const Node* to_batch = edit.ProducedBy(convolution.inputs[0], "SPACE_TO_BATCH_ND");
    if (to_batch == nullptr || !HasPadding(convolution, Padding::kValid) ||
        PairOf(convolution, "stride") != kOnes || PairOf(convolution, "dilation") != kOnes) {
      return;
    }
    const auto same_scale = [&](const Node& node) {
      return edit.tensor(node.inputs[0]).quantization == edit.tensor(node.outputs[0]).quantization;
    };
    const auto block = edit.facts(to_batch->inputs[1]).Ints();
    const auto amounts = NetPadding(edit, to_batch->inputs[2], to_space.inputs[2]);
    if (!block || block->size() != 2 || block != edit.facts(to_space.inputs[1]).Ints() ||
        !IsModest({(*block)[0], (*block)[1]}) || !amounts || !same_scale(*to_batch) ||
        !same_scale(to_space)) {
      return;
    }
    SetPair(convolution, "dilation", {(*block)[0], (*block)[1]});
    convolution.version = std::max(convolution.version, 2);
    int input = to_batch->inputs[0];
    if (*amounts == SameAmounts(edit, convolution)) {
      convolution.options.SetInt("padding", static_cast<int>(Padding::kSame));
    } else {
      input = AddImagePad(edit, n, input, *amounts);
    }
    edit.Replace(to_space.outputs[0], AddCopy(edit, n, std::move(convolution), {input}));
  });
}

void HoistStrides(Editor& edit) {
  edit.Each({"CONV_2D"}, [&](int n) {
    const int image = edit.node(n).inputs[0];
    const Pair stride = PairOf(edit.node(n), "stride");
    if (stride == kOnes || edit.Uses(image).front().node != n) return;
    const std::vector uses(edit.Uses(image).begin(), edit.Uses(image).end());
    const auto only_samples = [&](const Editor::Use& use) {
      return use.input == 0 && IsPlainConvolution(edit, use.node) &&
             TapsOf(edit, edit.node(use.node)) == kOnes &&
             PairOf(edit.node(use.node), "stride") == stride;
    };
    Subsampler subsampler(edit, stride);
    if (!std::ranges::all_of(uses, only_samples) || !subsampler.Saves(image, 0)) return;
    const int sampled = subsampler.Rebuild(image, 0);
    for (const Editor::Use& use : uses) {
      Node reader = edit.node(use.node);
      reader.inputs[0] = sampled;
      SetPair(reader, "stride", kOnes);
      edit.Rewrite(use.node, std::move(reader));
    }
  });
}

}  // namespace tflserve
