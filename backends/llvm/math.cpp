// Functions of real numbers. float32 exp, log, tanh, erf, sin and cos are inlined, and within 4 ulp
// of the true value for every input, as gelu is within 8; the rest call SLEEF. The polynomials are
// minimax fits, weighted for the relative error of the final result, with the lowest coefficient
// first.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <array>
#include <limits>
#include <numbers>

#include "backends/llvm/vectors.hpp"
#include "ir/gelu.hpp"

namespace lazuli::jit {
namespace {

using ir::Op;
using llvm::Value;
using Predicate = llvm::CmpInst::Predicate;
using Opcode = llvm::Instruction::BinaryOps;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 23;
// Adding this to a small float rounds it to an integer, which is then in the sum's low bits.
constexpr double kRounder = 0x1.8p23;

// A pack of float or integer vectors, with the operators that make the formulas below readable.
class Number {
 public:
  Number(VectorBuilder& builder, Pack pack) : builder_(&builder), pack_(std::move(pack)) {}

  [[nodiscard]] const Pack& pack() const { return pack_; }
  [[nodiscard]] bool is_real() const { return pack_[0]->getType()->isFPOrFPVectorTy(); }

  // A constant of the same type.
  [[nodiscard]] Number of(double value) const {
    llvm::Type* type = pack_[0]->getType();
    return with({builder_->from_table(
        is_real() ? llvm::ConstantFP::get(type, value)
                  : llvm::ConstantInt::get(type, static_cast<std::int64_t>(value), true))});
  }

  Number operator+(const Number& b) const { return binary(Opcode::FAdd, Opcode::Add, b); }
  Number operator-(const Number& b) const { return binary(Opcode::FSub, Opcode::Sub, b); }
  Number operator*(const Number& b) const { return binary(Opcode::FMul, Opcode::Mul, b); }
  Number operator/(const Number& b) const { return binary(Opcode::FDiv, Opcode::SDiv, b); }
  Number operator-() const {
    return each([&](Value* x) { return builder_->CreateFNeg(x); });
  }
  Number operator+(double b) const { return *this + of(b); }
  Number operator-(double b) const { return *this - of(b); }
  Number operator*(double b) const { return *this * of(b); }
  Number operator&(const Number& b) const { return binary(Opcode::And, Opcode::And, b); }
  Number operator|(const Number& b) const { return binary(Opcode::Or, Opcode::Or, b); }
  Number operator^(const Number& b) const { return binary(Opcode::Xor, Opcode::Xor, b); }
  Number operator<<(int count) const {
    return each([&](Value* x) { return builder_->CreateShl(x, count); });
  }
  Number operator>>(int count) const {
    return each([&](Value* x) { return builder_->CreateAShr(x, count); });
  }

  [[nodiscard]] Number is(Predicate predicate, const Number& other) const {
    return each([&](Value* a, Value* b) { return builder_->CreateCmp(predicate, a, b); }, other);
  }
  [[nodiscard]] Number is(Predicate predicate, double value) const {
    return is(predicate, of(value));
  }
  [[nodiscard]] Number select(const Number& yes, const Number& no) const {
    return each([&](Value* c, Value* a, Value* b) { return builder_->CreateSelect(c, a, b); }, yes,
                no);
  }
  // Both leave NaN as it is.
  [[nodiscard]] Number at_most(double bound) const {
    const Number limit = of(bound);
    return is(Predicate::FCMP_OGT, limit).select(limit, *this);
  }
  [[nodiscard]] Number at_least(double bound) const {
    const Number limit = of(bound);
    return is(Predicate::FCMP_OLT, limit).select(limit, *this);
  }

  // this * b + c, rounded once if the CPU can.
  [[nodiscard]] Number fma(const Number& b, const Number& c) const {
    if (!builder_->host().has_fma) return *this * b + c;
    return each(
        [&](Value* x, Value* y, Value* z) {
          return builder_->CreateIntrinsic(llvm::Intrinsic::fma, {x->getType()}, {x, y, z});
        },
        b, c);
  }
  [[nodiscard]] Number polynomial(std::initializer_list<double> coefficients) const {
    auto next = std::rbegin(coefficients);
    Number sum = of(*next);
    while (++next != std::rend(coefficients)) sum = sum.fma(*this, of(*next));
    return sum;
  }
  // With these coefficients, lowest first, and then `top`. A top of 1 saves a multiplication.
  [[nodiscard]] Number polynomial(std::span<const float> lower, float top) const {
    auto next = lower.rbegin();
    Number sum = top == 1 ? *this + *next : fma(of(top), of(*next));
    while (++next != lower.rend()) sum = sum.fma(*this, of(*next));
    return sum;
  }
  // As bit masks from the table, which LLVM's own fabs and copysign would not use.
  [[nodiscard]] Number abs() const { return (punned() & magnitude_mask()).punned(); }
  [[nodiscard]] Number with_sign_of(const Number& sign) const {
    return (abs().punned() | (sign.punned() & of(-0.0).punned())).punned();
  }

