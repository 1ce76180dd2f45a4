#include "backends/cpu/product_form.hpp"

#include <algorithm>
#include <cstdlib>

#include "ir/loop_axes.hpp"

namespace lazuli::cpu {
namespace {

// What a factor reads: itself, or for a program the largest of its operands. Only then is the
// layout a guide to its direction and no more.
struct Source {
  int buffer = ir::kNoBuffer;
  DType dtype = DType::Unknown;
  ir::Layout layout;
};

Source source_of(const ir::Factor& factor, DType dtype) {
  if (!factor.program) return {factor.buffer, dtype, factor.layout};
  const ir::LoopProgram& program = *factor.program;
  Source source{ir::kNoBuffer, dtype, factor.layout};
  const auto reach = [&](const ir::Access& access) {
    return access.buffer >= 0 ? program.reach(access) : ir::Size(0);
  };
  const ir::Access& largest = *std::ranges::max_element(program.accesses, {}, reach);
  if (largest.buffer < 0) return source;
  source.layout.offset = largest.offset;
  const ir::Dims origins = ir::axis_origins(program, factor.layout.shape);
  for (std::size_t i = 0; i < origins.size(); ++i)
    source.layout.strides[origins[i]] = largest.strides[i];
  const std::vector<ir::Instr>& instrs = program.instrs;
  const bool only_widens = instrs.size() == 2 && instrs[0].kind == ir::Instr::Kind::Load &&
                           instrs[1].kind == ir::Instr::Kind::Apply &&
                           instrs[1].op == ir::Op::Cast &&
                           itemsize(instrs[0].dtype) < itemsize(dtype) &&
                           std::ranges::adjacent_find(origins) == origins.end();
  return only_widens ? Source{largest.buffer, instrs[0].dtype, source.layout} : source;
}

Side side_of(const ir::Factor& factor, DType dtype, const Shape& result, std::size_t joined,
             bool is_left) {
  const auto [buffer, stored, layout] = source_of(factor, dtype);
  const std::size_t rank = result.size(), batch = rank - 2 - joined;
  const std::size_t depth_axis = is_left ? rank - 1 : rank - 2;
  Side side{
      &factor,
      buffer,
      stored,
      {layout.offset, ir::part(result, 0, batch), ir::part(layout.moving_strides(), 0, batch)}};
  const auto first_line_axis = static_cast<std::int64_t>(is_left ? batch : rank - 1);
  side.line_axes = {first_line_axis, is_left ? static_cast<std::int64_t>(joined) + 1 : 1};
  side.depth_axes = {static_cast<std::int64_t>(depth_axis), 1};
  side.lines = 1;
  for (std::int64_t axis = side.line_axes.first; axis < side.line_axes.end(); ++axis) {
    side.lines *= layout.shape[axis];
    if (layout.shape[axis] > 1) side.line_stride = layout.strides[axis];
  }
  side.run = layout.shape[depth_axis];
  side.depth_stride = layout.strides[depth_axis];
  side.matrix_numbers = {0, side.matrices.shape,
                         ir::Layout::row_major(ir::part(layout.shape, 0, batch)).moving_strides()};
  return side;
}

// How many of the last axes of the batch are just more rows of `a`, with the same `b`.
std::size_t joinable_axes(const ir::FusedProduct& product) {
  const Source a = source_of(product.a, product.dtype);
  const std::size_t row_axis = product.shape.size() - 2;
  std::int64_t rows = product.shape[row_axis], stride = a.layout.strides[row_axis];
  std::size_t axis = row_axis;
  for (; axis > 0; --axis) {
    const std::int64_t extent = product.shape[axis - 1];
    if (extent == 1) continue;
    if (rows == 1) stride = a.layout.strides[axis - 1];
    const auto is_shared = [&](const ir::Factor& b) { return b.layout.shape[axis - 1] == 1; };
    if (!std::ranges::all_of(product.b, is_shared) ||
        (a.buffer != ir::kNoBuffer && a.layout.strides[axis - 1] != stride * rows)) {
      break;
    }
    rows *= extent;
  }
  return row_axis - axis;
}

bool is_pointwise(const ir::Convolution& geometry, const Shape& weights) {
  for (std::size_t i = 0; i < geometry.rank(); ++i) {
    if (weights[i + 2] != 1 || geometry.step[i] != 1 || geometry.before[i] != 0 ||
        geometry.after[i] != 0)
      return false;
  }
  return true;
}

bool are_transposes(const Side& a, const Side& b) {
  const auto fields = [](const Side& side) {
    return std::tie(side.buffer, side.lines, side.line_stride, side.depth_stride,
                    side.matrices.offset, side.matrices.strides);
  };
  return a.buffer != ir::kNoBuffer && fields(a) == fields(b);
}

}  // namespace

bool Side::runs_along_depth() const {
  if (lines == 1 || run == 1) return lines == 1;
  return line_stride == 0 || (depth_stride != 0 && std::abs(depth_stride) < std::abs(line_stride));
}

Side left_side(const ir::Factor& factor, DType dtype, const Shape& result, std::size_t joined) {
  return side_of(factor, dtype, result, joined, true);
}

Side right_side(const ir::Factor& factor, DType dtype, const Shape& result, std::size_t joined) {
  return side_of(factor, dtype, result, joined, false);
}

bool lies_in_buffer(const ir::Factor& factor, DType dtype) {
  return source_of(factor, dtype).buffer != ir::kNoBuffer;
}

ProductForm::ProductForm(const ir::FusedProduct& fused) : product(&fused) {
  const std::int64_t last = std::ssize(fused.shape) - 1;
  column_axes = {last, 1};
  if (!fused.convolution) {
    const std::size_t joined = joinable_axes(fused);
    left = left_side(fused.a, fused.dtype, fused.shape, joined);
    for (const ir::Factor& b : fused.b)
      rights.push_back(right_side(b, fused.dtype, fused.shape, joined));
    matrices = ir::element_count(left.matrices.shape);
    row_axes = left.line_axes;
    is_symmetric = rights.size() == 1 && are_transposes(left, rights[0]);
    return;
  }
  const ir::Layout& input = fused.a.layout;
  const auto [buffer, stored, weights] = source_of(fused.b[0], fused.dtype);
  const std::size_t inputs = weights.shape.size() - 1;
  const std::int64_t channels = weights.shape[inputs];
  matrices = weights.shape[0];
  row_axes = {0, last};
  has_windows = !is_pointwise(*fused.convolution, weights.shape);
  left = {&fused.a,
          fused.a.buffer,
          fused.dtype,
          {input.offset, {matrices}, {channels}},
          ir::element_count(fused.shape) / fused.shape.back(),
          input.shape.back(),
          {},
          channels,
          1};
  rights.push_back({&fused.b[0],
                    buffer,
                    stored,
                    {weights.offset, {matrices}, {weights.strides[0]}},
                    weights.shape[1],
                    weights.strides[1],
                    {0, ir::part(weights.shape, 2, inputs), ir::part(weights.strides, 2, inputs)},
                    channels,
                    weights.strides[inputs]});
}

ProductForm ProductForm::swapped() const {
  ProductForm other = *this;
  std::swap(other.left, other.rights[0]);
  std::swap(other.row_axes, other.column_axes);
  return other;
}

}  // namespace lazuli::cpu
