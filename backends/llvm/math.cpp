// Functions of real numbers. exp, log, tanh, erf, sin, cos, asin and hypot are inlined, and within
// 4 ulp of the true value, as gelu is within 8; the rest call SLEEF. The polynomials are minimax
// fits, weighted for the relative error of the final result, with the lowest coefficient first.
#include <llvm/IR/MDBuilder.h>

#include <array>
#include <limits>
#include <numbers>

#include "backends/llvm/sleef.hpp"
#include "ir/gelu.hpp"

namespace lazuli::jit {
namespace {

using ir::Op;
using llvm::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The logarithm of 0, of a negative number, of infinity and of NaN.
Number with_special_logs(const Number& x, const Number& finite) {
  const Number not_positive =
      x.is(Predicate::FCMP_OEQ, 0)
          .select(x.of(-kInfinity), x.of(std::numeric_limits<double>::quiet_NaN()));
  return x.is(Predicate::FCMP_OGT, 0)
      .select(x.is(Predicate::FCMP_OLT, kInfinity).select(finite, x), not_positive);
}

namespace narrow {

constexpr int kFractionBits = 23;
// Adding this to a small float rounds it to an integer, which is then in the sum's low bits.
constexpr double kRounder = 0x1.8p23;

// exp(x) = 2^n exp(r), with |r| <= ln(2) / 2. x is at most a little beyond where that overflows.
Number bounded_exp(const Number& input) {
  constexpr double kLn2High = 0x1.62e4p-1;  // Short enough that n times it is exact.
  // From here down the result is simply 0. So a masked score does not underflow, which is slow.
  constexpr double kLowest = -176;
  const Number x = input.can_scale() ? input : input.at_least(kLowest);
  // The bias is added twice, since 2^n may be applied in two halves: each is then a normal number,
  // and the result can be subnormal, 0 or infinite.
  const Number rounded = x.fma(x.of(std::numbers::log2e), x.of(kRounder + 2 * 127));
  const Number n = rounded - (kRounder + 2 * 127);
  const Number r = n.fma(x.of(kLn2High - std::numbers::ln2), n.fma(x.of(-kLn2High), x));
  const Number near_one =
      r.polynomial({1, 1, 0.49999994, 0.16666521, 0.041668277, 0.008368687, 0.0013819825});
  if (x.can_scale()) return x.is(Predicate::FCMP_UGT, kLowest).select(near_one.scaled(n), x.of(0));
  const Number half = (rounded.punned() >> 1) << kFractionBits;
  const Number rest = (rounded.punned() << kFractionBits) - half;
  return near_one * half.punned() * rest.punned();
}

Number exp(const Number& x) { return bounded_exp(x.at_most(89)); }

// 2^(a b) - 1, for |a b| < 100. It keeps its relative accuracy near 0.
Number exp2_minus_one(const Number& a, const Number& b) {
  const Number rounded = a.fma(b, a.of(kRounder + 127));
  const Number r = a.fma(b, a.of(kRounder + 127) - rounded);
  const Number near_zero = r * r.polynomial({0.6931472, 0.24022649, 0.055503674, 0.009618309,
                                             0.0013387388, 0.0001538284});
  const Number scale = (rounded.punned() << kFractionBits).punned();
  return near_zero.fma(scale, scale - 1);
}

// tanh(x) = (exp(2x) - 1) / (exp(2x) + 1). It rounds to 1 before x reaches 10.
Number tanh(const Number& x) {
  const Number grown = exp2_minus_one(x.abs().at_most(10), x.of(2 * std::numbers::log2e));
  return (grown / (grown + 2)).with_sign_of(x);
}

// erf(x) = 1 - 2^(x q(x)), where q is smooth all the way from 0 to where erf rounds to 1.
Number erf(const Number& x) {
  const Number size = x.abs().at_most(4);
  const Number q = size.polynomial({-1.627907, -0.91844743, -0.1482795, 0.027643599, 0.0002053493,
                                    -0.0023742346, 0.0008935045, -0.00016349413, 1.2569209e-05});
  return exp2_minus_one(size, q).with_sign_of(x);
}

// See ir/gelu.hpp.
Number gelu(const Number& x) {
  using namespace ir::gelu;
  const Number t = x.abs().at_most(kLargest);
  const Number ratio = t.polynomial(kNumerator, 1) / t.polynomial(kDenominator, 1);
  const Number rounded = (t * t).fma(x.of(-1 / kStep), x.of(ir::gelu::kRounder));
  const Number r = t.fma(t, (rounded - ir::gelu::kRounder) * kStep);
  const Number scaled = t * (rounded.punned() << kFractionBits).punned() * ratio;
  const Number rest = r.polynomial(std::span(kExponential).first<5>(), kExponential.back());
  return (-scaled).fma(rest, x.at_least(-0.0));
}

// log(x) = e ln(2) + log(1 + f), with 1 + f between the square roots of 1/2 and of 2.
Number log(const Number& x) {
  constexpr int kSqrtHalfBits = 0x3F3504F3;
  const Number subnormal = x.is(Predicate::FCMP_OLT, 0x1p-126);
  const Number bits = subnormal.select(x * 0x1p23, x).punned();
  const Number exponent = (bits - kSqrtHalfBits) >> kFractionBits;
  const Number f = (bits - (exponent << kFractionBits)).punned() - 1;
  const Number e = exponent.to_real() - subnormal.select(x.of(23), x.of(0));
  const Number tail = f.polynomial({-0.4999999, 0.33333948, -0.25001782, 0.19962135, -0.16570063,
                                    0.14917144, -0.1431008, 0.08739753});
  return with_special_logs(x, e.fma(x.of(std::numbers::ln2), (f * f).fma(tail, f)));
}

}  // namespace narrow

// The same methods in float64.
namespace wide {

constexpr int kFractionBits = 52;
constexpr double kRounder = 0x1.8p52, kBias = 1023;
constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;

// exp(x - n ln(2)) - 1.
Number reduced_exp(const Number& x, const Number& n) {
  const Number r = n.fma(x.of(-kLn2Low), n.fma(x.of(-kLn2High), x));
  return (r * r).fma(
      r.polynomial({0.5000000000000006, 0.16666666666666682, 0.041666666666572566,
                    0.008333333333316347, 0.0013888888932708514, 0.00019841269899206112,
                    2.4801504055897938e-05, 2.7557231377393455e-06, 2.7626481545192486e-07,
                    2.511339010414604e-08}),
      r);
}

Number bounded_exp(const Number& input) {
  constexpr double kLowest = -1418.1;
  const Number x = input.can_scale() ? input : input.at_least(kLowest);
  const Number rounded = x.fma(x.of(std::numbers::log2e), x.of(kRounder + 2 * kBias));
  const Number n = rounded - (kRounder + 2 * kBias);
  const Number near_one = reduced_exp(x, n) + 1;
  if (x.can_scale()) return x.is(Predicate::FCMP_UGT, kLowest).select(near_one.scaled(n), x.of(0));
  const Number half = (rounded.punned() >> 1) << kFractionBits;
  const Number rest = (rounded.punned() << kFractionBits) - half;
  return near_one * half.punned() * rest.punned();
}

Number exp(const Number& x) { return bounded_exp(x.at_most(710)); }

// For |x| < 700.
Number exp_minus_one(const Number& x) {
  const Number rounded = x.fma(x.of(std::numbers::log2e), x.of(kRounder + kBias));
  const Number scale = (rounded.punned() << kFractionBits).punned();
  return reduced_exp(x, rounded - (kRounder + kBias)).fma(scale, scale - 1);
}

Number tanh(const Number& x) {
  const Number grown = exp_minus_one(x.abs().at_most(20) * 2);
  return (grown / (grown + 2)).with_sign_of(x);
}

Number erf(const Number& x) {
  const Number size = x.abs().at_most(6);
  const Number q =
      size.polynomial({-1.1283791670955126,     -0.6366197723675978,     -0.10277260330089438,
                       0.019128446982932718,    0.00020919498241094733,  -0.001696208654684773,
                       0.0005901374244519438,   -2.5922251902716405e-05, -6.437443430996906e-05,
                       2.94860070644801e-05,    -3.035746734376104e-06,  -3.288750420334813e-06,
                       2.1798417727680427e-06,  -6.741698853928382e-07,  7.147485273931472e-08,
                       3.829598973252818e-08,   -2.4605200038003224e-08, 7.921002926125315e-09,
                       -1.7287872164029346e-09, 2.700453464566226e-10,   -3.000447635700966e-11,
                       2.2641468696112156e-12,  -1.0429435516783346e-13, 2.215886762557208e-15});
  return exp_minus_one(size * q).with_sign_of(x);
}

// The tail Q(t) is exp(-t^2 / 2) p(u) / (t + 5), and u = (t - 5) / (t + 5) stays between -1 and 1.
// What rounding takes from t^2 is put back, since exp would magnify that.
Number gelu(const Number& x) {
  const Number t = x.abs().at_most(ir::gelu::kLargestWide);
  const Number share = t / (t + 5), square = t * t;
  const Number p =
      share.fma(x.of(2), x.of(-1)).polynomial({0.769193049750063,      -0.6653825028900566,
                                               0.49530561596997724,    -0.31353315667131826,
                                               0.16502036617034935,    -0.06911863870587712,
                                               0.020795066800488347,   -0.0029933767766807517,
                                               -0.000797869404079944,  0.0005448991127021627,
                                               -5.937569506965123e-05, -4.976303710707768e-05,
                                               1.6681082023105693e-05, 3.981550990068699e-06,
                                               -2.768902458372919e-06, -3.378094517599252e-07,
                                               4.32459994614161e-07,   4.3624672993695415e-08,
                                               -6.513310955629445e-08, -1.0168757360718876e-08,
                                               7.116402076475231e-09,  1.985463804784643e-09});
  const Number ratio = share * p, lost = t.fma(t, -square);
  return (-(lost * -0.5).fma(ratio, ratio)).fma(bounded_exp(square * -0.5), x.at_least(-0.0));
}

// log(1 + f) = 2 atanh(s), with s = f / (2 + f). It is written as f less a small correction.
Number log(const Number& x) {
  const Number subnormal = x.is(Predicate::FCMP_OLT, 0x1p-1022);
  const Number bits = subnormal.select(x * 0x1p52, x).punned();
  const Number exponent = (bits - x.of(std::numbers::sqrt2 / 2).punned()) >> kFractionBits;
  const Number f = (bits - (exponent << kFractionBits)).punned() - 1;
  const Number e = (exponent + x.of(kRounder).punned()).punned() -
                   subnormal.select(x.of(kRounder + kFractionBits), x.of(kRounder));
  const Number s = f / (f + 2), z = s * s;
  const Number shortfall =
      (-z).fma(z.polynomial({0.6666666666666735, 0.39999999999411046, 0.28571428743271776,
                             0.22222198475173563, 0.18183569777529277, 0.15313902368984286,
                             0.14797515802511715}),
               f);
  return with_special_logs(x, e.fma(x.of(kLn2High), f - s.fma(shortfall, e * -kLn2Low)));
}

}  // namespace wide

// A polynomial up to 1/2. Beyond, asin(x) = pi/2 - 2 asin(sqrt((1 - x) / 2)).
Number asin(const Number& x) {
  const Number size = x.abs(), is_small = size.is(Predicate::FCMP_OLT, 0.5);
  const Number z = is_small.select(x * x, size.fma(x.of(-0.5), x.of(0.5)));
  const Number s = is_small.select(size, z.sqrt());
  const Number tail =
      x.is_wide() ? z.polynomial({0.16666666666665383, 0.07500000000343046, 0.044642856823488467,
                                  0.03038195933079632, 0.022371753538013104, 0.017359770843835932,
                                  0.013884601345886234, 0.012173259299789876, 0.006510942776823625,
                                  0.019573656910079548, -0.01629367886630017, 0.03195869415258967})
                  : z.polynomial({0.16666754, 0.07495242, 0.04547709, 0.024147668, 0.04221844});
  const Number angle = (s * z).fma(tail, s);
  return is_small.select(angle, angle.fma(x.of(-2), x.of(std::numbers::pi / 2))).with_sign_of(x);
}

// With x = n pi/2 + r, either is the sine or the cosine of r. Three numbers hold enough of pi for
// arguments up to the limit. SLEEF takes the others, in a branch that is seldom taken.
Pack sine(VectorBuilder& builder, Op op, const Number& x) {
  const bool is_wide = x.is_wide();
  const double limit = is_wide ? 0x1p30 : 0x1p15;
  const double rounder = is_wide ? wide::kRounder : narrow::kRounder;
  const std::array half_pi =
      is_wide ? std::array{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}
              : std::array{0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  const Number size = x.abs();
  const Number start = x.of(op == Op::Sin ? rounder : rounder + 1);  // A cosine is a quadrant on.
  const Number quadrant = size.fma(x.of(2 * std::numbers::inv_pi), start);
  const Number n = quadrant - start;
  Number r = size;
  for (const double part : half_pi) r = n.fma(x.of(-part), r);
  const Number square = r * r;
  const Number odd =
      (square * r)
          .fma(is_wide ? square.polynomial({-0.16666666666666632, 0.008333333333322314,
                                            -0.00019841269829724568, 2.7557313661868027e-06,
                                            -2.5050753238371368e-08, 1.5896503583278854e-10})
                       : square.polynomial({-1. / 6, 1. / 120, -1. / 5040, 1. / 362880}),
               r);
  const Number even = is_wide
                          ? square.polynomial({1, -0.5, 0.0416666666666666, -0.0013888888888873988,
                                               2.4801587289393727e-05, -2.7557314325716957e-07,
                                               2.0875719519598637e-09, -1.1359446803925559e-11})
                          : square.polynomial({1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320});
  const int sign_bit = is_wide ? 63 : 31;
  const Number is_even = (quadrant.punned() << sign_bit).is(Predicate::ICMP_SLT, 0);
  const Number turned = quadrant.punned() << (sign_bit - 1);
  const Number sign = (op == Op::Sin ? turned ^ x.punned() : turned) & x.of(-0.0).punned();
  const Number inlined = (is_even.select(even, odd).punned() ^ sign).punned();

  const Number is_large = size.is(Predicate::FCMP_OGT, limit);
  Value* any = builder.CreateOrReduce(builder.CreateOr(is_large.pack()));
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* large = builder.new_block("large_angle");
  llvm::BasicBlock* after = builder.new_block("angle_done");
  builder.CreateCondBr(any, large, after,
                       llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(large);
  const Number mixed = is_large.select(call_sleef(builder, op, x, x), inlined);
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
  const auto either = [&](Value* usual, Value* rare) -> Value* {
    llvm::PHINode* phi = builder.CreatePHI(usual->getType(), 2);
    phi->addIncoming(usual, before);
    phi->addIncoming(rare, large);
    return phi;
  };
  return map(either, inlined.pack(), mixed.pack());
}

// Both are scaled by a power of 2 first, so that no square that counts overflows or underflows.
Number hypot(const Number& a, const Number& b) {
  const double far = a.is_wide() ? 0x1p450 : 0x1p40, back = a.is_wide() ? 0x1p600 : 0x1p90;
  const Number is_first = a.abs().is(Predicate::FCMP_OGT, b.abs());
  const Number large = is_first.select(a, b).abs(), small = is_first.select(b, a).abs();
  const auto factor = [&](double if_huge) {
    return large.is(Predicate::FCMP_OGT, far)
        .select(a.of(if_huge),
                large.is(Predicate::FCMP_OLT, 1 / far).select(a.of(1 / if_huge), a.of(1)));
  };
  const Number x = large * factor(1 / back), y = small * factor(1 / back);
  // One step of Newton's method, in which FMAs recover what the squares lost to rounding.
  const Number root = x.fma(x, y * y).sqrt(), of_root = root * root, of_x = x * x;
  const Number excess = (-y).fma(y, of_root - of_x) + root.fma(root, -of_root) - x.fma(x, -of_x);
  const Number length = (root - excess / (root + root).at_least(1 / back)) * factor(back);
  // An infinity wins even over NaN.
  return large.is(Predicate::FCMP_OEQ, kInfinity)
      .select(large, small.is(Predicate::FCMP_OEQ, kInfinity).select(small, length));
}

}  // namespace

Pack exp_of_nonpositive(VectorBuilder& builder, const Pack& a) {
  const Number x(builder, a);
  return (x.is_wide() ? wide::bounded_exp(x) : narrow::bounded_exp(x)).pack();
}

Pack real_function(VectorBuilder& builder, Op op, const Pack& a, const Pack& b) {
  const Number x(builder, a);
  const auto either = [&](auto in_float32, auto in_float64) {
    return (x.is_wide() ? in_float64(x) : in_float32(x)).pack();
  };
  switch (op) {
    case Op::Exp: return either(narrow::exp, wide::exp);
    case Op::Log: return either(narrow::log, wide::log);
    case Op::Tanh: return either(narrow::tanh, wide::tanh);
    case Op::Erf: return either(narrow::erf, wide::erf);
    case Op::Gelu: return either(narrow::gelu, wide::gelu);
    case Op::Asin: return asin(x).pack();
    case Op::Hypot:
    case Op::Sin:
    case Op::Cos:
      if (builder.host().has_fma)
        return op == Op::Hypot ? hypot(x, {builder, b}).pack() : sine(builder, op, x);
      [[fallthrough]];
    default: return call_sleef(builder, op, x, {builder, b}).pack();
  }
}

}  // namespace lazuli::jit