  // this * 2^n, for floats. Only AVX-512 has that as an instruction.
  [[nodiscard]] bool can_scale() const {
    return builder_->host().vector_bytes == 64 && builder_->lanes() == kMaxLanes;
  }
  [[nodiscard]] Number scaled(const Number& n) const {
    constexpr int kCurrentRounding = 4;
    return each(
        [&](Value* x, Value* power) {
          return builder_->CreateIntrinsic(
              llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, {},
              {x, power, x, builder_->getInt16(UINT16_MAX), builder_->getInt32(kCurrentRounding)});
        },
        n);
  }

  // The same bits as the other kind: an integer for a float, and the reverse.
  [[nodiscard]] Number punned() const {
    const std::size_t bytes = pack_[0]->getType()->getScalarSizeInBits() / 8;
    llvm::Type* type = builder_->register_type(
        ir::find_dtype(is_real() ? ir::TypeKind::Signed : ir::TypeKind::Float, bytes));
    return each([&](Value* x) { return builder_->CreateBitCast(x, type); });
  }
  [[nodiscard]] Number to_real() const {
    return with(builder_->cast(pack_, DType::Int32, DType::Float32));
  }

 private:
  [[nodiscard]] Number with(Pack pack) const { return {*builder_, std::move(pack)}; }

  [[nodiscard]] Number magnitude_mask() const {
    auto* type = llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(pack_[0]->getType()));
    return with({builder_->from_table(llvm::ConstantInt::get(
        type, llvm::APInt::getSignedMaxValue(type->getScalarSizeInBits())))});
  }

  template <class Function, class... Others>
  [[nodiscard]] Number each(Function function, const Others&... others) const {
    return with(map(function, pack_, others.pack_...));
  }

  [[nodiscard]] Number binary(Opcode for_reals, Opcode for_integers, const Number& other) const {
    const Opcode opcode = is_real() ? for_reals : for_integers;
    return each([&](Value* a, Value* b) { return builder_->CreateBinOp(opcode, a, b); }, other);
  }

  VectorBuilder* builder_;
  Pack pack_;
};

// exp(x) = 2^n exp(r), with |r| <= ln(2) / 2.
Number exp(const Number& input) {
  constexpr double kLn2High = 0x1.62e4p-1;  // Short enough that n times it is exact.
  // From here down the result is simply 0. So a masked score does not underflow, which is slow.
  constexpr double kLowest = -176;
  const Number x = input.can_scale() ? input.at_most(89) : input.at_most(89).at_least(kLowest);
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
  const Number finite = e.fma(x.of(std::numbers::ln2), (f * f).fma(tail, f));
  const Number not_positive =
      x.is(Predicate::FCMP_OEQ, 0)
          .select(x.of(-kInfinity), x.of(std::numeric_limits<double>::quiet_NaN()));
  return x.is(Predicate::FCMP_OGT, 0)
      .select(x.is(Predicate::FCMP_OLT, kInfinity).select(finite, x), not_positive);
}

struct SleefFunction {
  std::string_view name;
  std::string_view accuracy;  // In tenths of an ulp.
  int arity = 1;
};

// The most accurate form that SLEEF has.
SleefFunction sleef_function(std::string_view name, int arity) {
  const bool is_half_ulp = name == "hypot" || name.ends_with("pi");
  return {name, is_half_ulp ? "_u05" : name == "erfc" ? "_u15" : "_u10", arity};
}

SleefFunction sleef_function(Op op) { return sleef_function(info(op).name, info(op).arity); }

// The "finz" and "cinz" forms give a lane the same result whatever its neighbours hold, so that
// fusing cannot change it.
Pack call_sleef(VectorBuilder& builder, const SleefFunction& function, const Pack& a,
                const Pack& b) {
  llvm::Type* element = a[0]->getType()->getScalarType();
  const Host& host = builder.host();
  const int lanes = host.vector_bytes / (element->isFloatTy() ? 4 : 8);
  const std::string name = cat(host.sleef_suffix.empty() ? "Sleef_"
                               : host.has_fma            ? "Sleef_finz_"
                                                         : "Sleef_cinz_",
                               function.name, element->isFloatTy() ? 'f' : 'd', lanes,
                               function.accuracy, host.sleef_suffix);
  llvm::Type* type = llvm::FixedVectorType::get(element, lanes);
  const llvm::SmallVector<llvm::Type*, 2> parameters(function.arity, type);
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(type, parameters, false));
  const auto call = [&](Value* x, Value* y) {
    Pack pieces;  // Doubles take two calls in a kernel whose lanes were counted for floats.
    for (int first = 0; first < builder.lanes(); first += lanes) {
      const auto mask = llvm::createSequentialMask(first, lanes, 0);
      Pack arguments{builder.CreateShuffleVector(x, mask)};
      if (parameters.size() == 2) arguments.push_back(builder.CreateShuffleVector(y, mask));
      pieces.push_back(builder.CreateCall(callee, arguments));
    }
    return pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(builder, pieces);
  };
  return map(call, a, b);
}

