#include "runtime/exec/storage.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/disjoint_sets.h"
#include "runtime/base/poison.h"
#include "runtime/memory/planner.h"

namespace tflserve {
namespace {

// Far above any memory, and low enough that sums of sizes cannot overflow.
constexpr int64_t kMostBytes = int64_t{1} << 50;

// Memory that one or more values share. It becomes a block, unless it is put inside another.
struct Buffer {
  enum class Kind : uint8_t { kConstant, kArena, kGrowing };

  Kind kind = Kind::kArena;
  int64_t size = 0;
  const std::byte* data = nullptr;
  int first = 0;
  int last = 0;  // Grows as values join. Nothing in it is needed after this instruction.
  int region = -1;
  int value = kAbsent;
  bool swapped = false;
  int parent = kAbsent;
  int64_t offset_in_parent = 0;
};

struct Place {
  int buffer = kAbsent;
  int64_t offset = 0;
};

class Assigner {
 public:
  Assigner(const Code& code, const Inference& facts)
      : code_(code),
        facts_(facts),
        places_(code.values.size()),
        handed_(code.values.size()),
        scratch_(code.instructions.size(), kAbsent) {
    storage_.instructions.resize(code.instructions.size());
  }

  StatusOr<Storage> Assign() && {
    for (const int input : code_.inputs) Allocate(input);
    for (const Instruction& instruction : code_.instructions) {
      ++now_;
      region_ = instruction.region;
      if (instruction.kind == Instruction::Kind::kCompute) {
        Compute(instruction);
      } else {
        HandOver(instruction);
      }
    }
    for (const int output : code_.outputs) PlaceOf(output);
    RETURN_IF_ERROR(LayOut());
    return std::move(storage_);
  }

 private:
  static bool IsMove(const Instruction& instruction) { return instruction.def->name == "MOVE"; }

  // Whether a run-time shape stays as it is while a handover sets those of its targets.
  bool KeepsShape(int value) const { return facts_.values[value].dynamic && !handed_[value]; }

  bool Grows(int value) const {
    return facts_.values[value].dynamic || !HasFixedWidth(code_.values[value].tensor.type);
  }

  int AddBuffer(Buffer::Kind kind, int64_t size, int value) {
    buffers_.push_back({.kind = kind,
                        .size = size,
                        .first = now_,
                        .last = now_,
                        .region = region_,
                        .value = value});
    return static_cast<int>(buffers_.size()) - 1;
  }

  void Join(int value, Place place) {
    places_[value] = place;
    int& last = buffers_[place.buffer].last;
    last = std::max({last, now_, code_.values[value].last_use});
  }

  void Allocate(int value) {
    const auto kind = Grows(value) ? Buffer::Kind::kGrowing : Buffer::Kind::kArena;
    Join(value, {AddBuffer(kind, Grows(value) ? 0 : facts_.values[value].size, value)});
  }

  // A known value gets its block when something first needs it at run time.
  Place PlaceOf(int value) {
    if (places_[value].buffer == kAbsent) {
      places_[value].buffer = AddBuffer(Buffer::Kind::kConstant, facts_.values[value].size, value);
      buffers_.back().data = facts_.values[value].data;
    }
    return Resolved(places_[value]);
  }

  Place Resolved(Place place) const {
    while (buffers_[place.buffer].parent != kAbsent) {
      const Buffer& inner = buffers_[place.buffer];
      place = {inner.parent, place.offset + inner.offset_in_parent};
    }
    return place;
  }

  // Whether input `k` is all of a buffer of this kind that nothing needs after this instruction,
  // and that no other input is in.
  bool Dies(const Instruction& instruction, size_t k, Buffer::Kind kind) {
    const int value = instruction.inputs[k];
    if (value == kAbsent || facts_.values[value].known) return false;
    const Place place = PlaceOf(value);
    const Buffer& buffer = buffers_[place.buffer];
    if (buffer.kind != kind || buffer.last != now_ || readers_[place.buffer] != 1) return false;
    return kind == Buffer::Kind::kGrowing ||
           (!facts_.values[value].dynamic && facts_.values[value].size == buffer.size);
  }

  void Compute(const Instruction& instruction) {
    const Inference::InstructionFacts& facts = facts_.instructions[now_];
    Storage::InstructionStorage& result = storage_.instructions[now_];
    result.runs = !facts.evaluated;
    if (facts.evaluated) return;
    if (instruction.def->view || facts.slice_source != kAbsent) {
      const Place source = PlaceOf(instruction.inputs[std::max(facts.slice_source, 0)]);
      for (const int output : instruction.outputs) {
        const Inference::ValueFacts& value = facts_.values[output];
        Join(output, {source.buffer, source.offset + (value.size > 0 ? value.slice_offset : 0)});
      }
      result.runs = facts.prepared == nullptr;
      for (const int input : instruction.inputs) {
        if (result.runs && input != kAbsent) PlaceOf(input);  // Preparing may read any of them.
      }
      return;
    }

    readers_.clear();
    for (const int input : instruction.inputs) {
      if (input != kAbsent) ++readers_[PlaceOf(input).buffer];
    }
    if (facts.prepared == nullptr ||
        std::ranges::any_of(instruction.outputs, [&](int output) { return Grows(output); })) {
      ComputeGrowing(instruction, result);
    } else {
      ComputeFixed(instruction, facts, result);
    }
  }

