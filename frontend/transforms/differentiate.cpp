// Reverse mode: replays a tape on the real arguments, and then sweeps back over it. Forward mode is
// the same thing twice, so each op needs only one rule.
#include <algorithm>
#include <optional>
#include <unordered_set>

#include "frontend/lazy/deferral.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/ops/library.hpp"
#include "frontend/transforms/control_rules.hpp"
#include "frontend/transforms/cotangent.hpp"
#include "frontend/transforms/rules.hpp"
#include "frontend/transforms/tape.hpp"
#include "lazuli/elementwise.hpp"

namespace lazuli {

using namespace frontend;

namespace {

NDArray zeros_for(const Node& like) {
  return Internals::wrap(
      record_broadcast(Internals::node(literal(0, like.dtype, like.device)), like.shape));
}

// `given`, converted to the types of `expected`.
std::vector<NodePtr> fitted(std::string_view what, const Arrays& given, std::string_view whose,
                            std::span<const NodePtr> expected) {
  if (given.size() != expected.size())
    fail(what, " has ", given.size(), " arrays, and ", whose, " has ", expected.size());
  std::vector<NodePtr> nodes = nodes_of(given);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]->shape != expected[i]->shape || nodes[i]->device != expected[i]->device) {
      fail("array ", i, " of ", what, " has the shape ", nodes[i]->shape, " on ",
           nodes[i]->device.name(), ", and must match that of ", whose, ": ", expected[i]->shape,
           " on ", expected[i]->device.name());
    }
    nodes[i] = record_cast(given[i], expected[i]->dtype);
  }
  return nodes;
}

class Sweep {
 public:
  // Whether what `backward` records is wanted for itself, or only to pull back through.
  enum class Use : std::uint8_t { Values, Transposed };

  Sweep(Site site, const detail::ArrayFunction& function, const Arrays& arguments,
        Use use = Use::Values)
      : site_(site),
        use_(use),
        arguments_(floats(site, arguments)),
        tape_(function, arguments_, Tracing::Kind::Derivative) {}

  // Both leave out the wide forms.
  [[nodiscard]] std::span<const NodePtr> traced_arguments() const {
    return {tape_.variables.data(), tape_.variables.size() - arguments_.weak.size()};
  }
  [[nodiscard]] std::span<const NodePtr> traced_results() const {
    return {tape_.results.data(), tape_.results.size() - tape_.weak_results.size()};
  }

  Arrays forward() {
    for (auto variable = tape_.variables.begin(); const NDArray& argument : arguments_.plain) {
      values_.set(*variable, Internals::node(argument));
      if (argument.size() > 0) varying_.insert(variable->get());
      ++variable;
    }
    for (const NodePtr& step : tape_.steps) {
      const Operation operation(site_.op, step->where);
      if (has_results(step->op)) {
        start_call(*step);
      } else if (step->op == ir::Op::Result) {
        const Call& call = calls_.at(step->inputs[0].get());
        const std::size_t index = step->attributes.index();
        values_.set(step, Internals::node(call.results[index]));
        if (call.rule ? call.rule->varies(index) && step->bytes() > 0
                      : ir::is_inexact(step->dtype) &&
                            varying_.contains(step->inputs[0]->inputs[0].get()))
          varying_.insert(step.get());
      } else {
        values_.set(step, values_.replay(*step));
        if (varies(*step)) varying_.insert(step.get());
      }
    }
    return joined_forms(arrays_of(values_(NodeList(tape_.results.begin(), tape_.results.end()))),
                        tape_.weak_results);
  }

  // The cotangents are those of the first results.
  Arrays backward(std::span<const NodePtr> cotangents) {
    {
      const Operation operation(site_.op, site_.where);
      for (std::size_t i = 0; i < cotangents.size(); ++i)
        add(tape_.results[i], Internals::wrap(cotangents[i]));
    }
    for (std::span<const NodePtr> left = tape_.steps; !left.empty();) {
      const NodePtr& step = left.back();
      const std::size_t done = step->marker ? through_markers(left)
                               : has_results(step->op) || step->op == ir::Op::Result
                                   ? through_call(step)
                                   : through(step);
      left = left.first(left.size() - done);
    }
    const Operation operation(site_.op, site_.where);
    for (std::size_t wide = traced_arguments().size(); const std::size_t i : arguments_.weak) {
      if (const std::optional<NDArray> cotangent = take(tape_.variables[wide++]))
        add(tape_.variables[i], cotangent->astype(tape_.variables[i]->dtype));
    }
    Arrays derivatives;
    for (const NodePtr& variable : traced_arguments())
      derivatives.push_back(take(variable).value_or(zeros_for(*variable)));
    return derivatives;
  }

  // Lets go of the function's values, so that no plan need keep them.
  detail::Differentiated finish(detail::Differentiated found) {
    values_ = {};
    calls_.clear();
    arguments_.plain.clear();
    const Operation operation(site_.op, site_.where);
    deferral_.catch_up({found.results, found.derivatives});
    return found;
  }

