// The public loops and branches: checks what the user gives and what the functions return.
#include "lazuli/control.hpp"

#include <map>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/weak.hpp"
#include "frontend/transforms/branch_updates.hpp"
#include "frontend/transforms/record_control.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/settings.hpp"

namespace lazuli::detail {

using namespace frontend;
using ir::Op;

namespace {

// Ends a trace that has found that a weak first state is float64.
struct Widened {};

bool is_known(const NDArrayOrScalar& x) { return x.is_scalar() && !Internals::parameter(x); }

std::string type_of(const NDArray& x) { return cat(x.dtype(), ' ', x.shape()); }

std::string name_of(const Contents& whole, std::size_t number, std::string_view what) {
  if (!whole.keys[number].empty())
    return cat("array ", number, " (\"", whole.keys[number], "\") of ", what);
  return whole.arrays.size() == 1 ? std::string(what) : cat("array ", number, " of ", what);
}

// In the type of `like`, if that is a type that a weak float or a number also has.
NDArray adapted(const NDArray& x, const NDArray& like) {
  const bool adapts = Internals::node(x)->is_number
                          ? is_floating(x.dtype()) == is_floating(like.dtype()) &&
                                is_complex(x.dtype()) == is_complex(like.dtype()) &&
                                (x.dtype() == DType::Bool) == (like.dtype() == DType::Bool)
                          : Internals::is_weak(x) && like.dtype() == wide_type(x.dtype());
  return adapts ? Internals::wrap(record_operand(x, like.dtype(), like.device())) : x;
}

NDArray truth_of(const NDArrayOrScalar& condition, Device device) {
  if (!condition.is_scalar() && condition.array().size() != 1) {
    fail("the condition has the shape ", condition.array().shape(),
         ", and must have one element; reduce it with any or all, or use vmap");
  }
  return Internals::wrap(record_reshape(record_operand(condition, DType::Bool, device), {}));
}

NDArray known_count(std::int64_t count, Device device) {
  return Internals::wrap(record_operand(count, DType::Int64, device));
}

class UserLoop {
 public:
  UserLoop(const LoopState& state, const LoopStep& step)
      : site{state.name, state.where}, state_(state), step_(step), first_(state.arrays) {}

  [[nodiscard]] Device device(const Arrays& others = {}) const {
    return !first_.empty()   ? first_[0].device()
           : !others.empty() ? others[0].device()
                             : default_device();
  }

  // `record(first)` is called again if the first state has to be wider.
  template <class Record>
  Arrays run(const Record& record) {
    const runtime::Attempt attempt;
    while (true) {
      try {
        return record(Arrays(first_));
      } catch (const Widened&) {
        continue;
      }
    }
  }

  // The counter is a node that nothing else has.
  Arrays step(const NDArray& counter, const Arrays& states, const Arrays& slices) {
    Internals::node(counter)->is_number = true;
    Arrays next = step_({counter, site.where}, states, slices);
    const Operation operation(site.op, site.where);
    bool has_widened = false;
    for (std::size_t j = 0; j < states.size(); ++j) {
      if (Internals::is_weak(first_[j]) && next[j].dtype() == wide_type(first_[j].dtype())) {
        replace(first_[j], first_[j].astype(next[j].dtype()));
        has_widened = true;
      }
    }
    if (has_widened) throw Widened();
    for (std::size_t j = 0; j < states.size(); ++j) {
      replace(next[j], adapted(next[j], states[j]));
      if (type_of(next[j]) == type_of(states[j])) continue;
      fail(name_of(state_, j, "the state"), " starts as ", type_of(states[j]),
           ", and a step makes it ", type_of(next[j]),
           "; give the first state the shape and the type that it will keep");
    }
    return next;
  }

  Site site;

