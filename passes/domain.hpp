// A kernel's iteration space, and the index arithmetic that pushes it through views.
//
// Where a kernel reads a value is one affine function: from a point of the domain to a row-major
// position in the value. An elementwise op or a reshape passes that function on unchanged. Any
// other view needs the position as coordinates, and the domain splits its axes until they are
// affine too.
#pragma once

#include <optional>

#include "ir/dims.hpp"
#include "ir/loop_program.hpp"
#include "passes/sizes.hpp"

namespace lazuli::passes {

// offset + sum(point[axis] * coefficients[axis]).
struct Affine {
  Size offset = 0;
  Sizes coefficients = {};

  friend bool operator==(const Affine&, const Affine&) = default;
};

class Domain {
 public:
  // One axis of this many points.
  explicit Domain(Size size);
  // The axes of this shape, which are never split.
  static Domain fixed(const Sizes& shape);

  // The position of each point in the value that the domain was made for.
  [[nodiscard]] const Affine& origin() const { return origin_; }
  [[nodiscard]] std::size_t rank() const { return axes_.size(); }
  [[nodiscard]] ir::LoopAxis axis(std::size_t i) const { return axes_[i]; }

  // The same function, over the axes as they now are.
  [[nodiscard]] Affine refreshed(Affine index) const;

  // From a row-major position in `layout.shape` to the position that `layout` gives it. Nothing
  // if that is not affine; the domain may then have been split to no purpose.
  std::optional<Affine> map(const Affine& index, const ir::Layout& layout);

  // Makes sure that the domain has rows of `length` points, and that `index` has one position for
  // each row. The first such call chooses the rows: the axes that `index` ignores, or a new one.
  bool require_rows(const Affine& index, Size length);
  [[nodiscard]] bool has_rows() const { return row_length_ > 1; }
  // Each point's position in its row.
  [[nodiscard]] const Affine& in_row() const { return in_row_; }
  // The number of each point's row, in the order of `origin`.
  [[nodiscard]] Affine row_number() const;

  // The number of each step of a fold of this length. Its axis adds no points, and is never split.
  Affine in_fold(Size length);
  [[nodiscard]] bool is_fold(std::size_t axis) const { return axes_[axis].is_fold; }
  [[nodiscard]] bool moves_in_fold(const Affine& index) const;

  // Makes sure that `index` has one position for each point, or else for each row.
  bool require_distinct(const Affine& index);

  // Whether two points that differ along an axis that `index` moves on can have one position.
  [[nodiscard]] bool overlaps(const Affine& index) const;
  // How many positions `index` reaches, and how often a value is computed to serve it.
  [[nodiscard]] Size positions(const Affine& index) const;
  [[nodiscard]] Size evaluations(const Affine& index) const;
  [[nodiscard]] Size size() const;
  [[nodiscard]] Size row_length() const { return row_length_; }

 private:
  struct Axis : ir::LoopAxis {
    // This is the outer part of a split of axis `inner`, which kept `factor` points.
    int inner = -1;
    Size factor = 0;
    bool is_fold = false;
  };
  struct Division {
    Affine quotient;
    Affine remainder;
  };

  Domain() = default;
  std::optional<Division> divide(const Affine& index, Size divisor);
  bool split_for(const Affine& remainder, Size divisor);
  [[nodiscard]] Affine number_points(bool reduced) const;

  detail::SmallVector<Axis, 6> axes_;
  Affine origin_;
  Affine in_row_;
  Size row_length_ = 1;
  bool can_split_ = true;
};

// a + factor * b, where both are over the same axes.
Affine add_scaled(Affine a, const Affine& b, Size factor);

}  // namespace lazuli::passes
