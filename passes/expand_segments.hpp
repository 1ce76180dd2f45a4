// A segment sum as a scatter, for a backend that has no kernel for it.
#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace lazuli::passes {

// `add` takes the scans and scatters, and makes them legal.
ir::ValueId add_as_scatter(ir::Graph& graph, const ir::Node& sum,
                           const std::function<ir::ValueId(ir::Node)>& add);

}  // namespace lazuli::passes
