#include "frontend/driver/reuse.hpp"

#include "ir/each_size.hpp"
#include "ir/verify.hpp"
#include "runtime/counters.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Executable;

constexpr std::size_t kMaxFamilies = 512;
constexpr std::size_t kMaxFamilyBytes = std::size_t{32} << 20;

runtime::Cache<Family>& families() {
  static runtime::Immortal<runtime::Cache<Family>> cache(kMaxFamilies, kMaxFamilyBytes);
  return cache.value;
}

void verify(const ir::Graph& graph) {
  if (const auto fault = ir::check_graph(graph)) internal_error(*fault);
}

// An outline, with the numbers for one member.
struct Fitting {
  std::shared_ptr<const Outline> outline;
  ir::SizeValues values;
};

// One member's dealings with its family.
class Request {
 public:
  Request(Member member, Device device, const PlanSettings& settings)
      : member_(std::move(member)),
        device_(device),
        settings_(settings),
        assembler_(device, settings) {
    append_plan_key(member_.structure, device, settings);
    family_ = families().find(member_.structure);
    if (family_) sizes_ = family_->sizes_in(member_.numbers);
  }

  [[nodiscard]] const Assembler& assembler() const { return assembler_; }

  // Most graphs only ever have one size, and the passes are quickest on plain numbers.
  [[nodiscard]] bool has_one_size() const { return !family_ || (sizes_ && sizes_->empty()); }
  void found_family() {
    if (!family_)
      families().insert(member_.structure, std::make_shared<Family>(std::move(member_.numbers)));
  }

  [[nodiscard]] std::optional<Fitting> find_outline() const {
    if (!sizes_) return std::nullopt;
    for (const std::shared_ptr<const Outline>& outline : family_->outlines()) {
      if (auto values = outline->serve(*sizes_, assembler_.target()))
        return Fitting{outline, std::move(*values)};
    }
    return std::nullopt;
  }

  // Runs the passes on the graph, with the family's sizes in it.
  [[nodiscard]] Fitting add_outline(ir::Graph graph, Observer* observer) const {
    verify(graph);
    auto family = std::make_shared<Family>(sizes_ ? *family_ : family_->widened(member_.numbers));
    const Numbers sizes = family->sizes_in(member_.numbers).value();
    std::optional<ir::SizeRecorder> recorder(std::in_place, sizes);
    const auto tell = [&](const passes::Pass& pass, const ir::Graph& result) {
      if (observer == nullptr) return;
      ir::Graph plain = result;
      for (ir::Node& node : plain.nodes) ir::put_numbers(node, recorder->values());
      observer->after_pass(pass, plain);
    };
    ir::Graph fused = optimise(family->with_sizes(std::move(graph)), device_, settings_, tell);
    const runtime::TimedEvent event(runtime::counters.plans, runtime::kPassEvent, "lower");
    std::vector<ir::Step> steps = assembler_.lower(fused);
    ir::SizeProgram program = recorder->finish();
    recorder.reset();

    const auto outline =
        std::make_shared<Outline>(std::move(program), std::move(fused), std::move(steps));
    std::optional<ir::SizeValues> values = outline->serve(sizes, assembler_.target());
    if (!values) internal_error("a plan does not serve the sizes that it was made for");
    family->add(outline);
    families().replace(member_.structure, std::move(family));
    return {outline, std::move(*values)};
  }

 private:
  Member member_;
  Device device_;
  PlanSettings settings_;
  Assembler assembler_;
  std::shared_ptr<const Family> family_;
  std::optional<Numbers> sizes_;  // If they vary as the family's have before.
};

}  // namespace

std::shared_ptr<const Executable> build_executable(ir::Graph graph, Device device,
                                                   const PlanSettings& settings,
                                                   std::span<const ir::Parameter> parameters) {
  // The interpreter has no passes or kernels to show, and works out every imported model's shapes.
  if (device == Device::reference()) return compile_graph(std::move(graph), device, settings);
  Member member(graph);
  return build_executable(
      std::move(member), [&] { return std::move(graph); }, device, settings, parameters);
}

std::shared_ptr<const Executable> build_executable(Member member,
                                                   const std::function<ir::Graph()>& make_graph,
                                                   Device device, const PlanSettings& settings,
                                                   std::span<const ir::Parameter> parameters) {
  if (device == Device::reference()) return compile_graph(make_graph(), device, settings);
  const runtime::DefaultFloatMode mode;
  const runtime::Clock::time_point start = runtime::Clock::now();
  Request request(std::move(member), device, settings);
  const Assembler& assembler = request.assembler();
  if (const std::optional<Fitting> known = request.find_outline()) {
    ir::Plan plan = known->outline->plan(known->values, assembler);
    if (!plan.bands.empty()) verify(plan);  // The outline's first plan may have had none.
    runtime::counters.plan_hits.add();
    runtime::counters.plans.add_time(start);
    runtime::Recording::add(runtime::kPassEvent, "fit", runtime::since(start));
    return known->outline->executable(std::move(plan), assembler);
  }

  ir::Graph graph = make_graph();
  const std::unique_ptr<Observer> observer = observer_for(graph, parameters, device);
  if (request.has_one_size()) {
    auto executable = compile_graph(std::move(graph), device, settings, observer.get());
    request.found_family();
    return executable;
  }
  const Fitting added = request.add_outline(std::move(graph), observer.get());
  ir::Plan plan = added.outline->plan(added.values, assembler);
  verify(plan.graph);
  verify(plan);
  auto executable = added.outline->executable(std::move(plan), assembler);
  if (observer) observer->after_build(executable);
  return executable;
}

std::string served_sizes(const ir::Graph& graph, Device device, const PlanSettings& settings,
                         std::span<const ir::Parameter> parameters) {
  if (device == Device::reference()) return "these sizes";
  const runtime::DefaultFloatMode mode;
  Request request(Member(graph), device, settings);
  if (request.has_one_size()) {
    request.found_family();
    return "these sizes, since the graph has not been seen at others";
  }
  const std::optional<Fitting> known = request.find_outline();
  return (known ? *known : request.add_outline(graph, nullptr)).outline->describe(parameters);
}

void clear_families() { families().clear(); }

}  // namespace lazuli::frontend
