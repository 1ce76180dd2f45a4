// Finds attention by its form: the results of matmuls pass through elementwise ops and reductions
// along their rows, one of which is an `exp`, and then only into other matmuls. Nothing here knows
// how a softmax is spelt, so masks, biases, caps, dropout and all their gradients are found alike.
#pragma once

#include <vector>

#include "ir/target.hpp"

namespace lazuli::passes {

// For each value, the nodes that read it.
using Users = std::vector<std::vector<ir::ValueId>>;
Users users_of(const ir::Graph& graph);

// Each list is ascending.
struct ScoreRegion {
  std::vector<ir::ValueId> sources;
  std::vector<ir::ValueId> scores;  // With as many elements as a source, which is one of them.
  std::vector<ir::ValueId> rows;    // With one element for each row. Anything may use these.
  std::vector<ir::ValueId> sinks;
};

// None if the target does not fuse products.
std::vector<ScoreRegion> find_score_regions(const ir::Graph& graph, const ir::Target& target);

}  // namespace lazuli::passes
