// Records each step of a tape once more, with the batch as a new first axis. A value that is the
// same for the whole batch stays as it is, so work on it is done once.
#include <algorithm>
#include <map>

#include "frontend/lazy/deferral.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/ops/library.hpp"
#include "frontend/transforms/control_rules.hpp"
#include "frontend/transforms/rules.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli {

using namespace frontend;
using ir::part;

namespace {

class Batcher {
 public:
  explicit Batcher(std::int64_t size) : batches_{size} {}

  void set_batch(const NodePtr& traced, const NDArray& batch) {
    batches_.mapped.set(traced, Internals::node(batch));
  }

  void visit(const NodePtr& step) {
    const Operation operation("vmap", step->where);
    const auto is_batch = [&](const NodePtr& x) { return batches_.has(x); };
    if (has_results(step->op)) {
      results_[step.get()] = is_control(step->op) ? results_of(*step) : factors_of(*step);
    } else if (step->op == ir::Op::Result) {
      const auto& [value, has_batch] = results_.at(step->inputs[0].get())[step->attributes.index()];
      (has_batch ? batches_.mapped : batches_.shared).set(step, Internals::node(value));
    } else if (std::ranges::any_of(step->inputs, is_batch) ||
               (step->marker && std::ranges::any_of(step->marker->values, is_batch))) {
      set_batch(step, batched(*step));
    } else {
      batches_.shared.set(step, batches_.shared.replay(*step));
    }
  }

  [[nodiscard]] NDArray whole(const NodePtr& traced) const { return batches_.whole(traced); }

 private:
  NDArray batched(const Node& step) {
    if (step.marker) return marked(step);
    if (batches_.size == 0 && !is_collective(step.op))
      return broadcast_to(literal(0, step.dtype, step.device), batches_.with_batch(step.shape));
    return rules_of(step.op).batch(batches_, step);
  }

  [[nodiscard]] std::vector<BatchedResult> factors_of(const Node& step) const {
    std::vector<BatchedResult> results;
    for (const NDArray& factor :
         factorize(step.op, step.attributes, batches_.as_it_is(step.inputs[0])))
      results.push_back({factor, batches_.has(step.inputs[0])});
    return results;
  }

  [[nodiscard]] std::vector<BatchedResult> results_of(const Node& step) const {
    Arrays operands;
    Flags flags;
    for (const NodePtr& x : step.inputs) {
      operands.push_back(batches_.as_it_is(x));
      flags.push_back(batches_.has(x));
    }
    const ControlCall call(step.op, step.shape, step.attributes, operands);
    const bool is_shared = std::ranges::count(flags, true) == 0;
    if (!is_shared && batches_.size > 0) return batch_control(call, flags, batches_.size);
    std::vector<BatchedResult> results;
    if (is_shared) {
      for (const NDArray& result : call.results()) results.push_back({result});
      return results;
    }
    const ir::Node plain{step.op, step.dtype, step.shape, {}, step.attributes};
    for (std::size_t index = 0; index < call.result_count(); ++index) {
      const ir::Node like = ir::result_of(plain, 0, index);
      results.push_back(
          {broadcast_to(literal(0, like.dtype, step.device), batches_.with_batch(like.shape)),
           true});
    }
    return results;
  }

  // The rule of a batch is the batch of the rule.
  NDArray marked(const Node& step) {
    const Marker& marker = *step.marker;
    NodeList values;
    for (const NodePtr& x : marker.values) values.push_back(Internals::node(whole(x)));
    std::shared_ptr<const CustomRule>& rule = rules_[marker.rule.get()];
    if (marker.rule && !rule) {
      const auto on_batches = [inner = marker.rule, where = step.where](
                                  const Arrays& in, const Arrays& out, const Arrays& cotangents) {
        Arrays all = in;
        all.insert(all.end(), out.begin(), out.end());
        all.insert(all.end(), cotangents.begin(), cotangents.end());
        const auto on_slices = [&](const Arrays& x) {
          const auto results = x.begin() + std::ssize(in), rest = results + std::ssize(out);
          return inner->pull_back({x.begin(), results}, {results, rest}, {rest, x.end()});
        };
        return detail::map_batch(on_slices, all, {all.size()}, {{0}, true, 0, where});
      };
      rule = std::make_shared<CustomRule>(on_batches, marker.rule->argument_count);
    }
    return Internals::wrap(
        record_marker(Internals::node(whole(step.inputs[0])), {rule, values, marker.result}));
  }

