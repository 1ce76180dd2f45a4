#include "backends/llvm/vectors.hpp"

#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>
#include <limits>

namespace lazuli::jit {

using ir::Op;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

namespace {

Value* integer(const Value* like, std::int64_t value) {
  return llvm::ConstantInt::get(like->getType(), value, true);
}

Value* real(const Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

}  // namespace

VectorBuilder::VectorBuilder(llvm::Module& module, const Host& host, int lanes,
                             const std::string& name, std::string_view parameters)
    : llvm::IRBuilder<>(module.getContext()), host_(host), lanes_(lanes) {
  llvm::SmallVector<llvm::Type*> types;
  for (const char kind : parameters) {
    types.push_back(kind == 'p' ? static_cast<llvm::Type*>(getPtrTy()) : getInt64Ty());
  }
  function_ = llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), types, false),
                                     llvm::Function::ExternalLinkage, name, module);
  function_->setDoesNotThrow();
  function_->addFnAttr("prefer-vector-width", cat(8 * host.vector_bytes));
  SetInsertPoint(new_block("entry"));
}

llvm::BasicBlock* VectorBuilder::new_block(const char* name) {
  return llvm::BasicBlock::Create(getContext(), name, function_);
}

llvm::Type* VectorBuilder::stored_type(DType dtype) {
  if (dtype == DType::Float32) return getFloatTy();
  if (dtype == DType::Float64) return getDoubleTy();
  return getIntNTy(8 * itemsize(dtype));
}

llvm::FixedVectorType* VectorBuilder::vector_of(llvm::Type* element) const {
  return llvm::FixedVectorType::get(element, lanes_);
}

llvm::FixedVectorType* VectorBuilder::register_type(DType dtype) {
  return vector_of(dtype == DType::Bool ? getInt1Ty() : stored_type(ir::widen_half(dtype)));
}

Value* VectorBuilder::first_lanes(Value* count, int lanes) {
  return CreateICmpSLT(lane_numbers(getInt32Ty(), lanes),
                       CreateVectorSplat(lanes, CreateTrunc(count, getInt32Ty())));
}

Value* VectorBuilder::load(llvm::Type* type, Value* address, Value* mask) {
  const llvm::Align alignment(type->getScalarSizeInBits() / 8);
  if (mask == nullptr) return CreateAlignedLoad(type, address, alignment);
  return CreateMaskedLoad(type, address, alignment, mask, llvm::Constant::getNullValue(type));
}

llvm::Instruction* VectorBuilder::store(Value* vector, Value* address, Value* mask) {
  const llvm::Align alignment(vector->getType()->getScalarSizeInBits() / 8);
  if (mask == nullptr) return CreateAlignedStore(vector, address, alignment);
  return CreateMaskedStore(vector, address, alignment, mask);
}

void VectorBuilder::prefetch(Value* address) {
  CreateIntrinsic(intrinsic::prefetch, {getPtrTy()},
                  {address, getInt32(0), getInt32(2), getInt32(1)});
}

Value* VectorBuilder::from_stored(Value* stored, DType dtype) {
  switch (dtype) {
    case DType::Bool: return CreateIsNotNull(stored);
    case DType::Float16:
      return CreateFPExt(CreateBitCast(stored, vector_of(getHalfTy())), register_type(dtype));
    case DType::BFloat16:
      return CreateBitCast(CreateShl(CreateZExt(stored, vector_of(getInt32Ty())), 16),
                           register_type(dtype));
    default: return stored;
  }
}

