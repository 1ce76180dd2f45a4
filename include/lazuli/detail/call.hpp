// The part of a compiled function's call that does not depend on its C++ types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "lazuli/detail/small_vector.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

std::shared_ptr<TraceCache> make_trace_cache();

// Whether this thread is inside a function that is being traced.
bool is_tracing();
// Whether the array depends on a placeholder.
bool is_symbolic(const NDArray& x);

// The input of a Graph that stands for a function's array number `number`.
NDArray placeholder_like(const NDArray& x, std::size_t number);

// What tracing a function gave: its output arrays, and its result with those taken out.
struct TracedResult {
  std::vector<NDArray> outputs;
  std::shared_ptr<const void> skeleton;
};

// Visits the arguments of one call, and then runs it.
class Call {
 public:
  static constexpr bool kNeedsEveryMember = true;

  // `types` tells apart calls whose arguments have different C++ types.
  explicit Call(const void* types);

  void array(const NDArray& x, bool expiring);
  void scalar(const NDArrayOrScalar& x);
  void size(std::size_t count) { signature_.push_back(static_cast<std::int64_t>(count)); }

  // A trace may depend on any other value, so those become part of the signature.
  template <class T>
  void other(const T& value) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      frozen(std::as_bytes(std::span(std::string_view(value))));
    } else {
      static_assert(Element<T> || std::is_enum_v<T> || std::is_same_v<T, Device>,
                    "compile: an argument holds a type that lazuli cannot look into. Specialise "
                    "lazuli::Members for it, or let the function capture it.");
      frozen(std::as_bytes(std::span(&value, 1)));
    }
  }

  // Runs the plan for these arguments. Where there is none yet, `trace` is called first.
  TracedResult run(TraceCache& cache, const std::function<TracedResult()>& trace);

  // For `trace`: what stands for each array and each number, in the order that they were visited.
  NDArray next_array_parameter();
  NDArrayOrScalar next_scalar_parameter();

 private:
  struct Argument {
    const NDArray* array = nullptr;
    bool expiring = false;
  };
  struct Parameters;

  void frozen(std::span<const std::byte> bytes);

  SmallVector<std::int64_t, 32> signature_;
  SmallVector<Argument, 8> arrays_;
  SmallVector<NDArrayOrScalar::Scalar, 4> scalars_;
  SmallVector<std::int64_t, 2> real_parts_;  // Among those. The imaginary part follows each.
  Parameters* parameters_ = nullptr;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop
