// Which kernels scientific work becomes on the CPU.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

class SciencePlans : public ::testing::Test {
 protected:
  static Report plan(const Function& function, const Arrays& inputs) {
    EXPECT_TRUE(agrees_with_reference(function, inputs, {1e-9, 1e-9}));
    return explain(Graph::of(compile(function), inputs));
  }

 private:
  SettingsGuard settings_{Device::cpu(), 2};
};

NDArray regular(const Shape& shape) {
  return evaluated(noise(1, shape, DType::Float64) + flip(8 * eye(shape.back()), 0));
}

TEST_F(SciencePlans, ComplexWorkIsOneLoop) {
  const NDArray z = noise(1, {1000}, DType::Complex128), x = noise(2, {1000}, DType::Float64);
  EXPECT_EQ(plan([](const Arrays& v) { return exp(v[0] * v[1]) / (conj(v[0]) + 3); }, {z, x})
                .kernels.size(),
            1);
  EXPECT_EQ(
      plan([](const Arrays& v) { return sum(abs(v[0] * v[0] + v[1])); }, {z, x}).kernels.size(), 1);
  const Report filter =
      plan([](const Arrays& v) { return real(fft::ifft(fft::fft(v[0]) * v[1])); }, {z, x});
  EXPECT_EQ(filter.kernels.size(), 4) << filter.text();
}

TEST_F(SciencePlans, AComplexIterationKeepsItsPointsInRegisters) {
  const auto iterate = [](const Arrays& v) {
    return fori_loop(
        0, 5, [&](const NDArrayOrScalar&, const NDArray& z) { return z * z / 9 + v[0]; }, v[0]);
  };
  EXPECT_TRUE(
      has(plan(iterate, {noise(1, {500}, DType::Complex128)}).text(), "for each of 500 points"));
}

TEST_F(SciencePlans, ManyTinyMatricesAreOneGeneratedKernelWithTheirProducers) {
  for (const std::int64_t n : {1, 2, 3, 6, 8}) {
    const Arrays inputs{regular({301, n, n}), noise(2, {301, n, 1}, DType::Float64)};
    const Report solves =
        plan([](const Arrays& v) { return linalg::solve(v[0] * 2 + 1, tanh(v[1])); }, inputs);
    ASSERT_EQ(solves.kernels.size(), 1) << solves.text();
    EXPECT_TRUE(has(solves.kernels[0].implementation, "unrolled for each of 301 matrices"));
    EXPECT_EQ(has(solves.kernels[0].implementation, "turned over in the cache"), n > 1);
    for (const Function& function :
         std::vector<Function>{[](const Arrays& v) { return linalg::inv(v[0]); },
                               [](const Arrays& v) { return linalg::lu(v[0]).p; },
                               [](const Arrays& v) { return linalg::slogdet(v[0]).logabsdet; },
                               [](const Arrays& v) {
                                 return linalg::cholesky(matmul(v[0], matrix_transpose(v[0])));
                               }})
      EXPECT_TRUE(has(plan(function, inputs).text(), "unrolled for each of 301"));
  }
  EXPECT_EQ(plan([](const Arrays& v) { return linalg::inv(v[0]); }, {regular({301, 9, 9})})
                .kernels.back()
                .backend,
            "lapack");
}

TEST_F(SciencePlans, ATinySolveFusesIntoItsLoop) {
  const auto newton = [](const Arrays& v) {
    const auto step = [&](const NDArrayOrScalar&, const NDArray& x) {
      return x - linalg::solve(v[0] + diag(cos(x)), matmul(v[0], x) + sin(x) - 1);
    };
    return fori_loop(0, 6, step, zeros({3}, DType::Float64));
  };
  EXPECT_TRUE(has(plan(newton, {regular({3, 3})}).text(), "all steps in one kernel"));
  const auto many = [&](const Arrays& v) {
    return vmap([&](const NDArray& a) { return newton({a}); })(v[0]);
  };
  EXPECT_TRUE(has(plan(many, {regular({100, 3, 3})}).text(), "for each of 100 points"));
}

TEST_F(SciencePlans, TheGradientOfConvolveStoresNoWindows) {
  const NDArray signal = noise(1, {20000}), taps = noise(2, {200});
  const auto slope =
      compile(grad([&](const NDArray& x) { return sum(square(convolve(x, taps))); }));
  EXPECT_LT(explain(Graph::of(slope, signal)).peak_bytes, 2 << 20);
}

TEST_F(SciencePlans, TheTablesOfTransformsAreCountedAndCleared) {
  clear_caches();
  const std::size_t before = stats().cached_bytes;
  eval(fft::fft(noise(1, {100003}, DType::Complex128)));
  EXPECT_GT(stats().cached_bytes, before + (4 << 20));
  clear_caches();
  EXPECT_LT(stats().cached_bytes, before + (1 << 20));
}

TEST_F(SciencePlans, ASparseProductStoresNoTermsAndUsesBothThreads) {
  const std::int64_t count = 100000;
  const NDArray offsets = evaluated(arange(0, count + 1, 5)),
                columns = evaluated((arange(count) * 7 % 1000).astype(DType::Int32));
  for (const Shape& shape : {Shape{1000}, Shape{1000, 4}}) {
    const Report report = plan(
        [](const Arrays& v) { return matmul(CsrMatrix{v[0] * 2, v[1], v[2]}, v[3]); },
        {noise(1, {count}, DType::Float64), columns, offsets, noise(2, shape, DType::Float64)});
    ASSERT_EQ(report.kernels.size(), 1) << report.text();
    EXPECT_TRUE(has(report.kernels[0].implementation, "20000 segments"));
    EXPECT_TRUE(has(report.kernels[0].implementation, "2 threads"));
  }
}

}  // namespace
}  // namespace lazuli::testing
