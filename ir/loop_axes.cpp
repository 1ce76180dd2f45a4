#include "ir/loop_axes.hpp"

#include <algorithm>
#include <numeric>

namespace lazuli::ir {
namespace {

// The axis on which the access has this stride, which is split off a finer one if need be.
std::optional<std::size_t> axis_with_stride(LoopProgram& program, int access, Size stride) {
  for (std::size_t axis = 0; axis < program.axes.size(); ++axis) {
    const Size own = program.accesses[access].strides[axis];
    if (own <= 0 || own > stride || own * program.axes[axis].extent <= stride) continue;
    if (own == stride) return axis;
    if (stride % own != 0 || !split_axis(program, axis, stride / own)) break;
    return program.axes.size() - 1;
  }
  return std::nullopt;
}

}  // namespace

bool split_axis(LoopProgram& program, std::size_t axis, Size inner) {
  const LoopAxis whole = program.axes[axis];
  if (whole.extent % inner != 0) return false;
  if (whole.extent == inner) return true;
  program.axes[axis].extent = inner;
  program.axes.push_back({whole.extent / inner, whole.reduced});
  for (Access& access : program.accesses) access.strides.push_back(access.strides[axis] * inner);
  return true;
}

void simplify_axes(LoopProgram& program) {
  auto& axes = program.axes;
  for (bool joined = true; joined;) {
    joined = false;
    for (std::size_t outer = 0; outer < axes.size(); ++outer) {
      for (std::size_t inner = 0; inner < axes.size(); ++inner) {
        const auto contiguous = [&](const Access& access) {
          return access.strides[outer] == access.strides[inner] * axes[inner].extent;
        };
        if (inner == outer || axes[outer].extent == 1 || axes[inner].extent == 1 ||
            axes[outer].reduced != axes[inner].reduced ||
            !std::ranges::all_of(program.accesses, contiguous)) {
          continue;
        }
        axes[inner].extent *= std::exchange(axes[outer].extent, 1);
        joined = true;
      }
    }
  }

  std::vector<std::size_t> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t i) { return axes[i].extent == 1; });
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
    Size widest = 0;
    for (const Access& access : program.accesses) {
      widest = greatest(widest, magnitude(access.strides[i]));
    }
    return widest;
  });
  const auto reorder = [&]<class List>(List& list) {
    List reordered;
    for (const std::size_t i : order) reordered.push_back(list[i]);
    list = std::move(reordered);
  };
  reorder(axes);
  for (Access& access : program.accesses) reorder(access.strides);
}

void narrow_axis(LoopProgram& program, std::size_t axis, Size start, Size count) {
  program.axes[axis].extent = count;
  for (Access& access : program.accesses) access.offset += start * access.strides[axis];
}

LoopProgram loop_over(const Sizes& shape) {
  LoopProgram program;
  for (const Size extent : shape) {
    if (extent != 1) program.axes.push_back({extent});
  }
  return program;
}

bool align_axes(LoopProgram& program, int access, const Layout& layout) {
  if (program.accesses[access].offset != layout.offset) return false;
  Dims order;
  for (std::size_t i = layout.shape.size(); i-- > 0;) {
    for (Size covered = 1; covered < layout.shape[i];) {
      const auto axis = axis_with_stride(program, access, layout.strides[i] * covered);
      if (!axis || contains(order, static_cast<std::int64_t>(*axis))) return false;
      const Size missing = layout.shape[i] / covered;
      const Size taken = least(program.axes[*axis].extent, missing);
      if (missing % taken != 0 || !split_axis(program, *axis, taken)) return false;
      order.insert(order.begin(), static_cast<std::int64_t>(*axis));
      covered *= taken;
    }
  }
  if (order.size() != program.axes.size()) return false;
  const std::vector<LoopAxis> before = std::exchange(program.axes, {});
  for (const std::int64_t axis : order) program.axes.push_back(before[axis]);
  for (Access& each : program.accesses) each.strides = permuted(each.strides, order);
  return element_count(program.extents()) == element_count(layout.shape);
}

Dims axis_origins(const LoopProgram& program, const Sizes& shape) {
  Dims origins;
  std::int64_t origin = -1;
  Size missing = 1;
  for (const LoopAxis& axis : program.axes) {
    while (missing == 1) missing = shape[++origin];
    origins.push_back(origin);
    missing /= axis.extent;
  }
  return origins;
}

Sizes strides_in(const LoopProgram& program, const Layout& layout, const Sizes& shape) {
  Sizes steps = layout.moving_strides();
  Sizes strides = axis_origins(program, shape);
  for (std::size_t i = strides.size(); i-- > 0;) {
    Size& step = steps[strides[i]];
    strides[i] = std::exchange(step, step * program.axes[i].extent);
  }
  return strides;
}

int add_access(LoopProgram& program, int buffer, const Layout& layout, const Sizes& shape) {
  program.accesses.push_back({buffer, layout.offset, strides_in(program, layout, shape)});
  return static_cast<int>(program.accesses.size() - 1);
}

}  // namespace lazuli::ir
