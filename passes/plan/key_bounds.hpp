// Works out which keys an attention's masks let it skip.
#pragma once

#include <optional>

#include "ir/attention.hpp"

namespace lazuli::passes {

// Nothing unless masks can make a score minus infinity, and such a score provably adds nothing to
// any reduction and gives only zero weights.
std::optional<ir::KeyBounds> find_key_bounds(const ir::LoopProgram& scores);

}  // namespace lazuli::passes
