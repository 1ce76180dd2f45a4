// A product as the generated kernels see it: some matrices of rows by columns, summed over a depth.
// A convolution has a matrix for each group, a row for each pixel, and its window as the depth.
#pragma once

#include <vector>

#include "backends/cpu/tile_program.hpp"
#include "ir/fused_product.hpp"

namespace lazuli::cpu {

// One factor. Its *lines* are the rows of a left factor, or the columns of a right one, so that the
// two can change places. Strides count elements.
struct Side {
  const ir::Factor* factor = nullptr;
  int buffer = ir::kNoBuffer;     // kNoBuffer if only the factor's program gives its elements.
  DType stored = DType::Unknown;  // In that buffer. If it is narrow, the program widens it.
  ir::Layout matrices;            // Where each starts.
  std::int64_t lines = 0;
  std::int64_t line_stride = 0;
  // The depth is a run for each of `taps`. Only a convolution has more than one.
  ir::Layout taps = {};
  std::int64_t run = 0;
  std::int64_t depth_stride = 0;
  // For a program: the axes of the factor that count lines and depth, and which of its own matrices
  // each matrix is.
  Range line_axes = {};
  Range depth_axes = {};
  ir::Layout matrix_numbers = {};

  [[nodiscard]] std::int64_t depth() const { return ir::element_count(taps.shape) * run; }
  // The direction in which its elements are quickest to read.
  [[nodiscard]] bool runs_along_depth() const;
  [[nodiscard]] bool is_contiguous(bool along_depth) const {
    return buffer != ir::kNoBuffer &&
           (along_depth ? depth_stride == 1 || run == 1 : line_stride == 1 || lines == 1);
  }
};

// A factor of a matmul whose result has this shape. The last `joined` axes of the batch count as
// further rows.
Side left_side(const ir::Factor& factor, DType dtype, const Shape& result, std::size_t joined = 0);
Side right_side(const ir::Factor& factor, DType dtype, const Shape& result, std::size_t joined = 0);

// Whether kernels can find its elements in a buffer, which may hold them in a narrower type.
bool lies_in_buffer(const ir::Factor& factor, DType dtype);

// It points into the product. Both factors of a convolution lie in buffers, and only its weights
// may be narrow.
struct ProductForm {
  explicit ProductForm(const ir::FusedProduct& fused);

  [[nodiscard]] std::int64_t rows() const { return left.lines; }
  [[nodiscard]] std::int64_t columns() const { return rights[0].lines; }
  [[nodiscard]] std::int64_t depth() const { return rights[0].depth(); }
  // In the result, the matrices of a matmul lie below each other, and those of a convolution side
  // by side.
  [[nodiscard]] std::pair<Range, Range> in_result(std::int64_t matrix, Range some_rows,
                                                  Range some_columns) const {
    if (product->convolution) {
      some_columns.first += matrix * columns();
    } else {
      some_rows.first += matrix * rows();
    }
    return {some_rows, some_columns};
  }
  // The form that gives the transposed result. Requires one right side, and no convolution.
  [[nodiscard]] ProductForm swapped() const;

  const ir::FusedProduct* product;
  std::int64_t matrices = 1;
  Side left;
  std::vector<Side> rights;
  Range row_axes;  // Of the product's shape; likewise `column_axes`.
  Range column_axes;
  bool has_windows = false;  // A convolution whose rows are not simply the pixels of its input.
  bool is_symmetric = false;
};

}  // namespace lazuli::cpu
