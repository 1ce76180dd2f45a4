// A branch that changes a small part of an array, where the other returns that array as it is.
// Each would have to write all of its result. So the branches choose only the part, and the update
// follows them, where it can work in place.
//
//   cond(p, a.at(i).set(v), a)   ->   j, w = cond(p, (i, v), (0, a(0)));  a.at(j).set(w)
#pragma once

#include "frontend/transforms/tape.hpp"

namespace lazuli::frontend {

class BranchUpdates {
 public:
  // Changes the results of both branches, whose traces began after the serial `start`.
  void take_out(Arrays& one, Arrays& other, std::uint64_t start);
  // From the results of those to the results that were meant.
  [[nodiscard]] Arrays apply(const Arrays& results) const;

 private:
  // What makes one result. Without links, the branches give it themselves.
  struct Updates {
    NodePtr base;
    std::vector<NodePtr> links;  // Updates, scatters and reshapes, the first first.
  };

  static Updates find(const NodePtr& changed, const NodePtr& same, std::uint64_t start);

  std::vector<Updates> results_;
};

}  // namespace lazuli::frontend
