// Precompiled loops for the simplest elementwise ops. They give the same bits as generated code.
#pragma once

#include "python/bindings/number.hpp"

namespace lazuli::python {

enum class Simple : std::uint8_t {
  None,
  Copy,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Remainder,
  Negative,
  Absolute,
  Square,
  Sqrt,
  Maximum,
  Minimum,
  And,
  Or,
  Xor,
  Invert,
  LeftShift,
  RightShift,
  // These give bools.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
};

inline DType result_type(Simple op, DType operands) {
  return op >= Simple::Equal ? DType::Bool : operands;
}

// Strides count elements.
struct Lines {
  const std::byte* data = nullptr;
  std::int64_t stride = 0;   // Along a line.
  std::int64_t spacing = 0;  // From one to the next.
};

// An op of one operand gets that twice. The result must not overlap an operand.
struct Routine {
  void (*on_lines)(const Lines& out, const Lines& a, const Lines& b, std::int64_t lines,
                   std::int64_t length) = nullptr;
  Words (*on_numbers)(Words a, Words b) = nullptr;
};

// Its functions are null if the op has none for that type.
const Routine& routine_for(Simple op, DType dtype);

// The sum of the products along one line of each, for real or complex floats.
Words dot(DType dtype, const Lines& a, const Lines& b, std::int64_t length);

}  // namespace lazuli::python
