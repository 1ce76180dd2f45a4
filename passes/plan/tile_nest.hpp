// Which part of each of several steps a tile of the last one needs.
//
// A stencil reads its operand at several offsets, so a tile of its result needs a slightly larger
// box of that operand, and a box of the operand's own operand that is larger again. Going backwards
// through the steps finds all those boxes. Neighbouring tiles compute their overlap twice.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/plan.hpp"

namespace lazuli::passes {

class TileNest {
 public:
  // What tiles of one size would take.
  struct Needs {
    std::map<ir::ValueId, std::size_t> private_bytes;  // Of one tile of each inner value.
    std::vector<double> points;                        // Of each step, on one tile.
    // Stretches of consecutive addresses that one tile reads or writes: of those values, and
    // others.
    double inner_runs = 0;
    double outer_runs = 0;
  };

  // Nothing unless each step is a loop, a scan or a sort, and the steps read each other's results
  // through plain windows. The last one may be a scatter. Only it may have readers elsewhere.
  static std::optional<TileNest> of(const ir::Graph& graph, std::span<const ir::Step* const> steps);

  // The axes of the last step. Those that are reduced cannot be cut.
  [[nodiscard]] const std::vector<ir::LoopAxis>& axes() const {
    return members_.back().program.axes;
  }
  [[nodiscard]] double points(std::size_t step) const;

  // Nothing if the steps cannot run on such tiles.
  [[nodiscard]] std::optional<Needs> needs(const Shape& block) const;
  // The work of each step on one tile. Requires `needs`.
  [[nodiscard]] std::vector<ir::Tile> tiles(const Shape& block) const;

 private:
  // The coordinates `first + step * corner[cut]` and the `count - 1` after it.
  struct Range {
    int cut = -1;
    std::int64_t step = 0;
    std::int64_t first = 0;
    std::int64_t count = 0;
  };
  using Box = std::vector<Range>;

  // An access to an inner value, in that value's coordinates.
  struct Window {
    int access = 0;
    ir::ValueId value = ir::kNoValue;
    bool is_store = false;
    ir::Dims start = {};
    // For each axis, and then for the fold: the dimension that it moves along, or -1, and how far.
    ir::Dims dims = {};
    ir::Dims steps = {};
  };

  struct Member {
    const ir::Step* step = nullptr;
    ir::LoopProgram program;  // For a scan, a sort or a scatter, one with the same accesses.
    ir::Dims roles = {};      // There, for each axis: before the fiber, along it, or after it.
    std::vector<Window> windows = {};
  };

  struct Boxes {
    std::vector<Box> of_member;
    std::map<ir::ValueId, Box> of_value;
  };

  explicit TileNest(const ir::Graph& graph) : graph_(&graph) {}
  static std::optional<Member> member_of(const ir::Step& step);
  bool split_at_dimensions(Member& member, const Window& window) const;
  bool find_coordinates(const Member& member, Window& window) const;
  [[nodiscard]] std::optional<Boxes> find_boxes(const Shape& block) const;
  [[nodiscard]] std::optional<Box> box_to_compute(const Member& member, Boxes& boxes) const;
  [[nodiscard]] Shape room_for(const Box& box) const;
  [[nodiscard]] ir::LoopProgram narrowed(std::size_t member, const Boxes& boxes) const;

  const ir::Graph* graph_;
  std::vector<Member> members_;
};

}  // namespace lazuli::passes
