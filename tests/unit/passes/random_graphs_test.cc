// Random graphs with nested loops, branches, aliases and empty tensors.
#include <random>

#include "runtime/exec/plan.h"
#include "runtime/format/reader.h"
#include "runtime/tools/optimize.h"
#include "tests/unit/passes/pass_test.h"
#include "tests/unit/passes/reference.h"

namespace tflserve::testing {
namespace {

using enum DType;

constexpr int kGraphs = 150;
constexpr int kWidth = 3;
constexpr int kMostTrips = 3;
constexpr int kMostDepth = 3;

// What a tensor is. Matrices have kWidth columns, and those of one kind have equally many rows.
enum Kind : int {
  kCount,  // An int32 scalar from 0 to kMostTrips.
  kRow,
  kBatch,
  kArray,  // It has kMostTrips rows.
  kEmpty,
  kFirstOther,
};

struct Item {
  int tensor;
  int kind;
};

// The inputs are a batch, a row, an array and a count.
class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_(seed) {
    Scope scope{g_, 0};
    scope.items = {{g_.Input(kFloat32, {-1, kWidth}), kBatch},
                   {g_.Input(kFloat32, {1, kWidth}), kRow},
                   {g_.Input(kFloat32, {kMostTrips, kWidth}), kArray},
                   {g_.Input(kInt32, {}), kCount}};
    Grow(scope, 4 + Below(10));
    g_.Output(scope.items.back().tensor);
    for (int k = Below(4); k >= 0; --k) g_.Output(Any(scope).tensor);
  }

  GraphBuilder& builder() { return g_; }

 private:
  struct Scope {
    SubgraphBuilder b;
    int depth;
    std::vector<Item> items{};
  };

  int Below(int bound) { return static_cast<int>(random_() % bound); }
  static DType TypeOf(int kind) { return kind == kCount ? kInt32 : kFloat32; }

  // Recent tensors are likelier, which makes chains.
  template <typename Accept>
  std::optional<Item> Find(const Scope& s, const Accept& accept) {
    std::vector<Item> found;
    std::ranges::copy_if(s.items, std::back_inserter(found), accept, &Item::kind);
    if (found.empty()) return std::nullopt;
    const int size = static_cast<int>(found.size());
    return found[std::max(Below(size), Below(size))];
  }
  Item Any(Scope& s) {
    return *Find(s, [](int) { return true; });
  }
  Item Matrix(Scope& s) {
    const auto found = Find(s, [](int kind) { return kind != kCount; });
    return found ? *found : OfKind(s, kRow);
  }
  // The kind is one that constants can have, or else one that is in scope.
  Item OfKind(Scope& s, int kind) {
    const auto found = Find(s, [&](int other) { return other == kind; });
    const bool can_be_constant = kind < kFirstOther && kind != kBatch;
    if (found && (!can_be_constant || Below(4) != 0)) return *found;
    if (kind == kCount) return {Int(s.b, Below(kMostTrips + 1)), kind};
    const int rows = kind == kRow ? 1 : kind == kArray ? kMostTrips : 0;
    return {Weights(s.b, {rows, kWidth}, Below(3)), kind};
  }

  void Grow(Scope& s, int count) {
    for (int k = 0; k < count; ++k) {
      // The builder has room for 256 subgraphs.
      const int choice = Below(s.depth < kMostDepth && g_.graph().subgraphs.size() < 40 ? 10 : 7);
      if (choice < 4) s.items.push_back(Arithmetic(s));
      if (choice >= 4 && choice < 7) s.items.push_back(Layout(s));
      if (choice == 7) Call(s);
      if (choice > 7) Loop(s);
    }
  }

