// What the tests of generated products share.
#pragma once

#include "ir/dims.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {

inline constexpr Tolerance kExact{.ignores_sign_of_zero = true};

// Evaluated whole numbers from -3 to 3.
inline NDArray whole(int key, const Shape& shape, DType dtype = DType::Float32) {
  return evaluated(random::randint(key, shape, -3, 4).astype(dtype));
}

inline NDArray channels_first(const NDArray& x) {
  const Shape order = ir::joined({{0, x.ndim() - 1}, ir::counting(1, x.ndim() - 1)});
  return transpose(x, std::vector<int>(order.begin(), order.end()));
}
inline NDArray channels_last(const NDArray& x) {
  const Shape order = ir::joined({{0}, ir::counting(2, x.ndim()), {1}});
  return transpose(x, std::vector<int>(order.begin(), order.end()));
}

// Whether the function is a single kernel, whose description has this part, and agrees with the
// reference: in a first run, and again once it may have packed its weights.
inline ::testing::AssertionResult runs_as(const Function& function,
                                          const std::vector<NDArray>& inputs,
                                          const std::string& part, Tolerance tolerance = kExact) {
  const NDArray first = evaluated(function(inputs));
  if (auto result = agrees_with_reference(function, inputs, tolerance); !result) return result;
  if (auto result = matches(function(inputs), first); !result) return result << " when repeated";
  const Report report = explain(Graph::of(compile(function), inputs), inputs);
  if (report.kernels.size() != 1) return ::testing::AssertionFailure() << report.text();
  return has(report.kernels[0].implementation, part);
}

}  // namespace lazuli::testing
