#include "frontend/transforms/record_control.hpp"

#include <algorithm>

#include "frontend/lazy/deferral.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/pressure.hpp"
#include "frontend/transforms/closure.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;
using Runs = Closure::Runs;

// While it lives, what this thread records belongs to a body, which may never run.
struct BodyTracing {
  [[nodiscard]] NodePtr stand_in(DType dtype, const Shape& shape, Device device) const {
    NodePtr node = record_parameter(Op::Input, dtype, shape, device, 0);
    node->trace = start;  // No trace of `compile` takes it for its own argument.
    return node;
  }

  runtime::Attempt attempt;
  Tracing tracing{Tracing::Kind::Body};
  DeferredIndexChecks deferred;
  std::uint64_t start = Tracing::body();
};

// A product of a slice and weights does not depend on the state, so all steps can share one.
class SharedProducts {
 public:
  SharedProducts(const std::vector<NodePtr>& slices, const std::vector<NodePtr>& results,
                 std::uint64_t start, std::int64_t length)
      : slices_(slices) {
    std::size_t row_bytes = 0;
    for (const NodePtr& slice : slices) {
      sources_[slice] = Source::Slices;
      row_bytes += slice->bytes();
    }
    for (const NodePtr& node : recorded_since(start, results)) {
      if (sources_.contains(node)) continue;
      Source& source = sources_[node] = node->op == Op::Input ? Source::Step : Source::Outside;
      for (const NodePtr& input : node->inputs) source = std::max(source, source_of(input));
      if (node->marker || can_throw(node->op) || has_results(node->op)) source = Source::Step;
      if (source != Source::Slices) continue;
      steps_.push_back(node);
      const auto is_weight = [&](const NodePtr& x) {
        return source_of(x) == Source::Outside && ir::element_count(x->shape) >= kFewestWeights;
      };
      if (node->op == Op::Matmul &&
          node->bytes() <= std::min(kMostGrowth * row_bytes, room_under_limits() / 8 / length) &&
          std::ranges::any_of(node->inputs, is_weight))
        products_.push_back(node);
    }
  }

  // Makes each a slice of its own.
  void move_out(const Arrays& wholes, Closure& closure) const {
    if (products_.empty()) return;
    const auto on_rows = [&](const Arrays& rows) {
      Substitution values;
      for (std::size_t i = 0; i < rows.size(); ++i)
        values.set(slices_[i], Internals::node(rows[i]));
      for (const NodePtr& step : steps_) values.set(step, values.replay(*step));
      return arrays_of(values(NodeList(products_.begin(), products_.end())));
    };
    const Arrays all = detail::map_batch(on_rows, wholes, {wholes.size()},
                                         {{0}, true, 0, Operation::site().where});
    for (std::size_t i = 0; i < all.size(); ++i)
      closure.add_slice(products_[i], Internals::node(all[i]));
  }

 private:
  enum class Source : std::uint8_t { Outside, Slices, Step };

  // Fewer stay in registers, or in the first cache.
  static constexpr std::int64_t kFewestWeights = 1024;
  // The products of all steps are in memory at once.
  static constexpr std::size_t kMostGrowth = 8;

  [[nodiscard]] Source source_of(const NodePtr& node) const {
    const auto found = sources_.find(node);
    return found != sources_.end() ? found->second : Source::Outside;
  }

  const std::vector<NodePtr>& slices_;
  std::unordered_map<NodePtr, Source> sources_;
  std::vector<NodePtr> steps_;  // All that depends on slices alone, in order.
  std::vector<NodePtr> products_;
};

struct TracedBranch {
  explicit TracedBranch(const BranchBody& body) {
    const BodyTracing tracing;
    start = tracing.start;
    results = body();
  }

  std::uint64_t start = 0;
  Arrays results;
};

void require_device(const std::vector<NodePtr>& results, Device device) {
  for (const NodePtr& result : results) {
    if (result->device == device) continue;
    fail("it runs on ", device.name(), ", and its function returns an array on ",
         result->device.name(), "; make all arrays on one device");
  }
}

}  // namespace