  // TANH keeps the numbers small, so that one tolerance suits all graphs.
  Item Arithmetic(Scope& s) {
    const Item x = Matrix(s);
    const auto bounded = [&](int t) { return s.b.Op("TANH", {t}); };
    switch (Below(6)) {
      case 0:
        return {s.b.Op(Below(2) == 0 ? "NEG" : "RELU", {x.tensor}), x.kind};
      case 1:
        return {s.b.Op("MUL", {x.tensor, Real(s.b, Below(3) * 0.5)}), x.kind};
      case 2: {
        const int product = Dense(s, x.tensor);
        return {bounded(s.b.Op("ADD", {product, OfKind(s, kRow).tensor})), x.kind};
      }
      case 3:
        return {bounded(s.b.Op("SUM", {x.tensor, Int(s.b, 0)}, {{"keep_dims", 1}})), kRow};
      default:
        std::vector<int> operands = {x.tensor, OfKind(s, Below(2) == 0 ? kRow : x.kind).tensor};
        if (Below(2) == 0) std::swap(operands[0], operands[1]);
        constexpr const char* kOps[] = {"ADD", "SUB", "MUL", "MAXIMUM"};
        const int choice = Below(4);
        const int result = s.b.Op(kOps[choice], operands);
        return {choice < 2 ? bounded(result) : result, x.kind};
    }
  }

  int Dense(Scope& s, int x) {
    return s.b.Op("FULLY_CONNECTED", {x, Weights(s.b, {kWidth, kWidth}, Below(3)), kAbsent});
  }

  Item Layout(Scope& s) {
    const Item x = Matrix(s);
    SubgraphBuilder& b = s.b;
    switch (Below(6)) {
      case 0:
        return {b.Op("RESHAPE", {b.Op("RESHAPE", {x.tensor, Ints(b, {-1})}), ShapeOf(b, x.tensor)}),
                x.kind};
      case 1: {
        const int flipped = b.Op("TRANSPOSE", {x.tensor, Ints(b, {1, 0})});
        const int middle = Below(2) == 0 ? flipped : b.Op("NEG", {flipped});
        return {b.Op("TRANSPOSE", {middle, Ints(b, {1, 0})}), x.kind};
      }
      case 2:
        return {
            b.Op("STRIDED_SLICE", {x.tensor, Ints(b, {1.0 * Below(2)}), Ints(b, {0}), Ints(b, {1})},
                 {{"end_mask", 1}}),
            kinds_++};
      case 3:
        return {b.Op("CONCATENATION", {x.tensor, OfKind(s, kEmpty).tensor}), x.kind};
      default:
        std::vector<int> parts = {x.tensor, OfKind(s, Below(2) == 0 ? kRow : kArray).tensor};
        if (Below(3) == 0) std::swap(parts[0], parts[1]);
        return {b.Op("CONCATENATION", parts), kinds_++};
    }
  }

  Scope Enter(const Scope& caller, const std::vector<Item>& arguments) {
    Scope s{g_.AddSubgraph(), caller.depth + 1};
    for (const Item& item : arguments) s.items.push_back({s.b.Input(TypeOf(item.kind)), item.kind});
    return s;
  }

  std::vector<Item> Several(Scope& s) {
    std::vector<Item> items(1 + Below(4));
    for (Item& item : items) item = Any(s);
    return items;
  }

  static std::vector<int> TensorsOf(const std::vector<Item>& items) {
    std::vector<int> tensors;
    for (const Item& item : items) tensors.push_back(item.tensor);
    return tensors;
  }

  // An IF, or a composite that is called twice.
  void Call(Scope& s) {
    const std::vector<Item> arguments = Several(s);
    Scope first = Enter(s, arguments);
    Scope second = Enter(s, arguments);
    Grow(first, Below(4));
    Grow(second, Below(4));
    std::vector<Item> results(1 + Below(3));
    std::vector<Typed> types;
    for (Item& result : results) {
      const bool same_kind = Below(2) == 0;
      result.kind = same_kind ? arguments[Below(arguments.size())].kind : kinds_++;
      types.emplace_back(TypeOf(result.kind));
      for (Scope* branch : {&first, &second}) {
        branch->b.Output((same_kind ? OfKind(*branch, result.kind) : Matrix(*branch)).tensor);
      }
    }
    std::vector<int> outputs;
    if (Below(4) != 0) {
      const int left = Below(2) == 0 ? OfKind(s, kCount).tensor : SizeOf(s.b, Matrix(s).tensor, 0);
      outputs = s.b.If(Less(s.b, left, OfKind(s, kCount).tensor), TensorsOf(arguments), first.b,
                       second.b);
    } else {
      for (int call = 0; call < 2; ++call) {
        outputs = s.b.Op("STABLEHLO_COMPOSITE", TensorsOf(arguments), {}, types);
        s.b.last_node().subgraphs = {first.b.index()};
        s.items.push_back({outputs[0], results[0].kind});
      }
    }
    for (size_t k = 0; k < results.size(); ++k) s.items.push_back({outputs[k], results[k].kind});
  }

