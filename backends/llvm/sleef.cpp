#include "backends/llvm/sleef.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <numbers>

namespace lazuli::jit {
namespace {

using ir::Op;
using llvm::Value;

// In the most accurate form that SLEEF has. The "finz" and "cinz" forms give a lane the same result
// whatever its neighbours hold, so that fusing cannot change it.
Pack call_function(VectorBuilder& builder, Op op, const Pack& a, const Pack& b) {
  llvm::Type* element = a[0]->getType()->getScalarType();
  const Host& host = builder.host();
  const int lanes = host.vector_bytes / (element->isFloatTy() ? 4 : 8);
  const std::string name = cat(host.sleef_suffix.empty() ? "Sleef_"
                               : host.has_fma            ? "Sleef_finz_"
                                                         : "Sleef_cinz_",
                               info(op).name, element->isFloatTy() ? 'f' : 'd', lanes,
                               op == Op::Hypot  ? "_u05"
                               : op == Op::Erfc ? "_u15"
                                                : "_u10",
                               host.sleef_suffix);
  llvm::Type* type = llvm::FixedVectorType::get(element, lanes);
  const llvm::SmallVector<llvm::Type*, 2> parameters(info(op).arity, type);
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(type, parameters, false));
  const auto call = [&](Value* x, Value* y) {
    Pack pieces;  // Doubles take two calls in a kernel whose lanes were counted for floats.
    for (int first = 0; first < builder.lanes(); first += lanes) {
      llvm::SmallVector<int, kMaxLanes> mask;  // Too few lanes are repeated.
      for (int lane = 0; lane < lanes; ++lane) mask.push_back((first + lane) % builder.lanes());
      Pack arguments{builder.CreateShuffleVector(x, mask)};
      if (parameters.size() == 2) arguments.push_back(builder.CreateShuffleVector(y, mask));
      pieces.push_back(builder.CreateCall(callee, arguments));
    }
    if (builder.lanes() < lanes)
      return builder.CreateShuffleVector(pieces[0],
                                         llvm::createSequentialMask(0, builder.lanes(), 0));
    return pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(builder, pieces);
  };
  return map(call, a, b);
}

// A few of SLEEF's functions overflow inside, well before their results do.
Number extend_range(VectorBuilder& builder, Op op, const Number& x, const Number& result) {
  const auto call = [&](Op other, const Number& operand) {
    return Number(builder, real_function(builder, other, operand.pack(), operand.pack()));
  };
  const bool is_float = !x.is_wide();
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

}  // namespace

Number call_sleef(VectorBuilder& builder, Op op, const Number& a, const Number& b) {
  return extend_range(builder, op, a, {builder, call_function(builder, op, a.pack(), b.pack())});
}

}  // namespace lazuli::jit