  Batches batches_;
  std::map<const Node*, std::vector<BatchedResult>> results_;  // Of each control op.
  std::map<const CustomRule*, std::shared_ptr<const CustomRule>> rules_;
};

// The arrays that are mapped, by their position among all, and with the batch's axis first.
std::map<std::size_t, NDArray> find_batches(const Arrays& arguments,
                                            const std::vector<std::size_t>& counts,
                                            const detail::Mapping& mapping) {
  const Operation operation("vmap", mapping.where);
  if (!mapping.is_shared && mapping.in_axes.size() != counts.size()) {
    fail("there are ", mapping.in_axes.size(), " axes for ", counts.size(),
         " arguments; give each an axis, or std::nullopt");
  }
  std::map<std::size_t, NDArray> batches;
  for (std::size_t argument = 0, first = 0; argument < counts.size(); first += counts[argument++]) {
    const std::optional<int> axis = mapping.in_axes[mapping.is_shared ? 0 : argument];
    for (std::size_t i = first; axis && i < first + counts[argument]; ++i) {
      const NDArray batch = move_axis(arguments[i], normalize_axis(*axis, arguments[i]), 0);
      const std::int64_t size = batches.emplace(i, batch).first->second.shape(0);
      if (const std::int64_t expected = batches.begin()->second.shape(0); size != expected) {
        fail("the shape ", arguments[i].shape(), " in argument ", argument, " has ", size,
             " slices along axis ", *axis, ", and an earlier array has ", expected,
             "; to share an argument, give std::nullopt for its axis");
      }
    }
  }
  if (batches.empty()) fail("no array has an axis to map, so the size of the batch is unknown");
  return batches;
}

}  // namespace

Arrays detail::map_batch(const ArrayFunction& function, const Arrays& arguments,
                         const std::vector<std::size_t>& counts, const Mapping& mapping) {
  const std::map<std::size_t, NDArray> batches = find_batches(arguments, counts, mapping);
  Arrays mapped;
  for (const auto& [position, batch] : batches) mapped.push_back(batch);
  const Forms forms(mapped);
  Forms slices = forms;
  for (NDArray& x : slices.plain) x = broadcast_to(literal(0, x), part(x.shape(), 1, x.ndim()));
  const auto on_slices = [&](const Arrays& variables) {
    Arrays all;
    auto variable = variables.begin();
    for (const NDArray& x : arguments)
      all.push_back(batches.contains(all.size()) ? *variable++ : x);
    return function(all);
  };
  const Tape tape(on_slices, slices, Tracing::Kind::Transform);

  const Deferral deferral;
  Batcher batcher(batches.begin()->second.shape(0));
  for (auto variable = tape.variables.begin(); const NDArray& batch : forms.plain)
    batcher.set_batch(*variable++, batch);
  for (const NodePtr& step : tape.steps) batcher.visit(step);
  const Operation operation("vmap", mapping.where);
  Arrays results;
  for (const NodePtr& result : tape.results) {
    const NDArray stacked = batcher.whole(result);
    results.push_back(move_axis(stacked, 0, normalize_axis(mapping.out_axis, stacked)));
  }
  batcher = Batcher(0);  // So that the plan need not keep its values.
  deferral.catch_up({results});
  return joined_forms(std::move(results), tape.weak_results);
}

}  // namespace lazuli