  // The first variables are two equal counters, their limit, an array to read and one to write.
  void Loop(Scope& s) {
    constexpr size_t kFixedSlots = 5;
    const Item zero = {Int(s.b, 0), kCount};
    const Item limit = Below(2) == 0 ? Item{Int(s.b, kMostTrips), kCount} : OfKind(s, kCount);
    std::vector<Item> state = {zero, zero, limit, OfKind(s, kArray), OfKind(s, kArray)};
    const int first_changing = kinds_;
    for (Item item : Several(s)) {
      if (item.kind != kCount && Below(3) == 0) item.kind = kinds_++;
      state.push_back(item);
    }

    Scope condition = Enter(s, state);
    const auto below_limit = [&](int slot) {
      return Less(condition.b, condition.items[slot].tensor, condition.items[2].tensor);
    };
    condition.b.Output(condition.b.Op("LOGICAL_AND", {below_limit(0), below_limit(1)}));

    Scope body = Enter(s, state);
    SubgraphBuilder& b = body.b;
    const std::vector<int> current = TensorsOf(body.items);
    const int row =
        b.Op("RESHAPE", {b.Op("GATHER", {current[3], current[1]}), Ints(b, {1, kWidth})});
    body.items.push_back({b.Op("TANH", {Dense(body, row)}), kRow});
    Grow(body, Below(6));
    for (const int slot : {0, 1}) b.Output(b.Op("ADD", {current[slot], Int(b, 1)}));
    for (const int slot : {2, 3}) b.Output(current[slot]);
    b.Output(WriteRow(b, current[4], current[0], OfKind(body, kRow).tensor));
    for (const Item& item : std::span(state).subspan(kFixedSlots)) {
      b.Output((item.kind >= first_changing ? Matrix(body) : OfKind(body, item.kind)).tensor);
    }

    const std::vector<int> results = s.b.While(TensorsOf(state), condition.b, b);
    for (size_t k = 0; k < results.size(); ++k) {
      s.items.push_back({results[k], state[k].kind >= first_changing ? kinds_++ : state[k].kind});
    }
  }

