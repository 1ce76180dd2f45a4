// Runs Graphviz.
#pragma once

#include <string>

namespace lazuli::frontend {

// Laying out more than this many ops or kernels takes minutes, so it is only done when asked for.
inline constexpr std::size_t kMaxDrawnUnasked = 2000;

// Throws if the `dot` program is neither on PATH nor where it was when lazuli was built.
std::string draw_svg(const std::string& dot);

}  // namespace lazuli::frontend
