// Features of text, for models that have no vocabulary: n-grams, and hashes that keep like inputs
// close.
#include <absl/strings/ascii.h>
#include <farmhash.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "runtime/ops/op.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

// The list of words is many times as large as their text, and is in no budget.
constexpr size_t kMaxWords = size_t{1} << 20;

// As in LiteRT, a space at the very start is part of the first word, which is then dropped unless
// it is the only one.
StatusOr<std::vector<std::string_view>> WordsOfFirst(StringsView sentences) {
  const std::string_view text = sentences.size() == 0 ? "" : sentences[0];
  const auto is_space = [&](size_t i) { return absl::ascii_isspace(text[i]); };
  std::vector<std::string_view> words;
  size_t start = 0;
  for (size_t i = 1; i < text.size() && words.size() <= kMaxWords; ++i) {
    if (!is_space(i)) continue;
    if (!is_space(start)) words.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  if (start < text.size()) words.push_back(text.substr(start));
  if (words.size() <= kMaxWords) return words;
  return Error(absl::StatusCode::kResourceExhausted,
               "the sentence has more than {} words, the limit; send a shorter one", kMaxWords);
}

// Lists the runs of `size` words of one sentence, each word at most `max_skip` words on from the
// one before.
struct SkipGram {
  static constexpr int64_t kMaxSize = 64;
  // The number of grams can grow exponentially, so they are counted only up to here.
  static constexpr int64_t kMaxBytes = int64_t{1} << 28;

  // Is given each gram, and returns whether to go on.
  using Visit = absl::FunctionRef<bool(std::string_view)>;

  int64_t size, max_skip;
  bool include_shorter;
  int64_t grams = 0;
  int64_t text_bytes = 0;

  static StatusOr<SkipGram> Prepare(NodeShapes& node) {
    const Options& options = node.options();
    SkipGram op{options.Int("ngram_size"), options.Int("max_skip"),
                options.Flag("include_shorter")};
    if (op.size < 1 || op.size > kMaxSize) {
      return Invalid("the n-gram size is {}; expected 1 to {}", op.size, kMaxSize);
    }
    ASSIGN_OR_RETURN(const TensorView text, node.Values(0));
    ASSIGN_OR_RETURN(const auto words, WordsOfFirst(StringsView(text.bytes.data())));
    const bool fits = op.ForEachGram(words, [&](std::string_view gram) {
      op.text_bytes += std::ssize(gram);
      return StringTensorBytes(++op.grams, op.text_bytes) <= kMaxBytes;
    });
    if (!fits) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "the n-grams take over {} bytes; send a shorter sentence", kMaxBytes);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, {op.grams}));
    return op;
  }

  Status Run(const Operands& io) const {
    ASSIGN_OR_RETURN(std::byte * out, io.Resize(0, StringTensorBytes(grams, text_bytes)));
    ASSIGN_OR_RETURN(const auto words, WordsOfFirst(io.Strings(0)));
    StringsWriter writer(out, grams);
    ForEachGram(words, [&](std::string_view gram) {
      writer.Append(gram);
      return true;
    });
    return OkStatus();
  }

  bool ForEachGram(std::span<const std::string_view> words, Visit visit) const {
    std::string gram;
    return std::ssize(words) < size || Extend(gram, 0, words, visit);
  }

  // Visits the grams that go on from `gram`, which has `length` words, with some of `rest`. Each
  // comes after its own extensions. Beginnings that cannot be completed are not tried.
  bool Extend(std::string& gram, int64_t length, std::span<const std::string_view> rest,
              Visit visit) const {
    const bool complete = length + 1 == size;
    int64_t choices = std::ssize(rest) - (include_shorter ? 0 : size - length - 1);
    if (length > 0) choices = std::min(choices, max_skip + 1);
    const size_t before = gram.size();
    for (int64_t k = 0; k < choices; ++k) {
      if (length > 0) gram += ' ';
      gram += rest[k];
      if (!complete && !Extend(gram, length + 1, rest.subspan(k + 1), visit)) return false;
      if ((complete || include_shorter) && !visit(gram)) return false;
      gram.resize(before);
    }
    return true;
  }
};