  std::mt19937 random_;
  GraphBuilder g_;
  int kinds_ = kFirstOther;
};

std::vector<Array> Expected(const Graph& graph, const std::vector<Array>& inputs) {
  std::vector<Plain> plain;
  for (const Array& input : inputs) plain.push_back({input.shape, input.Numbers()});
  const Subgraph& main = graph.subgraphs[0];
  std::vector<Array> outputs;
  for (const Plain& output : Interpret(graph, 0, plain)) {
    outputs.push_back(
        Numbers(main.tensors[main.outputs[outputs.size()]].type, output.shape, output.values));
  }
  return outputs;
}

void ExpectNoOverlap(const Program& program, const std::vector<Array>& inputs) {
  std::vector<Shape> shapes;
  for (const Array& input : inputs) shapes.push_back(input.shape);
  bool made = false;
  const std::shared_ptr<const Plan> plan = program.PlanFor(0, shapes, made).value();
  for (const ArenaPiece& a : plan->pieces) {
    ASSERT_LE(a.offset + a.size, plan->layout.size);
    for (const ArenaPiece* b = plan->pieces.data(); b != &a; ++b) {
      const bool same_time = a.first <= b->last && b->first <= a.last;
      const bool same_bytes =
          std::max(a.offset, b->offset) < std::min(a.offset + a.size, b->offset + b->size);
      ASSERT_FALSE(same_time && same_bytes) << "values " << a.value << " and " << b->value;
    }
  }
}

// The graph as it was built, as it is served, and as it is exported.
StatusOr<std::vector<std::shared_ptr<const Program>>> ThreeWays(const GraphBuilder& g) {
  ASSIGN_OR_RETURN(const Graph built, g.Parse());
  Graph rewritten = built;
  RETURN_IF_ERROR(RunPasses(rewritten, {.validate = true}));
  ASSIGN_OR_RETURN(const Optimized optimized, Optimize(built, false));
  ASSIGN_OR_RETURN(const Graph exported, ParseModel(std::as_bytes(std::span(optimized.file))));
  std::vector<std::shared_ptr<const Program>> programs;
  for (const Graph& graph : {built, rewritten, exported}) {
    ASSIGN_OR_RETURN(programs.emplace_back(), LoadProgram(graph, {.rewrite = false}));
  }
  return programs;
}

std::vector<Array> InputsWith(int64_t batch, double count) {
  return {Random(kFloat32, {batch, kWidth}, 10), Random(kFloat32, {1, kWidth}, 11),
          Random(kFloat32, {kMostTrips, kWidth}, 12), I32({}, {count})};
}

const std::vector<Array> kCalls[] = {InputsWith(2, 3), InputsWith(0, 2), InputsWith(1, 0)};

TEST(RandomGraphs, GiveTheSameAnswersWithAndWithoutThePasses) {
  for (uint32_t seed = 0; seed < kGraphs && !HasFailure(); ++seed) {
    RandomGraph random(seed);
    const auto programs = ThreeWays(random.builder());
    ASSERT_EQ(programs.status(), OkStatus()) << "seed " << seed;
    for (const std::vector<Array>& inputs : kCalls) {
      const std::vector<Array> expected = Expected(random.builder().graph(), inputs);
      for (size_t way = 0; way < programs->size(); ++way) {
        SCOPED_TRACE(fmt::format("seed {}, batch {}, way {}", seed, inputs[0].shape[0], way));
        ASSERT_THAT(RunProgram((*programs)[way], inputs), YieldsAll(expected, 1e-3));
        ExpectNoOverlap(*(*programs)[way], inputs);
      }
    }
  }
}

// Makes a few nodes read some other tensor of the same type, whatever its shape. Counters and their
// tests are left alone, so that loops still end.
void Miswire(Graph& graph, uint32_t seed) {
  std::mt19937 random(seed);
  for (int k = 0; k < 3; ++k) {
    Subgraph& subgraph = graph.subgraphs[random() % graph.subgraphs.size()];
    if (subgraph.nodes.empty()) continue;
    Node& node = subgraph.nodes[random() % subgraph.nodes.size()];
    int& input = node.inputs[random() % node.inputs.size()];
    const int other = static_cast<int>(random() % node.outputs[0]);
    if (input == kAbsent || subgraph.tensors[input].type != subgraph.tensors[other].type) continue;
    if (subgraph.tensors[input].type == kFloat32 ||
        (node.op != "WHILE" && node.op != "ADD" && node.op != "LESS")) {
      input = other;
    }
  }
}

TEST(RandomGraphs, KeepWhateverAnswersTheyHaveOnceMiswired) {
  for (uint32_t seed = 0; seed < kGraphs && !HasFailure(); ++seed) {
    RandomGraph random(seed);
    Miswire(random.builder().graph(), seed);
    const auto plain = random.builder().Load(false);
    if (!plain.ok()) continue;
    const auto programs = ThreeWays(random.builder());
    ASSERT_EQ(programs.status(), OkStatus()) << "seed " << seed;
    for (const std::vector<Array>& inputs : kCalls) {
      const Outcome expected = RunProgram(*plain, inputs);
      for (const auto& program : std::span(*programs).subspan(1)) {
        const Outcome outcome = RunProgram(program, inputs);
        if (!expected.ok()) continue;
        ASSERT_THAT(outcome, YieldsAll(*expected, 1e-3)) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace tflserve::testing
