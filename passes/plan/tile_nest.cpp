#include "passes/plan/tile_nest.hpp"

#include <algorithm>
#include <set>

#include "ir/loop_axes.hpp"
#include "passes/plan/bands.hpp"

namespace lazuli::passes {
namespace {

using ir::Access;
using ir::Dims;
using ir::LoopProgram;
using ir::ValueId;

enum Role : std::uint8_t { kOuter, kAlong, kInner };

bool is_scatter(const ir::AxisProblem& problem) { return takes_indices(problem.op); }

// The outermost dimension whose elements are no further apart than this.
std::size_t dimension_for(const Shape& shape, std::int64_t stride) {
  const Dims strides = ir::row_major_strides(shape);
  std::size_t dim = 0;
  while (shape[dim] == 1 || strides[dim] > stride) ++dim;
  return dim;
}

// How many consecutive addresses the access visits at a time.
std::int64_t run_length(const LoopProgram& program, const Access& access) {
  std::int64_t length = 1;
  for (bool grew = true; std::exchange(grew, false);) {
    for (std::size_t i = 0; i < program.axes.size(); ++i) {
      const std::int64_t stride = access.strides[i], extent = program.axes[i].extent;
      if (stride <= 0 || stride > std::max(length, ir::kMaxInterleaved) ||
          stride * extent <= length)
        continue;
      length = stride * extent;
      grew = true;
    }
  }
  return length;
}

// Whether the tile's access is row-major, in the order of the whole step's.
bool is_dense(const LoopProgram& tile, const Access& access, const Access& whole) {
  Dims order = ir::counting(0, std::ssize(tile.axes));
  std::ranges::sort(order, {}, [&](std::int64_t i) { return whole.strides[i]; });
  std::int64_t stride = 1;
  for (const std::int64_t i : order) {
    if (whole.strides[i] == 0 || tile.axes[i].extent == 1) continue;
    if (access.strides[i] != stride) return false;
    stride *= tile.axes[i].extent;
  }
  return true;
}

}  // namespace

std::optional<TileNest::Member> TileNest::member_of(const ir::Step& step) {
  using Found = std::optional<Member>;
  const auto of_fibers = [&](const ir::AxisProblem& problem) -> Found {
    const bool scatters = is_scatter(problem);
    if (scatters ? problem.outer > 1 : problem.result_length != problem.length) return std::nullopt;
    Member member{&step, {}, {kOuter, kAlong, kInner}};
    member.program.axes = {{problem.outer}, {problem.length, !scatters}, {problem.inner, scatters}};
    const Dims dense = ir::row_major_strides(member.program.extents());
    auto& accesses = member.program.accesses;
    if (scatters) accesses.push_back({0, problem.offsets[0], problem.index_strides});
    accesses.push_back({scatters ? 1 : 0, problem.offsets.back(), dense});
    accesses.push_back({scatters ? 2 : 1, 0, scatters ? Dims(3, 0) : dense});
    for (std::size_t i = 0; i < dense.size(); ++i) {
      for (Access& access : accesses) access.strides[i] *= member.program.axes[i].extent > 1;
    }
    return member;
  };
  return ir::match<Found>(
      step.work, [&](const LoopProgram& program) { return Member{&step, program}; },
      [](const ir::Contraction&) { return std::nullopt; },
      [](const ir::FusedProduct&) { return std::nullopt; },
      [](const ir::Attention&) { return std::nullopt; }, of_fibers,
      [](const ir::Segments&) { return std::nullopt; },
      [](const ir::LibraryCall&) { return std::nullopt; },
      [](const ir::Exchange&) { return std::nullopt; },
      [](const ir::Control&) { return std::nullopt; });
}

// Splits each axis that runs over from one dimension of the value into the next.
bool TileNest::split_at_dimensions(Member& member, const Window& window) const {
  LoopProgram& program = member.program;
  const Shape& shape = (*graph_)[window.value].shape;
  const Dims strides = ir::row_major_strides(shape);
  for (std::size_t axis = 0; axis < program.axes.size(); ++axis) {
    const std::int64_t stride = program.accesses[window.access].strides[axis];
    if (stride <= 0) continue;
    const std::size_t dim = dimension_for(shape, stride);
    const std::int64_t whole = shape[dim] * strides[dim];
    if (stride * (program.axes[axis].extent - 1) < whole) continue;
    if (whole % stride != 0 || !ir::split_axis(program, axis, whole / stride)) return false;
    if (!member.roles.empty()) member.roles.push_back(std::int64_t{member.roles[axis]});
  }
  return true;
}

bool TileNest::find_coordinates(const Member& member, Window& window) const {
  const Access& access = member.program.accesses[window.access];
  const Shape& shape = (*graph_)[window.value].shape;
  const Dims strides = ir::row_major_strides(shape);
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    window.start.push_back(access.offset / strides[dim] % shape[dim]);
  Dims last = window.start;
  const Dims extents = ir::joined({member.program.extents(), {access.fold_extent}});
  for (const std::int64_t stride : ir::joined({access.strides, {access.fold_stride}})) {
    if (stride < 0) return false;
    const std::size_t dim = dimension_for(shape, std::max<std::int64_t>(stride, 1));
    last[dim] += stride / strides[dim] * (extents[window.dims.size()] - 1);
    if (stride % strides[dim] != 0 || last[dim] >= shape[dim]) return false;
    window.dims.push_back(stride == 0 ? -1 : static_cast<std::int64_t>(dim));
    window.steps.push_back(stride / strides[dim]);
  }
  return access.lookup_extent == 0;
}

std::optional<TileNest> TileNest::of(const ir::Graph& graph,
                                     std::span<const ir::Step* const> steps) {
  TileNest nest(graph);
  std::set<ValueId> inner;
  for (const ir::Step* step : steps) {
    std::optional<Member> member = member_of(*step);
    if (!member) return std::nullopt;
    if (step != steps.back())
      inner.insert(step->buffers.begin() + step->first_written, step->buffers.end());
    for (int i = 0; i < std::ssize(member->program.accesses); ++i) {
      const int buffer = member->program.accesses[i].buffer;
      if (buffer == ir::kNoBuffer) continue;
      const ValueId value = ir::strip_reshapes(graph, step->buffers[buffer]);
      if (!inner.contains(value)) continue;
      member->windows.push_back({i, value, std::cmp_greater_equal(buffer, step->first_written)});
      if (graph[value].size() == 1 || !nest.split_at_dimensions(*member, member->windows.back()))
        return std::nullopt;
    }
    for (Window& window : member->windows) {
      if (!nest.find_coordinates(*member, window)) return std::nullopt;
    }
    nest.members_.push_back(std::move(*member));
  }
  return nest;
}

double TileNest::points(std::size_t step) const {
  return static_cast<double>(ir::element_count(members_[step].program.extents()));
}

namespace {

// Grows `range` to hold `other`. False if the two move differently from tile to tile.
bool include(auto& range, const auto& other) {
  if (range.count == 0) range = other;
  const std::int64_t end = std::max(range.first + range.count, other.first + other.count);
  range.first = std::min(range.first, other.first);
  range.count = end - range.first;
  return range.cut == other.cut && range.step == other.step;
}

}  // namespace

// The points that give all that is needed of the member's results, whose boxes grow to match.
std::optional<TileNest::Box> TileNest::box_to_compute(const Member& member, Boxes& boxes) const {
  const std::vector<ir::LoopAxis>& axes = member.program.axes;
  Box box(axes.size());
  for (const Window& store : member.windows) {
    if (!store.is_store) continue;
    const Box& needed = boxes.of_value.at(store.value);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Range whole{.count = axes[i].extent};
      const bool is_plain = store.dims[i] >= 0 && !axes[i].reduced &&
                            std::ranges::count(store.dims, store.dims[i]) == 1;
      if (store.dims[i] >= 0 && !is_plain && needed[store.dims[i]].cut >= 0) return std::nullopt;
      if (!include(box[i], is_plain ? needed[store.dims[i]] : whole)) return std::nullopt;
    }
  }
  for (const Window& store : member.windows) {
    if (!store.is_store) continue;
    Box& stored = boxes.of_value.at(store.value);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t dim = store.dims[i];
      if (dim < 0) continue;
      stored[dim] = std::ranges::count(store.dims, dim) == 1
                        ? box[i]
                        : Range{.count = (*graph_)[store.value].shape[dim]};
    }
  }
  return box;
}

