#include "frontend/lazy/deferral.hpp"

#include <vector>

#include "frontend/lazy/evaluate.hpp"

namespace lazuli::frontend {
namespace {

thread_local Deferral* outermost = nullptr;

}  // namespace

Deferral::Deferral() {
  if (outermost == nullptr) outermost = this;
}

Deferral::~Deferral() {
  if (outermost == this) outermost = nullptr;
}

bool Deferral::postpones_evaluation() {
  if (outermost != nullptr) outermost->is_due_ = true;
  return outermost != nullptr;
}

void Deferral::catch_up(std::initializer_list<std::span<const NDArray>> results) const {
  if (!is_due_) return;
  std::vector<NodePtr> roots;
  for (const std::span<const NDArray> arrays : results) {
    for (NodePtr& node : nodes_of(arrays)) {
      if (!node->is_symbolic() && is_storable(*node)) roots.push_back(std::move(node));
    }
  }
  evaluate(roots);
}

}  // namespace lazuli::frontend
