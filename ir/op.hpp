// The primitive ops, and the one table of their traits.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "ir/numeric.hpp"
#include "lazuli/dtype.hpp"

namespace lazuli::ir {

enum class Op : std::uint8_t {
  Input,     // A buffer that the caller binds.
  Scalar,    // A number that the caller binds.
  Constant,  // A number that is part of the graph.
  Iota,      // Each element's row-major position.

  Copy,          // The identity. It gives a view a row-major buffer of its own.
  StopGradient,  // The identity, whose derivative is zero.
  Cast,
  Neg,
  Abs,
  Not,
  Floor,
  Ceil,
  Round,
  Trunc,
  Sqrt,
  Cbrt,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Relu,
  Sigmoid,
  Gelu,
  Silu,
  Add,
  Sub,
  Mul,
  Div,
  FloorDiv,
  Rem,  // Has the divisor's sign; Fmod has the dividend's.
  Fmod,
  Pow,
  Atan2,
  Hypot,
  Copysign,
  Maximum,
  Minimum,
  And,
  Or,
  Xor,
  Shl,
  Shr,
  Eq,
  Ne,
  Lt,
  Le,
  Where,
  Threefry,  // (key, counter): 64 random bits, by Threefry-2x32 with 20 rounds.

  Reshape,
  Broadcast,
  Transpose,
  Slice,
  Unfold,  // Sliding windows along some axes. Each adds an axis at the end, which runs over a
           // window.

  Sum,
  Prod,
  Max,
  Min,

  Gather,       // (source, indices): NumPy's take.
  GatherAlong,  // NumPy's take_along_axis.
  Concat,
  Update,  // (base, patch): base with a window replaced.

  Cumsum,
  Cumprod,
  Argsort,  // Stable, with NaN as the largest value. The result may keep only the first positions.
  ArgsortDescending,

  Scatter,  // (base, indices, updates): NumPy's put_along_axis, one update after the other.
  ScatterAdd,
  ScatterMul,
  ScatterMax,
  ScatterMin,

  Conv,  // (input, weights, the operands of its post-ops...). See ir/convolution.hpp.
  ConvTranspose,
  ConvWeights,  // (input, the cotangent of a conv's result): the cotangent of its weights.
  Matmul,       // (a, b, the operands of its post-ops...). a and b have the result's rank.