 private:
  const LoopState& state_;
  const LoopStep& step_;
  Arrays first_;
};

std::int64_t length_of(const Arrays& xs, std::optional<std::int64_t> steps) {
  if (steps && *steps < 0) fail("the number of steps is ", *steps, ", and must not be negative");
  if (!steps && xs.empty()) fail("xs holds no array, so the number of steps is unknown");
  for (const NDArray& x : xs) {
    if (x.ndim() == 0) fail("an array of xs has no axes, so it has no slices");
    if (x.shape(0) != xs[0].shape(0))
      fail("the arrays of xs differ in length: their shapes are ", xs[0].shape(), " and ",
           x.shape());
  }
  return steps ? *steps : xs[0].shape(0);
}

// Empty unless each is a pending flip along its first axis.
Arrays before_flips(const Arrays& arrays) {
  Arrays bases;
  for (const NodePtr& node : nodes_of(arrays)) {
    const NodePtr base = node->op == Op::Slice ? first_input(*node) : nullptr;
    if (!base || base->shape != node->shape) return {};
    ir::Dims steps(node->shape.size(), 1);
    steps[0] = -1;
    if (node->attributes.window().step != steps) return {};
    bases.push_back(Internals::wrap_as_it_is(base));
  }
  return bases;
}

// A dear function of a tiny row, such as the logarithm of a likelihood, takes a launch in each
// step, and only one for all rows together. This leaves the rows its operand, and returns it.
std::map<std::size_t, NodePtr> defer_functions(Arrays& outputs, std::size_t first_row) {
  constexpr int kDear = 8;
  constexpr std::int64_t kTiny = 4;
  std::map<std::size_t, NodePtr> functions;
  for (std::size_t i = first_row; i < outputs.size(); ++i) {
    const NodePtr row = Internals::node(outputs[i]);
    if (!row->is_symbolic() || class_of(row->op) != ir::OpClass::Elementwise ||
        row->inputs.size() != 1 || info(row->op).cost < kDear || outputs[i].size() > kTiny)
      continue;
    replace(outputs[i], Internals::wrap(row->inputs[0]));
    functions[i] = row;
  }
  return functions;
}

NodePtr bound(const NDArrayOrScalar& given, Device device) {
  const DType dtype = common_type({&given}).dtype;
  if (!is_integer(dtype)) fail("a bound must be an integer, not ", dtype);
  if (!given.is_scalar() && given.array().ndim() > 0)
    fail("a bound has the shape ", given.array().shape(),
         ", and must have no axes; for a batch, use vmap");
  return record_operand(given, DType::Int64, device);
}

}  // namespace

Arrays LoopState::checked(Contents state) const {
  if (state.rest == rest && state.arrays.size() == arrays.size()) return std::move(state.arrays);
  Site{name, where}.fail(
      "a step changes the state's form: the size of a container, a key, or a member that is no "
      "array. Only arrays can change, so keep a count as a 0-d array");
}

Arrays scan_arrays(const LoopState& loop, const LoopStep& step, const Arrays& xs,
                   std::optional<std::int64_t> steps) {
  UserLoop user(loop, step);
  std::optional<Operation> operation(std::in_place, loop.name, loop.where);
  const std::int64_t length = length_of(xs, steps);
  const NDArray count = known_count(length, user.device(xs));
  // A scan over flipped arrays goes backwards through the arrays themselves, and copies none.
  const Forms forms(xs);
  const Arrays unflipped = before_flips(forms.plain);
  const bool is_reversed = !unflipped.empty();
  operation.reset();
  std::map<std::size_t, NodePtr> deferred;
  const auto body = [&](const NDArray& counter, const Arrays& states, const Arrays& slices) {
    Arrays next = user.step(counter, states, joined_forms(slices, forms.weak));
    deferred = defer_functions(next, states.size());
    return next;
  };
  Arrays results = user.run([&](const Arrays& first) {
    return record_loop(
        user.site,
        {Op::Scan, count, first, is_reversed ? unflipped : forms.plain, length, is_reversed}, body);
  });
  for (const auto& [i, function] : deferred) {
    const NodePtr all =
        record(function->op, function->dtype, results[i].shape(), {Internals::node(results[i])});
    all->where = function->where;
    replace(results[i], Internals::wrap(all));
  }
  for (std::size_t i = loop.arrays.size(); is_reversed && i < results.size(); ++i)
    replace(results[i], flip(results[i], 0, loop.where));
  return results;
}

Arrays count_arrays(const LoopState& loop, const LoopStep& step, const NDArrayOrScalar& lower,
                    const NDArrayOrScalar& upper) {
  UserLoop user(loop, step);
  std::optional<Operation> operation(std::in_place, loop.name, loop.where);
  const NodePtr low = bound(lower, user.device()), high = bound(upper, user.device());
  const auto value = [](const NodePtr& x) {
    return ir::from_bits<std::int64_t>(x->attributes.bits());
  };
  const bool starts_at_zero = is_known(lower) && value(low) == 0;
  NDArray count = Internals::wrap(high);
  if (is_known(lower) && is_known(upper)) {
    const __int128_t difference = __int128_t{value(high)} - value(low);
    count = known_count(static_cast<std::int64_t>(std::clamp<__int128_t>(difference, 0, INT64_MAX)),
                        user.device());
  } else if (!starts_at_zero) {
    count = maximum(count, Internals::wrap(low)) - Internals::wrap(low);
  }
  operation.reset();
  const auto body = [&](const NDArray& counter, const Arrays& states, const Arrays& slices) {
    if (starts_at_zero) return user.step(counter, states, slices);
    const NodePtr moved = record(Op::Add, DType::Int64, {}, {Internals::node(counter), low});
    moved->where = loop.where;
    return user.step(Internals::wrap(moved), states, slices);
  };
  return user.run(
      [&](const Arrays& first) { return record_loop(user.site, {Op::Scan, count, first}, body); });
}

Arrays while_arrays(const LoopState& loop, const LoopStep& step,
                    const std::function<NDArrayOrScalar(const Arrays&)>& condition) {
  UserLoop user(loop, step);
  const auto goes_on = [&](const Arrays& states) {
    const NDArrayOrScalar answer = condition(states);
    const Operation operation(loop.name, loop.where);
    return truth_of(answer, user.device());
  };
  const auto body = [&](const NDArray& counter, const Arrays& states, const Arrays& slices) {
    Arrays next = user.step(counter, states, slices);
    next.push_back(goes_on(arrays_of(nodes_of(next))));
    return next;
  };
  return user.run([&](const Arrays& first) {
    return record_loop(user.site, {Op::While, goes_on(arrays_of(nodes_of(first))), first}, body);
  });
}

Arrays branch_arrays(const NDArrayOrScalar& predicate, const std::function<Contents()>& if_true,
                     const std::function<Contents()>& if_false) {
  if (is_known(predicate)) {
    const bool holds =
        std::visit([](auto number) { return number != 0; }, Internals::scalar(predicate));
    return (holds ? if_true : if_false)().arrays;
  }
  const Site site{"cond", Internals::where(predicate)};
  const NDArray truth = [&] {
    const Operation operation(site.op, site.where);
    return truth_of(predicate, common_type({&predicate}).device);
  }();
  std::optional<Contents> first, second;
  std::vector<std::size_t> weak_results;
  BranchUpdates updates;
  const std::uint64_t start = next_serial();
  const auto reconcile = [&](Arrays& one, Arrays& other) {
    if (first->rest != second->rest || one.size() != other.size())
      fail(
          "the branches return other forms: the size of a container, a key, or a member that is no "
          "array");
    for (std::size_t i = 0; i < one.size(); ++i) {
      if (Internals::is_weak(one[i]) && other[i].dtype() == wide_type(one[i].dtype()))
        replace(one[i], one[i].astype(other[i].dtype()));
      if (Internals::is_weak(other[i]) && one[i].dtype() == wide_type(other[i].dtype()))
        replace(other[i], other[i].astype(one[i].dtype()));
      if (type_of(one[i]) == type_of(other[i])) continue;
      fail(name_of(*first, i, "the result"), " is ", type_of(one[i]),
           " if the condition is true, and ", type_of(other[i]), " if it is false");
    }
    for (std::size_t i = 0, count = one.size(); i < count; ++i) {
      if (!Internals::is_weak(one[i]) || !Internals::is_weak(other[i])) continue;
      weak_results.push_back(i);
      for (Arrays* side : {&one, &other})
        side->push_back(Internals::wrap(Internals::wide((*side)[i])));
    }
    updates.take_out(one, other, start);
  };
  const Arrays results = record_cond(
      site, truth, [&] { return first.emplace(if_true()).arrays; },
      [&] { return second.emplace(if_false()).arrays; }, reconcile);
  const Operation operation(site.op, site.where);
  return joined_forms(updates.apply(results), weak_results);
}

// Where no derivative can follow, it would only keep the function from fusing with its neighbours.
Arrays checkpoint_arrays(const std::function<Contents()>& function, const Arrays& arguments,
                         SourceLocation where) {
  const bool may_be_saved =
      !Tracing::is_compiling() && std::ranges::any_of(nodes_of(arguments), &Node::is_symbolic);
  if (!Tracing::is_differentiating() && !may_be_saved) return function().arrays;
  std::optional<Forms> forms;
  const Arrays results = record_checkpoint({"checkpoint", where},
                                           [&] { return forms.emplace(function().arrays).plain; });
  return joined_forms(results, forms->weak);
}

}  // namespace lazuli::detail
