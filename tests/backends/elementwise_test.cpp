// Generated code against the reference: every op on every type, at the values where they go wrong.
#include <bit>
#include <cmath>
#include <cstdlib>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Operand = const NDArrayOrScalar&;
using Unary = NDArray (*)(Operand);
using Binary = NDArray (*)(Operand, Operand);

NDArray edges(DType dtype) {
  return of(dtype, {0,       -0.0,   1,     -1,     2,      -2,      3,      -7,     0.5,
                    -1.5,    2.5,    0.1,   7,      8,      31,      32,     63,     64,
                    127,     -128,   255,   256,    88.9,   -89.2,   709.9,  2049,   65504,
                    65520,   1e-7,   1e-40, 1e-310, 0x1p31, -0x1p31, 0x1p32, 0x1p53, 0x1p63,
                    -0x1p63, 0x1p64, 1e25,  3e38,   1e200,  1.7e308, kInf,   -kInf,  kNan});
}

Tolerance ulps(DType dtype, double count) {
  switch (dtype) {
    case DType::Float64: return {count * 0x1p-52, 1e-307};
    case DType::Float16: return {0x1p-10, 0x1p-24};
    case DType::BFloat16: return {0x1p-7, 1e-37};
    default: return {count * 0x1p-23, 1e-37};
  }
}

class EveryType : public ::testing::TestWithParam<DType> {
 protected:
  // Compares where the op takes this type at all.
  static void compare(const Function& function, const std::vector<NDArray>& inputs,
                      Tolerance tolerance = {}) {
    try {
      function(inputs);
    } catch (const Error& error) {
      EXPECT_TRUE(has(error.what(), "cannot take"));
      return;
    }
    EXPECT_TRUE(agrees_with_reference(function, inputs, tolerance)) << plan_text(function(inputs));
  }

  // Every pair of edge values.
  static void compare(Binary op, Tolerance tolerance = {}) {
    const NDArray x = edges(GetParam());
    const Shape square{x.size(), x.size()};
    compare(
        [op](const auto& v) { return op(v[0], v[1]); },
        {evaluated(broadcast_to(x(Slice{}, newaxis), square)), evaluated(broadcast_to(x, square))},
        tolerance);
  }
  static void compare(Unary op, Tolerance tolerance = {}) {
    compare([op](const auto& v) { return op(v[0]); }, {edges(GetParam())}, tolerance);
  }
};
INSTANTIATE_TEST_SUITE_P(, EveryType, ::testing::ValuesIn(all_dtypes().begin(), all_dtypes().end()),
                         ::testing::PrintToStringParamName());

TEST_P(EveryType, ExactOpsGiveTheReferencesBits) {
  for (const Unary op : std::vector<Unary>{&lz::operator-, &lz::operator~, abs, sign, floor, ceil,
                                           round, trunc, sqrt, relu, isinf, reciprocal}) {
    compare(op);
  }
  for (const Binary op : std::vector<Binary>{&lz::operator+, &lz::operator-, &lz::operator*, &lz::operator/, &lz::operator%,
                                             floor_divide, fmod, maximum, minimum, copysign, &lz::operator==, &lz::operator!=,
                                             &lz::operator<, &lz::operator>=, &lz::operator&, &lz::operator|, &lz::operator^,
                                             &lz::operator<<, &lz::operator>>}) {
    compare(op);
  }
}

TEST_P(EveryType, CastsGiveTheReferencesBits) {
  for (const DType to : all_dtypes()) {
    compare([to](const auto& v) { return v[0].astype(to); }, {edges(GetParam())});
  }
}

TEST_P(EveryType, FunctionsAreWithinAFewUlp) {
  compare(power, ulps(GetParam(), 2));
  if (!is_floating(GetParam())) return;
  for (const Unary op : std::vector<Unary>{
           cbrt,   exp,    exp2,   expm1, log,  log2, log10,   log1p,   sin,     cos, tan,
           arcsin, arccos, arctan, sinh,  cosh, tanh, arcsinh, arccosh, arctanh, erf, sigmoid}) {
    compare(op, ulps(GetParam(), 4));
  }
  for (const Binary op : std::vector<Binary>{arctan2, hypot}) compare(op, ulps(GetParam(), 2));
}

TEST(Casts, ADoubleRoundsOnceOnItsWayToHalfPrecision) {
  EXPECT_TRUE(holds_tiled(tiled(DType::Float64, {2049 + 1e-9, 2051 - 1e-9}).astype(DType::Float16),
                          {2050, 2050}));
  EXPECT_TRUE(holds_tiled(tiled(DType::Float64, {257 + 1e-9}).astype(DType::BFloat16), {258}));
}

struct InlineFunction {
  const char* name;
  Unary ours;
  double (*exact)(double);
};

class InlineMaths : public ::testing::TestWithParam<InlineFunction> {};
INSTANTIATE_TEST_SUITE_P(, InlineMaths,
                         ::testing::Values(InlineFunction{"exp", exp, std::exp},
                                           InlineFunction{"log", log, std::log},
                                           InlineFunction{"tanh", tanh, std::tanh},
                                           InlineFunction{"erf", erf, std::erf}),
                         [](const auto& test) { return test.param.name; });

// Every 1021st float; with LAZULI_TEST_FLOAT_STEP=1, every float.
TEST_P(InlineMaths, IsWithinFourUlp) {
  const char* given = std::getenv("LAZULI_TEST_FLOAT_STEP");
  const std::uint64_t step = given != nullptr ? std::stoull(given) : 1021;
  double worst = 0;
  for (std::uint64_t bits = 0; bits >> 32 == 0;) {
    Floats inputs;
    for (; inputs.size() < 1U << 20 && bits >> 32 == 0; bits += step) {
      inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    const Floats results = GetParam().ours(array(inputs)).to_vector<float>();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const double exact = GetParam().exact(inputs[i]);
      if (static_cast<float>(exact) == results[i] || (std::isnan(exact) && std::isnan(results[i])))
        continue;
      const double error =
          std::abs(results[i] - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
      ASSERT_LE(error, 4) << "at " << inputs[i];
      worst = std::max(worst, error);
    }
  }
  RecordProperty("worst_ulp", std::to_string(worst));
}

TEST(InlineMathsLimits, AreExact) {
  EXPECT_TRUE(holds_tiled(exp(f32({0, -kInf, kInf, -200})), {1, 0, kInf, 0}));
  EXPECT_TRUE(holds_tiled(log(f32({1, 0, -0.0, kInf, -1})), {0, -kInf, -kInf, kInf, kNan}));
  EXPECT_TRUE(holds_tiled(tanh(f32({0, -0.0, 20, -kInf})), {0, -0.0, 1, -1}));
  EXPECT_TRUE(holds_tiled(erf(f32({0, -0.0, 5, -kInf})), {0, -0.0, 1, -1}));
}

TEST(Fusing, ChangesNoBitOfElementwiseCode) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16}) {
    const NDArray x = evaluated(noise(1, {33, 77}, dtype) * exp(noise(2, {33, 77}, dtype) * 4));
    const NDArray column = noise(3, {33, 1}, dtype);
    const auto formula = [&] {
      return transpose(sin(x) * x + tanh(column) * 0.3 +
                       gelu(x) / (log(abs(x)) - power(abs(x), column)));
    };
    const NDArray fused = evaluated(formula());
    const SettingsGuard settings;
    set_fusion_enabled(false);
    EXPECT_TRUE(matches(fused, formula()));
  }
}

}  // namespace
}  // namespace lazuli::testing
