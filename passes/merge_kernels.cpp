// Merges kernels that run over the same space, so that they share their loads and their launch.
//
//   kernel 0 stores m = f(x) and a = g(m)
//   kernel 1 stores b = h(m, x)             ->   one kernel stores a and b; m stays in registers
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "passes/kernel_body.hpp"
#include "passes/passes.hpp"
#include "passes/plan/lower.hpp"
#include "passes/update_chains.hpp"

namespace lazuli::passes {
namespace {

using ir::Boundary;
using ir::Graph;
using ir::ValueId;

// How many earlier readers of one value a kernel tries, which keeps the pass linear.
constexpr int kMaxPartners = 4;
// Kernels that share nothing save only a launch, which many more streams would cost again.
constexpr std::size_t kMaxUnrelatedAccesses = 8;

struct Summary {
  double traffic = 0;  // Bytes loaded and stored.
  std::size_t accesses = 0;
  bool has_rows = false;
  bool reduces = false;
};

std::optional<Summary> summarize(const Graph& graph, const std::vector<ValueId>& roots) {
  const std::optional<Loop> loop = try_lower_loop(graph, roots);
  if (!loop) return std::nullopt;
  const ir::LoopProgram& program = loop->program;
  Summary summary;
  for (const ir::Access& access : program.accesses) {
    if (access.buffer == ir::kNoBuffer || graph[loop->buffers[access.buffer]].size() == 1) continue;
    summary.traffic += static_cast<double>(program.reach(access) *
                                           itemsize(graph[loop->buffers[access.buffer]].dtype));
    ++summary.accesses;
  }
  summary.has_rows = program.has_rows();
  summary.reduces =
      std::ranges::count(program.instrs, ir::Instr::Kind::Reduce, &ir::Instr::kind) > 0;
  return summary;
}

class Merger {
 public:
  Merger(Graph& graph, const ir::Thresholds& limits)
      : graph_(graph), limits_(limits), overwriters_(find_overwriters(graph)) {
    for (std::vector<ValueId>& roots : ir::kernel_roots(graph)) {
      kernels_.emplace_back();
      install(static_cast<int>(kernels_.size() - 1), std::move(roots));
    }
  }

  void run() {
    std::map<std::int64_t, int> last_of_size;
    for (int later = 0; later < std::ssize(kernels_); ++later) {
      if (!can_merge(later)) continue;
      const std::int64_t size = graph_[kernels_[later].roots.back()].size();
      std::set<int, std::greater<>> partners = related_kernels(later);
      if (const auto same = last_of_size.find(size); same != last_of_size.end()) {
        partners.insert(same->second);
      }
      int current = later;
      for (const int earlier : partners) {
        if (can_merge(earlier)) current = try_merge(earlier, current).value_or(current);
      }
      last_of_size[size] = current;
    }
  }

 private:
  struct Kernel {
    std::vector<ValueId> roots;
    std::vector<ValueId> reads;
    std::int64_t ops = 0;
    std::optional<Summary> summary;
  };

  void install(int number, std::vector<ValueId> roots) {
    Kernel& kernel = kernels_[number];
    for (const ValueId read : kernel.reads) readers_[read].erase(number);
    for (const ValueId root : roots) graph_[root].kernel = number;
    ir::KernelValues values = ir::kernel_values(graph_, roots);
    std::erase_if(values.read, [&](ValueId id) { return is_number(graph_[id].op); });
    for (const ValueId read : values.read) readers_[read].insert(number);
    kernel = {std::move(roots), std::move(values.read), std::ssize(values.computed), std::nullopt};
  }

  // A loop that reads a version in a chain of updates must stay free to run before the next link.
  [[nodiscard]] bool can_merge(int number) const {
    const Kernel& kernel = kernels_[number];
    return !kernel.roots.empty() && is_single_loop(graph_[kernel.roots[0]]) &&
           std::ranges::all_of(kernel.reads,
                               [&](ValueId id) { return overwriters_[id] == ir::kNoValue; });
  }