// A float32 that is stored as a half-precision type is rounded to the nearest.
Value* VectorBuilder::to_stored(Value* value, DType dtype) {
  llvm::Type* type = vector_of(stored_type(dtype));
  switch (dtype) {
    case DType::Bool: return CreateZExt(value, type);
    case DType::Float16: return CreateBitCast(CreateFPTrunc(value, vector_of(getHalfTy())), type);
    case DType::BFloat16: {
      Value* bits = CreateBitCast(value, vector_of(getInt32Ty()));
      Value* half = CreateAdd(CreateAnd(CreateLShr(bits, 16), 1), integer(bits, 0x7FFF));
      Value* rounded = CreateSelect(CreateFCmpUNO(value, value), CreateOr(bits, 0x400000),
                                    CreateAdd(bits, half));
      return CreateTrunc(CreateLShr(rounded, 16), type);
    }
    default: return value;
  }
}

Value* VectorBuilder::constant(ir::Bits bits, DType dtype) {
  if (!is_floating(dtype)) return llvm::ConstantInt::get(register_type(dtype), bits);
  return llvm::ConstantFP::get(register_type(dtype), ir::decode<double>(bits, dtype));
}

Value* VectorBuilder::from_table(llvm::Constant* vector) {
  const llvm::Align alignment(host_.vector_bytes);
  llvm::GlobalVariable*& entry = table_[vector];
  if (entry == nullptr) {  // The module owns it.
    entry = new llvm::GlobalVariable(*function_->getParent(), vector->getType(), true,
                                     llvm::GlobalValue::PrivateLinkage, vector, "constant");
    entry->setAlignment(alignment);
  }
  llvm::LoadInst* load = CreateAlignedLoad(vector->getType(), entry, alignment);
  load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(getContext(), {}));
  return load;
}

Value* VectorBuilder::lane_numbers(llvm::Type* element, int lanes) {
  llvm::SmallVector<llvm::Constant*, kMaxLanes> numbers;
  for (int i = 0; i < lanes; ++i) numbers.push_back(llvm::ConstantInt::get(element, i));
  return llvm::ConstantVector::get(numbers);
}

// An inexact result gets an odd last bit, so that rounding it again is the same as rounding once.
Value* VectorBuilder::round_to_odd_float(Value* wide) {
  Value* nearest = CreateFPTrunc(wide, vector_of(getFloatTy()));
  Value* back = CreateFPExt(nearest, wide->getType());
  Value* bits = CreateBitCast(nearest, vector_of(getInt32Ty()));
  Value* too_large = CreateFCmpOGT(CreateUnaryIntrinsic(intrinsic::fabs, back),
                                   CreateUnaryIntrinsic(intrinsic::fabs, wide));
  Value* truncated = CreateSub(bits, CreateZExt(too_large, bits->getType()));
  Value* inexact = CreateZExt(CreateFCmpONE(back, wide), bits->getType());
  return CreateBitCast(CreateOr(truncated, inexact), nearest->getType());
}

// LLVM has an intrinsic for this, but lowers it one lane at a time.
Value* VectorBuilder::saturate(Value* value, DType to) {
  const bool is_signed = ir::is_signed(to);
  const int bits = static_cast<int>(8 * itemsize(to));
  const double beyond = std::ldexp(1.0, is_signed ? bits - 1 : bits);
  Value* zero = real(value, 0);
  Value* lowest = real(value, is_signed ? -beyond : 0);
  if (bits < 32) {  // Its greatest number is a float too. A NaN becomes the least, or 0 for a sign.
    Value* highest = real(value, beyond - 1);
    if (is_signed) value = CreateSelect(CreateFCmpORD(value, value), value, zero);
    value = CreateSelect(CreateFCmpOGT(value, lowest), value, lowest);
    value = CreateSelect(CreateFCmpOLT(value, highest), value, highest);
    return CreateTrunc(CreateFPToSI(value, vector_of(getInt32Ty())), register_type(to));
  }
  Value* overflows = CreateFCmpOGE(value, real(value, beyond));
  Value* safe = CreateSelect(CreateFCmpULT(value, real(value, beyond)), value, zero);
  safe = CreateSelect(CreateFCmpOLT(safe, lowest), lowest, safe);
  safe = CreateSelect(CreateFCmpUNO(safe, safe), zero, safe);
  llvm::Type* type = register_type(to);
  Value* whole = is_signed ? CreateFPToSI(safe, type) : CreateFPToUI(safe, type);
  return CreateSelect(overflows, constant(ir::encode(beyond, to), to), whole);
}

