// gelu keeps its relative accuracy through the negative tail, wherever it runs.
#include <cmath>
#include <numbers>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Gelu : public OnEveryDevice {
 protected:
  // Evenly spaced, from below the point where the type underflows.
  static NDArray operands(DType dtype, std::int64_t count) {
    const double lowest = dtype == DType::Float64 ? -39 : -15;
    Doubles x;
    for (std::int64_t i = 0; i < count; ++i)
      x.push_back(lowest + (8 - lowest) * static_cast<double>(i) / static_cast<double>(count));
    return of(dtype, x);
  }

  static ::testing::AssertionResult is_gelu(const NDArray& y, const NDArray& x) {
    Doubles exact;
    for (const long double v : x.to_vector<double>())
      exact.push_back(static_cast<double>(v / 2 * std::erfc(-v / std::sqrt(2.0L))));
    switch (x.dtype()) {
      case DType::Float64: return holds(y, exact, {20 * 0x1p-52, 40 * 0x1p-1074});
      case DType::Float32: return holds(y, exact, {6e-7, 0x1p-149});
      case DType::Float16: return holds(y, exact, {0x1p-10, 0x1p-24});
      default: return holds(y, exact, {0x1p-7, 0x1p-133});
    }
  }
};
RUN_ON_EVERY_DEVICE(Gelu);

TEST_P(Gelu, IsAccurateUntilItUnderflows) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16}) {
    const NDArray x = operands(dtype, 4001);
    EXPECT_TRUE(is_gelu(gelu(x), x)) << dtype;
  }
}

TEST_P(Gelu, HasItsLimitsAtTheInfinitiesAndKeepsTheSignOfZero) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16}) {
    EXPECT_TRUE(holds_tiled(gelu(tiled(dtype, {kInf, -kInf, kNan, 0, -0.0, 1024, -1024})),
                            {kInf, -0.0, kNan, 0, -0.0, 1024, -0.0}))
        << dtype;
  }
}

TEST_P(Gelu, KeepsItsTailAsAPostOp) {
  for (const std::int64_t rows : {1, 5, 4096}) {
    const NDArray x = evaluated(reshape(operands(DType::Float32, rows * 8), {rows, 8}));
    const NDArray identity = evaluated(eye(8));
    const NDArray weights = evaluated(reshape(identity, {8, 8, 1}));
    const NDArray image = evaluated(reshape(x, {rows, 8, 1}));
    const NDArray product = matmul(x, identity);
    const NDArray spelt = product * 0.5 * (1 + erf(product / std::numbers::sqrt2));
    const std::vector<std::pair<NDArray, Graph>> cases{
        {gelu(matmul(x, identity)), Graph::of({gelu(matmul(x, identity))})},
        {gelu(conv(image, weights)), Graph::of({gelu(conv(image, weights))})}};
    for (const auto& [y, graph] : cases) {
      EXPECT_TRUE(is_gelu(y, x)) << rows;
      if (rows > 1 || default_device() == Device::cpu()) {  // On OpenCL, one row is a reduction.
        EXPECT_TRUE(has(graph.after("all").text(), "| gelu")) << rows;
      }
    }
    if (GetParam() == "reference") continue;  // It runs no passes.
    EXPECT_TRUE(is_gelu(Graph::of({spelt})()[0], x)) << rows;
  }
}

TEST_P(Gelu, MayBeFollowedByOtherPostOps) {
  for (const std::int64_t size : {1, 6}) {
    const auto layer = [](const std::vector<NDArray>& v) {
      return tanh(gelu(matmul(v[0], v[0]) + exp(v[0])) * v[0]) + sin(v[0]);
    };
    EXPECT_TRUE(agrees_with_reference(layer, {noise(1, {size, size})}, {1e-5, 1e-6}));
  }
}

}  // namespace
}  // namespace lazuli::testing
