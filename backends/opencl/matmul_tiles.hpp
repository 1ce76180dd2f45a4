// How a product is cut into the tiles of groups, and those into the blocks of work-items.
#pragma once

#include "backends/opencl/traits.hpp"
#include "ir/loop_program.hpp"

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
};

// For a program of product_program.hpp.
Tiles choose_tiles(const ir::LoopProgram& program, DType dtype, const Traits& traits);

}  // namespace lazuli::ocl