 private:
  // An op that has results. A factorisation has no rule of this kind.
  struct Call {
    std::optional<ControlDerivative> rule;
    Arrays results = {};
    Cotangents cotangents = {};
  };

  static Arrays floats(const Site& site, const Arrays& arguments) {
    const Operation operation(site.op, site.where);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (ir::is_inexact(arguments[i].dtype())) continue;
      fail("array ", i, " of the argument is ", arguments[i].dtype(),
           ", and only floats have derivatives; convert it with astype, or capture it, or give it "
           "to grad's function as a later argument");
    }
    return arguments;
  }

  [[nodiscard]] bool varies(const Node& step) const {
    const auto any_varies = [&](const NodeList& nodes) {
      return std::ranges::any_of(nodes,
                                 [&](const NodePtr& x) { return varying_.contains(x.get()); });
    };
    if (!ir::is_inexact(step.dtype) || step.bytes() == 0 || step.op == ir::Op::StopGradient)
      return false;
    return is_collective(step.op) || any_varies(step.marker ? step.marker->values : step.inputs);
  }

  std::optional<NDArray> take(const NodePtr& node) {
    const auto found = cotangents_.extract(node.get());
    return found ? found.mapped().total(node->shape) : std::nullopt;
  }

  void add(const NodePtr& node, const NDArray& cotangent) {
    if (varying_.contains(node.get())) cotangents_[node.get()].add(cotangent);
  }

  void start_call(const Node& step) {
    const Arrays operands = arrays_of(values_(step.inputs));
    Call& call = calls_[&step];
    if (is_control(step.op)) {
      Flags flags;
      for (const NodePtr& operand : step.inputs) flags.push_back(varying_.contains(operand.get()));
      call.results =
          call.rule.emplace(ControlCall(step.op, step.shape, step.attributes, operands), flags)
              .forward(use_ == Use::Values);
    } else {
      call.results = factorize(step.op, step.attributes, operands[0]);
    }
    call.cotangents.resize(call.results.size());
  }

  // These three return how many steps they have dealt with. A call comes after its results.
  std::size_t through_call(const NodePtr& step) {
    const Operation operation(site_.op, step->where);
    if (step->op == ir::Op::Result) {
      std::optional<NDArray>& total =
          calls_.at(step->inputs[0].get()).cotangents[step->attributes.index()];
      if (const std::optional<NDArray> own = take(step)) total = total ? *total + *own : *own;
      return 1;
    }
    const auto& [rule, results, given] = calls_.at(step.get());
    if (std::ranges::none_of(given, &std::optional<NDArray>::has_value)) return 1;
    if (!rule) {
      const NDArray a = Internals::wrap(values_(step->inputs[0]));
      if (const auto share = pull_back_factors(*step, a, results, given))
        add(step->inputs[0], *share);
      return 1;
    }
    const Cotangents found =
        use_ == Use::Values ? rule->backward(given) : rule->transposed_tangents(given);
    for (std::size_t k = 0; k < found.size(); ++k) {
      if (const std::optional<NDArray>& share = found[k]) add(step->inputs[k], *share);
    }
    return 1;
  }

  std::size_t through(const NodePtr& step) {
    if (class_of(step->op) == ir::OpClass::View &&
        cotangents_[step.get()].move_parts_through(*step, cotangents_[step->inputs[0].get()])) {
      return 1;
    }
    std::optional<NDArray> cotangent = take(step);
    // Whatever this rank makes of a collective, another may be waiting for its part.
    const bool is_shared = is_collective(step->op) && varying_.contains(step.get());
    if (!cotangent && is_shared) cotangent = zeros_for(*step);
    if (!cotangent) return 1;
    const Operation operation(site_.op, step->where);
    const Application op{*step, arrays_of(values_(step->inputs)), Internals::wrap(values_(step))};
    for (std::size_t i = 0; i < step->inputs.size(); ++i) {
      const NodePtr& operand = step->inputs[i];
      if (varying_.contains(operand.get())) {
        cotangents_[operand.get()].add_use(op, i, *cotangent);
      } else if (is_shared) {
        rules_of(step->op).pull_back(op, i, *cotangent);
      }
    }
    return 1;
  }

  // The results of one call of a function that has a rule of its own lie side by side. Their
  // cotangents go into its body too, where they reach only what it has captured.
  std::size_t through_markers(std::span<const NodePtr> left) {
    const Marker& call = *left.back()->marker;
    if (!call.rule) return 1;
    const NodeList values = values_(call.values);
    const std::span<const NodePtr> arguments(values.data(), call.rule->argument_count);
    Arrays cotangents;
    for (std::size_t i = arguments.size(); i < values.size(); ++i)
      cotangents.push_back(zeros_for(*values[i]));
    std::size_t count = 0;
    bool is_reached = false;
    for (auto step = left.rbegin();
         step != left.rend() && (*step)->marker && (*step)->marker->rule == call.rule;
         ++step, ++count) {
      const std::optional<NDArray> cotangent = take(*step);
      if (!cotangent) continue;
      NDArray& total = cotangents[(*step)->marker->result];
      total = total + *cotangent;
      add((*step)->inputs[0], *cotangent);
      is_reached = true;
    }
    const auto is_varying = [&](const NodePtr& x) { return varying_.contains(x.get()); };
    if (!is_reached ||
        std::none_of(call.values.begin(), call.values.begin() + arguments.size(), is_varying)) {
      return count;
    }

    const Arrays given =
        call.rule->pull_back(arrays_of(arguments), marked_results(call.rule, values), cotangents);
    const Operation operation("custom_vjp", left.back()->where);
    for (std::size_t i = 0;
         NodePtr& x : fitted("the rule's result", given, "the argument", arguments))
      add(call.values[i++], Internals::wrap(std::move(x)));
    return count;
  }

  Site site_;
  Use use_;
  Forms arguments_;
  Tape tape_;
  Deferral deferral_;
  Substitution values_;
  std::unordered_set<const Node*> varying_;  // What a cotangent can flow through to a variable.
  std::unordered_map<const Node*, Cotangent> cotangents_;
  std::unordered_map<const Node*, Call> calls_;
};

}  // namespace

