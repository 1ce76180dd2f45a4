// The part of the transforms that does not depend on their C++ types, and the way there and back.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

namespace lazuli::detail {

using Arrays = std::vector<NDArray>;
using ArrayFunction = std::function<Arrays(const Arrays&)>;
using ArrayRule =
    std::function<Arrays(const Arrays& arguments, const Arrays& results, const Arrays& cotangents)>;

struct Differentiated {
  Arrays results;
  Arrays derivatives;
};

// The first result is the loss.
Differentiated gradient(const ArrayFunction& function, const Arrays& arguments,
                        SourceLocation where);
Differentiated pull_back(const ArrayFunction& function, const Arrays& arguments,
                         const Arrays& cotangents, SourceLocation where);
Differentiated push_forward(const ArrayFunction& function, const Arrays& arguments,
                            const Arrays& tangents, SourceLocation where);
Arrays call_with_rule(const ArrayFunction& function, ArrayRule rule, const Arrays& arguments,
                      SourceLocation where);
NDArray without_gradient(const NDArray& x);

struct Mapping {
  std::vector<std::optional<int>> in_axes;  // For each argument; or one for them all.
  bool is_shared = false;
  int out_axis = 0;
  SourceLocation where;
};
// `counts` says how many of the arrays belong to each of the user's arguments.
Arrays map_batch(const ArrayFunction& function, const Arrays& arguments,
                 const std::vector<std::size_t>& counts, const Mapping& mapping);

// A function of a container, as one of a list of arrays. It remembers the form of its result.
template <class Function, class Argument>
class Flattened {
 public:
  using Result = std::decay_t<std::invoke_result_t<Function&, Argument>>;
  static_assert(MayHoldArrays<Argument>,
                "The argument must be an array or a container of arrays. For a number, pass "
                "lazuli::full({}, number).");
  static_assert(MayHoldArrays<Result>,
                "The function must return an array or a container of arrays.");

  Flattened(Function& function, const Argument& argument)
      : function_(function), argument_(argument) {}

  Arrays operator()(const Arrays& arrays) {
    return arrays_in(result_.emplace(function_(with_arrays(argument_, arrays))));
  }
  [[nodiscard]] Result result(const Arrays& arrays) const {
    return with_arrays(result_.value(), arrays);
  }

 private:
  Function& function_;
  const Argument& argument_;
  std::optional<Result> result_;
};

// Lets a const closure call a function that changes its own state.
template <class Function>
struct Held {
  mutable Function call;
};

template <class Function>
auto mapped(Function function, Mapping mapping) {
  return [held = Held<Function>{std::move(function)},
          mapping = std::move(mapping)](const auto&... arguments) {
    const std::tuple<std::decay_t<decltype(arguments)>...> all(arguments...);
    const auto spread = [&](auto&& given) { return std::apply(held.call, given); };
    Flattened flat(spread, all);
    return flat.result(
        map_batch(std::ref(flat), arrays_in(all), {arrays_in(arguments).size()...}, mapping));
  };
}

}  // namespace lazuli::detail
