// The order in which einsum contracts.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

std::uint64_t flops_of(const NDArray& result) {
  std::uint64_t flops = 0;
  for (const KernelReport& kernel : explain(Graph::of({result})).kernels) flops += kernel.flops;
  return flops;
}

TEST(EinsumOrder, AFourIndexTransformTakesFourProductsOfTheFifthPower) {
  const NDArray t = noise(1, {10, 10, 10, 10}), c = noise(2, {10, 10});
  const NDArray result = einsum("pi,qj,ijkl,rk,sl->pqrs", {c, c, t, c, c});
  EXPECT_LT(flops_of(result), 9 * 100000U);
  NDArray stepwise = t;
  for (int i = 0; i < 4; ++i) stepwise = einsum("ijkl,pi->jklp", {stepwise, c});
  EXPECT_TRUE(matches(result, stepwise, {1e-4, 1e-3}));
}

TEST(EinsumOrder, IsTheCheapestWhereTheWorkRepaysASearch) {
  const NDArray a = placeholder("a", {100, 400}), b = placeholder("b", {400, 500}),
                c = placeholder("c", {500, 90});
  const Report plan = explain(Graph({a, b, c}, {einsum("ij,jk,kl->il", {a, b, c})}));
  ASSERT_EQ(plan.kernels.size(), 2U);
  EXPECT_EQ(plan.kernels[0].flops + plan.kernels[1].flops, 2U * (400 * 500 * 90 + 100 * 400 * 90));
}

TEST(EinsumOrder, ALongChainThatEndsInAVectorMultipliesNoTwoMatrices) {
  const NDArray m = noise(1, {30, 30}) / 3, v = noise(2, {30});
  std::vector<NDArray> operands(12, m);
  operands.push_back(v);
  const NDArray result = einsum("ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,lm,m->a", operands);
  EXPECT_LT(flops_of(result), 2 * 30 * 30 * 30U);
  NDArray expected = v;
  for (int i = 0; i < 12; ++i) expected = matmul(m, expected);
  EXPECT_TRUE(matches(result, expected, {1e-3, 1e-4}));
}

}  // namespace
}  // namespace lazuli::testing
