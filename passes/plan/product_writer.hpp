// Writes the parts of a kernel that has products inside it: their factors, and their epilogue.
// Each part is an ordinary loop, whose axes are then aligned with those of a product.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/plan.hpp"

namespace lazuli::passes {

class ProductWriter {
 public:
  // `values` are those of the kernel that stores `roots`.
  ProductWriter(const ir::Graph& graph, std::span<const ir::ValueId> roots,
                const ir::KernelValues& values);

  [[nodiscard]] bool is_root(ir::ValueId id) const;
  // Whether the kernel has the value without reading it.
  [[nodiscard]] bool is_computed(ir::ValueId id) const;
  // The number of a value's buffer in the step.
  [[nodiscard]] int buffer_of(ir::ValueId id) const;

  // Each of these gives nothing if the kernel has not the form that it needs.

  // An operand of a product, or its transpose, as the type in which the product sums.
  [[nodiscard]] std::optional<ir::Factor> factor(ir::ValueId operand, bool transposed) const;
  // Stores `results` from the products, which are its tiles. `layout` says where the elements of a
  // tile lie in the value of a product.
  [[nodiscard]] std::optional<ir::LoopProgram> epilogue(std::span<const ir::ValueId> products,
                                                        std::span<const ir::ValueId> results,
                                                        const ir::Layout& layout) const;

  [[nodiscard]] ir::Step step(ir::Work work) const;

 private:
  const ir::Graph& graph_;
  std::span<const ir::ValueId> roots_;
  const ir::KernelValues& values_;
};

// The same view, with its last two axes exchanged.
ir::Layout transposed(ir::Layout layout);

// The step of a kernel whose products all share their left operand, or are two convolutions of
// which the first feeds the second.
std::optional<ir::Step> try_lower_products(const ir::Graph& graph, const ProductWriter& writer,
                                           std::span<const ir::ValueId> products,
                                           std::span<const ir::ValueId> roots);

}  // namespace lazuli::passes
