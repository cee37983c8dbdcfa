#include "tests/unit/support/shared_run.h"

#include <algorithm>
#include <array>

#include "runtime/base/crew.h"
#include "runtime/exec/instance.h"

namespace tflserve::testing {

Outcome RunShared(const std::shared_ptr<const Program>& program, const std::vector<Array>& inputs,
                  int threads) {
  Instance instance(program);
  std::vector<InputShape> shapes;
  for (const Array& input : inputs) shapes.push_back({input.shape});
  RETURN_IF_ERROR(instance.Begin(0, shapes));
  for (int k = 0; k < std::ssize(inputs); ++k) {
    std::ranges::copy(inputs[k].data.span(), instance.input(k).begin());
  }
  Crew crew(threads);
  const Crew::Busy busy(&crew);
  Advance(std::array{&instance}, Clock::time_point::max(), &crew);
  RETURN_IF_ERROR(instance.status());
  std::vector<Array> outputs;
  for (int k = 0; k < std::ssize(program->signatures()[0].outputs); ++k) {
    const TensorView output = instance.output(k);
    outputs.push_back({output.type, output.shape, Bytes::Of(output.bytes), {}});
  }
  return outputs;
}

}  // namespace tflserve::testing
