// The passes compute with sizes that may vary: see ir/size.hpp.
#pragma once

#include "ir/size.hpp"

namespace lazuli::passes {

using ir::Size;
using ir::Sizes;

}  // namespace lazuli::passes
