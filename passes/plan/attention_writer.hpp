// Writes a kernel with products on both sides of a loop over rows as an ir::Attention.
#pragma once

#include "ir/thresholds.hpp"
#include "passes/plan/product_writer.hpp"

namespace lazuli::passes {

// `computed` are the kernel's values, ascending. Nothing if they have not that form.
std::optional<ir::Step> try_lower_attention(const ir::Graph& graph, const ProductWriter& writer,
                                            std::span<const ir::ValueId> computed,
                                            const ir::Thresholds& thresholds);

}  // namespace lazuli::passes