Value* VectorBuilder::cast_vector(Value* value, DType from, DType to) {
  if (from == to) return value;
  llvm::Type* type = register_type(to);
  if (to == DType::Bool) {
    return is_floating(from) ? CreateFCmpUNE(value, real(value, 0)) : CreateIsNotNull(value);
  }
  if (ir::is_half(to)) {
    const bool fits_float = itemsize(from) < 4 || from == DType::Float32;
    Value* single = fits_float ? cast_vector(value, from, DType::Float32)
                               : round_to_odd_float(cast_vector(value, from, DType::Float64));
    return from_stored(to_stored(single, to), to);
  }
  if (is_floating(from)) return is_floating(to) ? CreateFPCast(value, type) : saturate(value, to);
  if (!is_floating(to)) return CreateIntCast(value, type, ir::is_signed(from));
  return ir::is_signed(from) ? CreateSIToFP(value, type) : CreateUIToFP(value, type);
}

Pack VectorBuilder::cast(const Pack& value, DType from, DType to) {
  return map([&](Value* x) { return cast_vector(x, from, to); }, value);
}

Value* VectorBuilder::compare(Op op, DType dtype, Value* a, Value* b) {
  using P = llvm::CmpInst::Predicate;
  const auto choose = [&](P for_real, P for_signed, P for_unsigned) {
    return CreateCmp(is_floating(dtype)     ? for_real
                     : ir::is_signed(dtype) ? for_signed
                                            : for_unsigned,
                     a, b);
  };
  switch (op) {
    case Op::Eq: return choose(P::FCMP_OEQ, P::ICMP_EQ, P::ICMP_EQ);
    case Op::Ne: return choose(P::FCMP_UNE, P::ICMP_NE, P::ICMP_NE);
    case Op::Lt: return choose(P::FCMP_OLT, P::ICMP_SLT, P::ICMP_ULT);
    default: return choose(P::FCMP_OLE, P::ICMP_SLE, P::ICMP_ULE);
  }
}

// NumPy's floor_divide and remainder, from the exact remainder that fmod gives.
Value* VectorBuilder::real_floored(Op op, Value* a, Value* b) {
  Value* zero = real(a, 0);
  Value* truncated = CreateFRem(a, b);
  Value* is_exact = CreateFCmpOEQ(truncated, zero);
  Value* adjust = CreateAnd(CreateNot(is_exact),
                            CreateXor(CreateFCmpOLT(b, zero), CreateFCmpOLT(truncated, zero)));
  if (op == Op::Rem) {
    return CreateSelect(is_exact, CreateCopySign(zero, b),
                        CreateSelect(adjust, CreateFAdd(truncated, b), truncated));
  }
  Value* plain = CreateFDiv(a, b);
  Value* quotient =
      CreateFSub(CreateFDiv(CreateFSub(a, truncated), b), CreateSelect(adjust, real(a, 1), zero));
  Value* whole = CreateUnaryIntrinsic(intrinsic::floor, quotient);
  whole = CreateSelect(CreateFCmpOGT(CreateFSub(quotient, whole), real(a, 0.5)),
                       CreateFAdd(whole, real(a, 1)), whole);
  whole = CreateSelect(CreateFCmpOEQ(quotient, zero), CreateCopySign(zero, plain), whole);
  return CreateSelect(CreateFCmpOEQ(b, zero), plain, whole);
}

