// Each op's derivative and its batched form.
#include <set>

#include "ir/op.hpp"
#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

struct Case {
  std::string text;
  std::vector<Shape> shapes;
  Function function;

  // From 0.1 to 0.9, which is inside the domain of most functions.
  [[nodiscard]] Arrays inputs(DType dtype = DType::Float64) const {
    Arrays arrays;
    for (const Shape& shape : shapes)
      arrays.push_back(evaluated(random::uniform(arrays.size() + 1, shape, 0.1, 0.9, dtype)));
    return arrays;
  }
};

#define CASE(expression, ...)                                                                     \
  Case {                                                                                          \
    #expression, {__VA_ARGS__}, [](const Arrays& all) {                                           \
      [[maybe_unused]] const NDArray &a = all.front(), &b = all[1 % all.size()], &c = all.back(); \
      return expression;                                                                          \
    }                                                                                             \
  }
#define UNARY(expression) CASE(expression, {2, 5})
#define BINARY(expression) CASE(expression, {3, 1, 4}, {2, 1})

// Indices that depend on an input, so that they are batched with it. Some repeat, and some count
// from the end.
NDArray places(const NDArray& x, int extent) {
  return floor((x - 0.5) * 2.4 * extent).astype(DType::Int64);
}

std::vector<Case> elementwise_cases() {
  return {
      UNARY(-a),
      UNARY(abs(a - 0.5)),
      UNARY(sqrt(a)),
      UNARY(cbrt(a - 1)),
      UNARY(erfc(3 * a)),
      UNARY(erfinv(2 * a - 1)),
      UNARY(lgamma(a - 1)),
      UNARY(digamma(5 * a)),
      UNARY(exp(a)),
      UNARY(exp2(a)),
      UNARY(expm1(a)),
      UNARY(log(a)),
      UNARY(log2(a)),
      UNARY(log10(a)),
      UNARY(log1p(a)),
      UNARY(sin(a)),
      UNARY(cos(a)),
      UNARY(tan(a)),
      UNARY(arcsin(a)),
      UNARY(arccos(a)),
      UNARY(arctan(a)),
      UNARY(sinh(a)),
      UNARY(cosh(a)),
      UNARY(tanh(a)),
      UNARY(arcsinh(a)),
      UNARY(arccosh(a + 1)),
      UNARY(arctanh(a)),
      UNARY(erf(a)),
      UNARY(relu(a - 0.5)),
      UNARY(sigmoid(a)),
      UNARY(gelu(4 * a - 2)),
      UNARY(silu(4 * a - 2)),
      UNARY(a * (floor(4 * a) + ceil(3 * a) + round(5 * a) + trunc(6 * a))),
      UNARY(a * (4 * a).astype(DType::Int32) + stop_gradient(floor(4 * a))),
      UNARY(power(a - 1, 3) + rsqrt(a) + reciprocal(a) + clip(a, 0.3, 0.7)),
      BINARY(a + b),
      BINARY(a - b),
      BINARY(a * b),
      BINARY(a / b),
      BINARY(a * floor_divide(a, b)),
      BINARY((5 * a - 2) % b),
      BINARY(fmod(5 * a - 2, b)),
      BINARY(power(a, b)),
      BINARY(arctan2(a - 0.5, b - 1)),
      BINARY(hypot(a, b)),
      BINARY(copysign(a - 0.5, b - 0.5)),
      BINARY(maximum(a, b)),
      BINARY(minimum(a, b)),
      BINARY(logaddexp(a, b)),
      BINARY(where(a > 0.5, a * a, b)),
      BINARY(random::normal(1, {3, 2, 4}, a, b)),
  };
}

