#include "passes/plan/bands.hpp"

#include <algorithm>

#include "ir/instr_builder.hpp"
#include "ir/loop_axes.hpp"

namespace lazuli::passes {

std::vector<int> count_readers(const ir::Graph& graph, std::span<const ir::Step> steps) {
  std::vector<int> readers(graph.nodes.size());
  for (const ir::Step& step : steps) {
    for (const ir::ValueId id : std::span(step.buffers).first(step.first_written))
      ++readers[ir::strip_reshapes(graph, id)];
  }
  for (const ir::ValueId output : graph.outputs) ++readers[ir::stored_form(graph, output)];
  return readers;
}

ir::Tile as_tile(ir::LoopProgram program, std::span<const ir::Layout> corners) {
  ir::Tile tile;
  const auto part_of = [&](int access) {
    const ir::Tile::Part part{program.accesses[access].buffer, corners[access]};
    const auto found = std::ranges::find_if(tile.parts, [&](const ir::Tile::Part& other) {
      return other.buffer == part.buffer && other.corners.strides == part.corners.strides;
    });
    const auto number = static_cast<int>(found - tile.parts.begin());
    if (found == tile.parts.end()) tile.parts.push_back(part);
    return number;
  };
  for (int i = 0; i < std::ssize(corners); ++i) {
    if (program.accesses[i].buffer != ir::kNoBuffer) program.accesses[i].buffer = part_of(i);
  }
  // A position is one within the tile, plus that of the tile, which is given as a number in memory.
  ir::InstrBuilder builder(program);
  std::vector<ir::InstrId> renumbered;
  for (ir::Instr& instr : std::exchange(program.instrs, {})) {
    for (ir::InstrId& arg : instr.args) arg = renumbered[arg];
    ir::InstrId id = builder.add(instr);
    if (instr.kind == ir::Instr::Kind::Position &&
        std::ranges::any_of(corners[instr.access].strides, std::identity())) {
      const int part = part_of(instr.access);
      program.accesses.push_back({part, 0, ir::Dims(program.axes.size(), 0)});
      const auto corner = static_cast<int>(program.accesses.size() - 1);
      id = builder.apply(ir::Op::Add, instr.dtype, {id, builder.load(corner, instr.dtype)});
    }
    renumbered.push_back(id);
  }
  for (ir::Store& store : program.stores) store.value = renumbered[store.value];
  ir::simplify_axes(program);
  tile.work = std::move(program);
  return tile;
}

}  // namespace lazuli::passes