Value* VectorBuilder::real_op(Op op, Value* a, Value* b) {
  switch (op) {
    case Op::Neg: return CreateFNeg(a);
    case Op::Abs: return CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Op::Floor: return CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::Ceil: return CreateUnaryIntrinsic(intrinsic::ceil, a);
    case Op::Round: return CreateUnaryIntrinsic(intrinsic::roundeven, a);
    case Op::Trunc: return CreateUnaryIntrinsic(intrinsic::trunc, a);
    case Op::Sqrt: return CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::Add: return CreateFAdd(a, b);
    case Op::Sub: return CreateFSub(a, b);
    case Op::Mul: return CreateFMul(a, b);
    case Op::Div: return CreateFDiv(a, b);
    case Op::FloorDiv:
    case Op::Rem: return real_floored(op, a, b);
    case Op::Fmod: return CreateFRem(a, b);
    case Op::Copysign: return CreateCopySign(a, b);
    case Op::Maximum:
    case Op::Minimum: {
      // A constant, such as a relu's zero, needs no test of its own.
      if (llvm::PatternMatch::match(b, llvm::PatternMatch::m_NonNaN()))
        return CreateSelect(op == Op::Maximum ? CreateFCmpUGT(a, b) : CreateFCmpULT(a, b), a, b);
      // The inner select is one instruction on x86, and passes on a NaN in b.
      Value* prefer_a = op == Op::Maximum ? CreateFCmpOGT(a, b) : CreateFCmpOLT(a, b);
      return CreateSelect(CreateFCmpUNO(a, a), a, CreateSelect(prefer_a, a, b));
    }
    default: return nullptr;
  }
}

Value* VectorBuilder::integer_division(Op op, DType dtype, Value* a, Value* b) {
  const bool is_signed = ir::is_signed(dtype);
  Value* zero = integer(a, 0);
  // Dividing by 0 would trap, and so would the lowest number by -1.
  Value* by_zero = CreateIsNull(b);
  Value* negates = is_signed ? CreateICmpEQ(b, integer(b, -1)) : by_zero;
  Value* divisor = CreateSelect(CreateOr(by_zero, negates), integer(b, 1), b);
  Value* quotient = nullptr;
  if (itemsize(dtype) <= 4) {  // No CPU divides integer vectors, and a double is exact here.
    Value* ratio = CreateFDiv(cast_vector(a, dtype, DType::Float64),
                              cast_vector(divisor, dtype, DType::Float64));
    quotient = dtype == DType::UInt32
                   ? CreateFPToUI(ratio, a->getType())
                   : CreateTrunc(CreateFPToSI(ratio, vector_of(getInt32Ty())), a->getType());
  } else {
    quotient = is_signed ? CreateSDiv(a, divisor) : CreateUDiv(a, divisor);
  }
  Value* remainder = CreateSub(a, CreateMul(quotient, divisor));
  if (is_signed && op != Op::Fmod) {
    Value* rounded_up = CreateAnd(CreateIsNotNull(remainder), CreateIsNeg(CreateXor(a, divisor)));
    quotient = CreateAdd(quotient, CreateSExt(rounded_up, a->getType()));
    remainder = CreateAdd(remainder, CreateSelect(rounded_up, divisor, zero));
  }
  if (op != Op::FloorDiv) return remainder;
  return CreateSelect(by_zero, zero, CreateSelect(negates, CreateNeg(a), quotient));
}