// In float64, t Q(t) = t erfc(z) / 2 with z = t / sqrt(2). Rounding z by d changes erfc(z) by a
// factor of about 1 + 2 z d, which is taken out again.
Number wide_gelu(VectorBuilder& builder, const Number& x) {
  using namespace ir::gelu;
  const Number t = x.abs().at_most(kLargestWide);
  const Number z = t * kSqrtHalf;
  const Number lost = t.fma(x.of(kSqrtHalfRest), t.fma(x.of(kSqrtHalf), -z));
  const Number tail(builder, call_sleef(builder, sleef_function("erfc", 1), z.pack(), z.pack()));
  return (t * (z * lost - 0.5)).fma(tail, x.at_least(-0.0));
}

// A few of SLEEF's functions overflow inside, well before their results do.
Number extend_range(VectorBuilder& builder, Op op, const Number& x, const Number& result) {
  const auto call = [&](Op other, const Number& operand) {
    return Number(builder, real_function(builder, other, operand.pack(), operand.pack()));
  };
  const bool is_float = x.pack()[0]->getType()->getScalarType()->isFloatTy();
  switch (op) {
    case Op::Sinh:
    case Op::Cosh: {
      const Number root = call(Op::Exp, x.abs() * 0.5);
      const Number large = root * 0.5 * root;
      return x.abs()
          .is(Predicate::FCMP_OGT, is_float ? 88 : 709)
          .select(op == Op::Sinh ? large.with_sign_of(x) : large, result);
    }
    case Op::Asinh:
    case Op::Acosh: {
      const Number size = op == Op::Asinh ? x.abs() : x;
      const Number large = call(Op::Log, size) + std::numbers::ln2;
      return size.is(Predicate::FCMP_OGT, 1e18).select(large.with_sign_of(x), result);
    }
    case Op::Log1p: return x.is(Predicate::FCMP_OGT, 1e30).select(call(Op::Log, x), result);
    default: return result;
  }
}

// With x = n pi/2 + r, either is the sine or the cosine of r, by Taylor's series. Three floats hold
// enough of pi for arguments up to the limit. SLEEF takes the others, in a branch that is seldom
// taken.
Pack sine(VectorBuilder& builder, Op op, const Number& x) {
  constexpr double kLimit = 0x1p15;
  constexpr std::array kHalfPi{0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  const Number size = x.abs();
  const Number start = x.of(op == Op::Sin ? kRounder : kRounder + 1);  // A cosine is a quadrant on.
  const Number quadrant = size.fma(x.of(2 * std::numbers::inv_pi), start);
  const Number n = quadrant - start;
  Number r = size;
  for (const double part : kHalfPi) r = n.fma(x.of(-part), r);
  const Number square = r * r;
  const Number odd =
      (square * r).fma(square.polynomial({-1. / 6, 1. / 120, -1. / 5040, 1. / 362880}), r);
  const Number even = square.polynomial({1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320});
  const Number is_even = (quadrant.punned() << 31).is(Predicate::ICMP_SLT, 0);
  const Number turned = quadrant.punned() << 30;
  const Number sign = (op == Op::Sin ? turned ^ x.punned() : turned) & x.of(-0.0).punned();
  const Number inlined = (is_even.select(even, odd).punned() ^ sign).punned();

  const Number is_large = size.is(Predicate::FCMP_OGT, kLimit);
  Value* any = builder.CreateOrReduce(builder.CreateOr(is_large.pack()));
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* large = builder.new_block("large_angle");
  llvm::BasicBlock* after = builder.new_block("angle_done");
  builder.CreateCondBr(any, large, after,
                       llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(large);
  const Number mixed = is_large.select(
      Number(builder, call_sleef(builder, sleef_function(op), x.pack(), x.pack())), inlined);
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

}  // namespace

Pack real_function(VectorBuilder& builder, Op op, const Pack& a, const Pack& b) {
  const Number x(builder, a);
  if (a[0]->getType()->getScalarType()->isFloatTy()) {
    if (op == Op::Exp) return exp(x).pack();
    if (op == Op::Log) return log(x).pack();
    if (op == Op::Tanh) return tanh(x).pack();
    if (op == Op::Erf) return erf(x).pack();
    if (op == Op::Gelu) return gelu(x).pack();
    if ((op == Op::Sin || op == Op::Cos) && builder.host().has_fma) return sine(builder, op, x);
  }
  if (op == Op::Gelu) return wide_gelu(builder, x).pack();
  const Number result(builder, call_sleef(builder, sleef_function(op), a, b));
  return extend_range(builder, op, x, result).pack();
}

}  // namespace lazuli::jit
