// Solves and factorisations: large ones, failures, and singular derivatives. tests/numpy compares
// small ones with NumPy.
#include <thread>

#include "backends/reference/library.hpp"
#include "frontend/ops/library.hpp"
#include "ir/library.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using namespace linalg;
using Arrays = std::vector<NDArray>;
using Counter = const NDArrayOrScalar&;

NDArray adjoint(const NDArray& a) { return conj(matrix_transpose(a)); }
NDArray singular() { return array({{1.0, 2.0}, {2.0, 4.0}}); }

class Linalg : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(Linalg);

class LargeMatrices : public ::testing::TestWithParam<DType> {
  void SetUp() override {
    if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
    set_default_device(Device::cpu());
    set_thread_count(3);
  }
  SettingsGuard settings_;
};
INSTANTIATE_TEST_SUITE_P(, LargeMatrices,
                         ::testing::Values(DType::Float32, DType::Float64, DType::Complex64,
                                           DType::Complex128));

TEST_P(LargeMatrices, AreFactoredByAllThreadsAndGiveThemselvesBack) {
  const DType dtype = GetParam();
  const Tolerance close{0, 4000 * finfo(dtype).eps};
  for (const Shape& shape : {Shape{333, 333}, Shape{410, 230}, Shape{230, 410}}) {
    const NDArray a = noise(1, shape, dtype);
    EXPECT_TRUE(has(explain(Graph::of({lu(a).u})).text(), "3 threads on each"));
    const auto [p, l, u] = lu(a);
    EXPECT_TRUE(matches(matmul(p, matmul(l, u)), a, close));
    const auto [q, r] = qr(a, Factors::Complete);
    EXPECT_TRUE(matches(matmul(q, r), a, close));
    EXPECT_TRUE(matches(matmul(adjoint(q), q), eye(shape[0], dtype), close));
    const Svd factors = svd(a, Factors::Reduced);
    EXPECT_TRUE(matches(matmul(factors.u * factors.s, factors.vh), a, close));
  }
  const NDArray b = noise(2, {300, 300}, dtype), a = matmul(b, adjoint(b)) / 300 + eye(300, dtype);
  EXPECT_TRUE(matches(matmul(a, solve(a, b)), b, close));
  const NDArray l = cholesky(a);
  EXPECT_TRUE(matches(matmul(l, adjoint(l)), a, close));
  EXPECT_TRUE(matches(matmul(l, solve_triangular(l, b, Triangle::Lower)), b, close));
  for (const auto& [w, v] : {eigh(a), eig(a)}) EXPECT_TRUE(matches(matmul(a, v), v * w, close));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(inv(a.at(Slice{}, 200).set(0))); }, {"singular"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(cholesky(a.at(299, 299).set(-1))); },
                         {"positive definite"}));
}

TEST_P(LargeMatrices, MayBeSolvedFromSeveralThreadsAtOnce) {
  const NDArray a = evaluated(noise(1, {260, 260}, GetParam()) + 50 * eye(260)),
                expected = evaluated(inv(a));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 3; ++round) {
        EXPECT_TRUE(matches(inv(a), expected, {0, 1e-6}));
        EXPECT_TRUE(matches(inv(stack({a, a, a}))(2), expected, {0, 1e-6}));
      }
    });
  }
}

TEST_P(Linalg, ThrowsAtTheCallAndLosesNoVariable) {
  NDArray a = singular() * 2;
  EXPECT_TRUE(fails_with([&] { a = solve(a, array({1.0, 1.0})); },
                         {"linalg_test.cpp", "solve", "singular"}));
  EXPECT_TRUE(fails_with([&] { a = cholesky(-a); }, {"cholesky", "not positive definite"}));
  EXPECT_TRUE(fails_with([&] { a = solve_triangular(a - 2, a, Triangle::Upper); }, {"singular"}));
  EXPECT_TRUE(holds(a, {2, 4, 4, 8}));
  EXPECT_TRUE(inv(a + eye(2)).is_evaluated());
  EXPECT_FALSE(det(a).is_evaluated());
}

