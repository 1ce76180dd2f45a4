// Public ops, each beside the NumPy expression that should give the same.
#pragma once

#include <cstdint>
#include <lazuli/lazuli.hpp>
#include <vector>

namespace lazuli::testing {

// What `a` and `b` are.
enum class Operands : std::uint8_t {
  Edges,   // `a` has the edge values of a type.
  Pairs,   // `a` is a column of them and `b` a row.
  Mixed,   // The same, for every two types.
  Lines,   // Both have the shape (3,4,5), with edge values or with none, or else (3,0,5).
  Totals,  // The same, but without the largest finite values, whose sums depend on their order.
};

struct NumpyOp {
  const char* expression;
  NDArray (*ours)(const NDArray& a, const NDArray& b);
};

std::vector<std::pair<Operands, std::vector<NumpyOp>>> numpy_ops();

}  // namespace lazuli::testing
