#include "runtime/format/option_tables.h"

#include <absl/strings/str_split.h>
#include <flatbuffers/reflection.h>

#include <algorithm>
#include <map>

#include "runtime/format/container.h"
#include "runtime/format/tflite_bfbs_generated.h"

namespace tflserve {
namespace {

using reflection::Field;

struct Layout {
  bool second_union = false;
  uint8_t tag = 0;
  std::vector<const Field*> fields;  // In the order of their declaration.
};

std::map<std::string, Layout> CollectLayouts() {
  const reflection::Schema& schema = *reflection::GetSchema(file::ModelBinarySchema::data());
  std::map<std::string, Layout> layouts;
  for (const bool second : {false, true}) {
    const char* name = second ? "tflserve.file.MoreOptions" : "tflserve.file.Options";
    for (const reflection::EnumVal* member : *schema.enums()->LookupByKey(name)->values()) {
      if (member->value() == 0) continue;
      const reflection::Object& table = *schema.objects()->Get(member->union_type()->index());
      Layout layout{second, static_cast<uint8_t>(member->value()), {}};
      for (const Field* field : *table.fields()) {
        if (!field->deprecated()) layout.fields.push_back(field);
      }
      std::ranges::sort(layout.fields, {}, &Field::id);
      const std::string ops = table.attributes()->LookupByKey("ops")->value()->str();
      for (const auto op : absl::StrSplit(ops, ' ')) layouts[std::string(op)] = layout;
    }
  }
  return layouts;
}

const Layout* LayoutOf(const Node& node) {
  static const std::map<std::string, Layout> layouts = CollectLayouts();
  const auto found = layouts.find(node.op);
  return node.origin == Origin::kBuiltin && found != layouts.end() ? &found->second : nullptr;
}

bool NamesSubgraph(const Field& field) {
  return field.attributes() != nullptr && field.attributes()->LookupByKey("subgraph") != nullptr;
}

// Calls `visit` with a value of the C++ type of a scalar field, or of a vector field's elements.
template <typename Visit>
auto WithScalarType(reflection::BaseType type, const Visit& visit) {
  switch (type) {
    case reflection::Float:
      return visit(float{});
    case reflection::Long:
      return visit(int64_t{});
    case reflection::Int:
      return visit(int32_t{});
    case reflection::Byte:
      return visit(int8_t{});
    default:
      return visit(uint8_t{});
  }
}

size_t ReadField(const flatbuffers::Table& table, const Field& field, Options& options) {
  const std::string name = field.name()->str();
  const reflection::BaseType type = field.type()->base_type();
  if (type == reflection::String) {
    const auto* text = table.GetPointer<const flatbuffers::String*>(field.offset());
    if (text != nullptr) options.SetText(name, text->str());
    return text != nullptr ? text->size() : 0;
  }
  if (type == reflection::Vector) {
    return WithScalarType(field.type()->element(), [&]<typename T>(T) -> size_t {
      const auto* values = table.GetPointer<const flatbuffers::Vector<T>*>(field.offset());
      if (values == nullptr) return 0;
      if constexpr (std::is_same_v<T, float>) {
        options.SetFloats(name, ElementsOf<float>(*values));
      } else {
        options.SetInts(name, ElementsOf<int64_t>(*values));
      }
      return values->size() * sizeof(T);
    });
  }
  WithScalarType(type, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      options.SetFloat(name, table.GetField<T>(field.offset(), 0));
    } else {
      const auto fallback = static_cast<T>(field.default_integer());
      options.SetInt(name, table.GetField<T>(field.offset(), fallback));
    }
  });
  return 0;
}

// `node.options` with the subgraphs back in their fields.
Options WithSubgraphs(const Node& node, const Layout& layout) {
  Options options = node.options;
  size_t next = 0;
  for (const Field* field : layout.fields) {
    if (!NamesSubgraph(*field)) continue;
    if (field->type()->base_type() == reflection::Vector) {
      options.SetInts(field->name()->str(), {node.subgraphs.begin(), node.subgraphs.end()});
    } else if (next < node.subgraphs.size()) {
      options.SetInt(field->name()->str(), node.subgraphs[next++]);
    }
  }
  return options;
}

