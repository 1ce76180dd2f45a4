// The primitive ops, and the traits that the op table gives each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/attributes.hpp"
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
  Erfc,
  Erfinv,
  Lgamma,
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
  Complex,   // (real part, imaginary part).
  Real,
  Imag,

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

  SegmentSum,  // (terms, offsets). See ir/segments.hpp.

  // See ir/library.hpp.
  Fft,
  Ifft,
  Rfft,
  Irfft,
  Cholesky,
  Solve,
  SolveTriangular,
  Lu,
  Qr,
  Eigh,
  Svd,
  Eig,

  AllReduce,      // The sum over all ranks.
  AllGather,      // The ranks' operands, stacked along a new first axis.
  BroadcastFrom,  // The operand of one rank.

  // These have bodies, and no elements. See ir/control.hpp.
  Scan,
  While,
  Cond,
  Checkpoint,
  Result,  // One of the results of those, or of a factorisation.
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
  Contraction,    // Sums of products of two operands, with post-ops.
  Segments,       // Sums runs of rows, whose ends come from data.
  Library,        // A call of precompiled code, on whole buffers.
  Factorization,  // The same with several results, and no elements.
  Collective,     // Every rank runs it, in the graph's order, even if nothing uses its result.
  Control,        // It runs graphs of its own.
  Result,
};

// Operands and result have one type, from this set, unless a comment says otherwise. Whether they
// may be complex is for `takes_complex` to say.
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
  Join,        // float32 or float64. The result is complex.
  Part,        // Complex. The result is the type of its parts.
  Offsets,     // As Accumulate, and the second operand is int64.
  Own,         // The op's class has a rule of its own.
};

inline constexpr int kVariadic = -1;

class InstrBuilder;
using InstrId = std::int32_t;

// An op's row. Its class selects its shape rule (shape_rules.cpp), and its derivative and batching
// rules (frontend/transforms/rules.cpp).
struct OpInfo {
  Op op;
  std::string_view name;
  OpClass op_class;
  int arity;
  TypeRule types;
  int cost;  // About how many vector instructions it takes.
  AttributeKind attributes = AttributeKind::None;

  // What a function of real numbers means. The reference interpreter computes this.
  double (*unary_meaning)(double) = nullptr;
  double (*binary_meaning)(double, double) = nullptr;
  // Spells an elementwise op out in simpler ones, for every backend that generates code.
  InstrId (*expansion)(InstrBuilder&, DType, std::span<const InstrId> operands) = nullptr;
};

// The table is in op_table.cpp. It has a row for each op, in the order of `Op`.
extern const std::span<const OpInfo> op_table;

inline const OpInfo& info(Op op) { return op_table[static_cast<std::size_t>(op)]; }
inline OpClass class_of(Op op) { return info(op).op_class; }

// Whether the op's value is in memory before any kernel runs.
inline bool is_leaf(Op op) { return class_of(op) == OpClass::Source && op != Op::Iota; }

// Whether a loop program can compute it. Each other op is a kernel of its own.
inline bool is_fusible(Op op) { return class_of(op) <= OpClass::Gather; }
inline bool is_number(Op op) { return op == Op::Scalar || op == Op::Constant; }
inline bool is_contraction(Op op) { return class_of(op) == OpClass::Contraction; }
inline bool is_collective(Op op) { return class_of(op) == OpClass::Collective; }
inline bool is_control(Op op) { return class_of(op) == OpClass::Control; }
inline bool is_loop(Op op) { return op == Op::Scan || op == Op::While; }
inline bool is_factorization(Op op) { return class_of(op) == OpClass::Factorization; }
inline bool is_library(Op op) { return class_of(op) == OpClass::Library || is_factorization(op); }
inline bool is_fourier(Op op) { return info(op).attributes == AttributeKind::Fourier; }
// Whether it has no elements, and a `result` node selects each of its results.
inline bool has_results(Op op) { return is_control(op) || is_factorization(op); }
// Whether its second operand holds indices, which may be out of range.
inline bool takes_indices(Op op) {
  return class_of(op) == OpClass::Gather || class_of(op) == OpClass::Scatter;
}
// Whether it refuses some values of its operands, as a solve does a singular matrix.
inline bool tests_operands(Op op) {
  return op == Op::Cholesky || op == Op::Solve || op == Op::SolveTriangular || op == Op::SegmentSum;
}
// Whether its error names its source line.
inline bool can_throw(Op op) { return takes_indices(op) || tests_operands(op); }

// The type that the rule fixes for an operand, or for the result; Unknown if it has the common one.
DType operand_type(TypeRule rule, std::size_t operand);
DType result_type(TypeRule rule);
// Whether operands of this type satisfy the rule.
bool allows(TypeRule rule, DType dtype);
// Whether its operands or its result may be complex.
bool takes_complex(Op op);

// The elementwise op with which a reduction, a scan or a scatter combines two elements.
Op combiner(Op reduction);
// What a reduction gives for no elements.
Bits identity(Op reduction, DType dtype);

}  // namespace lazuli::ir
