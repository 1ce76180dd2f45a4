// How a generated product runs: with which blocks, which operands it copies, and in what tiles.
// The order of each sum follows from the form and the kind of route, and never from the threads.
#pragma once

#include "backends/cpu/product_form.hpp"

namespace lazuli::cpu {

// The depth is cut into slabs. A block sums one slab in registers, and adds that to the total.
struct Slabs {
  std::int64_t depth = 0;
  std::int64_t run = 0;   // No slab has a part of one run together with another.
  std::int64_t size = 0;  // Whole runs, or a part of one.

  [[nodiscard]] std::int64_t count() const {
    return size >= run ? ir::ceil_div(depth, size) : depth / run * ir::ceil_div(run, size);
  }
  [[nodiscard]] Range operator[](std::int64_t number) const {
    if (size >= run || run == depth) return part_of(depth, size, number);
    const std::int64_t in_run = ir::ceil_div(run, size);
    const Range part = part_of(run, size, number % in_run);
    return {number / in_run * run + part.first, part.count};
  }
  bool operator==(const Slabs&) const = default;
};

enum class RightPlace : std::uint8_t {
  InPlace,
  Panels,  // Each task copies what it needs.
  Packed,  // All of it has been copied before.
};

struct Route {
  BlockSet blocks;
  bool is_swapped = false;  // It runs on `ProductForm::swapped`.
  bool copies_left = false;
  RightPlace right = RightPlace::InPlace;
  Slabs slabs = {};
  std::int64_t parts = 1;  // Of the depth, whose sums are added at the end.
  std::int64_t tile_rows = 0;
  std::int64_t tile_columns = 0;
  bool fetches_right =
      false;  // It is read in place, and from too far for the processor to keep up.
  bool is_triangular = false;  // The result is symmetric, and only its upper half is computed.
  bool columns_first = false;  // Neighbouring tasks share their columns, and not their rows.
  bool is_spare = false;       // It serves only if the weights turn out not to be packed.
  int threads = 1;
  double cycles = 0;  // An estimate.
};

struct Machine {
  int vector_bytes = 0;
  int threads = 1;
  std::int64_t split_depth = 0;
};

// The quickest route that needs no packed weights.
Route plain_route(const ProductForm& form, const Machine& machine);
Route packed_route(const ProductForm& form, const Machine& machine);

// In the unit of ir::Choice. It does not depend on strides, since no copy beforehand would help.
double product_cost(const ProductForm& form, int vector_bytes);
// The part of that which any kernel spends after the sums.
double epilogue_cost(const ir::FusedProduct& product);

}  // namespace lazuli::cpu
