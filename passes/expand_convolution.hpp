// Convolutions in terms of other ops, for targets that have no kernel for them.
#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace lazuli::passes {

// The ordinary convolution that equals a transposed one. Its operands are added to the graph.
ir::Node as_ordinary_convolution(ir::Graph& graph, const ir::Node& transposed);

// Multiplies the windows of the input by the weights. Any matmul goes through `add_matmul`.
ir::ValueId add_window_products(ir::Graph& graph, const ir::Node& convolution,
                                const std::function<ir::ValueId(ir::Node)>& add_matmul);

// The same op, on an input that has the padding in it.
ir::Node with_padded_input(ir::Graph& graph, ir::Node convolution);
// A conv_weights, as its cotangent times the windows of its input.
ir::ValueId add_weight_products(ir::Graph& graph, const ir::Node& gradient,
                                const std::function<ir::ValueId(ir::Node)>& add_matmul);

}  // namespace lazuli::passes
