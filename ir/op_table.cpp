// The one table of the primitive ops.
//
// A backend needs no code for a function of real numbers that SLEEF and OpenCL have under the op's
// name, nor for any elementwise op that has an expansion.
#include <array>
#include <cmath>
#include <numbers>

#include "ir/erfinv.hpp"
#include "ir/instr_builder.hpp"
#include "ir/op.hpp"
#include "ir/threefry.hpp"

namespace lazuli::ir {
namespace {

using enum OpClass;
using enum TypeRule;
using Arguments = std::span<const InstrId>;
using Expansion = decltype(OpInfo::expansion);

// erfc magnifies the rounding of its operand a thousandfold in the tail, so this takes more digits.
double gelu(double operand) {
  const long double x = operand;
  if (std::isinf(x) && x < 0) return -0.0;
  return static_cast<double>(x / 2 * std::erfc(-x / std::numbers::sqrt2_v<long double>));
}

// Plain `lgamma` writes a global.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

InstrId expand_identity(InstrBuilder& /*builder*/, DType /*dtype*/, Arguments x) { return x[0]; }

InstrId expand_relu(InstrBuilder& builder, DType dtype, Arguments x) {
  return builder.apply(Op::Maximum, dtype, {x[0], builder.constant(0, dtype)});
}

// `(x or 1) / (1 + exp(-x))`. A 16-bit float is widened first, since one op rounds only once.
InstrId logistic(InstrBuilder& builder, DType dtype, InstrId operand, bool is_times_x) {
  const DType wide = widen_half(dtype);
  const InstrId x = builder.apply(Op::Cast, wide, {operand});
  const InstrId one = builder.constant(1, wide);
  const InstrId decay = builder.apply(Op::Exp, wide, {builder.apply(Op::Neg, wide, {x})});
  const InstrId sum = builder.apply(Op::Add, wide, {one, decay});
  return builder.apply(Op::Cast, dtype,
                       {builder.apply(Op::Div, wide, {is_times_x ? x : one, sum})});
}

InstrId expand_sigmoid(InstrBuilder& builder, DType dtype, Arguments x) {
  return logistic(builder, dtype, x[0], false);
}

InstrId expand_silu(InstrBuilder& builder, DType dtype, Arguments x) {
  return logistic(builder, dtype, x[0], true);
}

constexpr OpInfo expanded(OpInfo row, Expansion expansion) {
  row.expansion = expansion;
  return row;
}

constexpr OpInfo real_function(Op op, std::string_view name, int cost, double (*meaning)(double),
                               Expansion expansion = nullptr) {
  return {op, name, Elementwise, 1, Float, cost, AttributeKind::None, meaning, nullptr, expansion};
}

constexpr OpInfo real_function(Op op, std::string_view name, int cost,
                               double (*meaning)(double, double), Expansion expansion = nullptr) {
  return {op, name, Elementwise, 2, Float, cost, AttributeKind::None, nullptr, meaning, expansion};
}

// The columns are the op, its name, its class, its number of operands, their types and its cost.
constexpr auto kRows = std::to_array<OpInfo>({
    {Op::Input, "input", Source, 0, Any, 0, AttributeKind::Parameter},
    {Op::Scalar, "scalar", Source, 0, Any, 0, AttributeKind::Parameter},
    {Op::Constant, "constant", Source, 0, Any, 0, AttributeKind::Value},
    {Op::Iota, "iota", Source, 0, Integer, 1},

    expanded({Op::Copy, "copy", Elementwise, 1, Any, 0}, expand_identity),
    expanded({Op::StopGradient, "stop_gradient", Elementwise, 1, Float, 0}, expand_identity),
    {Op::Cast, "cast", Elementwise, 1, Convert, 1},
    {Op::Neg, "neg", Elementwise, 1, Number, 1},
    {Op::Abs, "abs", Elementwise, 1, Number, 1},
    {Op::Not, "not", Elementwise, 1, Bitwise, 1},
    real_function(Op::Floor, "floor", 1, floor),
    real_function(Op::Ceil, "ceil", 1, ceil),
    real_function(Op::Round, "round", 1, nearbyint),
    real_function(Op::Trunc, "trunc", 1, trunc),
    real_function(Op::Sqrt, "sqrt", 8, sqrt),
    real_function(Op::Cbrt, "cbrt", 60, cbrt),
    real_function(Op::Exp, "exp", 16, exp),
    real_function(Op::Exp2, "exp2", 30, exp2),
    real_function(Op::Expm1, "expm1", 60, expm1),
    real_function(Op::Log, "log", 24, log),
    real_function(Op::Log2, "log2", 50, log2),
    real_function(Op::Log10, "log10", 50, log10),
    real_function(Op::Log1p, "log1p", 60, log1p),
    real_function(Op::Sin, "sin", 24, sin),
    real_function(Op::Cos, "cos", 24, cos),
    real_function(Op::Tan, "tan", 80, tan),
    real_function(Op::Asin, "asin", 26, asin),
    real_function(Op::Acos, "acos", 60, acos),
    real_function(Op::Atan, "atan", 80, atan),
    real_function(Op::Sinh, "sinh", 100, sinh),
    real_function(Op::Cosh, "cosh", 100, cosh),
    real_function(Op::Tanh, "tanh", 22, tanh),
    real_function(Op::Asinh, "asinh", 100, asinh),
    real_function(Op::Acosh, "acosh", 100, acosh),
    real_function(Op::Atanh, "atanh", 100, atanh),
    real_function(Op::Erf, "erf", 26, erf),
    real_function(Op::Erfc, "erfc", 120, erfc),
    real_function(Op::Erfinv, "erfinv", 90, erfinv, expand_erfinv),
    real_function(Op::Lgamma, "lgamma", 200, log_gamma),
    expanded({Op::Relu, "relu", Elementwise, 1, Number, 1}, expand_relu),
    real_function(
        Op::Sigmoid, "sigmoid", 24, [](double x) { return 1 / (1 + std::exp(-x)); },
        expand_sigmoid),
    real_function(Op::Gelu, "gelu", 30, gelu),
    real_function(
        Op::Silu, "silu", 25, [](double x) { return x / (1 + std::exp(-x)); }, expand_silu),
    {Op::Add, "add", Elementwise, 2, Number, 1},
    {Op::Sub, "sub", Elementwise, 2, Number, 1},
    {Op::Mul, "mul", Elementwise, 2, Number, 1},
    real_function(Op::Div, "div", 6, [](double a, double b) { return a / b; }),
    {Op::FloorDiv, "floor_div", Elementwise, 2, Number, 100},
    {Op::Rem, "rem", Elementwise, 2, Number, 100},
    {Op::Fmod, "fmod", Elementwise, 2, Number, 100},
    {Op::Pow, "pow", Elementwise, 2, Number, 120},
    real_function(Op::Atan2, "atan2", 90, atan2),
    real_function(Op::Hypot, "hypot", 30, hypot),
    real_function(Op::Copysign, "copysign", 2, copysign),
    {Op::Maximum, "maximum", Elementwise, 2, Any, 2},
    {Op::Minimum, "minimum", Elementwise, 2, Any, 2},
    {Op::And, "and", Elementwise, 2, Bitwise, 1},
    {Op::Or, "or", Elementwise, 2, Bitwise, 1},
    {Op::Xor, "xor", Elementwise, 2, Bitwise, 1},
    {Op::Shl, "shl", Elementwise, 2, Integer, 2},
    {Op::Shr, "shr", Elementwise, 2, Integer, 2},
    {Op::Eq, "eq", Elementwise, 2, Compare, 1},
    {Op::Ne, "ne", Elementwise, 2, Compare, 1},
    {Op::Lt, "lt", Elementwise, 2, Compare, 1},
    {Op::Le, "le", Elementwise, 2, Compare, 1},
    {Op::Where, "where", Elementwise, 3, Select, 1},
    expanded({Op::Threefry, "threefry", Elementwise, 2, UInt64, 110}, expand_threefry),
    {Op::Complex, "complex", Elementwise, 2, Join, 0},
    {Op::Real, "real", Elementwise, 1, Part, 0},
    {Op::Imag, "imag", Elementwise, 1, Part, 0},

    {Op::Reshape, "reshape", View, 1, Any, 0},
    {Op::Broadcast, "broadcast", View, 1, Any, 0},
    {Op::Transpose, "transpose", View, 1, Any, 0, AttributeKind::Axes},
    {Op::Slice, "slice", View, 1, Any, 0, AttributeKind::Window},
    {Op::Unfold, "unfold", View, 1, Any, 0, AttributeKind::Sliding},

    {Op::Sum, "sum", Reduce, 1, Accumulate, 1, AttributeKind::Axes},
    {Op::Prod, "prod", Reduce, 1, Accumulate, 1, AttributeKind::Axes},
    {Op::Max, "max", Reduce, 1, Any, 2, AttributeKind::Axes},
    {Op::Min, "min", Reduce, 1, Any, 2, AttributeKind::Axes},

    {Op::Gather, "gather", Gather, 2, Index, 8, AttributeKind::Axes},
    {Op::GatherAlong, "gather_along", Gather, 2, Index, 8, AttributeKind::Axes},

    {Op::Concat, "concat", Assemble, kVariadic, Any, 0, AttributeKind::Axes},
    {Op::Update, "update", Assemble, 2, Any, 0, AttributeKind::Window},

    {Op::Cumsum, "cumsum", AlongAxis, 1, Accumulate, 0, AttributeKind::Axes},
    {Op::Cumprod, "cumprod", AlongAxis, 1, Accumulate, 0, AttributeKind::Axes},
    {Op::Argsort, "argsort", AlongAxis, 1, Order, 0, AttributeKind::Axes},
    {Op::ArgsortDescending, "argsort_descending", AlongAxis, 1, Order, 0, AttributeKind::Axes},

    {Op::Scatter, "scatter", Scatter, 3, Index, 0, AttributeKind::Axes},
    {Op::ScatterAdd, "scatter_add", Scatter, 3, WideIndex, 0, AttributeKind::Axes},
    {Op::ScatterMul, "scatter_mul", Scatter, 3, WideIndex, 0, AttributeKind::Axes},
    {Op::ScatterMax, "scatter_max", Scatter, 3, WideIndex, 0, AttributeKind::Axes},
    {Op::ScatterMin, "scatter_min", Scatter, 3, WideIndex, 0, AttributeKind::Axes},

    {Op::Conv, "conv", Contraction, kVariadic, Number, 0, AttributeKind::Convolution},
    {Op::ConvTranspose, "conv_transpose", Contraction, kVariadic, Number, 0,
     AttributeKind::Convolution},
    {Op::ConvWeights, "conv_weights", Contraction, kVariadic, Float, 0, AttributeKind::Convolution},
    {Op::Matmul, "matmul", Contraction, kVariadic, Number, 0},

    {Op::SegmentSum, "segment_sum", Segments, 2, Offsets, 0},

    {Op::Fft, "fft", Library, 1, Own, 0, AttributeKind::Fourier},
    {Op::Ifft, "ifft", Library, 1, Own, 0, AttributeKind::Fourier},
    {Op::Rfft, "rfft", Library, 1, Own, 0, AttributeKind::Fourier},
    {Op::Irfft, "irfft", Library, 1, Own, 0, AttributeKind::Fourier},
    {Op::Cholesky, "cholesky", Library, 1, Own, 0, AttributeKind::Pairs},
    {Op::Solve, "solve", Library, 2, Own, 0, AttributeKind::Pairs},
    {Op::SolveTriangular, "solve_triangular", Library, 2, Own, 0, AttributeKind::Triangle},
    {Op::Lu, "lu", Factorization, 1, Own, 0, AttributeKind::Pairs},
    {Op::Qr, "qr", Factorization, 1, Own, 0, AttributeKind::Factors},
    {Op::Eigh, "eigh", Factorization, 1, Own, 0, AttributeKind::Factors},
    {Op::Svd, "svd", Factorization, 1, Own, 0, AttributeKind::Factors},
    {Op::Eig, "eig", Factorization, 1, Own, 0, AttributeKind::Factors},

    {Op::AllReduce, "all_reduce", Collective, 1, Accumulate, 0, AttributeKind::Parts},
    {Op::AllGather, "all_gather", Collective, 1, Any, 0},
    {Op::BroadcastFrom, "broadcast_from", Collective, 1, Any, 0, AttributeKind::Root},

    {Op::Scan, "scan", Control, kVariadic, Any, 0, AttributeKind::Loop},
    {Op::While, "while", Control, kVariadic, Any, 0, AttributeKind::Loop},
    {Op::Cond, "cond", Control, kVariadic, Any, 0},
    {Op::Checkpoint, "checkpoint", Control, kVariadic, Any, 0},
    {Op::Result, "result", Result, 1, Any, 0, AttributeKind::Index},
});

static_assert(
    [] {
      for (std::size_t i = 0; i < kRows.size(); ++i) {
        if (static_cast<std::size_t>(kRows[i].op) != i) return false;
      }
      return kRows.back().op == Op::Result;
    }(),
    "The table lists every Op, in order.");

}  // namespace

constinit const std::span<const OpInfo> op_table = kRows;

}  // namespace lazuli::ir
