// Public ops, each beside the NumPy expression that should give the same.
#pragma once

#include <cstdint>
#include <lazuli/lazuli.hpp>
#include <vector>

#define OP(numpy, ...)                                                                \
  NumpyOp {                                                                           \
    numpy, []([[maybe_unused]] const NDArray& a, [[maybe_unused]] const NDArray& b) { \
      return __VA_ARGS__;                                                             \
    }                                                                                 \
  }
#define UNARY(name) OP("np." #name "(a)", name(a))
#define BINARY(name) OP("np." #name "(a, b)", name(a, b))
#define SAME(expression) OP(#expression, expression)

namespace lazuli::testing {

// What `a` and `b` are.
enum class Operands : std::uint8_t {
  Edges,   // `a` has the edge values of a type.
  Pairs,   // `a` is a column of them and `b` a row.
  Mixed,   // The same, for every two types.
  Lines,   // Both have the shape (3,4,5), with edge values or with none, or else (3,0,5).
  Totals,  // The same, but without the largest finite values, whose sums depend on their order.
  Rough,   // Both are (3,4,4), or else (3,0,0), with numbers from -2 to 2. A result is as exact as
           // its largest element.
};

struct NumpyOp {
  const char* expression;
  NDArray (*ours)(const NDArray& a, const NDArray& b);
};

std::vector<std::pair<Operands, std::vector<NumpyOp>>> numpy_ops();
// Those of them that science_ops.cpp has.
std::vector<std::pair<Operands, std::vector<NumpyOp>>> science_ops();

}  // namespace lazuli::testing
