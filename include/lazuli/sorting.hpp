// Ordering. Every sort is stable, NaN counts as the largest value, and the two zeros are equal.
#pragma once

#include <cstdint>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Which values come first: the smallest, or the largest.
enum class Order : bool { Ascending, Descending };

/// The elements of each line along `axis`, in order.
[[nodiscard]] NDArray sort(const NDArray& x, Axis axis = -1, Order order = Order::Ascending,
                           SourceLocation where = {});
/// The int64 positions that sort each line.
[[nodiscard]] NDArray argsort(const NDArray& x, Axis axis = -1, Order order = Order::Ascending,
                              SourceLocation where = {});

/// Where a value goes among its equals.
enum class Side : bool { Left, Right };
/// For each value, the int64 position at which it would keep the ascending 1-D array in order.
[[nodiscard]] NDArray searchsorted(const NDArray& sorted, const NDArrayOrScalar& values,
                                   Side side = Side::Left);

/// The result of `top_k`.
struct TopK {
  NDArray values;   ///< In order.
  NDArray indices;  ///< Their int64 positions along the axis.
};
/// The first `k` of each sorted line: by default the largest.
[[nodiscard]] TopK top_k(const NDArray& x, std::int64_t k, Axis axis = -1,
                         Order order = Order::Descending, SourceLocation where = {});

/// The result of `unique_all`. All but the values are int64 and 1-D.
struct Unique {
  NDArray values;   ///< Ascending.
  NDArray indices;  ///< Where each first occurs.
  NDArray inverse;  ///< For each element of the input, the position of its value.
  NDArray counts;   ///< How often each occurs.
};
/// The distinct elements, ascending; all NaNs are one. It evaluates `x` to count them, so it cannot
/// be used inside `compile`.
[[nodiscard]] NDArray unique(const NDArray& x, SourceLocation where = {});
/// The same, with where and how often they occur in the flattened array.
[[nodiscard]] Unique unique_all(const NDArray& x, SourceLocation where = {});
/// The same for the distinct slices along an axis, in lexicographic order.
[[nodiscard]] Unique unique_all(const NDArray& x, Axis axis, SourceLocation where = {});

/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<TopK> {
  /// All of them.
  static auto of(auto& top) { return std::tie(top.values, top.indices); }
};
/// So that `eval` and scopes find its arrays.
template <>
struct Members<Unique> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.values, all.indices, all.inverse, all.counts); }
};

}  // namespace lazuli
#pragma GCC visibility pop
