// Loops and branches that are part of the graph. Each traces its functions once, on stand-ins, so
// the size of a plan does not depend on the number of steps. A state is an array or a container of
// arrays (see `Members`), and must keep its shapes and types. The functions may capture arrays, and
// may nest. They cannot read a value that depends on their arguments.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "lazuli/detail/control.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Runs `body(state, x)` for each slice `x` of `xs` along the first axis. It returns a pair: the
/// next state, and arrays to collect. The result is the last state, and those stacked along a new
/// first axis. `xs` is an array or a container of them. If it is an integer, that many steps are
/// taken, and `x` is the counter, as in `fori_loop`.
template <class Body, class State, class Sequence>
[[nodiscard]] auto scan(Body&& body, const State& initial, const Sequence& xs,
                        SourceLocation where = {}) {
  constexpr bool kCounts = detail::Integer<Sequence>;
  static_assert(
      kCounts || detail::MayHoldArrays<Sequence>,
      "scan: xs must be an array, a container of arrays or a C++ integer. For a number of "
      "steps that is not known yet, use fori_loop.");
  using Item = std::conditional_t<kCounts, NDArrayOrScalar, Sequence>;
  using Pair = std::decay_t<std::invoke_result_t<Body&, State, Item>>;
  static_assert(detail::TupleLike<Pair>, "scan: the body must return std::pair(state, arrays).");
  const detail::LoopState loop("scan", initial, where);
  std::optional<std::decay_t<std::tuple_element_t<1, Pair>>> row;
  const auto step = [&](const NDArrayOrScalar& i, const detail::Arrays& state,
                        const detail::Arrays& slices) {
    const auto slice = [&]() -> Item {
      if constexpr (kCounts) {
        return i;
      } else {
        return detail::with_arrays(xs, slices);
      }
    };
    const auto [next, collected] = body(detail::with_arrays(initial, state), slice());
    return detail::arrays_in(loop.template next<State>(next), row.emplace(collected));
  };
  std::optional<std::int64_t> steps;
  if constexpr (kCounts) steps = detail::to_position(xs);
  const detail::Arrays all =
      detail::scan_arrays(loop, std::cref(step), detail::arrays_in(xs), steps);
  const detail::Arrays stacks(all.begin() + std::ssize(loop.arrays), all.end());
  return std::pair(detail::with_arrays(initial, all), detail::with_arrays(row.value(), stacks));
}

/// Runs `state = body(i, state)` for each `i` from `lower` up to `upper`, which is left out. The
/// bounds are integers or 0-d arrays of them. `i` is an `NDArrayOrScalar` that promotes as a C++
/// integer does, and can be an index.
template <class Body, class State>
[[nodiscard]] State fori_loop(const NDArrayOrScalar& lower, const NDArrayOrScalar& upper,
                              Body&& body, const State& initial, SourceLocation where = {}) {
  const detail::LoopState loop("fori_loop", initial, where);
  const auto step = [&](const NDArrayOrScalar& i, const detail::Arrays& state,
                        const detail::Arrays&) {
    return loop.template next<State>(body(i, detail::with_arrays(initial, state)));
  };
  return detail::with_arrays(initial, detail::count_arrays(loop, std::cref(step), lower, upper));
}

/// Runs `state = body(state)` for as long as `condition(state)`, an array of one element, is true.
/// `condition` is traced twice: for the first state, and for the later ones.
template <class Condition, class Body, class State>
[[nodiscard]] State while_loop(Condition&& condition, Body&& body, const State& initial,
                               SourceLocation where = {}) {
  const detail::LoopState loop("while_loop", initial, where);
  const auto test = [&](const detail::Arrays& state) -> NDArrayOrScalar {
    return condition(detail::with_arrays(initial, state));
  };
  const auto step = [&](const NDArrayOrScalar&, const detail::Arrays& state,
                        const detail::Arrays&) {
    return loop.template next<State>(body(detail::with_arrays(initial, state)));
  };
  return detail::with_arrays(initial, detail::while_arrays(loop, std::cref(step), std::cref(test)));
}

/// `if_true(operands...)` if `predicate`, a number or an array of one element, is true, and else
/// `if_false(operands...)`. Only that one runs. Both must return arrays of the same shapes and
/// types.
template <class IfTrue, class IfFalse, class... Operands>
[[nodiscard]] auto cond(const NDArrayOrScalar& predicate, IfTrue&& if_true, IfFalse&& if_false,
                        const Operands&... operands) {
  detail::Branch<std::decay_t<std::invoke_result_t<IfTrue&, const Operands&...>>> one, other;
  const detail::Arrays results = detail::branch_arrays(
      predicate, [&] { return one.take(if_true(operands...)); },
      [&] { return other.take(if_false(operands...)); });
  return (one.result ? one : other).with(results);
}

/// `function`, whose inner values a gradient computes again from the arguments, instead of keeping
/// them. That trades time for memory. A loop's body is treated so in any case.
template <class Function>
[[nodiscard]] auto checkpoint(Function function, SourceLocation where = {}) {
  return [held = detail::Held<Function>{std::move(function)}, where](const auto&... arguments) {
    detail::Branch<std::decay_t<decltype(held.call(arguments...))>> body;
    return body.with(detail::checkpoint_arrays([&] { return body.take(held.call(arguments...)); },
                                               detail::arrays_in(arguments...), where));
  };
}

}  // namespace lazuli
#pragma GCC visibility pop
