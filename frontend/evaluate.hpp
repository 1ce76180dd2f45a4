// Turns pending nodes into buffers.
#pragma once

#include <span>
#include <vector>

#include "frontend/bridge.hpp"
#include "frontend/node.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

// Those on one device are evaluated as one graph. Throws for a node that is symbolic.
void evaluate(std::span<const NodePtr> nodes);

// Evaluates the array, and returns its node, which keeps the buffer alive.
NodePtr evaluated_node(const NDArray& array);

std::vector<NodePtr> nodes_of(std::span<const NDArray> arrays);

// Whether the node may be stored unasked. A lazy array can be far larger than memory.
bool is_storable(const Node& node);

// Runs a plan on buffers that are not part of the recorded graph, and wraps its outputs.
std::vector<NDArray> run_to_arrays(const runtime::Executable& executable,
                                   std::span<const runtime::Binding> inputs,
                                   std::span<const ir::Bits> scalars, Device device);

// If this many more bytes would come close to a scope's limit, evaluates the pending arrays that
// hold on to more memory than they need themselves.
void make_room(std::size_t bytes);

// Uninitialised bytes, charged to this thread's innermost scope.
std::shared_ptr<runtime::Storage> allocate(std::size_t bytes, Device device);

}  // namespace lazuli::frontend
