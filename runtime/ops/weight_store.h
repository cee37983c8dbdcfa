#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "runtime/base/bytes.h"
#include "runtime/base/status.h"

namespace tflserve {

// Accounts for what operators derive from a model's constants while it loads, and lets nodes that
// read the same constant share one packed form.
class WeightStore {
 public:
  explicit WeightStore(int64_t limit) : limit_(limit) {}

  // Call before allocating `bytes` that will last as long as the Program.
  Status Reserve(int64_t bytes);
  int64_t bytes() const { return bytes_; }

  // The result of `make`, which runs once for each `source` and `form`. `form` names the type T and
  // everything else besides the bytes that the result depends on.
  template <typename T>
  StatusOr<std::shared_ptr<const T>> Derive(const Bytes& source, const std::string& form,
                                            absl::FunctionRef<StatusOr<T>()> make) {
    Derived& entry = derived_[{source.data(), form}];
    if (entry.result == nullptr) {
      ASSIGN_OR_RETURN(T made, make());
      entry = {source, std::make_shared<const T>(std::move(made))};
    }
    return std::static_pointer_cast<const T>(entry.result);
  }

 private:
  struct Derived {
    Bytes source;  // Held so that no other constant can get its address.
    std::shared_ptr<const void> result;
  };

  int64_t limit_;
  int64_t bytes_ = 0;
  std::map<std::pair<const std::byte*, std::string>, Derived> derived_;
};

}  // namespace tflserve