std::optional<TileNest::Boxes> TileNest::find_boxes(const Shape& block) const {
  Boxes boxes{std::vector<Box>(members_.size()), {}};
  for (int i = 0; i < std::ssize(block); ++i) {
    const bool is_cut = block[i] < axes()[i].extent;
    boxes.of_member.back().push_back({is_cut ? i : -1, is_cut, 0, block[i]});
  }
  for (std::size_t number = members_.size(); number-- > 0;) {
    const Member& member = members_[number];
    Box& box = boxes.of_member[number];
    if (number + 1 < members_.size()) {
      std::optional<Box> needed = box_to_compute(member, boxes);
      if (!needed) return std::nullopt;
      box = std::move(*needed);
    }
    for (const Window& load : member.windows) {
      if (load.is_store) continue;
      Box read;
      for (const std::int64_t start : load.start) read.push_back({.first = start, .count = 1});
      for (std::size_t i = 0; i < load.dims.size(); ++i) {
        if (load.dims[i] < 0) continue;
        const Range axis = i < box.size()
                               ? box[i]
                               : Range{.count = member.program.accesses[load.access].fold_extent};
        Range& range = read[load.dims[i]];
        range.first += axis.first * load.steps[i];
        range.count += (axis.count - 1) * load.steps[i];
        if (axis.cut < 0) continue;
        if (std::exchange(range.cut, axis.cut) >= 0) return std::nullopt;
        range.step = axis.step * load.steps[i];
      }
      Box& needed = boxes.of_value.try_emplace(load.value, read).first->second;
      for (std::size_t dim = 0; dim < read.size(); ++dim) {
        if (!include(needed[dim], read[dim])) return std::nullopt;
      }
    }
  }
  return boxes;
}

