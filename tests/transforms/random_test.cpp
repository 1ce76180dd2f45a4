// The transforms on seeded random programs.
#include "tests/support/seeds.hpp"
#include "tests/transforms/smooth_program.hpp"

namespace lazuli::testing {
namespace {

TEST(RandomFunctions, HaveTheDerivativesThatDifferencesShow) {
  const SettingsGuard settings(Device::reference());
  for_each_seed(7'000'000, 150, [](std::uint64_t seed) {
    const SmoothProgram program(seed);
    EXPECT_TRUE(has_right_derivatives(program.function, program.inputs(DType::Float64)));
  });
}

TEST(RandomFunctions, AndTheirGradientsBatchAsALoop) {
  const SettingsGuard settings(Device::reference());
  for_each_seed(8'000'000, 100, [](std::uint64_t seed) {
    const SmoothProgram program(seed);
    EXPECT_TRUE(batches_as_a_loop(seed % 2 == 0 ? program.function : backward(program.function),
                                  program.inputs(DType::Float64)));
  });
}

class RandomGradients : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(RandomGradients);

TEST_P(RandomGradients, AgreeWithTheReference) {
  for_each_seed(9'000'000, default_device() == Device::cpu() ? 60 : 2, [](std::uint64_t seed) {
    const SmoothProgram program(seed);
    const Function plain = backward(program.function);
    const Function batched = [&](const Arrays& x) {
      Arrays batches;
      for (const NDArray& one : x) batches.push_back(stack({one, -one}));
      return vmap(plain)(batches);
    };
    const bool is_wide = seed % 2 == 0;
    const double error = is_wide ? 1e-9 : 1e-3;
    EXPECT_TRUE(agrees_with_reference(compile(seed % 3 == 0 ? batched : plain),
                                      program.inputs(is_wide ? DType::Float64 : DType::Float32),
                                      {error, error, true}));
  });
}

}  // namespace
}  // namespace lazuli::testing
