#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

NDArray noise_like(std::size_t key, const NDArray& x) {
  return random::normal(key, x.shape(), 0, 1, x.dtype()).to(x.device());
}

Arrays with(Arrays arrays, std::size_t position, const NDArray& x) {
  arrays[position] = x;
  return arrays;
}

Tolerance relative_to(const NDArray& expected, double share) {
  return {share, share * (1 + sum(abs(expected)).item<double>() / (1.0 + expected.size())), true};
}

}  // namespace

NDArray in_a_row(const Arrays& arrays) {
  Arrays rows;
  for (const NDArray& x : arrays) rows.push_back(reshape(x, {x.size()}));
  return concatenate(rows);
}

Function backward(const Function& function) {
  const auto loss = [function](const Arrays& x) {
    const NDArray y = function(x);
    return sum(sin(y + noise_like(7, y)));
  };
  return [loss](const Arrays& x) { return in_a_row(grad(loss)(x)); };
}

::testing::AssertionResult has_right_derivatives(const Function& function, const Arrays& inputs) {
  constexpr double kStep = 1e-6;
  const NDArray value = evaluated(function(inputs)), cotangent = evaluated(noise_like(99, value));
  const auto [again, gradients] = vjp(function, inputs, cotangent);
  if (auto same = matches(again, value, relative_to(value, 1e-12)); !same)
    return same << ", in the value";
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const NDArray &x = inputs[i], direction = evaluated(noise_like(100 + i, x));
    const auto along = [&](const NDArray& moved) { return function(with(inputs, i, moved)); };
    const NDArray tangent = evaluated(jvp(along, x, direction).second);
    const NDArray slope =
        (along(evaluated(x + kStep * direction)) - along(evaluated(x - kStep * direction))) /
        (2 * kStep);
    if (auto same = matches(tangent, slope, relative_to(slope, 1e-6)); !same)
      return same << ", in jvp against differences, for input " << i;
    if (gradients[i].shape() != x.shape() || gradients[i].dtype() != x.dtype())
      return ::testing::AssertionFailure() << "gradient " << i << " has the wrong type";
    const NDArray size = sum(abs(tangent * cotangent));
    if (auto same = matches(sum(gradients[i] * direction), sum(tangent * cotangent),
                            relative_to(size, 1e-11));
        !same)
      return same << ", in vjp against jvp, for input " << i;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult batches_as_a_loop(const Function& function, const Arrays& inputs) {
  constexpr std::size_t kSlices = 3;
  for (std::size_t only = inputs.size() == 1 ? 1 : 0; only <= inputs.size(); ++only) {
    const bool all = only == inputs.size();
    const auto of_mapped = [&](const Arrays& x) {
      return function(all ? x : with(inputs, only, x[0]));
    };
    Arrays batches, results;
    for (const NDArray& x : all ? inputs : Arrays{inputs[only]}) {
      Arrays slices;  // Shuffled, so that they stay in the function's domain.
      for (std::size_t k = 0; k < kSlices; ++k) slices.push_back(roll(x, k) * (1 - 0.01 * k));
      batches.push_back(evaluated(stack(slices, -1)));
    }
    for (std::size_t k = 0; k < kSlices; ++k) {
      Arrays slices;
      for (const NDArray& batch : batches) slices.push_back(batch(ellipsis, k));
      results.push_back(of_mapped(slices));
    }
    const NDArray looped = evaluated(stack(results));
    if (auto same = matches(vmap(of_mapped, -1)(batches), looped, relative_to(looped, 1e-10));
        !same)
      return same << ", with input " << only << " of " << inputs.size() << " mapped";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace lazuli::testing
