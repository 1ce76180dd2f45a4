// What passes may ask of the backends.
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
  Shape shape;
  Layout a;
  Layout b;
  std::vector<PostOp> post_ops;
  std::vector<Layout> operands;  // Of the binary post-ops; each is row-major.
  std::optional<Convolution> convolution = std::nullopt;

  // Of a matmul.
  [[nodiscard]] std::int64_t rows() const { return shape[shape.size() - 2]; }
  [[nodiscard]] std::int64_t columns() const { return shape.back(); }
  [[nodiscard]] std::int64_t depth() const { return a.shape.back(); }
};

// From worst to best.
enum class Support : std::uint8_t { None, Generated, Library };

class Target {
 public:
  virtual ~Target() = default;

  // How well the device runs exactly this: these strides and these post-ops.
  [[nodiscard]] virtual Support supports(const Contraction& problem) const = 0;
  // Whether one of `workers` threads can run this by itself, as a tile of a band.
  [[nodiscard]] virtual bool runs_as_tile(const Contraction& /*problem*/) const { return false; }
  [[nodiscard]] virtual int workers() const { return 1; }
  [[nodiscard]] virtual bool has_fast_float64() const { return false; }
  // In bytes.
  [[nodiscard]] virtual std::size_t largest_buffer() const { return SIZE_MAX; }
};

}  // namespace lazuli::ir
