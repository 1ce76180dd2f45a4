// How a product is cut into the tiles of groups, and those into the blocks of work-items.
#pragma once

#include <string>
#include <vector>

#include "backends/opencl/traits.hpp"
#include "ir/fused_product.hpp"

namespace lazuli::ocl {

struct Tiles {
  int blocks_down;
  int blocks_across;
  int block_rows;
  int block_vectors;
  int width;               // Of a vector.
  int depth;               // Of a slice.
  bool is_parallel;        // Whether each block has a work-item.
  std::int64_t parts = 1;  // Of the depth. Each has its own group, and a second launch adds them.

  [[nodiscard]] int blocks() const { return blocks_down * blocks_across; }
  [[nodiscard]] int group() const { return is_parallel ? blocks() : 1; }
  [[nodiscard]] int rows() const { return blocks_down * block_rows; }
  [[nodiscard]] int columns() const { return blocks_across * block_vectors * width; }
  // Of each row of local memory, so that a column lies in several banks.
  [[nodiscard]] int padding() const { return is_parallel ? width : 0; }
  [[nodiscard]] int local_elements() const {
    return depth * (rows() + columns() + 2 * padding()) + (is_parallel ? 0 : rows() * columns());
  }
  // No two tilings of a device have the same.
  [[nodiscard]] std::string description() const;
};

// A convolution has a matrix for each group, and a row for each pixel. Its depth is the channels of
// a group, once for each tap of its window.
struct Extents {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t batch = 1;
  std::int64_t taps = 1;

  [[nodiscard]] std::int64_t count(const Tiles& tiles) const {
    return batch * ir::ceil_div<std::int64_t>(rows, tiles.rows()) *
           ir::ceil_div<std::int64_t>(columns, tiles.columns());
  }
};

Extents extents_of(const ir::FusedProduct& product);

// By an estimate. `dtype` is that of the sums.
Tiles choose_tiles(const Extents& extents, DType dtype, const Traits& traits);
// The few that are worth timing. The first is the one above.
std::vector<Tiles> tiles_to_try(const Extents& extents, DType dtype, const Traits& traits);

}  // namespace lazuli::ocl