std::optional<std::int64_t> known_steps(const Loop& loop) {
  const NodePtr count = Internals::node(loop.control);
  if (loop.op != Op::Scan || !is_number(count->op) || count->is_symbolic()) return std::nullopt;
  return ir::steps_taken(ir::from_bits<std::int64_t>(count->attributes.bits()), loop.length,
                         {.limit = loop.limit});
}

Arrays record_call(Op op, const Shape& shape, NodeList operands, const ir::Attributes& attributes) {
  return arrays_of(
      record_with_results({op, DType::Bool, shape, {}, attributes}, std::move(operands)));
}

Arrays record_loop(const Site& site, const Loop& loop, const LoopBody& body) {
  const Device device = loop.control.device();
  Closure closure({Internals::node(loop.control)});
  std::optional<BodyTracing> tracing(std::in_place);
  const std::uint64_t start = tracing->start;
  const NodePtr counter = tracing->stand_in(DType::Int64, {}, device);
  closure.add_parameter(counter, 0);
  std::vector<NodePtr> states, slices;
  for (const NodePtr& first : nodes_of(loop.states)) {
    states.push_back(tracing->stand_in(first->dtype, first->shape, first->device));
    closure.add_parameter(states.back(), closure.operands.size());
    closure.operands.push_back(first);
  }
  for (const NodePtr& whole : nodes_of(loop.slices)) {
    slices.push_back(tracing->stand_in(whole->dtype, ir::part(whole->shape, 1, whole->shape.size()),
                                       whole->device));
    closure.add_slice(slices.back(), whole);
  }
  const Arrays returned = body(Internals::wrap(counter), arrays_of(states), arrays_of(slices));
  tracing.reset();

  const Operation operation(site.op, site.where);
  const std::vector<NodePtr> results = nodes_of(returned);
  require_device(results, device);
  if (!slices.empty() && loop.length > 1)
    SharedProducts(slices, results, start, loop.length).move_out(loop.slices, closure);
  closure.add_body(results, start,
                   known_steps(loop).value_or(0) > 0 ? Runs::AtLeastOnce : Runs::AnyNumberOfTimes);
  const ir::LoopForm form{states.size(), closure.slices, loop.is_reversed, loop.limit};
  return record_call(loop.op, loop.length == ir::kNoLength ? Shape{0} : Shape{loop.length, 0},
                     std::move(closure.operands),
                     ir::Attributes::of_loop(form).with_bodies(closure.finish()));
}

Arrays record_cond(const Site& site, const NDArray& predicate, const BranchBody& if_true,
                   const BranchBody& if_false,
                   const std::function<void(Arrays&, Arrays&)>& reconcile) {
  TracedBranch one(if_true), other(if_false);
  const Operation operation(site.op, site.where);
  if (reconcile) reconcile(one.results, other.results);
  Closure closure({Internals::node(predicate)});
  for (const TracedBranch* branch : {&one, &other}) {
    const std::vector<NodePtr> results = nodes_of(branch->results);
    require_device(results, predicate.device());
    closure.add_body(results, branch->start, Runs::AtMostOnce);
  }
  return record_call(Op::Cond, {0}, std::move(closure.operands),
                     ir::Attributes().with_bodies(closure.finish()));
}

Arrays record_checkpoint(const Site& site, const BranchBody& body) {
  const TracedBranch traced(body);
  const Operation operation(site.op, site.where);
  const std::vector<NodePtr> results = nodes_of(traced.results);
  Closure closure({});
  closure.add_body(results, traced.start, Runs::AtMostOnce);
  if (closure.operands.empty()) return traced.results;
  require_device(results, closure.operands[0]->device);
  return record_call(Op::Checkpoint, {0}, std::move(closure.operands),
                     ir::Attributes().with_bodies(closure.finish()));
}

}  // namespace lazuli::frontend
