// The left factor of a convolution: a row for each pixel of the result, which holds its window.
//
// A window is a few runs of the input. Neighbouring pixels have theirs a fixed distance apart, so
// the blocks read them in place. Only rows that touch the padding, or the end of a line, are
// copied.
#pragma once

#include <vector>

#include "backends/cpu/product_form.hpp"

namespace lazuli::cpu {

// The elements in each run of a window.
std::int64_t window_run(const ir::FusedProduct& convolution);

class Windows {
 public:
  // `slab` is the most depth that is asked for at once.
  Windows(const ProductForm& form, std::int64_t slab, ScratchLayout& scratch);

  // The rows of the first few of these pixels, and how many those are. `depth` is either whole
  // runs, or a part of one. Each byte of the padding is `zero`.
  [[nodiscard]] std::pair<LeftRows, std::int64_t> get(Buffers buffers, std::int64_t group,
                                                      Range pixels, Range depth, std::byte* scratch,
                                                      std::byte zero = {}) const;

 private:
  // A pixel of the result.
  struct Place {
    std::int64_t image = 0;
    ir::Dims point;
  };

  [[nodiscard]] Place place_of(std::int64_t pixel) const;
  void advance(Place& place) const;
  // How many pixels of its line, from this one on, have windows that touch no padding.
  [[nodiscard]] std::int64_t count_inside(const Place& first) const;
  // Of the window's first tap, which may lie in the padding. In bytes.
  [[nodiscard]] std::int64_t corner_of(const Place& place) const;
  void gather(const std::byte* input, const Place& place, Range depth, std::byte zero,
              std::byte* to) const;

  const Side& side_;
  const ir::Convolution& geometry_;
  std::size_t rank_;
  Shape input_;  // The three shapes have only the axes of space.
  Shape result_;
  Shape window_;
  ir::Dims strides_;  // Of the input, in bytes, from its batch axis on.
  std::int64_t element_bytes_;
  std::int64_t run_;
  std::vector<std::int64_t> run_offsets_;
  std::vector<std::int64_t> run_shifts_;  // For each run and axis: from the window's first tap.
  std::int64_t pitch_;
  std::size_t copy_;
};

}  // namespace lazuli::cpu