// Long rows start at a vector's boundary, unless a scan, a sort or a scatter needs them dense.
Shape TileNest::room_for(const Box& box) const {
  constexpr std::int64_t kVector = 16, kLongRow = 96;
  Shape shape;
  for (const Range& range : box) shape.push_back(range.count);
  if (shape.back() >= kLongRow &&
      std::ranges::all_of(members_, [](const Member& member) { return member.roles.empty(); }))
    shape.back() = ir::round_up(shape.back(), kVector);
  return shape;
}

// The program on the first tile. An inner value is only its box there, which is row-major.
LoopProgram TileNest::narrowed(std::size_t member, const Boxes& boxes) const {
  const Box& box = boxes.of_member[member];
  LoopProgram program{members_[member].program.axes, members_[member].program.accesses, {}, {}};
  for (const Window& window : members_[member].windows) {
    const Box& held = boxes.of_value.at(window.value);
    const Dims strides = ir::row_major_strides(room_for(held));
    Access& access = program.accesses[window.access];
    access.offset = 0;
    for (std::size_t dim = 0; dim < held.size(); ++dim)
      access.offset += (window.start[dim] - held[dim].first) * strides[dim];
    for (std::size_t i = 0; i < window.dims.size(); ++i) {
      (i < box.size() ? access.strides[i] : access.fold_stride) =
          window.dims[i] < 0 ? 0 : window.steps[i] * strides[window.dims[i]];
    }
  }
  for (std::size_t i = 0; i < box.size(); ++i)
    ir::narrow_axis(program, i, box[i].first, box[i].count);
  return program;
}

std::optional<TileNest::Needs> TileNest::needs(const Shape& block) const {
  const std::optional<Boxes> boxes = find_boxes(block);
  if (!boxes) return std::nullopt;
  Needs needs;
  for (const auto& [value, box] : boxes->of_value) {
    needs.private_bytes[value] = ir::byte_count(room_for(box), (*graph_)[value].dtype);
  }
  for (std::size_t number = 0; number < members_.size(); ++number) {
    const Member& member = members_[number];
    const LoopProgram tile = narrowed(number, *boxes);
    std::map<std::pair<int, bool>, std::int64_t> runs;
    needs.points.push_back(static_cast<double>(ir::element_count(tile.extents())));
    for (std::size_t i = 0; i < tile.accesses.size(); ++i) {
      const Access& access = tile.accesses[i];
      if (!member.roles.empty() && !is_dense(tile, access, member.program.accesses[i]))
        return std::nullopt;
      const bool is_inner =
          std::ranges::count(member.windows, static_cast<int>(i), &Window::access) > 0;
      std::int64_t& most = runs[{access.buffer, is_inner}];
      most = ir::greatest(most, ir::ceil_div(tile.reach(access), run_length(tile, access)));
    }
    for (const auto& [buffer, count] : runs)
      (buffer.second ? needs.inner_runs : needs.outer_runs) += static_cast<double>(count);
  }
  return needs;
}

std::vector<ir::Tile> TileNest::tiles(const Shape& block) const {
  const Boxes boxes = find_boxes(block).value();
  const Shape extents = members_.back().program.extents();
  std::vector<ir::Tile> tiles;
  for (std::size_t number = 0; number < members_.size(); ++number) {
    const Member& member = members_[number];
    LoopProgram program = narrowed(number, boxes);
    std::vector<ir::Layout> corners(program.accesses.size(), {0, extents, Dims(extents.size(), 0)});
    for (std::size_t axis = 0; const Range& range : boxes.of_member[number]) {
      for (std::size_t i = 0; i < corners.size() && range.cut >= 0; ++i)
        corners[i].strides[range.cut] += range.step * member.program.accesses[i].strides[axis];
      ++axis;
    }
    if (member.roles.empty()) {
      program.instrs = member.program.instrs;
      program.stores = member.program.stores;
      tiles.push_back(as_tile(std::move(program), corners));
      continue;
    }
    ir::AxisProblem problem = *ir::fibers_in(member.step->work);
    Shape sizes(3, 1);
    for (std::size_t i = 0; i < program.axes.size(); ++i)
      sizes[member.roles[i]] *= program.axes[i].extent;
    problem.outer = sizes[kOuter];
    problem.length = sizes[kAlong];
    problem.inner = sizes[kInner];
    ir::Tile& tile = tiles.emplace_back();
    for (int i = 0; i < std::ssize(corners); ++i) {
      tile.parts.push_back({i, corners[i]});
      if (i < std::ssize(problem.offsets)) problem.offsets[i] = program.accesses[i].offset;
    }
    if (is_scatter(problem)) {
      // The updates' position counts whole rows.
      tile.parts.insert(tile.parts.end() - 1, {ir::kNoBuffer, corners[1]});
      problem.is_tile = tile.runs_in_order = true;
    }
    tile.work = std::move(problem);
  }
  return tiles;
}

}  // namespace lazuli::passes
