// Arithmetic on vectors in LLVM IR, in the notation of mathematics.
#pragma once

#include <llvm/IR/IntrinsicsX86.h>

#include "backends/llvm/vectors.hpp"

namespace lazuli::jit {

using Predicate = llvm::CmpInst::Predicate;

// A pack of float or integer vectors, with the operators that make formulas readable.
class Number {
  using Value = llvm::Value;
  using Opcode = llvm::Instruction::BinaryOps;

 public:
  Number(VectorBuilder& builder, Pack pack) : builder_(&builder), pack_(std::move(pack)) {}

  [[nodiscard]] const Pack& pack() const { return pack_; }
  [[nodiscard]] bool is_real() const { return pack_[0]->getType()->isFPOrFPVectorTy(); }

  [[nodiscard]] bool is_wide() const { return pack_[0]->getType()->getScalarSizeInBits() == 64; }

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
  [[nodiscard]] Number sqrt() const {
    return each([&](Value* x) { return builder_->CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x); });
  }
  // As bit masks from the table, which LLVM's own fabs and copysign would not use.
  [[nodiscard]] Number abs() const { return (punned() & magnitude_mask()).punned(); }
  [[nodiscard]] Number with_sign_of(const Number& sign) const {
    return (abs().punned() | (sign.punned() & of(-0.0).punned())).punned();
  }

  // this * 2^n. Only AVX-512 has that as an instruction.
  [[nodiscard]] bool can_scale() const {
    return builder_->host().vector_bytes == 64 && builder_->lanes() == (is_wide() ? 8 : 16);
  }
  [[nodiscard]] Number scaled(const Number& n) const {
    constexpr int kCurrentRounding = 4;
    return each(
        [&](Value* x, Value* power) {
          return builder_->CreateIntrinsic(
              is_wide() ? llvm::Intrinsic::x86_avx512_mask_scalef_pd_512
                        : llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
              {},
              {x, power, x, builder_->getIntN(builder_->lanes(), (1U << builder_->lanes()) - 1),
               builder_->getInt32(kCurrentRounding)});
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

}  // namespace lazuli::jit