std::vector<Case> layout_cases() {
  const Shape box{3, 4, 5};
  return {
      CASE(reshape(transpose(a, {2, 0, 1}), {15, 4}), box),
      CASE(broadcast_to(a, {2, 3, 4}), {3, 1}),
      CASE(a(1, Slice{3, 0, -2}) * a(2, Slice{0, 2}) + a(0, 1), box),
      CASE(a.at(Slice{0, 3, 2}, 1).set(b), box, {5}),
      CASE(concatenate({a, b, a}, 1), {2, 3}, {2, 1}),
      CASE(sliding_windows(a, 2, 1, 2), box),
      CASE(sliding_windows(a, 3, 0, 2, 2), {11, 2}),
      CASE(pad(a, {{1, 2}, {0, 3}}, b), {2, 3}, {}),
      CASE(pad(a, {{1, 2}, {3, 1}}, PadMode::Reflect), box),
      CASE(tile(roll(flip(a, 0), 2, 1), {2, 1}) * repeat(tril(a), 2, 0), {3, 4}),
      CASE(take(a, places(b, 4), 1), box, {2, 3}),
      CASE(take(a, places(b, 3), 0), box, {}),
      CASE(take_along_axis(a, places(b, 4), 1), box, {3, 6, 1}),
      CASE(scatter(a, places(b, 4), c, 1), {2, 4}, {2, 6}, {2, 6}),
      CASE(scatter_add(a, places(b, 3), c), box, {4}, {4, 4, 5}),
      CASE(scatter(a, places(b, 4), c, 1, Combine::Multiply), {2, 4}, {2, 6}, {2, 6}),
      CASE(scatter(a, places(b, 4), c, 1, Combine::Max), {2, 4}, {2, 6}, {2, 6}),
      CASE(scatter(a, places(b, 4), c, 1, Combine::Min), {2, 4}, {2, 6}, {2, 6}),
      CASE(sort(a, 1) + sum(top_k(a, 2).values), box),
      CASE(resize(a, {5, 3}), {1, 3, 4, 2}),
      CASE(concatenate({a, b}) * sum(a), {0, 2}, {3, 2}),
  };
}

std::vector<Case> reduction_cases() {
  const Shape box{3, 4, 5};
  return {
      CASE(sum(a, {0, 2}), box),
      CASE(prod(a + 0.5, {0, 2}, keepdims), box),
      CASE(max(a, 1), box),
      CASE(min(a), box),
      CASE(cumsum(a, 1), box),
      CASE(cumprod(a + 0.5, 2), box),
      CASE(stddev(a, 0) + mean(a), box),
      CASE(logsumexp(a, {0, 1}), box),
      CASE(softmax(a), box),
      CASE(log_softmax(a, 1), box),
      CASE(layer_norm(a, b, c), box, {5}, {5}),
      CASE(rms_norm(a, b), box, {5}),
      CASE(batch_norm(a, b, c), box, {4}, {4}),
      CASE(max_pool(a, {2, 2}), {2, 2, 4, 5}),
      CASE(max_pool(a, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}}), {1, 2, 5, 4}),
      CASE(avg_pool(a, {3}, {.stride = {2}, .padding = {1}, .ceil_mode = true}), {2, 3, 6}),
  };
}

std::vector<Case> contraction_cases() {
  const Shape images{2, 4, 5, 6};
  return {
      CASE(matmul(a, b), {3, 4}, {4, 5}),
      CASE(matmul(a, transpose(b)), {2, 3, 4}, {5, 4}),
      CASE(matmul(a, b), {2, 1, 3, 4}, {5, 4, 2}),
      CASE(matmul(a, b), {3, 4}, {4}),
      CASE(matmul(a, b), {4}, {2, 4, 3}),
      CASE(matmul(a, b), {4}, {4}),
      CASE(einsum("bij,jk,ki->b", {a, b, c}), {2, 3, 4}, {4, 2}, {2, 3}),
      CASE(attention(a, b, c, {.is_causal = true}), {2, 4, 3}, {2, 4, 3}, {2, 4, 5}),
      CASE(conv(a, b, c, {.padding = {1}}), images, {3, 4, 3, 3}, {3}),
      CASE(conv(a, b, {.stride = {2, 3}, .groups = 2}), images, {6, 2, 2, 2}),
      CASE(conv(a, b, {.padding = {3, 0}, .padding_after = {0, 2}, .dilation = {1, 2}}), images,
           {2, 4, 2, 3}),
      CASE(conv(a, b, {.stride = {2}, .groups = 3}), {2, 3, 8}, {3, 1, 3}),
      CASE(conv(a, b, {.padding = {1}}), {1, 2, 3, 2, 3}, {2, 2, 2, 2, 2}),
      CASE(conv_transpose(a, b, {.stride = {2}, .padding = {1}, .output_padding = {1}}),
           {2, 4, 3, 2}, {4, 3, 3, 3}),
      CASE(conv_transpose(a, b,
                          {.stride = {3}, .dilation = {2}, .groups = 2, .output_padding = {2}}),
           {2, 4, 4}, {4, 3, 2}),
  };
}

// A complex function of the numbers a + ib, as real parts.
#define COMPLEX(expression, ...)                                                            \
  CASE(parts_of([](const NDArray& z) { return expression; }(complex(a, b))), {__VA_ARGS__}, \
       {__VA_ARGS__})
