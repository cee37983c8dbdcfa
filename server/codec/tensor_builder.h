#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/status.h"
#include "server/codec/request.h"
#include "server/codec/types.h"
#include "server/codec/wire.h"

namespace tflserve::server {

// Gathers an input's values, however they were sent, and checks them against its type and shape.
// Values that arrive in one run and in the runtime's layout are not copied.
class TensorBuilder {
 public:
  // Checks the input's shape, and that the request has room for it.
  static StatusOr<TensorBuilder> For(Request& request, Input& input);

  // Whole elements, little-endian. Not for strings.
  Status AddRaw(ByteRun elements);
  // For integers and bools, and for the bits of 16-bit floats.
  Status AddSigned(int64_t value);
  Status AddUnsigned(uint64_t value);
  // For floats of any width.
  Status AddReal(double value);
  Status AddString(ByteRun text);
  // One occurrence of a protobuf list field.
  Status AddListed(Listing listing, const wire::Field& field);

  // Fills the rest with the last value, or with zeros if there is none.
  Status RepeatLast();
  // Sets the input's data, if all its values are there.
  Status Finish();

  DType type() const { return input_->type; }

 private:
  TensorBuilder(Request& request, Input& input);

  int64_t size() const { return borrowed_.size() + std::ssize(bytes_); }
  int64_t count() const;
  Status WrongCount(std::string_view found) const;
  Status Append(const void* element);
  void Own();
  std::string PackedStrings() const;

  Request* request_;
  Input* input_;
  int64_t wanted_;     // Elements.
  int width_;          // Of an element; 0 for strings.
  ByteRun borrowed_;   // The values, as long as they are one run. Otherwise:
  std::string bytes_;  // the values, or the strings' contents.
  std::vector<uint32_t> string_ends_;
};

// The whole of an input from the Open Inference Protocol's raw form.
Status SetRawContents(Request& request, Input& input, ByteRun raw);
// The reverse.
void AppendRawContents(const TensorView& tensor, std::string& out);

}  // namespace tflserve::server