  void ComputeGrowing(const Instruction& instruction, Storage::InstructionStorage& result) {
    for (size_t k = 0; k < std::min<size_t>(instruction.inputs.size(), 64); ++k) {
      if (!instruction.outputs.empty() && Grows(instruction.outputs[0]) &&
          Dies(instruction, k, Buffer::Kind::kGrowing)) {
        result.may_take |= uint64_t{1} << k;
      }
    }
    if (result.may_take != 0 && IsMove(instruction) && KeepsShape(instruction.inputs[0])) {
      Join(instruction.outputs[0], PlaceOf(instruction.inputs[0]));
      storage_.same_shapes.emplace_back(instruction.outputs[0], instruction.inputs[0]);
      result.runs = false;
      return;
    }
    for (const int output : instruction.outputs) Allocate(output);
    scratch_[now_] = AddBuffer(Buffer::Kind::kGrowing, 0, kAbsent);
  }

  void ComputeFixed(const Instruction& instruction, const Inference::InstructionFacts& facts,
                    Storage::InstructionStorage& result) {
    const auto is_empty = [&](int output) { return facts_.values[output].size == 0; };
    result.runs = !std::ranges::all_of(instruction.outputs, is_empty);
    const bool in_place = result.runs && TryInPlace(instruction, facts.needs.in_place);
    for (size_t k = in_place ? 1 : 0; k < instruction.outputs.size(); ++k) {
      Allocate(instruction.outputs[k]);
    }
    if (in_place && IsMove(instruction)) result.runs = false;
    if (!in_place && facts.part_offsets != nullptr && TryParts(instruction, facts.part_offsets)) {
      result.runs = false;
    }
    if (result.runs && facts.needs.scratch_bytes > 0) {
      scratch_[now_] = AddBuffer(Buffer::Kind::kArena, facts.needs.scratch_bytes, kAbsent);
    }
  }

  bool TryInPlace(const Instruction& instruction, uint64_t offered) {
    const int output = instruction.outputs[0];
    for (size_t k = 0; k < instruction.inputs.size() && k < 64; ++k) {
      if ((offered >> k & 1) != 0 && Dies(instruction, k, Buffer::Kind::kArena) &&
          facts_.values[instruction.inputs[k]].size == facts_.values[output].size) {
        Join(output, PlaceOf(instruction.inputs[k]));
        return true;
      }
    }
    return false;
  }

  // Puts inputs where the output wants them. True if that leaves nothing to copy.
  bool TryParts(const Instruction& instruction, const int64_t* offsets) {
    const int whole = places_[instruction.outputs[0]].buffer;
    int64_t placed = 0;
    for (size_t k = 0; k < instruction.inputs.size(); ++k) {
      if (offsets[k] < 0 || !Dies(instruction, k, Buffer::Kind::kArena)) continue;
      Buffer& part = buffers_[PlaceOf(instruction.inputs[k]).buffer];
      // The whole then lives from when the part is made, which must not cost much.
      const bool cheap = now_ - part.first <= 8 || part.size * 8 >= buffers_[whole].size ||
                         buffers_[whole].size <= 4096;
      if (part.swapped || part.region != region_ || !cheap) continue;
      part.parent = whole;
      part.offset_in_parent = offsets[k];
      buffers_[whole].first = std::min(buffers_[whole].first, part.first);
      placed += part.size;
    }
    return placed == buffers_[whole].size;
  }

  // A target's first handover only names its memory. Later ones move pointers.
  void HandOver(const Instruction& instruction) {
    for (const int input : instruction.inputs) PlaceOf(input);
    std::map<int, int> source_of;
    for (size_t k = 0; k < instruction.outputs.size(); ++k) {
      const Place source = PlaceOf(instruction.inputs[k]);
      const int target = instruction.outputs[k];
      handed_[target] = true;
      if (places_[target].buffer == kAbsent) Join(target, source);
      if (instruction.kind == Instruction::Kind::kLeave) continue;
      Join(target, places_[target]);
      buffers_[source.buffer].swapped = true;
      if (places_[target].buffer != source.buffer) {
        source_of[places_[target].buffer] = source.buffer;
      }
    }
    PlanSwaps(std::move(source_of));
  }

  // Swaps that give each key the memory that its source has now. The moves form chains, which are
  // followed from the end that is nobody's source, and cycles.
  void PlanSwaps(std::map<int, int> source_of) {
    std::set<int> sources;
    for (const auto& [target, source] : source_of) sources.insert(source);
    std::vector<int> starts;
    for (const bool in_cycle : {false, true}) {
      for (const auto& [target, source] : source_of) {
        if (sources.contains(target) == in_cycle) starts.push_back(target);
      }
    }
    for (const int start : starts) {
      for (auto move = source_of.find(start); move != source_of.end();) {
        const auto [target, source] = *move;
        source_of.erase(move);
        if (source != start) storage_.instructions[now_].swaps.emplace_back(target, source);
        move = source_of.find(source);
      }
    }
  }

