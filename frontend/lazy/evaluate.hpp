// Turns pending nodes into buffers.
#pragma once

#include <span>
#include <vector>

#include "frontend/lazy/node.hpp"
#include "frontend/lazy/operation.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

class Capture;

// Those on one device are evaluated as one graph. Throws for a node that is symbolic.
void evaluate(std::span<const NodePtr> nodes);
// The same for arrays, with the wide form of any weak float that cannot stay pending.
void evaluate(std::span<const NDArray> arrays);
// For pending nodes on one device. It evaluates nothing else to make room.
void evaluate_as_it_is(std::span<const NodePtr> nodes);

// Whether the first `count` captured nodes are few, and pin only this much memory, which is fixed.
bool is_cheap_to_hold(const Capture& capture, std::size_t count, std::size_t most_bytes);

// The buffers that the captured work reads. Those that nothing can reach afterwards are donated.
std::vector<runtime::Binding> buffers_after_evaluation(const Capture& capture);

// Evaluates the array, and returns its node, which keeps the buffer alive.
NodePtr evaluated_node(const NDArray& array);

std::vector<NodePtr> nodes_of(std::span<const NDArray> arrays);

// Whether the node may be stored unasked. A lazy array can be far larger than memory.
bool is_storable(const Node& node);

// Runs a plan on buffers that are not part of the recorded graph, and wraps its outputs. Those that
// were complex before the passes are at the positions `complex`.
std::vector<NDArray> run_to_arrays(const runtime::Executable& executable,
                                   std::span<const runtime::Binding> inputs,
                                   std::span<const ir::Bits> scalars, Device device,
                                   const ir::Dims& complex = {});

// Uninitialised bytes, charged to this thread's innermost scope.
std::shared_ptr<runtime::Storage> allocate(std::size_t bytes, Device device);

}  // namespace lazuli::frontend
