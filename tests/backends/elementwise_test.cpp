// Generated code against the reference: every op on every type, at the values where they go wrong.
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

class EveryType : public OnEveryBackendWith<DType> {
 protected:
  // Compares where the op takes this type at all.
  void compare(const Function& function, const std::vector<NDArray>& inputs,
               Tolerance tolerance = {}) {
    try {
      comparisons_.add(function, inputs, tolerance);
    } catch (const Error& error) {
      EXPECT_TRUE(has(error.what(), "cannot take"));
    }
  }

  // Every pair of edge values.
  void compare(Binary op, Tolerance tolerance = {}) {
    const NDArray x = edges(value()).to(Device::reference());
    const Shape square{x.size(), x.size()};
    compare([op](const auto& v) { return op(v[0], v[1]); },
            {broadcast_to(x(Slice{}, newaxis), square).to(default_device()),
             broadcast_to(x, square).to(default_device())},
            tolerance);
  }
  void compare(Unary op, Tolerance tolerance = {}) {
    compare([op](const auto& v) { return op(v[0]); }, {edges(value())}, tolerance);
  }

 private:
  Comparisons comparisons_;
};
RUN_ON_EVERY_BACKEND_WITH(EveryType, ::testing::ValuesIn(real_dtypes()));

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
    compare([to](const auto& v) { return v[0].astype(to); }, {edges(value())});
  }
}

TEST_P(EveryType, FunctionsAreWithinAFewUlp) {
  // The standard lets OpenCL's functions be this far off.
  const auto bound = [](double on_cpu) {
    return ulps(value(), default_device() == Device::cpu() ? on_cpu : 16);
  };
  compare(power, bound(2));
  if (!is_floating(value())) return;
  for (const Unary op : std::vector<Unary>{
           cbrt,   exp,    exp2,   expm1, log,  log2, log10,   log1p,   sin,     cos, tan,
           arcsin, arccos, arctan, sinh,  cosh, tanh, arcsinh, arccosh, arctanh, erf, sigmoid}) {
    compare(op, bound(4));
  }
  for (const Binary op : std::vector<Binary>{arctan2, hypot}) compare(op, bound(2));
}

class Elementwise : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(Elementwise);

TEST_P(Elementwise, ADoubleRoundsOnceOnItsWayToHalfPrecision) {
  EXPECT_TRUE(holds_tiled(tiled(DType::Float64, {2049 + 1e-9, 2051 - 1e-9}).astype(DType::Float16),
                          {2050, 2050}));
  EXPECT_TRUE(holds_tiled(tiled(DType::Float64, {257 + 1e-9}).astype(DType::BFloat16), {258}));
}

TEST_P(Elementwise, FunctionsHaveExactLimits) {
  EXPECT_TRUE(holds_tiled(exp(f32({0, -kInf, kInf, -200})), {1, 0, kInf, 0}));
  EXPECT_TRUE(holds_tiled(log(f32({1, 0, -0.0, kInf, -1})), {0, -kInf, -kInf, kInf, kNan}));
  EXPECT_TRUE(holds_tiled(tanh(f32({0, -0.0, 20, -kInf})), {0, -0.0, 1, -1}));
  EXPECT_TRUE(holds_tiled(erf(f32({0, -0.0, 5, -kInf})), {0, -0.0, 1, -1}));
}

TEST_P(Elementwise, FusingChangesNoBit) {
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