TEST_P(Linalg, ThrowsFromACompiledCallAndLeavesItsArguments) {
  const auto step = compile([](const NDArray& state, const NDArray& a) {
    return std::pair(state + 1, inv(a + 0 * state(0)));
  });
  for (const std::int64_t count : {1, 300}) {
    NDArray state = of(DType::Float64, {1, 2}),
            a = evaluated(
                broadcast_to(eye(2, DType::Float64), {count, 2, 2}).at(-1).set(singular()));
    EXPECT_TRUE(fails_with([&] { static_cast<void>(step(std::move(state), std::move(a))); },
                           {"linalg_test.cpp", "singular"}));
    // NOLINTBEGIN(bugprone-use-after-move): a call that throws takes nothing.
    EXPECT_TRUE(holds(state, {1, 2}));
    EXPECT_TRUE(holds(a(-1), {1, 2, 2, 4}));
    // NOLINTEND(bugprone-use-after-move)
  }
}

TEST_P(Linalg, DoesNotThrowInABranchOrAStepThatIsNotTaken) {
  const auto guarded = [](const NDArray& a) {
    return cond(det(a) != 0, [&] { return inv(a); }, [&] { return zeros_like(a); });
  };
  EXPECT_TRUE(holds(guarded(singular()), {0, 0, 0, 0}));
  EXPECT_TRUE(holds(vmap(guarded)(stack({singular(), 2 * eye(2, DType::Float64)})),
                    {0, 0, 0, 0, 0.5, 0, 0, 0.5}, {.ignores_sign_of_zero = true}));
  const auto step = [](Counter, const NDArray& x) { return solve(singular(), x); };
  EXPECT_TRUE(holds(fori_loop(0, array(0), step, array({1.0, 2.0})), {1, 2}));
  EXPECT_TRUE(fails_with([&] { eval(fori_loop(0, 2, step, array({1.0, 2.0}))); }, {"singular"}));
}

TEST_P(Linalg, GivesNanForAMatrixThatHasOne) {
  const NDArray a = stack({2 * eye(3), eye(3).at(1, 0).set(kNan)});
  for (const NDArray& found :
       {eigvalsh(a), svd(a).u, eig(a).eigenvectors, qr(a).r, cholesky(a), inv(a), expm(a), pinv(a)})
    EXPECT_TRUE(holds(any(isnan(reshape(found, {2, -1})), 1), {0, 1}));
}

TEST_P(Linalg, ASingularMatrixHasADeterminantOf0AndCofactorsAsItsGradient) {
  const auto of = [](const NDArray& a) { return sum(det(a)); };
  EXPECT_TRUE(holds(compile(of)((eye(20) * 1000).at(0, 0).set(0)), {0}));
  EXPECT_TRUE(holds(jvp(grad(of), singular(), eye(2, DType::Float64)).second, {1, 0, 0, 1}));
  EXPECT_TRUE(
      holds(grad(of)(diag(array({0.0F, 0x1p30F, 0x1p-20F}))), {1024, 0, 0, 0, 0, 0, 0, 0, 0}));
  const NDArray shift = eye(4, 4, 1, DType::Float64) * 2, unit = eye(4, DType::Float64);
  EXPECT_TRUE(matches(grad(of)(stack({shift, 2 * unit})),
                      stack({eye(4, 4, -3, DType::Float64) * -8, 8 * unit}), {1e-12, 1e-12}));
}

TEST_P(Linalg, LeastSquaresKeepTheirDerivativeInTheGraphOfACompiledFunction) {
  const NDArray a = array({{1.0, 2.0}, {0.5, -1.0}, {3.0, 1.0}});
  const auto fit = [](const NDArray& x) { return sum(lstsq(x, ones({3}, DType::Float64)).x); };
  const Graph graph = Graph::of(compile(fit), a);
  EXPECT_TRUE(matches(grad([&](const NDArray& x) { return graph({x})[0]; })(a), grad(fit)(a),
                      {1e-12, 1e-12}));
}

