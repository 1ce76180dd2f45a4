#include "passes/kernel_set.hpp"

#include <algorithm>

#include "passes/kernel_body.hpp"
#include "passes/strided.hpp"
#include "passes/update_chains.hpp"

namespace lazuli::passes {

using ir::ValueId;

KernelSet::KernelSet(ir::Graph& graph) : graph_(graph), overwriters_(find_overwriters(graph)) {
  for (std::vector<ValueId>& roots : ir::kernel_roots(graph)) {
    kernels_.emplace_back();
    install(size() - 1, std::move(roots));
  }
}

bool KernelSet::is_read_only_by(ValueId id, int one, int other) {
  return std::ranges::all_of(readers_[id], [&](int k) { return k == one || k == other; });
}

void KernelSet::install(int number, std::vector<ValueId> roots) {
  Kernel& kernel = kernels_[number];
  for (const ValueId read : kernel.reads) readers_[read].erase(number);
  for (const ValueId root : roots) graph_[root].kernel = number;
  ir::KernelValues values = kernel_values_and_bases(graph_, roots);
  std::erase_if(values.read, [&](ValueId id) { return is_number(graph_[id].op); });
  for (const ValueId read : values.read) readers_[read].insert(number);
  const std::int64_t ops = std::ssize(values.computed);
  const bool reduces = std::ranges::any_of(
      values.computed, [&](ValueId id) { return reduces_row(graph_, graph_[id]); });
  std::erase_if(values.computed, [&](ValueId id) { return !is_contraction(graph_[id].op); });
  kernel = {std::move(roots), std::move(values.read), std::move(values.computed), ops, reduces};
}

void KernelSet::merge(int earlier, int later, int place, std::vector<ValueId> roots) {
  install(place == earlier ? later : earlier, {});
  install(place, std::move(roots));
}

std::vector<ValueId> KernelSet::joined_roots(int one, int other) const {
  std::vector<ValueId> roots;
  std::ranges::merge(kernels_[one].roots, kernels_[other].roots, std::back_inserter(roots));
  return roots;
}

bool KernelSet::can_move(int number) const {
  return std::ranges::all_of(kernels_[number].reads,
                             [&](ValueId id) { return overwriters_[id] == ir::kNoValue; });
}

std::set<int, std::greater<>> KernelSet::related_kernels(int later) {
  // How many earlier readers of one value count, which keeps the passes linear.
  constexpr int kMaxPartners = 4;
  std::set<int, std::greater<>> related;
  for (const ValueId read : kernels_[later].reads) {
    if (graph_[read].is_stored()) related.insert(graph_[read].kernel);
    const std::set<int>& readers = readers_[read];
    auto reader = readers.find(later);
    for (int i = 0; i < kMaxPartners && reader != readers.begin(); ++i) related.insert(*--reader);
  }
  return related;
}

std::optional<int> KernelSet::meeting_place(int earlier, int later) {
  const bool can_hoist = std::ranges::all_of(
      kernels_[later].reads, [&](ValueId read) { return graph_[read].kernel <= earlier; });
  if (can_hoist) return earlier;
  const bool can_sink = std::ranges::all_of(kernels_[earlier].roots, [&](ValueId root) {
    return readers_[root].empty() || *readers_[root].begin() >= later;
  });
  return can_sink ? std::optional(later) : std::nullopt;
}

}  // namespace lazuli::passes
