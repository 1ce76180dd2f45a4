// The `Resizer` of frontend/api/bridge.hpp.
#include "frontend/api/bridge.hpp"
#include "frontend/driver/reuse.hpp"
#include "frontend/graph/lesson.hpp"
#include "frontend/lazy/evaluate.hpp"

namespace lazuli::detail {

using namespace frontend;

// By the structure of the sketch.
class Resizer::Lessons : public runtime::Cache<Lesson> {
 public:
  Lessons() : Cache(kMaxLessons, SIZE_MAX) {}

 private:
  static constexpr std::size_t kMaxLessons = 8;
};

namespace {

class ResizedGraph {
 public:
  ResizedGraph(std::shared_ptr<const Lesson> lesson, Lesson::Whole whole)
      : lesson_(std::move(lesson)), whole_(std::move(whole)) {}

  std::vector<NDArray> call(const std::vector<NDArray>& inputs) const {
    const Operation operation("Graph", SourceLocation::unknown());
    const std::vector<NodePtr> nodes = nodes_of(inputs);
    evaluate(nodes);
    const Device device = nodes[0]->device;
    const PlanSettings settings = PlanSettings::current();
    ir::Dims key;
    append_plan_key(key, device, settings);
    const ir::Module& module = lesson_->state().module;
    const auto executable = plans_.find_or_make(key, [&] {
      return build_executable(
          Member(lesson_->member().structure, whole_.numbers),
          [&] { return renumbered(module.graph, whole_.numbers); }, device, settings,
          module.parameters);
    });
    return run_to_arrays(*executable, GraphState::bindings(whole_.constants, nodes), {}, device);
  }

 private:
  std::shared_ptr<const Lesson> lesson_;
  Lesson::Whole whole_;
  mutable runtime::Cache<runtime::Executable> plans_{2, SIZE_MAX};
};

}  // namespace

Resizer::Resizer() : lessons_(std::make_shared<Lessons>()) {}

void Resizer::learn(const Graph& sketch, const Graph& whole) const {
  const GraphState& small = *GraphState::of(sketch);
  const Member member(small.module.graph);
  const std::shared_ptr<const Lesson> before = lessons_->find(member.structure);
  std::optional<Lesson> next =
      before ? before->after(member, small.constants, GraphState::of(whole)) : std::nullopt;
  if (!next) next.emplace(member, small.constants, GraphState::of(whole));
  lessons_->replace(member.structure, std::make_shared<Lesson>(std::move(*next)));
}

std::optional<Resizer::Resized> Resizer::resize(const Graph& sketch, Device device) const {
  constexpr std::size_t kBytesPerNode = 512;  // Of a plan.
  const GraphState& small = *GraphState::of(sketch);
  const Member member(small.module.graph);
  const std::shared_ptr<const Lesson> lesson = lessons_->find(member.structure);
  std::optional<Lesson::Whole> whole =
      lesson ? lesson->apply(member, small.constants) : std::nullopt;
  if (!whole) return std::nullopt;
  std::size_t bytes = kBytesPerNode * lesson->state().module.graph.nodes.size();
  for (const auto& constant : small.constants) {
    if (constant && !constant->is_weight()) bytes += constant->bytes();
  }
  GraphState::move_to(whole->constants, lesson->state().module.graph, device);
  const auto graph = std::make_shared<ResizedGraph>(lesson, std::move(*whole));
  return Resized{[graph](const std::vector<NDArray>& inputs) { return graph->call(inputs); },
                 bytes};
}

}  // namespace lazuli::detail
