// Long programs that start an op at a time.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

// With a transposed operand, a broadcast one, positions, bools, casts and two results.
std::vector<NDArray> long_chain(NDArray x, const NDArray& y) {
  NDArray count = zeros_like(x).astype(DType::Int32);
  for (int i = 0; i < 150; ++i) {
    x = where(x > y(0), tanh(x * (1 + 0.01 * i)), x + transpose(y)) - arange(x.shape(1)) * 0.01;
    count = count + (x > 0);
  }
  return {x, count};
}

TEST(Stepwise, GivesTheSameBitsBeforeAndAfterItIsCompiled) {
  const NDArray x = noise(1, {19, 19}), y = noise(2, {19, 19});
  const auto f = compile(long_chain);
  EXPECT_TRUE(has(explain(Graph::of(f, x, y)).text(), "an op at a time"));
  const std::vector<NDArray> first = f(x, y);
  const double compiling = stats().compile_seconds;
  std::vector<NDArray> later;
  while (stats().compile_seconds == compiling) later = f(evaluated(x + 0.0F), y);

  const SettingsGuard settings;
  set_fusion_enabled(false);
  const std::vector<NDArray> unfused = f(x, y);
  for (const std::size_t i : {0, 1}) {
    EXPECT_TRUE(matches(first[i], unfused[i]));
    EXPECT_TRUE(matches(later[i], unfused[i]));
  }
}

}  // namespace
}  // namespace lazuli::testing
