// Finds runs of steps that can go a tile at a time, so that what passes between them stays in the
// cache.
#pragma once

#include "ir/target.hpp"

namespace lazuli::passes {

// Sets the plan's steps and bands. A step that stands in a band's way moves before it.
void form_bands(ir::Plan& plan, std::vector<ir::Step> steps, const ir::Target& target);

}  // namespace lazuli::passes
