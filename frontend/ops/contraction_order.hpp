// The order in which `einsum` contracts its operands.
#pragma once

#include <bitset>
#include <span>
#include <utility>
#include <vector>

#include "ir/dims.hpp"

namespace lazuli::frontend {

// Both alphabets, and the axes under an ellipsis.
using LetterSet = std::bitset<52 + ir::kMaxRank>;

// Pairs of places in the list of operands. Their result takes the first place, and the second is
// removed. Up to ten operands get the cheapest of all orders, unless finding it would take longer
// than the work.
std::vector<std::pair<std::size_t, std::size_t>> order_contractions(std::vector<LetterSet> operands,
                                                                    const LetterSet& result,
                                                                    std::span<const double> sizes);

}  // namespace lazuli::frontend