detail::Differentiated detail::gradient(const ArrayFunction& function, const Arrays& arguments,
                                        SourceLocation where) {
  const Site site{"grad", where};
  Sweep sweep(site, function, arguments);
  if (sweep.traced_results().empty()) site.fail("the function returns no array");
  const Node& loss = *sweep.traced_results()[0];
  if (!loss.shape.empty()) {
    site.fail("the loss has the shape ", loss.shape,
              ", and must be a scalar; reduce it with sum or mean, or use vjp");
  }
  if (is_complex(loss.dtype))
    site.fail("the loss is ", loss.dtype, ", and must be real; take real() or abs(), or use vjp");
  if (!is_floating(loss.dtype))
    site.fail("the loss is ", loss.dtype, ", and only floats have derivatives");
  const NodePtr one = Internals::node(literal(1, loss.dtype, loss.device));
  return sweep.finish({sweep.forward(), sweep.backward({&one, 1})});
}

detail::Differentiated detail::pull_back(const ArrayFunction& function, const Arrays& arguments,
                                         const Arrays& cotangents, SourceLocation where) {
  Sweep sweep({"vjp", where}, function, arguments);
  const std::vector<NodePtr> seeds = [&] {
    const Operation operation("vjp", where);
    return fitted("the cotangent", cotangents, "the result", sweep.traced_results());
  }();
  return sweep.finish({sweep.forward(), sweep.backward(seeds)});
}

// Pulling back is a linear function of the cotangents, and its own pull-back is the Jacobian. So
// the value at which that is taken does not matter, and no result depends on it.
detail::Differentiated detail::push_forward(const ArrayFunction& function, const Arrays& arguments,
                                            const Arrays& tangents, SourceLocation where) {
  const Site site{"jvp", where};
  Sweep sweep(site, function, arguments, Sweep::Use::Transposed);
  const std::vector<NodePtr> seeds = [&] {
    const Operation operation(site.op, where);
    return fitted("the tangent", tangents, "the argument", sweep.traced_arguments());
  }();
  Differentiated found{sweep.forward(), {}};
  Arrays anywhere;
  for (const NodePtr& result : sweep.traced_results())
    anywhere.push_back(zeros_for(*result).astype(float_type(result->dtype)));
  Sweep transposed(
      site, [&](const Arrays& cotangents) { return sweep.backward(nodes_of(cotangents)); },
      anywhere);
  transposed.forward();
  for (const NDArray& tangent : transposed.backward(seeds))
    found.derivatives.push_back(tangent.astype(found.results[found.derivatives.size()].dtype()));
  return sweep.finish(transposed.finish(std::move(found)));
}

detail::Arrays detail::call_with_rule(const ArrayFunction& function, ArrayRule rule,
                                      const Arrays& arguments, SourceLocation where) {
  NodeList values;
  Arrays hidden;
  for (const NDArray& argument : arguments) {
    const Operation operation("custom_vjp", where);
    values.push_back(Internals::node(argument));
    hidden.push_back(on_each_form(argument, [](const NodePtr& x) { return record_marker(x, {}); }));
  }
  for (const NodePtr& result : nodes_of(function(hidden))) values.push_back(result);
  const Operation operation("custom_vjp", where);
  return marked_results(std::make_shared<CustomRule>(std::move(rule), arguments.size()), values);
}

void detail::throw_other_keys(SourceLocation where) {
  Site{"vjp or jvp", where}.fail(
      "two maps whose arrays belong together have other keys, or another order of them; use "
      "std::map, with the same keys");
}

NDArray detail::without_gradient(const NDArray& x) {
  const Operation operation("stop_gradient", SourceLocation::unknown());
  const bool is_number = Internals::node(x)->is_number;
  return on_each_form(x, [&](const NodePtr& node) {
    if (!node->is_symbolic() || is_number || !ir::is_inexact(node->dtype)) return node;
    return record(ir::Op::StopGradient, node->dtype, node->shape, {node});
  });
}

}  // namespace lazuli
