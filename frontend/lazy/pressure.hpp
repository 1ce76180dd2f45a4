// Pending work keeps its inputs alive: the sum of a state holds all of that state until it is
// evaluated. So when memory grows, work that holds more than its results need is evaluated early.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// This many bytes may be stored unasked, however small the work is.
inline constexpr std::size_t kAlwaysStored = std::size_t{16} << 20;

// Costs next to nothing, unless the process's buffers have grown by tens of MiB since it last
// looked.
void free_pinned_memory();

// Those of the others that share work with the roots, and could be evaluated with them.
std::vector<NodePtr> sharing_work(std::span<const NodePtr> roots, std::span<const NodePtr> others);
// The roots, and this thread's pending arrays of up to `most_bytes` that share work with them.
std::vector<NodePtr> with_small_dependents(std::span<const NodePtr> roots, std::size_t most_bytes);

// The bytes that are left under the limits of this thread's scopes.
std::size_t room_under_limits();
// Whether this many more bytes would come close to one of them.
bool is_near_limit(std::size_t bytes);
// If so, frees what it can among the arrays of those scopes.
void make_room(std::size_t bytes);

}  // namespace lazuli::frontend