TEST_P(Linalg, HasDerivativesWhereValuesAreEqualOrZero) {
  const Tolerance close{1e-12, 1e-12};
  const NDArray unit = eye(2, DType::Float64), weights = array({{1.0, 2.0}, {3.0, 4.0}});
  EXPECT_TRUE(
      holds(grad([](const NDArray& a) { return det(a); })(singular()), {4, -2, -2, 1}, close));
  EXPECT_TRUE(
      holds(value_and_grad([](const NDArray& a) { return det(a); })(singular()).first, {0}));
  EXPECT_TRUE(holds(grad([](const NDArray& a) { return det(a); })(0 * unit), {0, 0, 0, 0}, close));
  EXPECT_TRUE(
      matches(grad([](const NDArray& a) { return sum(eigh(a).eigenvalues + svd(a).s); })(unit),
              2 * unit, close));
  EXPECT_TRUE(matches(grad([&](const NDArray& a) { return sum(pinv(a) * weights); })(unit),
                      -weights, close));
  EXPECT_TRUE(holds(grad([&](const NDArray& a) { return sum(lstsq(a, weights(0)).x); })(unit),
                    {-1, -2, -1, -2}, close));
  EXPECT_TRUE(fails_with(
      [] { static_cast<void>(grad([](const NDArray& a) { return sum(svd(a).u); })(ones({3, 2}))); },
      {"Factors::Reduced"}));
}

TEST_P(Linalg, NamesWhatIsWrongWithItsArguments) {
  EXPECT_TRUE(fails_with([] { static_cast<void>(inv(ones({2, 3}))); }, {"inv", "not square"}));
  EXPECT_TRUE(fails_with([] { static_cast<void>(svd(ones({3}))); }, {"svd", "no matrix"}));
  EXPECT_TRUE(fails_with([] { static_cast<void>(solve(ones({5, 3, 3}), ones({5, 3}))); },
                         {"solve", "last axis of size 1"}));
  EXPECT_TRUE(fails_with([] { static_cast<void>(solve(ones({5, 3, 3}), ones({4, 3, 1}))); },
                         {"do not broadcast"}));
  for (const char* op : {"solve %a, %a : float32[2,3]", "fft %a axes=[0] : complex64[2,3]",
                         "rfft %a axes=[0] : complex64[2,3]", "qr %a vectors=[1] : float32[2,3]",
                         "lu %a pairs=[2] : float32[2,3,0]"})
    EXPECT_THROW(static_cast<void>(Graph::parse(
                     cat("lazuli 1\n%a = input : float32[2,3]\n%b = ", op, "\nreturn %a"))),
                 Error)
        << op;
}

TEST_P(Linalg, PassesTheCheckThoughIllConditionedAndSaysWhereItRuns) {
  const NDArray k = arange(6).astype(DType::Float32), hilbert = 1 / (k + k(Slice{}, newaxis) + 1);
  const NDArray a = placeholder("a", {256, 6, 6});
  const Graph graph({a}, {inv(a * 3), svd(a(0)).u, fft::rfft(a)});
  const CheckResult result = check(graph, {evaluated(hilbert * (1 + 0.1 * noise(1, {256, 1, 1})))});
  EXPECT_TRUE(result.passed) << result.message;
  EXPECT_EQ(count(explain(graph).text(), "through the host") > 0, GetParam().starts_with("opencl"));
}

TEST(Residuals, AreSmallOnlyForRightFactors) {
  const SettingsGuard settings(Device::reference());
  const NDArray b = noise(1, {5, 5}, DType::Complex128), a = matmul(b, adjoint(b)) + eye(5);
  const ir::Node input{ir::Op::Input, a.dtype(), a.shape()};
  for (const ir::OpInfo& op : ir::op_table) {
    if (!is_library(op.op) || is_fourier(op.op)) continue;
    const auto attributes = op.attributes == ir::AttributeKind::Pairs
                                ? ir::Attributes::of_matrix()
                                : ir::Attributes::of_factors(true);
    ir::Node call = ir::library_node(op.op, attributes, input, input);
    call.inputs = ir::Operands(op.arity, 0);
    std::vector<std::vector<std::byte>> bytes(op.arity, a.to_bytes());
    const Arrays results =
        is_factorization(op.op)
            ? frontend::factorize(op.op, attributes, a)
            : Arrays{op.arity == 2 ? frontend::solve_by(op.op, attributes, a, a) : cholesky(a)};
    for (const NDArray& result : results) bytes.push_back(result.to_bytes());
    const auto residual = [&] {
      std::vector<const std::byte*> buffers;
      for (const auto& buffer : bytes) buffers.push_back(buffer.data());
      return reference::residual({{input}, {}, {}}, call, buffers).value();
    };
    EXPECT_LT(residual(), 1e-14) << op.name;
    bytes[op.arity] = (results[0] * 1.001).to_bytes();
    EXPECT_GT(residual(), 1e-6) << op.name;
  }
}

}  // namespace
}  // namespace lazuli::testing