// The same, and again on real numbers.
#define BOTH(expression, ...)       \
  COMPLEX(expression, __VA_ARGS__), \
      CASE(parts_of([](const NDArray& z) { return expression; }(a)), {__VA_ARGS__})

NDArray adjoint(const NDArray& a) { return conj(matrix_transpose(a)); }
NDArray regular(const NDArray& a) { return a + 2 * eye(a.shape(-2), a.shape(-1)); }
NDArray hermitian(const NDArray& a) { return regular(matmul(a, adjoint(a))); }
NDArray scaled(const NDArray& left, const NDArray& scales, const NDArray& right) {
  return matmul(left * expand_dims(scales, -2), right);
}
NDArray flat(const auto& factors) {
  Arrays all;
  detail::for_each_array(factors, [&](const NDArray& x) { all.push_back(x); });
  return in_a_row(all);
}

std::vector<Case> complex_cases() {
  return {
      COMPLEX(z * conj(z + 1) / (z - 2) - 3 * z, 4),
      COMPLEX(abs(z) + angle(z) + sign(z), 4),
      COMPLEX(sqrt(z) + exp(z) + exp2(z) + expm1(z) + log(z) + log2(z) + log10(z) + log1p(z), 3),
      COMPLEX(sin(z) + cos(z) + tan(z) + sinh(z) + cosh(z) + tanh(z), 3),
      COMPLEX(arcsin(z) + 2 * arccos(z) + arctan(z) + arcsinh(z) + arccosh(z) + arctanh(z), 3),
      COMPLEX(power(z, flip(z)) + power(z, -3) + power(z, 1.5), 3),
      COMPLEX(matmul(z, sin(z)) + matmul(matrix_transpose(z), z(0))(Slice{}, newaxis), 3, 3),
      COMPLEX(cumprod(z, 1) + prod(z, 0) + cumsum(z, 0) + var(z), 2, 5),
      COMPLEX(z.at(array({0, 2, 0}), array({1, 1, 1})).add(z(1) * z(2)), 3, 3),
      BOTH(fft::fft(z, 7, 0) + fft::ifft(z, 7, 0, fft::Norm::Ortho), 5, 2),
      BOTH(fft::irfft(z, 8) + fft::irfft(z, 9)(Slice{}, Slice{0, 8}) + fft::hfft(z), 2, 5),
      CASE(parts_of(fft::rfft2(a)), {3, 6}),
      CASE(parts_of(fft::rfft(a, {}, 0)), {5, 2}),
      BOTH(segment_sum(z * z, array({1, 3, 3, 4})), 6, 2),
      CASE(segment_sum(a, sort(places(b, 3) + 3)), {6}, {4}),
      CASE(matmul(CsrMatrix{a, array({2, 0, 1, 2}), array({0, 1, 4})}, b), {4}, {3, 2}),
      CASE(quantile(a, array({0.3, 0.9}), 0) + median(a, 0) + nanstd(a, 0), {6, 2}),
      CASE(interp(a, sort(b), c), {5}, {4}, {4}),
      CASE(convolve(a, b) + lz::gradient(pad(a, {{1, 1}}), 0.5) + sum(cov(diag(b))), {5}, {3})};
}

NDArray with_squared_values(const NDArray& a) {
  const auto [u, s, vh] = linalg::svd(a, linalg::Factors::Reduced);
  return scaled(u, square(s), vh);
}

// What is made of vectors does not depend on their phases.
std::vector<Case> linalg_cases() {
  using namespace linalg;
  return {BOTH(solve(regular(z), sin(z)), 2, 3, 3),
          CASE(solve(regular(a), b), {3, 3}, {2, 3, 2}),
          BOTH(solve_triangular(regular(z), z(0), Triangle::Upper) +
                   solve_triangular(z, z(1), Triangle::Lower, Diagonal::Unit),
               3, 3),
          BOTH(cholesky(hermitian(z)) + inv(regular(z)), 3, 3),
          BOTH(det(z) + flat(slogdet(z)), 3, 3),
          BOTH(flat(lu(z)), 3, 3),
          BOTH(flat(lu(z)), 4, 2),
          BOTH(flat(lu(z)), 2, 4),
          BOTH(flat(qr(z)), 4, 3),
          BOTH(flat(qr(z, Factors::Complete)), 2, 3),
          BOTH(eigvalsh(hermitian(z)) + svdvals(z) + svd(z).s + sum(square(eigvals(z))), 3, 3),
          BOTH(scaled(eigh(hermitian(z)).eigenvectors, array({1.0, 5.0, -2.0}),
                      adjoint(eigh(hermitian(z)).eigenvectors)),
               3, 3),
          BOTH(sum(square(abs(eig(z).eigenvectors)) * exp(eig(z).eigenvalues), -1), 3, 3),
          BOTH(with_squared_values(regular(z)), 4, 2),
          BOTH(with_squared_values(regular(z)), 2, 3),
          BOTH(pinv(regular(z)), 2, 3),
          BOTH(flat(lstsq(regular(z), cos(z(Slice{}, 0)))), 4, 2),
          BOTH(expm(4 * z - 2) + matrix_power(regular(z), -3), 2, 2),
          BOTH(matrix_norm(z, MatrixNorm::Nuclear) + vector_norm(z, 0, KeepDims::No, 3) +
                   cross(z(0), z(1)),
               3, 3)};
}

