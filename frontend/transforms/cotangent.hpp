// The sum of what the uses of one value pull back to it. A slice or a gather adds to its part of
// the value alone, in place. So a loop over the rows of an array costs no more backwards than
// forwards.
#pragma once

#include <optional>
#include <vector>

#include "frontend/transforms/derivatives.hpp"

namespace lazuli::frontend {

class Cotangent {
 public:
  // Adds what `op` pulls back from `g` to this operand.
  void add_use(const Application& op, std::size_t operand, const NDArray& g);
  void add(const NDArray& share);

  // If this belongs to a reshape or a slice, and has only parts, moves them to the cotangent of
  // that view's operand and returns true. So `x(i)(j)` costs no more than `x(i, j)`.
  bool move_parts_through(const Node& view, Cotangent& operand);

  // Nothing stands for zero.
  [[nodiscard]] std::optional<NDArray> total(const Shape& shape) const;

 private:
  // The cotangent `g` of a slice or a gather, which read the value in the shape `whole`.
  struct Part {
    ir::Op op;
    Shape whole;
    ir::Attributes attributes;
    std::optional<NDArray> indices;
    NDArray g;
    Site site;

    [[nodiscard]] NDArray added_to(const std::optional<NDArray>& so_far) const;
    [[nodiscard]] bool is_window_of(const Node& slice) const;
    void move_to_operand_of(const Node& slice);
  };

  std::optional<NDArray> whole_;
  // Small parts are added last, since each would otherwise need an array of zeros around it.
  std::vector<Part> parts_;
};

}  // namespace lazuli::frontend