  // The earlier kernels that write or read something that this one reads.
  std::set<int, std::greater<>> related_kernels(int later) {
    std::set<int, std::greater<>> related;
    for (const ValueId read : kernels_[later].reads) {
      if (graph_[read].is_stored()) related.insert(graph_[read].kernel);
      const std::set<int>& readers = readers_[read];
      auto reader = readers.find(later);
      for (int i = 0; i < kMaxPartners && reader != readers.begin(); ++i) related.insert(*--reader);
    }
    return related;
  }

  // The number that the merged kernel can take, so that all still run after what they read.
  std::optional<int> meeting_place(int earlier, int later) {
    const bool can_hoist = std::ranges::all_of(
        kernels_[later].reads, [&](ValueId read) { return graph_[read].kernel <= earlier; });
    if (can_hoist) return earlier;
    const bool can_sink = std::ranges::all_of(kernels_[earlier].roots, [&](ValueId root) {
      return readers_[root].empty() || *readers_[root].begin() >= later;
    });
    return can_sink ? std::optional(later) : std::nullopt;
  }

  const Summary& summary_of(int number) {
    Kernel& kernel = kernels_[number];
    if (!kernel.summary) kernel.summary = summarize(graph_, kernel.roots);
    if (!kernel.summary) internal_error("a kernel cannot be lowered");
    return *kernel.summary;
  }

  // Whether the value was stored only to get from one of these kernels to the other.
  bool is_internal(ValueId id, int earlier, int later) {
    const Boundary why = graph_[id].boundary;
    return (why == Boundary::Shared || why == Boundary::Repeated ||
            why == Boundary::ReductionShape || why == Boundary::KernelFull) &&
           std::ranges::all_of(readers_[id], [&](int k) { return k == earlier || k == later; });
  }

  bool is_worthwhile(const Summary& merged, int earlier, int later) {
    if (std::cmp_greater(merged.accesses, limits_.kernel_loads)) return false;
    const double apart = summary_of(earlier).traffic + summary_of(later).traffic;
    return merged.traffic < apart || (!merged.reduces && merged.accesses <= kMaxUnrelatedAccesses);
  }

  std::optional<int> try_merge(int earlier, int later) {
    if (earlier >= later || kernels_[earlier].ops + kernels_[later].ops > limits_.kernel_ops) {
      return std::nullopt;
    }
    const std::optional<int> place = meeting_place(earlier, later);
    if (!place) return std::nullopt;
    std::vector<ValueId> roots;
    std::ranges::merge(kernels_[earlier].roots, kernels_[later].roots, std::back_inserter(roots));
    // With every root still stored, success proves that none of them is computed twice: unless that
    // took rows which no reduction will bring back once a root is dropped.
    const std::optional<Summary> trial = summarize(graph_, roots);
    if (!trial || trial->has_rows != trial->reduces) return std::nullopt;
    summary_of(earlier);
    summary_of(later);

    std::vector<std::pair<ValueId, int>> dropped;
    std::erase_if(roots, [&](ValueId id) {
      if (!is_internal(id, earlier, later)) return false;
      dropped.emplace_back(id, std::exchange(graph_[id].kernel, ir::kNotStored));
      return true;
    });
    const std::optional<Summary> merged = summarize(graph_, roots);
    if (!merged || !is_worthwhile(*merged, earlier, later)) {
      for (const auto& [id, kernel] : dropped) graph_[id].kernel = kernel;
      return std::nullopt;
    }
    for (const auto& [id, kernel] : dropped) graph_[id].boundary = Boundary::None;
    install(*place == earlier ? later : earlier, {});
    install(*place, std::move(roots));
    kernels_[*place].summary = merged;
    return place;
  }

  Graph& graph_;
  const ir::Thresholds& limits_;
  std::vector<ValueId> overwriters_;
  std::vector<Kernel> kernels_;
  std::map<ValueId, std::set<int>> readers_;
};

}  // namespace

Graph merge_kernels(Graph graph, const Context& context) {
  Merger(graph, context.target.thresholds).run();
  return graph;
}

}  // namespace lazuli::passes
