#include "frontend/driver/outline.hpp"

#include <set>

#include "ir/each_size.hpp"
#include "ir/print.hpp"

namespace lazuli::frontend {
namespace {

// Only reports need these.
constexpr std::size_t kMostAxes = 4;
constexpr std::size_t kMostServed = 2048;

// Such as "3 to 63, 65".
std::string as_ranges(const std::vector<std::int64_t>& numbers) {
  constexpr std::size_t kMostRanges = 12;
  std::vector<std::string> ranges;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (last + 1 != numbers.end() && last[1] == *last + 1) ++last;
    ranges.push_back(first == last ? cat(*first) : cat(*first, " to ", *last));
    first = last + 1;
  }
  if (ranges.size() > kMostRanges)
    return cat(numbers.size(), " sizes from ", numbers.front(), " to ", numbers.back());
  return join(ranges, ", ");
}

}  // namespace

Outline::Outline(ir::SizeProgram sizes, ir::Graph graph, std::vector<ir::Step> steps)
    : Cached(sizes.bytes() + runtime::estimated_bytes(graph, steps)),
      sizes_(std::move(sizes)),
      graph_(std::move(graph)),
      steps_(std::move(steps)) {
  std::set<std::int64_t> named;
  for (ir::ValueId id = 0; id < graph_.size(); ++id) {
    const ir::Node& node = graph_[id];
    if (ir::has_varying_size(node)) varying_nodes_.push_back(id);
    for (std::size_t i = 0; node.op == ir::Op::Input && i < node.shape.size(); ++i) {
      if (node.shape[i].varies() && axes_.size() < kMostAxes &&
          named.insert(node.shape[i].word()).second)
        axes_.push_back({id, i});
    }
  }
  for (std::size_t i = 0; i < steps_.size(); ++i) varying_steps_[steps_[i].work.get()].push_back(i);
  std::erase_if(varying_steps_,
                [](const auto& work) { return !ir::has_varying_size(*work.first); });
}

std::optional<ir::SizeValues> Outline::serve(std::span<const std::int64_t> sizes,
                                             const ir::Target& target) const {
  std::optional<ir::SizeValues> values = sizes_.run(sizes, target);
  if (!values) return values;
  const std::scoped_lock lock(mutex_);
  for (auto& [input, number, served] : axes_) {
    const std::int64_t size = (*values)(graph_[input].shape[number]);
    const auto place = std::ranges::lower_bound(served, size);
    if (served.size() < kMostServed && (place == served.end() || *place != size))
      served.insert(place, size);
  }
  return values;
}

ir::Plan Outline::plan(const ir::SizeValues& values, const Assembler& assembler) const {
  ir::Graph graph = graph_;
  for (const ir::ValueId id : varying_nodes_) ir::put_numbers(graph[id], values);
  std::vector<ir::Step> steps = steps_;
  for (const auto& [work, numbers] : varying_steps_) {
    const ir::SharedWork fitted = ir::with_numbers(*work, values);
    for (const std::size_t i : numbers) steps[i].work = fitted;
  }
  return assembler.plan(std::move(graph), std::move(steps));
}

std::shared_ptr<const runtime::Executable> Outline::executable(ir::Plan plan,
                                                               const Assembler& assembler) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Assembler::Kernels> known = fixed_kernels_;
  lock.unlock();
  if (known) return assembler.executable(std::move(plan), *known);

  std::shared_ptr<const runtime::Executable> made = assembler.executable(std::move(plan));
  std::set<const ir::Work*> own;
  for (const ir::Step& step : steps_) own.insert(step.work.get());
  auto fixed = std::make_shared<Assembler::Kernels>();
  for (std::size_t i = 0; i < made->plan().steps.size(); ++i) {
    const ir::Step& step = made->plan().steps[i];
    if (own.contains(&step.running_work()))
      (*fixed)[&step.running_work()] = {step.choice.method, made->kernels()[i]};
  }
  lock.lock();
  fixed_kernels_ = std::move(fixed);
  return made;
}

std::string Outline::describe(std::span<const ir::Parameter> parameters) const {
  const ir::Printer printer(graph_, parameters);
  const std::scoped_lock lock(mutex_);
  const std::string axes = join(axes_, "; ", [&](const Axis& axis) {
    return cat(as_ranges(axis.served), " on axis ", axis.number, " of ", printer.name(axis.input));
  });
  return cat(axes.empty() ? "other offsets or inner sizes" : axes,
             "; and all others that meet its ", sizes_.conditions(), " conditions");
}

}  // namespace lazuli::frontend
