// The part of loops and branches that does not depend on their C++ types, and the way there and
// back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "lazuli/detail/transform.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

// A container's arrays, and all else in it that can be compared.
struct Contents {
  template <class T>
  explicit Contents(T value) {
    static_assert(
        MayHoldArrays<T>,
        "A state, and what a branch returns, must be an array or a container of arrays. "
        "For a number, use lazuli::full({}, number). For a struct, specialise lazuli::Members.");
    walk(value, false, *this);
  }

  void array(const NDArray& x, bool /*expiring*/) {
    arrays.push_back(x);
    keys.push_back(key_);
  }
  void size(std::size_t count) { rest.push_back(std::to_string(count)); }
  // Nothing in a copy is const but the keys of maps.
  template <class T>
  void other(T& value) {
    static_assert(!std::is_same_v<T, NDArrayOrScalar>, "A state cannot hold an NDArrayOrScalar.");
    if constexpr (std::is_convertible_v<T&, std::string_view>) {
      rest.emplace_back(std::string_view(value));
      if constexpr (std::is_const_v<T>) key_ = rest.back();
    } else if constexpr (Element<std::remove_const_t<T>> || std::is_enum_v<T>) {
      rest.emplace_back(reinterpret_cast<const char*>(&value), sizeof(T));
    }
  }

  Arrays arrays;
  std::vector<std::string> keys;  // Of the map that each array is in, if there is one.
  std::vector<std::string> rest;

 private:
  std::string key_;
};

struct LoopState : Contents {
  template <class State>
  LoopState(std::string_view function, const State& initial, SourceLocation caller)
      : Contents(initial), name(function), where(caller) {}

  // The arrays of what a step has returned.
  template <class State>
  [[nodiscard]] Arrays next(const State& state) const {
    return checked(Contents(state));
  }
  [[nodiscard]] Arrays checked(Contents state) const;

  std::string_view name;
  SourceLocation where;
};

// It returns the next state, and then any rows.
using LoopStep = std::function<Arrays(const NDArrayOrScalar& counter, const Arrays& state,
                                      const Arrays& slices)>;

Arrays scan_arrays(const LoopState& loop, const LoopStep& step, const Arrays& xs,
                   std::optional<std::int64_t> steps);
Arrays count_arrays(const LoopState& loop, const LoopStep& step, const NDArrayOrScalar& lower,
                    const NDArrayOrScalar& upper);
Arrays while_arrays(const LoopState& loop, const LoopStep& step,
                    const std::function<NDArrayOrScalar(const Arrays&)>& condition);
Arrays branch_arrays(const NDArrayOrScalar& predicate, const std::function<Contents()>& if_true,
                     const std::function<Contents()>& if_false);
Arrays checkpoint_arrays(const std::function<Contents()>& function, const Arrays& arguments,
                         SourceLocation where);

// Remembers the form of a function's result.
template <class Result>
struct Branch {
  Contents take(Result value) { return Contents(result.emplace(std::move(value))); }
  [[nodiscard]] Result with(const Arrays& arrays) const {
    return with_arrays(result.value(), arrays);
  }

  std::optional<Result> result;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop
