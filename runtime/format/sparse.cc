#include "runtime/format/sparse.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/arithmetic.h"

namespace tflserve {
namespace {

// Walks the levels of a sparse tensor, putting each stored value in its dense place.
class Expander {
 public:
  explicit Expander(const Tensor& tensor) : tensor_(tensor), sparsity_(*tensor.sparsity) {}

  // Works out, for each level, how many positions it has and how far apart they lie.
  Status Measure() {
    const Shape& shape = tensor_.shape;
    const size_t depth = shape.rank() + sparsity_.block_map.size();
    std::vector<int32_t> every_level(depth);
    std::iota(every_level.begin(), every_level.end(), 0);
    if (depth > size_t{2} * kMaxRank || sparsity_.levels.size() != depth ||
        !std::ranges::is_permutation(sparsity_.traversal_order, every_level)) {
      return Invalid("its sparse layout does not list each of its {} dimensions once", depth);
    }
    // By dimension: first the tensor's own, counted in blocks, then those within a block.
    std::vector<int64_t> extents(shape.begin(), shape.end());
    const Shape dense_strides = shape.Strides();
    std::vector<int64_t> strides(dense_strides.begin(), dense_strides.end());
    for (const int32_t axis : sparsity_.block_map) {
      const auto& order = sparsity_.traversal_order;
      const auto level = std::ranges::find(order, std::ssize(extents)) - order.begin();
      const int64_t block = sparsity_.levels[level].size;
      if (axis < 0 || axis >= shape.rank() || block < 1 || extents[axis] % block != 0) {
        return Invalid("sparse blocks of {} along axis {} do not tile shape {}", block, axis,
                       shape);
      }
      extents.push_back(block);
      strides.push_back(int64_t{strides[axis]});
      extents[axis] /= block;
      strides[axis] = SaturatingMul(strides[axis], block);  // Any block tiles an empty axis.
    }
    for (const int32_t dimension : sparsity_.traversal_order) {
      extents_.push_back(extents[dimension]);
      strides_.push_back(strides[dimension]);
    }
    return OkStatus();
  }

  // `parent` numbers the positions of the level above, in the order they are stored.
  Status Expand(size_t depth, int64_t parent, int64_t place, uint8_t* dense) {
    if (depth == extents_.size()) return Put(place, dense);
    const Sparsity::Level& level = sparsity_.levels[depth];
    int64_t first = parent * extents_[depth];
    int64_t last = first + extents_[depth];
    if (level.compressed) {
      if (parent + 1 >= std::ssize(level.segments)) return Fault(depth, "too few segments");
      first = level.segments[parent];
      last = level.segments[parent + 1];
      if (first < 0 || first > last || last > std::ssize(level.indices) ||
          last - first > extents_[depth]) {
        return Fault(depth, "a segment out of range");
      }
    }
    for (int64_t position = first; position < last; ++position) {
      const int64_t index = level.compressed ? level.indices[position] : position - first;
      if (index < 0 || index >= extents_[depth]) return Fault(depth, "an index out of range");
      RETURN_IF_ERROR(Expand(depth + 1, position, place + index * strides_[depth], dense));
    }
    return OkStatus();
  }

 private:
  static Status Fault(size_t depth, std::string_view what) {
    return Invalid("level {} of its sparse layout has {}", depth, what);
  }

  Status Put(int64_t place, uint8_t* dense) {
    const DType type = tensor_.type;
    if (ByteSize(type, stored_ + 1) > tensor_.data.size()) {
      return Invalid("its sparse layout calls for more than the {} values stored", stored_);
    }
    const auto* values = tensor_.data.as<uint8_t>();
    if (const int width = ByteWidth(type); width > 0) {
      std::memcpy(dense + place * width, values + stored_ * width, width);
    } else {
      const int bits = BitWidth(type);
      const int value = PackedElement(type, values, stored_) & ((1 << bits) - 1);
      dense[place * bits / 8] |= value << (place * bits % 8);
    }
    ++stored_;
    return OkStatus();
  }

  const Tensor& tensor_;
  const Sparsity& sparsity_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> strides_;
  int64_t stored_ = 0;
};

}  // namespace

StatusOr<Bytes> Densify(const Tensor& tensor) {
  Expander expander(tensor);
  Status status = expander.Measure();
  if (!status.ok()) return status;
  const int64_t size = ByteSize(tensor.type, tensor.shape.Count());
  Bytes dense = Bytes::Make<uint8_t>(size, [&](uint8_t* data) {
    if (size > 0) status = expander.Expand(0, 0, 0, data);
  });
  if (!status.ok()) return status;
  return dense;
}

}  // namespace tflserve
