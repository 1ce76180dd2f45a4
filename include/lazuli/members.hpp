// How `eval`, `compile`, the transforms and `ResourceScope` find the arrays inside other values.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazuli/detail/resource.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Arrays are found alone, or nested in ranges, maps, tuples and optionals. Specialise this to have
/// them found in a struct of yours. For an argument of a compiled function, list every member:
///
///     template <>
///     struct lazuli::Members<Layer> {
///       static auto of(auto& layer) { return std::tie(layer.weight, layer.scale); }
///     };
template <class T>
struct Members;

namespace detail {

template <class T>
concept HasMembers = requires(T& value) { Members<std::remove_cv_t<T>>::of(value); };
template <class T>
concept Iterable = requires(T& value) { std::begin(value) != std::end(value); };
template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };
template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

// A range that is its own element type, such as a path, must not be entered.
template <class T>
concept Nested =
    Iterable<T> && !std::is_same_v<std::remove_cvref_t<decltype(*std::begin(std::declval<T&>()))>,
                                   std::remove_cv_t<T>>;

struct Anything {
  template <class T>
  operator T() const;
};

// Whether T is a plain struct with more members than its Members lists.
template <class T>
inline constexpr bool kHasUnlistedMembers = []<std::size_t... I>(std::index_sequence<I...>) {
  return std::is_aggregate_v<T> &&
         requires { T{(static_cast<void>(I), Anything{})..., Anything{}}; };
}(std::make_index_sequence<std::tuple_size_v<decltype(Members<T>::of(std::declval<T&>()))>>{});

// Whether a range holds its elements, unlike a span or a view.
template <class T>
concept OwnsElements = TupleLike<T> || requires { typename T::allocator_type; };

// Calls `visitor.array(x, expiring)` for each array, `visitor.size(n)` for each container whose
// size can vary, and `visitor.other(x)` for all else. `expiring` is whether the caller gave it up.
template <class T, class Visitor>
void walk(T& value, bool expiring, Visitor& visitor) {
  using Plain = std::remove_cv_t<T>;
  expiring = expiring && !std::is_const_v<T>;
  if constexpr (std::is_same_v<Plain, NDArray>) {
    visitor.array(value, expiring);
  } else if constexpr (HasMembers<T>) {
    if constexpr (requires { Visitor::kNeedsEveryMember; }) {
      static_assert(
          !kHasUnlistedMembers<Plain>,
          "compile: lazuli::Members must list every member of an argument, or a change to "
          "one of the others would go unnoticed.");
    }
    std::apply([&](auto&... member) { (walk(member, expiring, visitor), ...); },
               Members<Plain>::of(value));
  } else if constexpr (kIsOptional<Plain>) {
    visitor.size(value.has_value());
    if (value) walk(*value, expiring, visitor);
  } else if constexpr (Nested<T> && !std::is_convertible_v<T&, std::string_view>) {
    std::size_t count = 0;
    for (auto&& element : value) {
      walk(element, expiring && OwnsElements<Plain>, visitor);
      ++count;
    }
    visitor.size(count);
  } else if constexpr (TupleLike<Plain>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (walk(std::get<I>(value), expiring && !std::is_reference_v<std::tuple_element_t<I, Plain>>,
            visitor),
       ...);
    }(std::make_index_sequence<std::tuple_size_v<Plain>>{});
  } else {
    visitor.other(value);
  }
}

template <class Function>
struct ArrayVisitor {
  Function& function;
  void array(auto& x, bool /*expiring*/) { function(x); }
  void size(std::size_t /*count*/) {}
  void other(const auto& /*value*/) {}
};

template <class T, class Function>
void for_each_array(T& value, Function function) {
  ArrayVisitor<Function> visitor{function};
  walk(value, false, visitor);
}

template <class... Values>
std::vector<NDArray> arrays_in(const Values&... values) {
  std::vector<NDArray> arrays;
  (for_each_array(values, [&](const NDArray& x) { arrays.push_back(x); }), ...);
  return arrays;
}

[[noreturn]] void throw_borrowed_arrays();

// Unlike assignment, this leaves `value` in its own scope.
inline void replace(NDArray& slot, NDArray value) {
  std::destroy_at(&slot);
  std::construct_at(&slot, std::move(value));
}

// Replaces each array x with `make(x)`.
template <class Make>
struct Replacer {
  Make& make;
  void array(NDArray& x, bool owned) {
    if (!owned) throw_borrowed_arrays();
    replace(x, make(x));
  }
  static void array(const NDArray& /*x*/, bool /*owned*/) { throw_borrowed_arrays(); }
  void size(std::size_t /*count*/) {}
  void other(const auto& /*value*/) {}
};

// `value`, with these in the places of its arrays.
template <class T>
T with_arrays(T value, const std::vector<NDArray>& arrays) {
  auto next = [array = arrays.begin()](const NDArray&) mutable { return *array++; };
  Replacer<decltype(next)> replacer{next};
  walk(value, true, replacer);
  return value;
}

// `value`, with nothing in those places.
template <class T>
T emptied(const T& value) {
  return with_arrays(value, std::vector<NDArray>(arrays_in(value).size()));
}

template <class T>
concept MayHoldArrays =
    std::is_same_v<T, NDArray> || HasMembers<T> || kIsOptional<T> || Nested<T> || TupleLike<T>;

// All that a scope could close in a value.
struct Closables {
  template <class T>
  explicit Closables(const T& value) {
    walk(value, false, *this);
  }

  void array(const NDArray& x, bool /*expiring*/) { arrays.push_back(x); }
  void size(std::size_t /*count*/) {}
  template <class T>
  void other(const T& value) {
    if constexpr (std::is_base_of_v<Resource, T>) resources.push_back(value);
  }

  std::vector<NDArray> arrays;
  std::vector<Resource> resources;
};

}  // namespace detail
}  // namespace lazuli
#pragma GCC visibility pop
