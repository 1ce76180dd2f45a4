// Merges kernels that run over the same space, so that they share their loads and their launch.
//
//   kernel 0 stores m = f(x) and a = g(m)
//   kernel 1 stores b = h(m, x)             ->   one kernel stores a and b; m stays in registers
//
// So a short reduction also joins a reduction of its results, as a fold.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "passes/kernel_body.hpp"
#include "passes/kernel_set.hpp"
#include "passes/passes.hpp"
#include "passes/plan/lower.hpp"

namespace lazuli::passes {
namespace {

using ir::Boundary;
using ir::Graph;
using ir::ValueId;

// Kernels that share nothing save only a launch, which many more streams would cost again.
constexpr std::size_t kMaxUnrelatedAccesses = 8;

struct Summary {
  Size traffic = 0;  // Bytes loaded and stored.
  std::size_t accesses = 0;
  bool has_rows = false;
  bool reduces = false;
  ir::LoopProgram program = {};
};

std::optional<Summary> summarize(const Graph& graph, const std::vector<ValueId>& roots) {
  std::optional<Loop> loop = try_lower_loop(graph, roots, true);
  if (!loop) return std::nullopt;
  const ir::LoopProgram& program = loop->program;
  Summary summary;
  for (const ir::Access& access : program.accesses) {
    if (access.buffer == ir::kNoBuffer || graph[loop->buffers[access.buffer]].size() == 1) continue;
    summary.traffic += program.reach(access) * itemsize(graph[loop->buffers[access.buffer]].dtype);
    ++summary.accesses;
  }
  summary.has_rows = program.has_rows();
  summary.reduces =
      std::ranges::count(program.instrs, ir::Instr::Kind::Reduce, &ir::Instr::kind) > 0;
  summary.program = std::move(loop->program);
  return summary;
}

class Merger {
 public:
  Merger(Graph& graph, const ir::Target& target)
      : graph_(graph),
        target_(target),
        limits_(target.thresholds),
        kernels_(graph),
        summaries_(kernels_.size()) {}

  void run() {
    for (int later = 0; later < kernels_.size(); ++later) {
      if (!can_merge(later)) continue;
      int& last = last_of_size(graph_[kernels_[later].roots.back()].size());
      std::set<int, std::greater<>> partners = kernels_.related_kernels(later);
      if (last >= 0) partners.insert(last);
      int current = later;
      for (const int earlier : partners) {
        if (can_merge(earlier)) current = try_merge(earlier, current).value_or(current);
      }
      last = current;
    }
  }

 private:
  // The latest kernel of this size, or -1. A sorted list would make a condition of the order of
  // sizes that vary, where only their being equal matters.
  int& last_of_size(Size size) {
    // The words of sizes that vary are below all numbers, so they come first.
    if (size.varies() || (!last_of_size_.empty() && Size(last_of_size_.begin()->first).varies())) {
      for (auto& [word, last] : last_of_size_) {
        if (Size(word) == size) return last;
      }
    }
    return last_of_size_.try_emplace(size.word(), -1).first->second;
  }

  [[nodiscard]] bool can_merge(int number) const {
    const std::vector<ValueId>& roots = kernels_[number].roots;
    return !roots.empty() && is_single_loop(graph_[roots[0]]) &&
           graph_[roots.back()].boundary != Boundary::LongRows && kernels_.can_move(number);
  }

  const Summary& summary_of(int number) {
    std::optional<Summary>& summary = summaries_[number];
    if (!summary) summary = summarize(graph_, kernels_[number].roots);
    if (!summary) internal_error("a kernel cannot be lowered");
    return *summary;
  }

  // Whether the value was stored only to get from one of these kernels to the other.
  bool is_internal(ValueId id, int earlier, int later) {
    const Boundary why = graph_[id].boundary;
    return (why == Boundary::Shared || why == Boundary::Repeated ||
            why == Boundary::ReductionShape || why == Boundary::KernelFull) &&
           kernels_.is_read_only_by(id, earlier, later);
  }

  [[nodiscard]] Size cycles_of(const Summary& kernel) const {
    return target_.estimate(
        [](const ir::Target& target, const ir::Work& loop, std::int64_t traffic) {
          return target.cycles(*ir::loop_in(loop)).value_or(HUGE_VAL) +
                 target.thresholds.cycles_to_store(static_cast<double>(traffic) / 2);
        },
        kernel.program, kernel.traffic);
  }

  bool is_worthwhile(const Summary& merged, int earlier, int later) {
    if (std::cmp_greater(merged.accesses, limits_.kernel_loads)) return false;
    const Size apart = summary_of(earlier).traffic + summary_of(later).traffic;
    // A fold may need its operands turned, which can cost more than storing its results.
    if (merged.program.has_fold()) {
      return merged.traffic < apart && cycles_of(merged) != ir::Target::kNever &&
             cycles_of(merged) < cycles_of(summary_of(earlier)) + cycles_of(summary_of(later));
    }
    return merged.traffic < apart || (!merged.reduces && merged.accesses <= kMaxUnrelatedAccesses &&
                                      !may_join_product(earlier) && !may_join_product(later));
  }

  // As a cast of narrow weights does, which then need not be stored at all.
  bool may_join_product(int number) {
    const std::vector<ValueId>& roots = kernels_[number].roots;
    return target_.fuses_products() && roots.size() == 1 &&
           graph_[roots[0]].boundary == Boundary::Operand && kernels_.readers(roots[0]).size() == 1;
  }

  std::optional<int> try_merge(int earlier, int later) {
    if (earlier >= later || kernels_[earlier].ops + kernels_[later].ops > limits_.kernel_ops) {
      return std::nullopt;
    }
    const std::optional<int> place = kernels_.meeting_place(earlier, later);
    if (!place) return std::nullopt;
    std::vector<ValueId> roots = kernels_.joined_roots(earlier, later);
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
    kernels_.merge(earlier, later, *place, std::move(roots));
    summaries_[*place] = merged;
    return place;
  }

  Graph& graph_;
  const ir::Target& target_;
  const ir::Thresholds& limits_;
  KernelSet kernels_;
  std::vector<std::optional<Summary>> summaries_;
  std::map<std::int64_t, int> last_of_size_;  // By the size's word.
};

}  // namespace

Graph merge_kernels(Graph graph, const Context& context) {
  Merger(graph, context.target).run();
  return graph;
}

}  // namespace lazuli::passes