// Each seed gives one bit: the sign of the weighted sum of the rows' fingerprints under that seed.
// The dense form lists the bits. The sparse form packs those of each function into a bucket number.
struct LshProjection {
  enum Input : uint8_t { kSeeds, kRows, kWeights };
  enum Kind : uint8_t { kSparse = 1, kDense = 2 };

  int64_t functions, bits, rows, row_bytes;
  bool weighted, dense;

  static StatusOr<LshProjection> Prepare(NodeShapes& node) {
    const int64_t kind = node.options().Int("kind");
    if (kind != kSparse && kind != kDense) {
      return Invalid("the kind of projection is {}; expected 1 (sparse) or 2 (dense)", kind);
    }
    RETURN_IF_ERROR(node.ExpectRank(kSeeds, 2, "seeds"));
    const Shape& seeds = node.shape(kSeeds);
    if (seeds[1] > 32) return Invalid("a hash has {} bits; expected at most 32", seeds[1]);
    const Shape& in = node.shape(kRows);
    if (in.rank() == 0 || in.From(1).Count() == 0) {
      return Invalid("the input has shape {}; expected rows that are not empty", in);
    }
    if (node.has_input(kWeights)) RETURN_IF_ERROR(node.ExpectShape(kWeights, {in[0]}, "weights"));
    int64_t bytes = ByteSize(node.input(kRows).type, in.Count());
    if (node.input(kRows).type == DType::kString) {
      // LiteRT cuts the tensor's bytes into equal rows, whatever the strings' lengths.
      ASSIGN_OR_RETURN(const TensorView strings, node.Values(kRows));
      bytes = StringsView(strings.bytes.data()).byte_size();
    }
    const LshProjection op{.functions = seeds[0],
                           .bits = seeds[1],
                           .rows = in[0],
                           .row_bytes = in[0] == 0 ? 0 : bytes / in[0],
                           .weighted = node.has_input(kWeights),
                           .dense = kind == kDense};
    RETURN_IF_ERROR(node.SetOutputShape(0, {op.dense ? seeds.Count() : op.functions}));
    node.SetScratch(sizeof(float) + op.row_bytes);
    node.SetWork(ScalarWork(SaturatingMul(seeds.Count(), bytes / 8 + 16 * op.rows)));
    return op;
  }

  void Run(const Operands& io) const {
    const auto* seed = io.In<float>(kSeeds);
    auto* out = io.Out<int32_t>(0);
    for (int64_t function = 0; function < functions; ++function) {
      auto bucket = static_cast<uint32_t>(function);
      for (int64_t k = 0; k < bits; ++k) {
        const int32_t bit = Bit(io, *seed++) ? 1 : 0;
        bucket = bucket * 2 + bit;
        if (dense) *out++ = bit;
      }
      if (!dense) *out++ = static_cast<int32_t>(bucket);
    }
  }

  bool Bit(const Operands& io, float seed) const {
    char* key = io.Scratch<char>();
    std::memcpy(key, &seed, sizeof seed);
    double sum = 0;
    for (int64_t row = 0; row < rows; ++row) {
      CopyBytes(key + sizeof seed, io.In(kRows) + row * row_bytes, row_bytes);
      const auto hash = static_cast<int64_t>(util::Fingerprint64(key, sizeof seed + row_bytes));
      sum += static_cast<double>(hash) * (weighted ? io.In<float>(kWeights)[row] : 1);
    }
    return sum > 0;
  }
};

}  // namespace

OpRows TextFeatureOps() {
  return {
      Op<SkipGram>("SKIP_GRAM", {kString}, {kString}),
      Op<LshProjection>("LSH_PROJECTION", {kF32, kWholeBytes | kString, Optional(kF32)}, {kI32}),
  };
}

}  // namespace tflserve
