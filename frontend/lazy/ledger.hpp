// Lists of the arrays that are pending, one for each thread that records.
#pragma once

#include <memory>
#include <vector>

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// Adds the array to this thread's list, which does not keep it alive.
void note_pending(const std::shared_ptr<detail::Handle>& handle);

// Appends those of the array's forms that are neither evaluated nor symbolic.
void add_pending_forms(const detail::Handle& handle, std::vector<NodePtr>& nodes);

// A node may be in the result more than once. It looks at no more than the `latest` arrays.
std::vector<NodePtr> pending_on_this_thread(std::size_t latest = SIZE_MAX);
// Without those that a trace has recorded, since another thread may be compiling it.
std::vector<NodePtr> pending_on_all_threads();

}  // namespace lazuli::frontend
