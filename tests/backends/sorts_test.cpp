// Sorts of values alone, and of keys that do not fit beside their positions.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Sorts : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(Sorts);

TEST_P(Sorts, OfValuesKeepTheOrderOfZerosAndNans) {
  const NDArray special =
      of(DType::Float64, {0.0, -0.0, kNan, -kNan, kInf, -kInf, 1, -1, 1e-7, -3});
  const NDArray x = evaluated(take(special, random::randint(1, {45, 33}, 0, 10)));
  Comparisons comparisons;
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64,
                            DType::Int8, DType::UInt64, DType::Bool}) {
    // Only the CPU sorts values alone, and a driver builds each sort slowly.
    if (default_device() != Device::cpu() && dtype != DType::Float32) continue;
    for (const Order order : {Order::Ascending, Order::Descending}) {
      const auto signed_ranks = [=](const auto& v) {
        const NDArray sorted =
            concatenate({sort(v[0], 0, order), sort(v[0], 1, order)}, 0).astype(DType::Float32);
        return copysign(where(isnan(sorted), 7, sorted), sorted);
      };
      comparisons.add(signed_ranks, {evaluated(x.astype(dtype))});
    }
  }
  if (default_device() != Device::cpu()) return;
  const Report plan = explain(Graph::of({sort(x)}));
  ASSERT_EQ(plan.kernels.size(), 1U);
  EXPECT_TRUE(has(plan.kernels[0].implementation, "values alone"));
}

TEST_P(Sorts, AreStableWhereKeysDifferOnlyInTheirLastBits) {
  const NDArray steps = random::randint(1, {3000}, 0, 900).astype(DType::Float64);
  const NDArray x = evaluated(where(arange(3000) % 100 == 0, steps * -1e300, 1 + steps * 0x1p-52));
  Comparisons comparisons;
  for (const Order order : {Order::Ascending, Order::Descending}) {
    comparisons.add([=](const auto& v) { return argsort(v[0], 0, order); }, {x});
    comparisons.add([=](const auto& v) { return top_k(v[0], 5, 0, order).values; }, {x});
  }
}

}  // namespace
}  // namespace lazuli::testing
