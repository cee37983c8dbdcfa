#include "runtime/passes/edit/numbering.h"

#include <type_traits>

namespace tflserve {
namespace {

// Larger constants are equal only if they share their bytes.
constexpr size_t kMostComparedBytes = 1024;

// A string that is equal only for equal sequences of fields.
class Key {
 public:
  template <typename T>
  Key& operator<<(const T& field) {
    if constexpr (std::is_pointer_v<T>) {
      *this << reinterpret_cast<uintptr_t>(field);
    } else if constexpr (std::is_scalar_v<T>) {
      Append(&field, sizeof field);
    } else {
      Append(std::data(field), std::size(field) * sizeof(*std::data(field)));
    }
    return *this;
  }

  Key& TypeOf(const Tensor& tensor) {
    const Quantization& q = tensor.quantization;
    return *this << tensor.type << q.scales << q.zero_points << q.axis << q.block_size
                 << q.block_scales.get() << q.block_zero_points.get();
  }

  std::string text() && { return std::move(text_); }

 private:
  [[gnu::noinline]] void Append(const void* data, size_t size) {
    text_.append(reinterpret_cast<const char*>(&size), sizeof size);
    if (size > 0) text_.append(static_cast<const char*>(data), size);
  }

  std::string text_;
};

std::string ConstantKey(const Tensor& constant) {
  Key key;
  key.TypeOf(constant) << std::span(constant.shape.begin(), constant.shape.end());
  if (constant.data.size() <= kMostComparedBytes) {
    key << constant.data.span();
  } else {
    key << constant.data.size() << constant.data.data();
  }
  return std::move(key).text();
}

}  // namespace

int Numbering::First(int t) {
  const auto [entry, added] = firsts_.try_emplace(t, t);
  if (added && edit_.Constant(t) != nullptr) {
    entry->second = constants_.try_emplace(ConstantKey(edit_.tensor(t)), t).first->second;
  }
  return entry->second;
}

void Numbering::Visit(int n) {
  const Node& node = edit_.node(n);
  if (!edit_.pure(n) || !node.subgraphs.empty() || !node.intermediates.empty() ||
      node.parts != nullptr) {
    return;
  }
  Key key;
  key << node.origin << node.op << node.custom_options << node.inputs.size() << node.outputs.size();
  for (const int t : node.inputs) key << First(t);
  for (const int t : node.outputs) key.TypeOf(edit_.tensor(t));
  for (const auto& [name, value] : node.options.entries()) {
    key << name << value.index();
    std::visit([&](const auto& held) { key << held; }, value);
  }
  const Node& first = edit_.node(nodes_.try_emplace(std::move(key).text(), n).first->second);
  for (size_t k = 0; k < node.outputs.size(); ++k) Assume(node.outputs[k], first.outputs[k]);
}

}  // namespace tflserve
