// Complex numbers as an element type. tests/numpy compares each op with NumPy.
#include <iomanip>
#include <map>
#include <sstream>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Complex = std::complex<double>;
using Numbers = std::vector<Complex>;
using Unary = NDArray (*)(const NDArrayOrScalar&);
constexpr Complex kI(0, 1);

class ComplexNumbers : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(ComplexNumbers);

class ComplexFunctions : public OnEveryBackendWith<DType> {};
RUN_ON_EVERY_BACKEND_WITH(ComplexFunctions, ::testing::Values(DType::Complex64, DType::Complex128));

// C99 leaves the sign of a zero or an infinity open only beside an operand that is not finite.
bool agrees(Complex z, Complex got, Complex want, const FloatInfo& limits, double ulps) {
  const bool fixes_signs = std::isfinite(z.real()) && std::isfinite(z.imag());
  const auto part_agrees = [&](double a, double b, double other) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
    if (b == 0 || std::isinf(b)) {
      if (std::abs(a) == std::abs(b)) return !fixes_signs || std::signbit(a) == std::signbit(b);
      if (b != 0) return std::abs(a) > limits.max / 2;
    }
    const double size =
        std::max({std::abs(b), std::isfinite(other) ? std::abs(other) : 0, limits.smallest_normal});
    return std::abs(a - b) <= ulps * limits.eps * size;
  };
  return part_agrees(got.real(), want.real(), want.imag()) &&
         part_agrees(got.imag(), want.imag(), want.real());
}

TEST_P(ComplexFunctions, HaveTheValuesOfTheCLibraryOnEveryEdge) {
  const FloatInfo limits = finfo(value());
  const double overflows = std::log(limits.max);
  Doubles parts{kNan};
  for (const double size : {0.0, limits.smallest_normal * limits.eps, limits.smallest_normal, 1e-20,
                            limits.eps, 1e-3, 0.5, 1 - limits.eps, 1.0, 1 + limits.eps, 1.5708, 3.0,
                            25.0, overflows + 0.5, 1e3, 0.9 / limits.eps, 1e20, limits.max, kInf})
    parts.insert(parts.end(), {size, -size});
  Numbers numbers;
  for (const double x : parts) {
    for (const double y : parts) numbers.emplace_back(x, y);
  }
  const NDArray exact = evaluated(array(numbers).to(Device::reference()).astype(value())),
                z = exact.to(default_device());
  numbers = exact.to_vector<Complex>();
  const std::map<std::string, Unary> functions{
      {"sqrt", sqrt},       {"exp", exp},        {"expm1", expm1},   {"log", log},
      {"log10", log10},     {"log1p", log1p},    {"sin", sin},       {"cos", cos},
      {"tan", tan},         {"sinh", sinh},      {"cosh", cosh},     {"tanh", tanh},
      {"arcsin", arcsin},   {"arccos", arccos},  {"arctan", arctan}, {"arcsinh", arcsinh},
      {"arccosh", arccosh}, {"arctanh", arctanh}};
  std::vector<NDArray> results;
  for (const auto& [name, function] : functions) results.push_back(function(z));
  eval(results);
  for (auto result = results.begin(); const auto& [name, function] : functions) {
    const Numbers got = result++->to_vector<Complex>(), want = function(exact).to_vector<Complex>();
    for (std::size_t i = 0, faults = 0; i < numbers.size() && faults < 4; ++i) {
      if (agrees(numbers[i], got[i], want[i], limits, default_device() == Device::cpu() ? 4 : 16))
        continue;
      ADD_FAILURE() << name << numbers[i] << " is " << got[i] << ", not " << want[i];
      ++faults;
    }
  }
}

TEST_P(ComplexNumbers, PromoteAsNumPysDo) {
  const NDArray narrow = ones({1}), wide = ones({1}, DType::Float64);
  EXPECT_EQ((narrow * kI).dtype(), DType::Complex64);
  EXPECT_EQ((wide * std::complex(0.0F, 1.0F)).dtype(), DType::Complex128);
  EXPECT_EQ((narrow * kI + wide).dtype(), DType::Complex128);
  EXPECT_EQ((ones({1}, DType::Float16) + kI).dtype(), DType::Complex64);
  EXPECT_EQ(abs(narrow * kI).dtype(), DType::Float32);
  EXPECT_EQ(full({2}, kI).dtype(), DType::Complex64);
  EXPECT_EQ(array({std::complex(1.0F, 2.0F)}).item<Complex>(), Complex(1, 2));
  EXPECT_EQ(array({3}).item<Complex>(), Complex(3, 0));
  EXPECT_EQ(array(Numbers{0, kI, 1}).to_vector<bool>(), (std::vector{false, true, true}));
}

TEST_P(ComplexNumbers, ThatAreMadeOfNumbersArePreciseBesideFloat64) {
  const NDArray phases = exp(kI * 0.1 * arange(3));
  EXPECT_EQ(phases.dtype(), DType::Complex64);
  EXPECT_TRUE(
      holds((phases * ones({3}, DType::Float64))(2), {std::cos(0.2), std::sin(0.2)}, {1e-15}));
  EXPECT_TRUE(holds(real(phases)(1).astype(DType::Float64), {std::cos(0.1)}, {1e-15}));
}