const std::map<std::string, std::vector<Case> (*)()> kFamilies{
    {"elementwise", elementwise_cases}, {"layout", layout_cases},   {"reduction", reduction_cases},
    {"contraction", contraction_cases}, {"complex", complex_cases}, {"linalg", linalg_cases}};
const auto kFamilyNames =
    ::testing::Values("elementwise", "layout", "reduction", "contraction", "complex", "linalg");

class Rules : public ::testing::TestWithParam<std::string> {
  SettingsGuard settings_{Device::reference()};
};
INSTANTIATE_TEST_SUITE_P(, Rules, kFamilyNames, [](const auto& test) { return test.param; });

TEST_P(Rules, GiveFirstAndSecondDerivatives) {
  for (const Case& one : kFamilies.at(GetParam())()) {
    SCOPED_TRACE(one.text);
    EXPECT_NO_THROW(EXPECT_TRUE(has_right_derivatives(one.function, one.inputs())));
    EXPECT_NO_THROW(EXPECT_TRUE(has_right_derivatives(backward(one.function), one.inputs())));
  }
}

TEST_P(Rules, BatchValuesAndGradients) {
  for (const Case& one : kFamilies.at(GetParam())()) {
    SCOPED_TRACE(one.text);
    EXPECT_NO_THROW(EXPECT_TRUE(batches_as_a_loop(one.function, one.inputs())));
    EXPECT_NO_THROW(EXPECT_TRUE(batches_as_a_loop(backward(one.function), one.inputs())));
  }
}

TEST(RuleCases, CoverEveryOpOfFloats) {
  std::set<std::string> seen{"copy"};  // Only passes make it.
  for (const auto& [name, cases] : kFamilies) {
    for (const Case& one : cases()) {
      const Graph graph = Graph::of(compile(backward(one.function)), one.inputs());
      const Graph forward = Graph::of(compile(one.function), one.inputs());
      for (std::size_t i = 0; i < forward.size(); ++i) seen.insert(forward.node(i).op);
      for (std::size_t i = 0; i < graph.size(); ++i) seen.insert(graph.node(i).op);
    }
  }
  for (const ir::OpInfo& op : ir::op_table) {
    const bool gives_floats =
        allows(op.types, DType::Float64) && result_type(op.types) == DType::Unknown;
    if (!gives_floats || op.op_class == ir::OpClass::Source ||
        op.op_class >= ir::OpClass::Collective)
      continue;
    EXPECT_TRUE(seen.contains(std::string(op.name))) << op.name;
  }
}

class Gradients : public OnEveryBackendWith<std::string> {};
RUN_ON_EVERY_BACKEND_WITH(Gradients, kFamilyNames);

// A driver is slow to build kernels, so it gets every fourth case.
TEST_P(Gradients, AgreeWithTheReference) {
  const bool is_cpu = default_device() == Device::cpu();
  const std::vector<Case> cases = kFamilies.at(value())();
  Comparisons comparisons;
  for (std::size_t i = 0; i < cases.size(); i += is_cpu ? 1 : 4) {
    const Function gradient = backward(cases[i].function);
    comparisons.add(gradient, cases[i].inputs(DType::Float32), {2e-4, 2e-4, true});
    if (is_cpu) comparisons.add(gradient, cases[i].inputs(), {1e-10, 1e-10, true});
  }
}

class ConvolutionGradients : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(ConvolutionGradients);

TEST_P(ConvolutionGradients, OfAStridedPointWithFewChannels) {
  const Function gradient =
      backward([](const Arrays& x) { return conv(x[0], x[1], {.stride = {2}}); });
  EXPECT_TRUE(agrees_with_reference(gradient, {noise(1, {4, 5, 32, 32}), noise(2, {16, 5, 1, 1})},
                                    {1e-3, 1e-3, true}));
}

}  // namespace
}  // namespace lazuli::testing