// Squares and multiplies until every lane's exponent is used up.
Value* VectorBuilder::integer_power(DType dtype, Value* base, Value* exponent) {
  Value* one = integer(base, 1);
  Value* first = one;
  if (ir::is_signed(dtype)) {
    // A negative power is 0, except that of 1 or -1, where only its parity matters.
    Value* negative = CreateIsNeg(exponent);
    Value* is_unit = CreateOr(CreateICmpEQ(base, one), CreateICmpEQ(base, integer(base, -1)));
    first = CreateZExt(CreateOr(CreateNot(negative), is_unit), base->getType());
    exponent = CreateSelect(negative, CreateAnd(exponent, one), exponent);
  }
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* loop = new_block("power");
  llvm::BasicBlock* done = new_block("power_done");
  CreateBr(loop);
  SetInsertPoint(loop);
  const auto carried = [&](Value* initial) {
    llvm::PHINode* phi = CreatePHI(initial->getType(), 2);
    phi->addIncoming(initial, before);
    return phi;
  };
  llvm::PHINode* product = carried(first);
  llvm::PHINode* factor = carried(base);
  llvm::PHINode* left = carried(exponent);
  Value* result = CreateMul(product, CreateSelect(CreateIsNull(CreateAnd(left, one)), one, factor));
  Value* rest = CreateLShr(left, 1);
  product->addIncoming(result, loop);
  factor->addIncoming(CreateMul(factor, factor), loop);
  left->addIncoming(rest, loop);
  CreateCondBr(CreateOrReduce(CreateIsNotNull(rest)), loop, done);
  SetInsertPoint(done);
  return result;
}

Value* VectorBuilder::integer_op(Op op, DType dtype, Value* a, Value* b) {
  const bool is_signed = ir::is_signed(dtype);
  const auto last_bit = [&] { return integer(a, static_cast<int>(8 * itemsize(dtype)) - 1); };
  const auto in_range = [&](Value* shifted) {
    return CreateSelect(CreateICmpULE(b, last_bit()), shifted, integer(a, 0));
  };
  switch (op) {
    case Op::Neg: return CreateNeg(a);
    case Op::Abs: return is_signed ? CreateBinaryIntrinsic(intrinsic::abs, a, getFalse()) : a;
    case Op::Not: return CreateNot(a);
    case Op::Add: return CreateAdd(a, b);
    case Op::Sub: return CreateSub(a, b);
    case Op::Mul: return CreateMul(a, b);
    case Op::FloorDiv:
    case Op::Rem:
    case Op::Fmod: return integer_division(op, dtype, a, b);
    case Op::Pow: return integer_power(dtype, a, b);
    case Op::Maximum:
      if (dtype == DType::Bool) return CreateOr(a, b);
      return CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::Minimum:
      if (dtype == DType::Bool) return CreateAnd(a, b);
      return CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::And: return CreateAnd(a, b);
    case Op::Or: return CreateOr(a, b);
    case Op::Xor: return CreateXor(a, b);
    case Op::Shl: return in_range(CreateShl(a, b));
    case Op::Shr:
      if (!is_signed) return in_range(CreateLShr(a, b));
      return CreateAShr(a, CreateBinaryIntrinsic(intrinsic::umin, b, last_bit()));
    default: internal_error(cat("no integer instruction for ", info(op).name));
  }
}

Pack VectorBuilder::apply(Op op, DType dtype, DType operand_type, std::span<const Pack> operands) {
  const Pack& a = operands.front();
  const Pack& b = operands.back();
  if (op == Op::Cast) return cast(a, operand_type, dtype);
  if (op == Op::Where) {
    return map([&](Value* c, Value* x, Value* y) { return CreateSelect(c, x, y); }, a, operands[1],
               b);
  }
  if (info(op).types == ir::TypeRule::Compare) {
    return map([&](Value* x, Value* y) { return compare(op, operand_type, x, y); }, a, b);
  }
  if (!is_floating(dtype)) {
    return map([&](Value* x, Value* y) { return integer_op(op, dtype, x, y); }, a, b);
  }
  Pack result = map([&](Value* x, Value* y) { return real_op(op, x, y); }, a, b);
  if (result[0] == nullptr) result = real_function(*this, op, a, b);
  const bool is_exact =
      op == Op::Neg || op == Op::Abs || op == Op::Relu || op == Op::Maximum || op == Op::Minimum;
  if (is_exact) return result;
  return cast(result, ir::widen_half(dtype), dtype);  // Each op rounds to its own type.
}

Pack VectorBuilder::apply(Op op, DType dtype, const Pack& a, const Pack& b) {
  return apply(op, dtype, dtype, std::array{a, b});
}

}  // namespace lazuli::jit