TEST_P(ComplexNumbers, MeetARealOperandPartByPart) {
  const NDArray z = array(Numbers{{kInf, 1}, {2, -0.0}});
  EXPECT_TRUE(holds(z * 2, {kInf, 2, 4, -0.0}));
  EXPECT_TRUE(holds(1 - z / 2, {-kInf, -0.5, 0, 0}));
}

TEST_P(ComplexNumbers, AreArgumentsOfCompiledFunctionsWithOnePlan) {
  int traces = 0;
  const auto turn = compile([&](const NDArray& x, const NDArrayOrScalar& factor) {
    ++traces;
    return x * (factor * factor);
  });
  const NDArray x = of(DType::Float64, {1, 2});
  EXPECT_TRUE(holds(turn(x, Complex(1, 1)), {0, 2, 0, 4}));
  EXPECT_TRUE(holds(turn(x, Complex(0, 0.1)), {-0.1 * 0.1, 0, -2 * 0.1 * 0.1, 0}));
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(holds(turn(x, 3.0), {9, 18}));
}

TEST_P(ComplexNumbers, AreStatesOfLoopsAndHaveGradientsThroughThem) {
  const auto turned = [](const NDArray& z) {
    return fori_loop(
        0, 3, [](const NDArrayOrScalar&, const NDArray& w) { return w * Complex(0, 2); }, z);
  };
  const NDArray z = array(Numbers{{1, 2}, {3, 0}});
  EXPECT_TRUE(holds(turned(z), {16, -8, 0, -24}, {.ignores_sign_of_zero = true}));
  // The parts of the gradient are the derivatives by the parts.
  const auto loss = [&](const NDArray& w) { return sum(real(turned(w))); };
  EXPECT_TRUE(holds(grad(loss)(z), {0, 8, 0, 8}, {.ignores_sign_of_zero = true}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(grad([](const NDArray& w) { return sum(w); })(z)); },
                 {"must be real"}));
}

TEST_P(ComplexNumbers, KeepTheirTypesInAGraphAfterThePasses) {
  const NDArray z = placeholder("z", {2}, DType::Complex64),
                weights = array({std::complex(0.0F, 1.0F), std::complex(2.0F, 0.0F)});
  const Graph graph({z}, {z * weights, fft::ifft(z)});
  EXPECT_TRUE(has(graph.text(), "[0, 1, 2, 0] : complex64[2]"));
  const std::vector<NDArray> results = Graph::parse(graph.after("all").text())({weights});
  EXPECT_TRUE(matches(results[0], weights * weights));
  EXPECT_TRUE(holds(results[1], {1, 0.5, -1, 0.5}));
}

TEST_P(ComplexNumbers, AreRefusedWhereTheyHaveNoMeaning) {
  const NDArray z = array(Numbers{1, kI});
  const std::vector<std::function<NDArray()>> refused{
      [&] { return z < 1; },     [&] { return max(z); },
      [&] { return sort(z); },   [&] { return floor(z); },
      [&] { return erf(z); },    [&] { return z % 2; },
      [&] { return relu(z); },   [&] { return z.at(array({0})).max(1); },
      [&] { return median(z); }, [&] { return nextafter(z, z); },
      [&] { return digamma(z); }};
  for (const auto& op : refused) EXPECT_TRUE(fails_with(op, {"cannot take complex"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(z.astype(DType::Float32)); }, {"astype", "real()"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(z.to_vector<double>()); }, {"real()"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(ones({2}).at(0).set(kI)); }, {"real()"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(arange(kI)); }, {"a real number"}));
  EXPECT_TRUE(fails_with(
      [] { static_cast<void>(Graph::parse("lazuli 1\n%0 = constant 1 : complex64[]\nreturn %0")); },
      {"a number is real"}));
}

TEST(Printing, OfComplexNumbersIsNumPys) {
  EXPECT_EQ(to_string(array(Numbers{{1, 2}, {-0.5, -10.25}, {kNan, kInf}})),
            "[ 1.  +2.j   -0.5-10.25j  nan  +infj]");
  EXPECT_EQ(to_string(array(Complex(1, -2.5))), "(1-2.5j)");
  EXPECT_EQ(to_string(array(kI)), "1j");
}

TEST(Printing, FollowsTheStreamOrTheFormat) {
  const NDArray x = array({1.23456789, 20.0});
  const auto shown = [](const NDArray& y, auto... flags) {
    std::ostringstream out;
    (out << ... << flags) << y;
    return out;
  };
  EXPECT_EQ(shown(x).str(), "[ 1.23456789 20.        ]");
  EXPECT_EQ(shown(x, std::setprecision(3)).str(), "[ 1.235 20.   ]");
  EXPECT_EQ(shown(x, std::fixed, std::setprecision(2)).str(), "[ 1.23 20.00]");
  EXPECT_EQ(shown(x(0) * kI, std::scientific, std::setprecision(1)).str(), "1.2e+00j");
#ifdef __cpp_lib_format
  EXPECT_EQ(std::format("{} {:.3} {:.1f} {:.1e}", x(1), x(0), x, x(1)),
            "20.0 1.235 [ 1.2 20.0] 2.0e+01");
#endif
}

}  // namespace
}  // namespace lazuli::testing
