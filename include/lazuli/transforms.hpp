// Derivatives and batches of functions. A transform traces the function and records more ops, so
// its results are lazy, fuse as any others do, and can be transformed or compiled in turn.
// Arguments and results are arrays or containers of them (see `Members`). While it is traced, a
// function cannot read a value that depends on a transformed argument.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazuli/detail/transform.hpp"
#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// A function that returns a pair: the result of `function`, and its gradient with respect to the
/// first argument, in that argument's form. The arrays there must be floats. `function` returns a
/// 0-d loss, or a pair or tuple of that and more.
template <class Function>
[[nodiscard]] auto value_and_grad(Function function, SourceLocation where = {}) {
  return
      [held = detail::Held<Function>{std::move(function)}, where](const auto& x, auto&&... rest) {
        const auto loss = [&]<class First>(First&& first) {
          return held.call(std::forward<First>(first), rest...);
        };
        detail::Flattened flat(loss, x);
        using Result = typename decltype(flat)::Result;
        static_assert(std::is_same_v<Result, NDArray> || detail::TupleLike<Result>,
                      "grad: the function must return the loss, or a tuple that starts with it.");
        const detail::Differentiated found =
            detail::gradient(std::ref(flat), detail::arrays_in(x), where);
        return std::pair(flat.result(found.results), detail::with_arrays(x, found.derivatives));
      };
}

/// A function that returns only the gradient of `value_and_grad`.
template <class Function>
[[nodiscard]] auto grad(Function function, SourceLocation where = {}) {
  return [both = value_and_grad(std::move(function), where)](const auto& x, auto&&... rest) {
    return both(x, rest...).second;
  };
}

/// A pair: `function(x)`, and `cotangent` times its Jacobian, in the form of `x`. `cotangent` has
/// the form and the shapes of the result.
template <class Function, class Argument, class Cotangent>
[[nodiscard]] auto vjp(Function&& function, const Argument& x, const Cotangent& cotangent,
                       SourceLocation where = {}) {
  detail::Flattened flat(function, x);
  const detail::Differentiated found =
      detail::pull_back(std::ref(flat), detail::arrays_in(x), detail::arrays_in(cotangent), where);
  auto result = flat.result(found.results);
  detail::require_same_keys(result, cotangent, where);
  return std::pair(std::move(result), detail::with_arrays(x, found.derivatives));
}

/// A pair: `function(x)`, and its Jacobian times `tangent`, in the form of the result. `tangent`
/// has the shapes of `x`.
template <class Function, class Argument>
[[nodiscard]] auto jvp(Function&& function, const Argument& x, const Argument& tangent,
                       SourceLocation where = {}) {
  detail::require_same_keys(x, tangent, where);
  detail::Flattened flat(function, x);
  const detail::Differentiated found =
      detail::push_forward(std::ref(flat), detail::arrays_in(x), detail::arrays_in(tangent), where);
  return std::pair(flat.result(found.results), flat.result(found.derivatives));
}

/// The same array or container of arrays, which derivatives take for constants.
template <class Value>
  requires detail::MayHoldArrays<Value>
[[nodiscard]] Value stop_gradient(const Value& value) {
  std::vector<NDArray> arrays;
  detail::for_each_array(value,
                         [&](const NDArray& x) { arrays.push_back(detail::without_gradient(x)); });
  return detail::with_arrays(value, arrays);
}

/// `function`, of one argument, with a derivative of your own that every transform uses.
/// `rule(x, result, cotangent)` returns what `vjp` would, in the form of `x`, and must be linear in
/// `cotangent`. It runs after the function that is being differentiated has returned, so pass in
/// `x` whatever arrays it needs from there.
template <class Function, class Rule>
[[nodiscard]] auto custom_vjp(Function function, Rule rule, SourceLocation where = {}) {
  return [held = detail::Held<Function>{std::move(function)}, rule = std::move(rule),
          where](const auto& x) {
    using detail::Arrays;
    using detail::with_arrays;
    detail::Flattened flat(held.call, x);
    const auto form = std::make_shared<std::optional<typename decltype(flat)::Result>>();
    const auto on_arrays = [rule, form, where, argument = detail::emptied(x)](
                               const Arrays& in, const Arrays& out, const Arrays& cotangents) {
      const auto given = rule(with_arrays(argument, in), with_arrays(form->value(), out),
                              with_arrays(form->value(), cotangents));
      detail::require_same_keys(with_arrays(argument, in), given, where);
      return detail::arrays_in(given);
    };
    auto result =
        flat.result(detail::call_with_rule(std::ref(flat), on_arrays, detail::arrays_in(x), where));
    form->emplace(detail::emptied(result));
    return result;
  };
}

/// A function that applies `function` to each slice of its arguments' arrays along `in_axis`, and
/// stacks the results along `out_axis`. It records each op once, on the whole batch.
template <class Function>
[[nodiscard]] auto vmap(Function function, int in_axis = 0, int out_axis = 0,
                        SourceLocation where = {}) {
  return detail::mapped(std::move(function), {{in_axis}, true, out_axis, where});
}
/// The same with an axis for each argument. With `std::nullopt`, every slice gets all of it.
template <class Function>
[[nodiscard]] auto vmap(Function function, std::vector<std::optional<int>> in_axes,
                        int out_axis = 0, SourceLocation where = {}) {
  return detail::mapped(std::move(function), {std::move(in_axes), false, out_axis, where});
}

}  // namespace lazuli
#pragma GCC visibility pop
