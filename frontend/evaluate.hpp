// Turns pending nodes into buffers.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "frontend/node.hpp"

namespace lazuli::frontend {

// Those on one device are evaluated as one graph. Throws for a node that is symbolic.
void evaluate(std::span<const NodePtr> nodes);

// Evaluates the array, and returns its node, which keeps the buffer alive.
NodePtr evaluated_node(const NDArray& array);

std::vector<NodePtr> nodes_of(std::span<const NDArray> arrays);

// If this many more bytes would come close to a scope's limit, evaluates the pending arrays that
// hold on to more memory than they need themselves.
void make_room(std::size_t bytes);

// An array on the default device, whose bytes `fill` writes.
NDArray make_array(const Shape& shape, DType dtype,
                   const std::function<void(std::span<std::byte>)>& fill);

}  // namespace lazuli::frontend