  // Buffers that trade memory keep it reserved for as long as any of them needs it.
  void ExtendSwapped() {
    DisjointSets sets(buffers_.size());
    for (const auto& instruction : storage_.instructions) {
      for (const auto& [a, b] : instruction.swaps) {
        sets.Unite(static_cast<int>(a), static_cast<int>(b));
      }
    }
    for (const bool gather : {true, false}) {
      for (int k = 0; k < std::ssize(buffers_); ++k) {
        if (buffers_[k].kind != Buffer::Kind::kArena) continue;
        Buffer& to = buffers_[gather ? sets.Find(k) : k];
        const Buffer& from = buffers_[gather ? k : sets.Find(k)];
        to.first = std::min(to.first, from.first);
        to.last = std::max(to.last, from.last);
      }
    }
  }

  // The buffers of one kind that are not inside another, with their lifetimes.
  std::pair<std::vector<int>, std::vector<Lifetime>> Collect(Buffer::Kind kind) const {
    std::pair<std::vector<int>, std::vector<Lifetime>> found;
    for (int k = 0; k < std::ssize(buffers_); ++k) {
      if (buffers_[k].kind != kind || buffers_[k].parent != kAbsent) continue;
      found.first.push_back(k);
      const int64_t size = buffers_[k].size;
      found.second.push_back(
          {size > 0 ? size + kRedZoneBytes : 0, buffers_[k].first, buffers_[k].last});
    }
    return found;
  }

  Status LayOut() {
    ExtendSwapped();
    std::vector<size_t> blocks(buffers_.size());
    ArenaLayout& layout = storage_.layout;
    const auto [growing, growing_lifetimes] = Collect(Buffer::Kind::kGrowing);
    const std::vector<int> slots = PlanSlots(growing_lifetimes);
    for (size_t k = 0; k < growing.size(); ++k) {
      blocks[growing[k]] = 1 + slots[k];
      layout.growing_count = std::max(layout.growing_count, 1 + slots[k]);
    }
    const auto add_fixed = [&](int buffer, const ArenaLayout::Fixed& fixed) {
      blocks[buffer] = 1 + layout.growing_count + layout.fixed.size();
      layout.fixed.push_back(fixed);
    };
    for (const int k : Collect(Buffer::Kind::kConstant).first) {
      add_fixed(k, {.constant = buffers_[k].data, .size = buffers_[k].size});
    }

    const auto [fixed, lifetimes] = Collect(Buffer::Kind::kArena);
    int64_t total = 0;
    for (const Lifetime& lifetime : lifetimes) total = SaturatingAdd(total, lifetime.size);
    if (total > kMostBytes) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "the call needs {} bytes of tensors, more than any memory; use smaller shapes",
                   total);
    }
    const Layout offsets = PlanOffsets(lifetimes);
    layout.size = offsets.size;
    storage_.peak_bytes = offsets.peak;
    for (size_t k = 0; k < fixed.size(); ++k) {
      const Buffer& buffer = buffers_[fixed[k]];
      add_fixed(fixed[k], {.offset = offsets.offsets[k], .size = buffer.size});
      storage_.pieces.push_back(
          {offsets.offsets[k], buffer.size, buffer.first, buffer.last, buffer.value});
    }
    NameBlocks(blocks);
    return OkStatus();
  }

  // Points each part at the outermost buffer that it is in, or resolving a long chain of joins
  // would take quadratic time. A whole is always newer than its parts.
  void ShortenNesting() {
    for (auto part = buffers_.rbegin(); part != buffers_.rend(); ++part) {
      if (part->parent == kAbsent) continue;
      const Place outermost = Resolved({part->parent, part->offset_in_parent});
      part->parent = outermost.buffer;
      part->offset_in_parent = outermost.offset;
    }
  }

  void NameBlocks(const std::vector<size_t>& blocks) {
    ShortenNesting();
    storage_.addresses.resize(places_.size());
    for (size_t value = 0; value < places_.size(); ++value) {
      if (places_[value].buffer == kAbsent) continue;
      const Place place = Resolved(places_[value]);
      storage_.addresses[value] = {blocks[place.buffer], static_cast<size_t>(place.offset)};
    }
    for (size_t k = 0; k < scratch_.size(); ++k) {
      if (scratch_[k] != kAbsent) storage_.instructions[k].scratch.block = blocks[scratch_[k]];
      for (auto& [a, b] : storage_.instructions[k].swaps) {
        a = blocks[a];
        b = blocks[b];
      }
    }
  }

  const Code& code_;
  const Inference& facts_;
  Storage storage_;
  std::vector<Buffer> buffers_;
  std::vector<Place> places_;
  std::vector<bool> handed_;
  std::vector<int> scratch_;               // The buffer of each instruction's scratch.
  absl::flat_hash_map<int, int> readers_;  // How many inputs of this instruction each buffer holds.
  int now_ = -1;
  int region_ = 0;
};

}  // namespace

StatusOr<Storage> AssignStorage(const Code& code, const Inference& facts) {
  return Assigner(code, facts).Assign();
}

}  // namespace tflserve