  AllReduce,      // The sum over all ranks.
  AllGather,      // The ranks' operands, stacked along a new first axis.
  BroadcastFrom,  // The operand of one rank.
};

enum class OpClass : std::uint8_t {
  Source,
  Elementwise,  // Operands broadcast to the result's shape.
  View,         // Reads its operand at an offset and strides.
  Reduce,       // The result may drop the reduced axes, or keep them with size 1.
  Gather,
  Assemble,   // Each operand is written to a window of the result.
  AlongAxis,  // A scan or a sort: each result needs the operand all along one axis.
  Scatter,
  Contraction,  // Sums of products of two operands, with post-ops.
  Collective,   // Every rank runs it, in the graph's order, even if nothing uses its result.
};

// Operands and result have one type, from this set, unless a comment says otherwise.
enum class TypeRule : std::uint8_t {
  Any,
  Number,  // Not bool.
  Float,
  Integer,
  Bitwise,  // Integer or bool.
  UInt64,
  Accumulate,  // float32, float64, int64 or uint64.
  Convert,     // Any type to any type.
  Compare,     // The result is bool.
  Select,      // The first operand is bool.
  Index,       // The second operand is int64.
  WideIndex,   // The same, and the others have 4 or 8 bytes.
  Order,       // Any type. The result is int64.
};

// What a node's list of attributes holds.
enum class Attributes : std::uint8_t {
  None,
  Index,    // The number of a parameter.
  Value,    // The bits of a number.
  Axes,     // Ascending, except in a transpose, where they are the new order.
  Window,   // The start on each axis, and then the step on each.
  Sliding,  // Axes, then the step on each, and then the dilation.
  Convolution,
  Root,   // A rank.
  Parts,  // See ir/exchange.hpp. It may be empty.
};

// Attributes other than a number are lists of one length, one after the other. In IR text each has
// a key, and all but the first may be left out if they hold only their default.
struct AttributeList {
  std::string_view key;
  std::int64_t fallback = 0;
};
std::span<const AttributeList> lists_of(Attributes kind);

inline constexpr int kVariadic = -1;

struct OpInfo {
  Op op;
  std::string_view name;
  OpClass op_class;
  int arity;
  TypeRule types;
  int cost;  // About how many vector instructions it takes.
  Attributes attributes = Attributes::None;
};

inline constexpr auto kOps = std::to_array<OpInfo>({
    {Op::Input, "input", OpClass::Source, 0, TypeRule::Any, 0, Attributes::Index},
    {Op::Scalar, "scalar", OpClass::Source, 0, TypeRule::Any, 0, Attributes::Index},
    {Op::Constant, "constant", OpClass::Source, 0, TypeRule::Any, 0, Attributes::Value},
    {Op::Iota, "iota", OpClass::Source, 0, TypeRule::Integer, 1},
    {Op::Copy, "copy", OpClass::Elementwise, 1, TypeRule::Any, 0},
    {Op::StopGradient, "stop_gradient", OpClass::Elementwise, 1, TypeRule::Float, 0},
    {Op::Cast, "cast", OpClass::Elementwise, 1, TypeRule::Convert, 1},
    {Op::Neg, "neg", OpClass::Elementwise, 1, TypeRule::Number, 1},
    {Op::Abs, "abs", OpClass::Elementwise, 1, TypeRule::Number, 1},
    {Op::Not, "not", OpClass::Elementwise, 1, TypeRule::Bitwise, 1},
    {Op::Floor, "floor", OpClass::Elementwise, 1, TypeRule::Float, 1},
    {Op::Ceil, "ceil", OpClass::Elementwise, 1, TypeRule::Float, 1},
    {Op::Round, "round", OpClass::Elementwise, 1, TypeRule::Float, 1},
    {Op::Trunc, "trunc", OpClass::Elementwise, 1, TypeRule::Float, 1},
    {Op::Sqrt, "sqrt", OpClass::Elementwise, 1, TypeRule::Float, 8},
    {Op::Cbrt, "cbrt", OpClass::Elementwise, 1, TypeRule::Float, 60},
    {Op::Exp, "exp", OpClass::Elementwise, 1, TypeRule::Float, 16},
    {Op::Exp2, "exp2", OpClass::Elementwise, 1, TypeRule::Float, 30},
    {Op::Expm1, "expm1", OpClass::Elementwise, 1, TypeRule::Float, 60},
    {Op::Log, "log", OpClass::Elementwise, 1, TypeRule::Float, 24},
    {Op::Log2, "log2", OpClass::Elementwise, 1, TypeRule::Float, 50},
    {Op::Log10, "log10", OpClass::Elementwise, 1, TypeRule::Float, 50},
    {Op::Log1p, "log1p", OpClass::Elementwise, 1, TypeRule::Float, 60},
    {Op::Sin, "sin", OpClass::Elementwise, 1, TypeRule::Float, 24},
    {Op::Cos, "cos", OpClass::Elementwise, 1, TypeRule::Float, 24},
    {Op::Tan, "tan", OpClass::Elementwise, 1, TypeRule::Float, 80},
    {Op::Asin, "asin", OpClass::Elementwise, 1, TypeRule::Float, 60},
    {Op::Acos, "acos", OpClass::Elementwise, 1, TypeRule::Float, 60},
    {Op::Atan, "atan", OpClass::Elementwise, 1, TypeRule::Float, 80},
    {Op::Sinh, "sinh", OpClass::Elementwise, 1, TypeRule::Float, 100},
    {Op::Cosh, "cosh", OpClass::Elementwise, 1, TypeRule::Float, 100},
    {Op::Tanh, "tanh", OpClass::Elementwise, 1, TypeRule::Float, 22},
    {Op::Asinh, "asinh", OpClass::Elementwise, 1, TypeRule::Float, 100},
    {Op::Acosh, "acosh", OpClass::Elementwise, 1, TypeRule::Float, 100},
    {Op::Atanh, "atanh", OpClass::Elementwise, 1, TypeRule::Float, 100},
    {Op::Erf, "erf", OpClass::Elementwise, 1, TypeRule::Float, 26},
    {Op::Relu, "relu", OpClass::Elementwise, 1, TypeRule::Number, 1},
    {Op::Sigmoid, "sigmoid", OpClass::Elementwise, 1, TypeRule::Float, 24},
    {Op::Gelu, "gelu", OpClass::Elementwise, 1, TypeRule::Float, 30},
    {Op::Silu, "silu", OpClass::Elementwise, 1, TypeRule::Float, 25},
    {Op::Add, "add", OpClass::Elementwise, 2, TypeRule::Number, 1},
    {Op::Sub, "sub", OpClass::Elementwise, 2, TypeRule::Number, 1},
    {Op::Mul, "mul", OpClass::Elementwise, 2, TypeRule::Number, 1},
    {Op::Div, "div", OpClass::Elementwise, 2, TypeRule::Float, 6},
    {Op::FloorDiv, "floor_div", OpClass::Elementwise, 2, TypeRule::Number, 100},
    {Op::Rem, "rem", OpClass::Elementwise, 2, TypeRule::Number, 100},
    {Op::Fmod, "fmod", OpClass::Elementwise, 2, TypeRule::Number, 100},
    {Op::Pow, "pow", OpClass::Elementwise, 2, TypeRule::Number, 120},
    {Op::Atan2, "atan2", OpClass::Elementwise, 2, TypeRule::Float, 90},
    {Op::Hypot, "hypot", OpClass::Elementwise, 2, TypeRule::Float, 60},
    {Op::Copysign, "copysign", OpClass::Elementwise, 2, TypeRule::Float, 2},
    {Op::Maximum, "maximum", OpClass::Elementwise, 2, TypeRule::Any, 2},
    {Op::Minimum, "minimum", OpClass::Elementwise, 2, TypeRule::Any, 2},
    {Op::And, "and", OpClass::Elementwise, 2, TypeRule::Bitwise, 1},
    {Op::Or, "or", OpClass::Elementwise, 2, TypeRule::Bitwise, 1},
    {Op::Xor, "xor", OpClass::Elementwise, 2, TypeRule::Bitwise, 1},
    {Op::Shl, "shl", OpClass::Elementwise, 2, TypeRule::Integer, 2},
    {Op::Shr, "shr", OpClass::Elementwise, 2, TypeRule::Integer, 2},
    {Op::Eq, "eq", OpClass::Elementwise, 2, TypeRule::Compare, 1},
    {Op::Ne, "ne", OpClass::Elementwise, 2, TypeRule::Compare, 1},
    {Op::Lt, "lt", OpClass::Elementwise, 2, TypeRule::Compare, 1},
    {Op::Le, "le", OpClass::Elementwise, 2, TypeRule::Compare, 1},
    {Op::Where, "where", OpClass::Elementwise, 3, TypeRule::Select, 1},
    {Op::Threefry, "threefry", OpClass::Elementwise, 2, TypeRule::UInt64, 110},
    {Op::Reshape, "reshape", OpClass::View, 1, TypeRule::Any, 0},
    {Op::Broadcast, "broadcast", OpClass::View, 1, TypeRule::Any, 0},
    {Op::Transpose, "transpose", OpClass::View, 1, TypeRule::Any, 0, Attributes::Axes},
    {Op::Slice, "slice", OpClass::View, 1, TypeRule::Any, 0, Attributes::Window},
    {Op::Unfold, "unfold", OpClass::View, 1, TypeRule::Any, 0, Attributes::Sliding},
    {Op::Sum, "sum", OpClass::Reduce, 1, TypeRule::Accumulate, 1, Attributes::Axes},
    {Op::Prod, "prod", OpClass::Reduce, 1, TypeRule::Accumulate, 1, Attributes::Axes},
    {Op::Max, "max", OpClass::Reduce, 1, TypeRule::Any, 2, Attributes::Axes},
    {Op::Min, "min", OpClass::Reduce, 1, TypeRule::Any, 2, Attributes::Axes},
    {Op::Gather, "gather", OpClass::Gather, 2, TypeRule::Index, 8, Attributes::Axes},
    {Op::GatherAlong, "gather_along", OpClass::Gather, 2, TypeRule::Index, 8, Attributes::Axes},
    {Op::Concat, "concat", OpClass::Assemble, kVariadic, TypeRule::Any, 0, Attributes::Axes},
    {Op::Update, "update", OpClass::Assemble, 2, TypeRule::Any, 0, Attributes::Window},
    {Op::Cumsum, "cumsum", OpClass::AlongAxis, 1, TypeRule::Accumulate, 0, Attributes::Axes},
    {Op::Cumprod, "cumprod", OpClass::AlongAxis, 1, TypeRule::Accumulate, 0, Attributes::Axes},
    {Op::Argsort, "argsort", OpClass::AlongAxis, 1, TypeRule::Order, 0, Attributes::Axes},
    {Op::ArgsortDescending, "argsort_descending", OpClass::AlongAxis, 1, TypeRule::Order, 0,
     Attributes::Axes},
    {Op::Scatter, "scatter", OpClass::Scatter, 3, TypeRule::Index, 0, Attributes::Axes},
    {Op::ScatterAdd, "scatter_add", OpClass::Scatter, 3, TypeRule::WideIndex, 0, Attributes::Axes},
    {Op::ScatterMul, "scatter_mul", OpClass::Scatter, 3, TypeRule::WideIndex, 0, Attributes::Axes},
    {Op::ScatterMax, "scatter_max", OpClass::Scatter, 3, TypeRule::WideIndex, 0, Attributes::Axes},
    {Op::ScatterMin, "scatter_min", OpClass::Scatter, 3, TypeRule::WideIndex, 0, Attributes::Axes},
    {Op::Conv, "conv", OpClass::Contraction, kVariadic, TypeRule::Number, 0,
     Attributes::Convolution},
    {Op::ConvTranspose, "conv_transpose", OpClass::Contraction, kVariadic, TypeRule::Number, 0,
     Attributes::Convolution},
    {Op::ConvWeights, "conv_weights", OpClass::Contraction, kVariadic, TypeRule::Float, 0,
     Attributes::Convolution},
    {Op::Matmul, "matmul", OpClass::Contraction, kVariadic, TypeRule::Number, 0},
    {Op::AllReduce, "all_reduce", OpClass::Collective, 1, TypeRule::Accumulate, 0,
     Attributes::Parts},
    {Op::AllGather, "all_gather", OpClass::Collective, 1, TypeRule::Any, 0},
    {Op::BroadcastFrom, "broadcast_from", OpClass::Collective, 1, TypeRule::Any, 0,
     Attributes::Root},
});

static_assert(
    [] {
      for (std::size_t i = 0; i < kOps.size(); ++i) {
        if (static_cast<std::size_t>(kOps[i].op) != i) return false;
      }
      return kOps.back().op == Op::BroadcastFrom;
    }(),
    "kOps lists every Op, in order.");

constexpr const OpInfo& info(Op op) { return kOps[static_cast<std::size_t>(op)]; }
constexpr OpClass class_of(Op op) { return info(op).op_class; }

// Whether the op's value is in memory before any kernel runs.
constexpr bool is_leaf(Op op) { return class_of(op) == OpClass::Source && op != Op::Iota; }

// Whether a loop program can compute it. Each other op is a kernel of its own.
constexpr bool is_fusible(Op op) { return class_of(op) <= OpClass::Gather; }
constexpr bool is_number(Op op) { return op == Op::Scalar || op == Op::Constant; }
constexpr bool is_contraction(Op op) { return class_of(op) == OpClass::Contraction; }
constexpr bool is_collective(Op op) { return class_of(op) == OpClass::Collective; }
// Whether its second operand holds indices, which may be out of range.
constexpr bool takes_indices(Op op) {
  return class_of(op) == OpClass::Gather || class_of(op) == OpClass::Scatter;
}

// The type that the rule fixes for an operand, or for the result; Unknown if it has the common one.
DType operand_type(TypeRule rule, std::size_t operand);
DType result_type(TypeRule rule);
// Whether operands of this type satisfy the rule.
bool allows(TypeRule rule, DType dtype);

// The elementwise op with which a reduction, a scan or a scatter combines two elements.
Op combiner(Op reduction);
// What a reduction gives for no elements.
Bits identity(Op reduction, DType dtype);

}  // namespace lazuli::ir