// A null offset for a scalar field, and for one that is not set.
flatbuffers::Offset<void> WriteOutOfLine(const Field& field, const Options& options,
                                         flatbuffers::FlatBufferBuilder& builder) {
  const std::string name = field.name()->str();
  if (options.Find(name) == nullptr) return {};
  if (field.type()->base_type() == reflection::String) {
    return builder.CreateString(std::string(options.Text(name))).Union();
  }
  if (field.type()->base_type() != reflection::Vector) return {};
  return WithScalarType(field.type()->element(), [&]<typename T>(T) {
    std::vector<T> values;
    for (const float value : options.Floats(name)) values.push_back(static_cast<T>(value));
    for (const int64_t value : options.Ints(name)) values.push_back(static_cast<T>(value));
    return builder.CreateVector(values).Union();
  });
}

void WriteScalar(const Field& field, const Options& options,
                 flatbuffers::FlatBufferBuilder& builder) {
  const std::string name = field.name()->str();
  WithScalarType(field.type()->base_type(), [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      builder.AddElement<T>(field.offset(), options.Float(name), 0);
    } else {
      const int64_t fallback = field.default_integer();
      builder.AddElement<T>(field.offset(), static_cast<T>(options.Int(name, fallback)),
                            static_cast<T>(fallback));
    }
  });
}

}  // namespace

size_t ReadOptionTable(const file::Operator& op, Node& node) {
  const Layout* layout = LayoutOf(node);
  if (layout == nullptr) return 0;
  const auto tag = layout->second_union ? static_cast<uint8_t>(op.more_options_type())
                                        : static_cast<uint8_t>(op.options_type());
  const auto* table = static_cast<const flatbuffers::Table*>(
      layout->second_union ? op.more_options() : op.options());
  if (tag != layout->tag || table == nullptr) return 0;

  size_t bytes = 0;
  Options calls;
  for (const Field* field : layout->fields) {
    bytes += ReadField(*table, *field, NamesSubgraph(*field) ? calls : node.options);
    if (!NamesSubgraph(*field)) continue;
    const std::string name = field->name()->str();
    if (field->type()->base_type() != reflection::Vector) {
      node.subgraphs.push_back(static_cast<int>(calls.Int(name)));
    }
    for (const int64_t index : calls.Ints(name)) node.subgraphs.push_back(static_cast<int>(index));
  }
  return bytes;
}

StatusOr<OptionTable> WriteOptionTable(const Node& node, flatbuffers::FlatBufferBuilder& builder) {
  const Layout* layout = LayoutOf(node);
  for (const Options::Entry& entry : node.options.entries()) {
    const auto is_named = [&](const Field* field) { return field->name()->str() == entry.first; };
    if (layout == nullptr || std::ranges::none_of(layout->fields, is_named)) {
      return Invalid("{} has no option {}", node.op, Quoted(entry.first));
    }
  }
  if (layout == nullptr) return OptionTable{};
  // With a table, it would call subgraph 0.
  const auto calls = [](const Field* field) { return NamesSubgraph(*field); };
  if (node.subgraphs.empty() && std::ranges::any_of(layout->fields, calls)) return OptionTable{};

  const Options options = WithSubgraphs(node, *layout);
  std::vector<flatbuffers::Offset<void>> offsets;
  offsets.reserve(layout->fields.size());
  for (const Field* field : layout->fields) {
    offsets.push_back(WriteOutOfLine(*field, options, builder));
  }
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (size_t k = 0; k < offsets.size(); ++k) {
    const Field& field = *layout->fields[k];
    if (flatbuffers::IsScalar(field.type()->base_type())) {
      WriteScalar(field, options, builder);
    } else {
      builder.AddOffset(field.offset(), offsets[k]);
    }
  }
  return OptionTable{layout->second_union, layout->tag, builder.EndTable(start)};
}

}  // namespace tflserve
