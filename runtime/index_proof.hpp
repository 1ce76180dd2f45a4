// Shows that a run can meet no bad index, so that the host need not wait to ask an accelerator.
#pragma once

#include <span>
#include <vector>

#include "ir/plan.hpp"

namespace lazuli::runtime {

struct Binding;

class IndexProof {
 public:
  IndexProof() = default;
  explicit IndexProof(const ir::Plan& plan);

  // From how the plan makes its indices, and from the ranges that its inputs are known to have.
  [[nodiscard]] bool holds(const ir::Graph& graph, std::span<const Binding> inputs,
                           std::span<const ir::Bits> scalars) const;

 private:
  bool is_possible_ = true;
  std::vector<ir::ValueId> gathers_;
  std::vector<ir::ValueId> sources_;  // What their indices follow from, in order.
};

}  // namespace lazuli::runtime
