// Tensors as JSON values, for both protocols.
#pragma once

#include <rapidjson/document.h>

#include <cstdint>
#include <string_view>

#include "server/codec/json_writer.h"
#include "server/codec/tensor_builder.h"

namespace tflserve::server {

inline constexpr int kMaxJsonDepth = 32;

using Json = rapidjson::Value;

// NaN, Infinity and -Infinity are numbers. A number with a point or an exponent is never an
// integer.
Status ParseJson(std::string_view text, rapidjson::Document& document);

inline std::string_view TextOf(const Json& string) {
  return {string.GetString(), string.GetStringLength()};
}
// Null if `object` has no such member, or is not an object.
const Json* Member(const Json& object, const char* name);

// {"b64": "..."}, which stands for a string.
bool IsBase64(const Json& value);

// The lengths of the first list at each level.
Shape NestingOf(const Json& value);
// Adds the elements of lists that must be nested exactly as `shape` says.
Status AddNested(const Json& value, const Shape& shape, TensorBuilder& builder);

// Whether WriteNested can write it in its own shape.
Status CheckWritable(const Output& output);
// About the most that it takes as JSON. With `named_rows`, its name stands beside each row.
int64_t MostJsonBytes(const Output& output, bool named_rows);
// The elements from `first` on, nested as `shape` says. A string goes in base64 if that is asked
// for, or if it is not UTF-8.
void WriteNested(const TensorView& tensor, int64_t first, const Shape& shape, bool base64,
                 JsonWriter& out);

}  // namespace tflserve::server
