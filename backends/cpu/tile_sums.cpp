// For each slab, the panels of the right sides wait in the second-level cache. The rows of one
// block stay in the first, and pass along all of the tile's columns.
#include "backends/cpu/tile_sums.hpp"

namespace lazuli::cpu {

TileSums::TileSums(const ProductForm& form, const Route& route, const CodeGenerator& generator,
                   ScratchLayout& scratch)
    : form_(form), route_(route), multiplier_(generator, route.blocks, route.is_spare) {
  const std::int64_t slab = route.slabs.size;
  if (form.has_windows) {
    windows_.emplace(form, slab, scratch);
  } else {
    left_.emplace(form.left, route.blocks.dtype, route.blocks.kind, route.copies_left,
                  PanelSize{route.tile_rows, slab}, generator, scratch);
  }
  for (const Side& side : form.rights) {
    if (route.right == RightPlace::Packed) {
      weights_.emplace_back(side, multiplier_.strip(), generator, route.threads);
    } else {
      rights_.emplace_back(side, route.blocks, route.right == RightPlace::Panels,
                           PanelSize{route.tile_columns, slab}, generator, scratch);
    }
  }
}

void TileSums::forget(std::byte* scratch) const {
  if (left_) left_->forget(scratch);
  for (const RightPanel& panel : rights_) panel.forget(scratch);
}

void TileSums::sum(const ProductInputs& inputs, const ProductTile& tile, const Tiles& sums,
                   std::byte* scratch, std::int64_t batch, const Finish& finish) const {
  struct Right {
    Strips strips;
    Lookahead ahead = {};
  };
  const std::int64_t strip = multiplier_.strip(), rows = tile.rows.count;
  const auto element_bytes = bytes_of(route_.blocks.dtype);
  for (std::int64_t slab = tile.slabs.first; slab < tile.slabs.end(); ++slab) {
    const Range depth = route_.slabs[slab];
    const bool is_last = slab + 1 == tile.slabs.end();
    detail::SmallVector<Right, 2> rights;
    for (const RightPanel& panel : rights_) {
      const Strips now = panel.get(inputs.buffers, {tile.matrix, tile.columns, depth}, scratch);
      rights.push_back(
          {now, route_.fetches_right ? Lookahead::next_slab(now, depth.count) : Lookahead()});
    }
    for (const PackedWeights& weights : weights_) {
      const Strips whole =
          weights.strips(inputs.packs[rights.size()], tile.matrix, tile.columns.first, 0);
      const bool moves_on = !route_.columns_first || tile.rows.end() == form_.rows();
      const Strips next =
          is_last ? whole.from(moves_on ? ir::ceil_div(tile.columns.count, strip) : 0, 0)
                  : whole.from(0, depth.end());
      const Strips now = whole.from(0, depth.first);
      rights.push_back({now, inputs.are_packs_cached
                                 ? Lookahead()
                                 : Lookahead(now, next.data, now.depth_stride, rows)});
    }
    const LeftRows panel =
        left_ ? left_->get(inputs.buffers, {tile.matrix, tile.rows, depth}, scratch) : LeftRows{};

    std::int64_t finished = 0;
    const bool reuses_rows = finish && tile.slabs.count == 1;
    for (std::int64_t row = 0; row < rows;) {
      // Several right sides share the rows of each block, and a diagonal moves on with them.
      const std::int64_t step = rights.size() > 1 || tile.is_diagonal ? kTallestBlock
                                : finish && is_last                   ? finished + batch - row
                                                                      : rows;
      const std::int64_t wanted = rows - row <= step + kShortRest ? rows - row : step;
      const auto [left, height] =
          left_ ? std::pair(panel.from(row), wanted)
                : windows_->get(inputs.buffers, tile.matrix, {tile.rows.first + row, wanted}, depth,
                                scratch);
      const std::int64_t skipped = tile.is_diagonal ? row / strip : 0;
      const Tiles target =
          sums.from(reuses_rows ? row - finished : row, skipped * strip * element_bytes);
      for (std::size_t i = 0; i < rights.size(); ++i) {
        auto& [strips, ahead] = rights[i];
        multiplier_.multiply(left, height, strips.from(skipped, 0),
                             tile.columns.count - skipped * strip,
                             target[static_cast<std::int64_t>(i)], slab > tile.slabs.first, ahead);
        ahead.pass(left, height);
      }
      row += height;
      if (!finish || !is_last || (row - finished < batch && row < rows)) continue;
      finish({tile.rows.first + finished, row - finished}, sums.from(reuses_rows ? 0 : finished));
      finished = row;
    }
  }
}

std::string TileSums::code(runtime::CodeForm form) const {
  std::string text = left_ ? left_->code(form) : "";
  for (const RightPanel& panel : rights_) text += panel.code(form);
  return text + multiplier_.code(form);
}

}  // namespace lazuli::cpu
