// How a device streams attention: the tiles of its scores, and how often it must compute them.
#pragma once

#include <optional>

#include "backends/opencl/matmul_tiles.hpp"
#include "ir/attention.hpp"

namespace lazuli::ocl {

// The first two reductions of a softmax. They can share one walk over the keys, in which the total
// is scaled down whenever the maximum grows.
//
//   largest = max(score)    shift = any function of that    total = sum(exp(score - shift))
struct RunningSoftmax {
  ir::InstrId score;
  ir::InstrId largest;
  ir::InstrId shift;
  ir::InstrId total;

  // If the weights are multiples of those exponentials, the sums of the sinks are scaled likewise,
  // and that walk is the only one. A value of the row may multiply or divide them at its end.
  bool carries_sinks = false;
  std::optional<ir::InstrId> factor = std::nullopt;
  bool divides = false;
};

struct AttentionForm {
  Tiles tiles;  // They are square.
  std::optional<RunningSoftmax> softmax;

  // The same, with room for all features.
  [[nodiscard]] Tiles tiles_of(const ir::Attention::Sink& sink) const;
  // The work-items that share a row of a tile.
  [[nodiscard]] int team() const { return tiles.is_parallel ? tiles.group() / tiles.rows() : 1; }
  [[nodiscard]] int pitch() const { return tiles.columns() + tiles.padding(); }
};

// The tiles of scores that local memory holds. Each tile of weights overwrites one of a source.
int tile_count(const ir::Attention& work);

// Nothing if the work does not fit the device, or if storing its scores is likely to be faster.
// That is not asked of scores that have `large_bytes`.
std::optional<AttentionForm> attention_form(const ir::Attention& work, const Traits& traits,
                                            double large_bytes = 0);

}  // namespace lazuli::ocl
