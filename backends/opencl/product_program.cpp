#include "backends/opencl/product_program.hpp"

#include <algorithm>

#include "backends/opencl/backend.hpp"
#include "ir/instr_builder.hpp"

namespace lazuli::ocl {
namespace {

using ir::Dims;
using ir::Layout;

// With fewer outputs in a group, a tile would be nearly empty.
constexpr std::int64_t kFewestOutputs = 5;

std::int64_t pixels(const Shape& shape) { return ir::element_count(shape) / shape.back(); }

// The extents of the axes, and the strides of the factors on them.
struct Space {
  Dims extents;
  Dims a;
  Dims b;
};

Space matmul_space(const ir::Contraction& problem) {
  Space space{problem.shape, problem.a.moving_strides(), problem.b.moving_strides()};
  space.extents.push_back(problem.depth());
  space.a.insert(space.a.end() - 1, 0);
  space.b.push_back(std::exchange(space.b[space.b.size() - 2], 0));
  return space;
}

Space convolution_space(const ir::Contraction& problem) {
  const Shape& weights = problem.b.shape;
  const std::size_t last = weights.size() - 1;
  const Dims strides = problem.b.moving_strides();
  return {ir::joined({{weights[0]},
                      ir::part(weights, 2, last),
                      {pixels(problem.shape), weights[1], weights[last]}}),
          ir::joined({{weights[last]}, Dims(last - 2, 0), {problem.a.shape.back(), 0, 1}}),
          ir::joined({{strides[0]}, ir::part(strides, 2, last), {0, strides[1], strides[last]}})};
}

// Those of the result, or of what broadcasts to it.
Dims result_strides(const ir::Contraction& problem, const Layout& layout) {
  if (!problem.convolution) return ir::joined({layout.moving_strides(), {0}});
  const std::int64_t channel = layout.shape.back() > 1 ? 1 : 0;
  return ir::joined({{channel * problem.b.shape[1]},
                     Dims(problem.convolution->rank(), 0),
                     {pixels(layout.shape) > 1 ? layout.shape.back() : ir::Size(0), channel, 0}});
}

}  // namespace

bool supports(const ir::Contraction& problem) {
  if (!problem.convolution)
    return !(ir::is_half(problem.dtype) && (problem.rows() == 1 || problem.columns() == 1));
  const auto fits_rows = [&](const Layout& operand) {
    return pixels(operand.shape) == 1 || pixels(operand.shape) == pixels(problem.shape);
  };
  return !problem.convolution->is_transposed && !problem.convolution->gives_weights &&
         problem.b.shape[1] >= kFewestOutputs && std::ranges::all_of(problem.operands, fits_rows);
}

ir::LoopProgram product_program(const ir::Contraction& problem) {
  const Space space = problem.convolution ? convolution_space(problem) : matmul_space(problem);
  const std::int64_t rows = std::ssize(space.extents) - 3;
  ir::LoopProgram program;
  Dims kept;
  for (std::int64_t axis = 0; axis < std::ssize(space.extents); ++axis) {
    const bool is_window = problem.convolution && axis > 0 && axis < rows;
    if (axis < rows && !is_window && space.extents[axis] == 1) continue;
    kept.push_back(axis);
    program.axes.push_back({space.extents[axis], is_window || axis == rows + 2});
  }
  const auto add_access = [&](std::int64_t offset, const Dims& strides) {
    const int number = static_cast<int>(program.accesses.size());
    program.accesses.push_back({number, offset, ir::permuted(strides, kept)});
    return number;
  };
  add_access(problem.a.offset, space.a);
  add_access(problem.b.offset, space.b);

  ir::InstrBuilder builder(program);
  const ir::InstrId value =
      builder.apply_post_ops(builder.constant(0, problem.dtype), problem.post_ops, [&](int number) {
        const Layout& operand = problem.operands[number];
        return builder.load(add_access(operand.offset, result_strides(problem, operand)),
                            problem.dtype);
      });
  program.stores.push_back(
      {value, add_access(0, result_strides(problem, Layout::row_major(problem.shape)))});
  if (problem.convolution) {
    // The type of an index must also reach all of the input, and all of its padding.
    const std::int64_t padding =
        std::ranges::max(ir::joined({problem.convolution->before, problem.convolution->after}));
    program.accesses.push_back({ir::kNoBuffer,
                                problem.a.offset + ir::element_count(problem.a.shape) + 2 * padding,
                                Dims(kept.size(), 0)});
  }
  return program;
}

}  // namespace lazuli::ocl
