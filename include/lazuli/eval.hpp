// Running recorded work, and seeing how it would run.
#pragma once

#include <span>
#include <string>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

namespace detail {
void eval_arrays(std::span<const NDArray> arrays);
std::string plan_text(std::span<const NDArray> arrays);
}  // namespace detail

/// Computes these arrays, or containers of them, as one graph, so that they share work and kernels.
template <detail::MayHoldArrays... Values>
void eval(const Values&... values) {
  detail::eval_arrays(detail::arrays_in(values...));
}

/// Waits until the device has done all that was evaluated on it. On an OpenCL device, `eval` and
/// compiled functions return once their kernels are under way, so call this before you stop a
/// clock. Reading an array waits by itself.
void synchronize(Device device);
/// The same for the default device.
void synchronize();

/// The plan that `eval` would run: each kernel, the ops in it, and why its result goes to memory.
/// Nothing is evaluated. The text is for people, and its form may change.
template <detail::MayHoldArrays... Values>
[[nodiscard]] std::string plan_text(const Values&... values) {
  return detail::plan_text(detail::arrays_in(values...));
}

}  // namespace lazuli
#pragma GCC visibility pop
