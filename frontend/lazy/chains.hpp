// A chain of pending ops is evaluated once it is deep, which bounds the time and memory of a plan.
//
// Such a chain is usually a C++ loop. All of its pieces get one plan if each is cut at the same
// point of a step, and leaves nothing of the loop pending. So a chain notes the least hash of the
// source lines that it passes, and is cut when it comes to that line again. Once it is known to
// be a loop its pieces are short, so that even steps which differ make only a few small plans.
#pragma once

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// Gives a new node its place in the chains of its operands. It may evaluate those first.
void extend_chains(Node& node, const NodeList& inputs, bool may_cut);

}  // namespace lazuli::frontend
