// The work of a matmul or a convolution.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/dims.hpp"
#include "ir/graph.hpp"

namespace lazuli::ir {

// A batched matmul or a convolution, on buffers. The result is row-major, and so is the input of a
// convolution. Every shape has the result's rank, except the weights of a convolution.
struct Contraction {
  DType dtype = DType::Unknown;
  Sizes shape;
  Layout a;
  Layout b;
  std::vector<PostOp> post_ops;
  std::vector<Layout> operands;  // Of the binary post-ops; each is row-major.
  std::optional<Convolution> convolution = std::nullopt;
  bool shares_buffer = false;  // `a` and `b` are views of one value, as in `x @ x.T`.

  // Of a matmul.
  [[nodiscard]] Size rows() const { return shape[shape.size() - 2]; }
  [[nodiscard]] Size columns() const { return shape.back(); }
  [[nodiscard]] Size depth() const { return a.shape.back(); }
};

}  // namespace lazuli::ir
