// Functions that are recorded once, and then run straight from their plan.
#pragma once

#include <cstddef>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

#include "lazuli/detail/call.hpp"
#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

namespace detail {

// The type in which an argument reaches the traced function.
template <class T>
using Parameter =
    std::conditional_t<std::is_arithmetic_v<std::decay_t<T>> || Complex<std::decay_t<T>>,
                       NDArrayOrScalar, std::decay_t<T>>;

template <class... Types>
inline char type_tag = 0;

template <class T>
void add_argument(Call& call, T& value, bool expiring) {
  if constexpr (std::is_same_v<Parameter<T>, NDArrayOrScalar>) {
    call.scalar(value);
  } else {
    walk(value, expiring, call);
  }
}

template <class T>
bool holds_placeholder(const T& value) {
  bool found = false;
  if constexpr (std::is_same_v<T, NDArrayOrScalar>) {
    found = !value.is_scalar() && is_symbolic(value.array());
  } else {
    for_each_array(value, [&](const NDArray& x) { found = found || is_symbolic(x); });
  }
  return found;
}

// A copy of an argument with stand-ins for its arrays, or for the number that it is.
template <class T, class ForArray, class ForNumber>
Parameter<T> make_parameter(const std::remove_reference_t<T>& value, ForArray for_array,
                            ForNumber for_number) {
  if constexpr (std::is_same_v<Parameter<T>, NDArrayOrScalar>) {
    const NDArrayOrScalar& operand = value;
    if (operand.is_scalar()) return for_number(operand);
    return {for_array(operand.array()), SourceLocation::unknown()};
  } else {
    Parameter<T> copy = value;
    Replacer<ForArray> visitor{for_array};
    walk(copy, true, visitor);
    return copy;
  }
}

}  // namespace detail

/// What `compile` returns. Copies share their plans, and any thread may call them.
template <class Function>
class Compiled {
 public:
  /// Wraps `function`; nothing is traced until the first call.
  explicit Compiled(Function function) : function_(std::move(function)) {}

  /// Runs at once, and returns evaluated arrays. Inside another trace, or on placeholders, it is
  /// inlined.
  template <class... Args>
  auto operator()(Args&&... args) const {
    static_assert(std::is_invocable_v<Function&, detail::Parameter<Args>...>,
                  "compile: the function cannot take these arguments. Numbers reach it as "
                  "lazuli::NDArrayOrScalar, and nothing by non-const reference.");
    using Result = std::decay_t<std::invoke_result_t<Function&, detail::Parameter<Args>...>>;
    static_assert(detail::MayHoldArrays<Result>,
                  "compile: the function must return an array or a container of arrays.");
    if (detail::is_tracing() || (detail::holds_placeholder(args) || ...)) {
      return Result(function_(detail::Parameter<Args>(std::forward<Args>(args))...));
    }

    detail::Call call(&detail::type_tag<detail::Parameter<Args>...>);
    (detail::add_argument(call, args, !std::is_lvalue_reference_v<Args>), ...);
    const auto trace = [&] {
      const auto for_array = [&](const NDArray&) { return call.next_array_parameter(); };
      const auto for_number = [&](const NDArrayOrScalar&) { return call.next_scalar_parameter(); };
      // Braces, so that the parameters are made from left to right.
      std::tuple<detail::Parameter<Args>...> parameters{
          detail::make_parameter<Args>(args, for_array, for_number)...};
      auto result = std::make_shared<Result>(std::apply(function_, std::move(parameters)));
      detail::TracedResult traced{detail::arrays_in(*result), result};
      detail::for_each_array(*result, [](NDArray& x) { detail::replace(x, {}); });
      return traced;
    };
    detail::TracedResult ran = call.run(*cache_, std::cref(trace));

    Result result = *static_cast<const Result*>(ran.skeleton.get());
    auto output = ran.outputs.begin();
    detail::for_each_array(result, [&](NDArray& x) { x = std::move(*output++); });
    return result;
  }

 private:
  friend class Graph;

  template <class... Args>
  std::pair<std::vector<NDArray>, std::vector<NDArray>> record_on_placeholders(
      const Args&... args) const {
    std::vector<NDArray> inputs;
    const auto for_array = [&](const NDArray& x) {
      return inputs.emplace_back(detail::placeholder_like(x, inputs.size()));
    };
    std::tuple<detail::Parameter<Args>...> parameters{
        detail::make_parameter<const Args&>(args, for_array, std::identity())...};
    return {inputs, detail::arrays_in(std::apply(function_, std::move(parameters)))};
  }

  mutable Function function_;
  std::shared_ptr<detail::TraceCache> cache_ = detail::make_trace_cache();
};

/// Traces `function` once for each signature of shapes, types and devices, and from then on runs
/// its plan without recording. Arguments and the result are arrays or containers of them (see
/// `Members`).
///
/// - A number among the arguments arrives as an `NDArrayOrScalar` that is a parameter of the plan,
///   so a new value neither retraces nor goes stale.
/// - Strings, enums, and numbers inside containers are part of the signature.
/// - What the function captures is frozen when it is traced.
/// - An array passed as an rvalue may be overwritten in place, and then holds nothing.
template <class Function>
[[nodiscard]] Compiled<std::decay_t<Function>> compile(Function&& function) {
  return Compiled<std::decay_t<Function>>(std::forward<Function>(function));
}

}  // namespace lazuli
#pragma GCC visibility pop
