#include "backends/opencl/shaped_code.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace lazuli::ocl {
namespace {

// Gives each axis of the shape at least one axis of the program, and otherwise as few as can be.
ir::LoopProgram fitted(const ir::LoopProgram& given, const Shape& shape) {
  ir::LoopProgram program = given;
  program.axes.clear();
  for (ir::Access& access : program.accesses) access.strides = {};
  std::size_t next = 0;
  for (const std::int64_t extent : shape) {
    if (extent == 1) {
      program.axes.emplace_back();
      for (ir::Access& access : program.accesses) access.strides.push_back(0);
    }
    for (std::int64_t covered = 1; covered < extent; covered *= given.axes[next++].extent) {
      const auto is_contiguous = [&](const ir::Access& access) {
        return access.strides[next - 1] == access.strides[next] * given.axes[next].extent;
      };
      if (covered > 1 && std::ranges::all_of(given.accesses, is_contiguous)) {
        program.axes.back().extent *= given.axes[next].extent;
        for (ir::Access& access : program.accesses) access.strides.pop_back();
      } else {
        program.axes.push_back(given.axes[next]);
      }
      for (std::size_t i = 0; i < given.accesses.size(); ++i)
        program.accesses[i].strides.push_back(given.accesses[i].strides[next]);
    }
  }
  return program;
}

// As the size of a head or of a quantised group is. Few programs have several.
bool is_usual(std::int64_t extent) {
  return extent <= 128 && std::has_single_bit(static_cast<std::uint64_t>(extent));
}

}  // namespace

ShapedCode::ShapedCode(KernelText& text, const ir::LoopProgram& program, const Shape& shape,
                       int width, std::string prefix)
    : LoopCode(text, fitted(program, shape), width, std::move(prefix)), shape_(shape) {}

std::vector<int> ShapedCode::axes_of(std::size_t origin) const {
  std::vector<int> axes;
  int next = 0;
  for (std::size_t i = 0; i <= origin; ++i) {
    axes.clear();
    for (std::int64_t covered = 1; axes.empty() || covered < shape_[i];
         covered *= program().axes[next++].extent)
      axes.insert(axes.begin(), next);
  }
  return axes;
}

Lanes ShapedCode::locate(std::span<const std::string> point, std::size_t along,
                         std::int64_t extent) {
  const int width = vectors().width();
  const bool is_full = extent % width == 0, starts_whole = is_full || extent == shape_[along];
  Lanes lanes;
  for (std::size_t origin = 0; origin < shape_.size(); ++origin) {
    const std::vector<int> axes = axes_of(origin);
    if (origin == along) {
      if (axes.size() > 1 && !(starts_whole && program().axes[axes[0]].extent % width == 0)) {
        lanes = spread_over(axes, point[origin], starts_whole, is_full);
        continue;
      }
      lanes = lanes_along(program(), axes[0], width, text().traits());
      if (!is_full) lanes.run = {"live"};
    }
    std::vector<Digit> digits;
    for (const int axis : axes) {
      const std::int64_t count = program().axes[axis].extent;
      digits.push_back({cat('i', axis), count, 1, is_usual(count)});
    }
    text().unravel(point[origin], digits, prefix());
  }
  return lanes;
}

// The lanes pass the end of the fastest axis, so each has indices of its own.
Lanes ShapedCode::spread_over(const std::vector<int>& axes, const std::string& first,
                              bool starts_whole, bool is_full) {
  const DType index = text().index();
  Lanes lanes{axes[0], vectors().width(), {is_full ? "" : "live"}};
  std::string each = cat(vectors().splat(index, first), " + ", lane_offsets(lanes)), all = first;
  std::int64_t below = 1;
  for (const int axis : axes) {
    const std::int64_t count = program().axes[axis].extent;
    const bool differs = !starts_whole || below % lanes.width != 0, is_last = axis == axes.back();
    const std::string steps = is_last ? "" : is_usual(count) ? cat(count) : size(axis);
    text().line("const ", (differs ? vectors() : vectors().scalars()).type(index), " i", axis,
                " = (", differs ? each : all, ')', is_last ? "" : " % " + steps, ';');
    if (differs) lanes.spread |= std::uint64_t{1} << axis;
    each = cat('(', each, ") / ", steps);
    all = cat('(', all, ") / ", steps);
    below *= count;
  }
  return lanes;
}

// By the access that reaches most. With no step at all, an axis has one point or is broadcast.
bool ShapedCode::prefers(std::size_t axis, std::size_t other) const {
  const ir::Access* largest = nullptr;
  for (const ir::Access& access : program().accesses) {
    if (access.buffer >= 0 && (!largest || program().reach(access) > program().reach(*largest)))
      largest = &access;
  }
  const auto step = [&](std::size_t origin) -> std::int64_t {
    for (const int each : axes_of(origin)) {
      if (largest->strides[each] != 0) return std::abs(largest->strides[each]);
    }
    return INT64_MAX;
  };
  return largest == nullptr || step(axis) <= step(other);
}

void ShapedCode::replace_tile(int tile, const std::string& value) {
  for (int access = 0; access < std::ssize(program().accesses); ++access) {
    if (program().accesses[access].buffer == ir::tile_buffer(tile)) replace_load(access, value);
  }
}

std::string ShapedCode::factor_value(const Lanes& lanes) {
  const ir::InstrId value = program().stores[0].value;
  const DType dtype = program().instrs[value].dtype;
  compute({&value, 1}, lanes);
  return vectors().masked(dtype, cat('v', value), lanes.run.live, vectors().splat(dtype, "0"));
}

Shape as_rows(const Shape& shape) {
  return {ir::element_count(shape) / shape.back(), shape.back()};
}

}  // namespace lazuli::ocl
