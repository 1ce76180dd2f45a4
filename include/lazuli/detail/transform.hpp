// The part of the transforms that does not depend on their C++ types, and the way there and back.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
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

// The keys of the maps in a value, in order: nothing else in a copy of it is const.
struct Keys {
  template <class T>
  explicit Keys(T value) {
    walk(value, false, *this);
  }

  void array(const NDArray& /*x*/, bool /*expiring*/) {}
  void size(std::size_t /*count*/) {}
  template <class T>
  void other(T& value) {
    if constexpr (std::is_const_v<T> && std::is_convertible_v<T&, std::string_view>) {
      found.emplace_back(std::string_view(value));
    } else if constexpr (std::is_const_v<T> && (std::is_integral_v<T> || std::is_enum_v<T>)) {
      found.push_back(std::to_string(static_cast<std::int64_t>(value)));
    }
  }

  std::vector<std::string> found;
};

[[noreturn]] void throw_other_keys(SourceLocation where);

// Arrays are paired by position, so their keys must come in the same order.
template <class A, class B>
void require_same_keys(const A& a, const B& b, SourceLocation where) {
  if (Keys(a).found != Keys(b).found) throw_other_keys(where);
}

// A function of a container, as one of a list of arrays. It remembers the form of its result.
template <class Function, class Argument>
class Flattened {
 public:
  using Result = std::decay_t<std::invoke_result_t<Function&, Argument>>;
  static_assert(MayHoldArrays<Argument>,
                "The argument must be an array or a container of arrays. For a number, pass "
                "lazuli::full({}, number). For a struct, specialise lazuli::Members.");
  static_assert(MayHoldArrays<Result>,
                "The function must return an array or a container of arrays. For a struct, "
                "specialise lazuli::Members.");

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
#pragma GCC visibility pop
