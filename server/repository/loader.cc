#include "server/repository/loader.h"

#include <utility>
#include <vector>

#include "runtime/load.h"
#include "server/repository/warm_up.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

StatusOr<std::shared_ptr<const Program>> LoadWithinBudget(const std::string& path, Memory& memory) {
  // For a moment the weights exist both as the file has them and packed.
  Lease loading;
  RETURN_IF_ERROR(memory.Take(2 * FileStamp::Of(path).size, loading));
  const int64_t room = memory.total().limit() - memory.total().used() + loading.bytes() / 2;
  return LoadProgram(path, {.max_weight_bytes = std::min(room, LoadOptions().max_weight_bytes)});
}

// Where the model fixes every shape, its plan and its first arena can be made ahead of any call.
void PlanAhead(ModelVersion& version) {
  const int signature = version.program->default_signature();
  std::vector<InputShape> shapes;
  for (const TensorSpec& input : version.program->signatures()[signature].inputs) {
    if (!input.ranked || !input.shape.IsFullyKnown() || !HasFixedWidth(input.type)) return;
    shapes.push_back({input.shape});
  }
  version.pool.Prime(signature, shapes);
}

Status WarmUpFrom(const std::string& path, const std::shared_ptr<ModelVersion>& version) {
  Lease reading;
  RETURN_IF_ERROR(version->memory.Take(FileStamp::Of(path).size, reading));
  ASSIGN_OR_RETURN(const std::string records, ReadFile(path));
  return WarmUp(version, records);
}

}  // namespace

StatusOr<std::shared_ptr<ModelVersion>> LoadVersion(const std::string& model, int64_t number,
                                                    const VersionFile& file,
                                                    const ModelLimits& limits, Memory& memory) {
  RETURN_IF_ERROR(file.problem);
  ASSIGN_OR_RETURN(auto program, LoadWithinBudget(file.path, memory));
  auto version = std::make_shared<ModelVersion>(model, number, std::move(program), limits, memory);
  RETURN_IF_ERROR(memory.Take(version->program->weight_bytes(), version->weights));
  PlanAhead(*version);
  if (FileStamp::Of(file.warm_up_path).exists()) {
    RETURN_IF_ERROR(Within("the warm-up file", WarmUpFrom(file.warm_up_path, version)));
  }
  return version;
}

}  // namespace tflserve::server
