// A loop program that is part of a product: a factor, an epilogue, or attention's scores. The
// kernel walks the product's axes, and the program's own axes refine those (ir/loop_axes.hpp).
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/opencl/loop_code.hpp"
#include "ir/fused_product.hpp"

namespace lazuli::ocl {

class ShapedCode : public LoopCode {
 public:
  ShapedCode(KernelText& text, const ir::LoopProgram& program, const Shape& shape, int width,
             std::string prefix);

  // Declares the program's indices at a point of the shape. The lanes run along one of its axes, in
  // a range of `extent` points that starts at a multiple of that, and `live` of them lie inside it.
  Lanes locate(std::span<const std::string> point, std::size_t along, std::int64_t extent);
  // Whether memory is better read along the first of these axes of the shape.
  [[nodiscard]] bool prefers(std::size_t axis, std::size_t other) const;

  // From now on that is the value of each load from this tile.
  void replace_tile(int tile, const std::string& value);
  // What a factor's program gives at the located point, with zeros in the lanes that are not live.
  std::string factor_value(const Lanes& lanes);

 private:
  // Those of the program, the fastest first.
  [[nodiscard]] std::vector<int> axes_of(std::size_t origin) const;
  Lanes spread_over(const std::vector<int>& axes, const std::string& first, bool starts_whole,
                    bool is_full);

  Shape shape_;
};

// The same points, with all axes but the last as one.
Shape as_rows(const Shape& shape);

}  // namespace lazuli::ocl
