// Chooses the values that go to memory; the kernels follow from that.
//
//   %1 = max %0; %2 = sub %0, %1; %3 = exp %2; %4 = sum %3; %5 = div %3, %4
//     ->   only %5 is stored, by kernel 0
//
// One sweep from the outputs back. When it reaches a value, every kernel that needs the value has
// already asked for it, and at which positions. The value is then computed inside all of them, or
// it is stored: by the first of them to run if that needs each element once, or by a new kernel.
// A new kernel runs before all that exist, so no cycle can arise.
#include <algorithm>
#include <map>
#include <vector>

#include "ir/message.hpp"
#include "passes/joint_kernels.hpp"
#include "passes/kernel_body.hpp"
#include "passes/passes.hpp"
#include "passes/strided.hpp"
#include "passes/update_chains.hpp"

namespace lazuli::passes {
namespace {

using ir::Boundary;
using ir::Graph;
using ir::Node;
using ir::OpClass;
using ir::ValueId;

// The most that an expression may cost, loads included, to be computed again and not stored.
constexpr int kCheap = 6;

class LoopFuser {
 public:
  LoopFuser(Graph& graph, bool fuse, const ir::Target& target)
      : graph_(graph),
        limits_(target.thresholds),
        fuse_(fuse),
        sorts_values_(fuse && target.sorts_values()),
        uses_(ir::count_uses(graph)),
        values_(graph.nodes.size()),
        overwriters_(find_overwriters(graph)) {}

  void run() {
    for (ValueId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (is_collective(node.op)) values_[id].must_store = Boundary::Exchanged;
      if (is_quantized(graph_, node)) {
        for (const ValueId source : factor_sources(graph_, node))
          require_store(source, Boundary::Quantized);
      }
      if (node.op == ir::Op::Slice || node.op == ir::Op::Unfold)
        values_[node.inputs[0]].sliced += node.size();
    }
    for (ValueId id = 0; id < graph_.size(); ++id) estimate(id);
    for (const ValueId output : graph_.outputs) {
      const ValueId id = ir::stored_form(graph_, output);
      values_[id].must_store = is_cache(id) ? Boundary::Cache : Boundary::Output;
    }
    for (ValueId id = graph_.size(); id-- > 0;) place(id);
    for (Node& node : graph_.nodes) {
      if (node.is_stored()) node.kernel = kernel_count_ - 1 - node.kernel;
    }
  }

 private:
  struct Value {
    int cost = 0;               // Of its whole expression, down to values that are stored.
    Size row_length = 0;        // Of a reduction that it follows from, element by element.
    Size sliced = 0;            // The elements that slices take from it, counting each time.
    bool ends_product = false;  // It is all that a contraction's result is used for.
    Boundary must_store = Boundary::None;
    int read_by = ir::kNotStored;            // The first kernel to run that reads it from memory.
    detail::SmallVector<int, 2> loops = {};  // Those that have asked for it.
  };
  struct Loop {
    KernelBody body;
    int kernel;  // Counted from the last to run.
    bool takes_roots;
    bool takes_rows = true;
  };

  void estimate(ValueId id) {
    const Node& node = graph_[id];
    Value& value = values_[id];
    const OpClass kind = class_of(node.op);
    value.ends_product = kind == OpClass::Contraction ||
                         ((kind == OpClass::Elementwise || node.op == ir::Op::Reshape) &&
                          std::ranges::any_of(node.inputs, [&](ValueId input) {
                            return values_[input].ends_product && uses_[input] == 1 &&
                                   graph_[input].size() == node.size();
                          }));
    if (reduces_row(graph_, node)) value.row_length = ir::reduced_count(graph_, node);
    if (is_leaf(node.op) || !is_fusible(node.op) || value.row_length > 0 ||
        value.must_store == Boundary::Quantized) {
      value.cost = node.size() > 1 ? 1 : 0;
      return;
    }
    std::int64_t cost = info(node.op).cost;
    for (const ValueId input : node.inputs) {
      // A costly value under a stencil will be stored, and is then only a load.
      const bool is_load =
          values_[input].cost > kCheap && values_[input].sliced / 2 >= graph_[input].size();
      cost += is_load ? 1 : values_[input].cost;
      if (graph_[input].size() == node.size()) {
        value.row_length = ir::greatest(value.row_length, values_[input].row_length);
      }
    }
    if (kind == OpClass::Reduce) cost *= ir::reduced_count(graph_, node);
    value.cost = static_cast<int>(std::min<std::int64_t>(cost, kCheap + 1));
  }

  void place(ValueId id) {
    Node& node = graph_[id];
    const Value& value = values_[id];
    node.kernel = ir::kNotStored;
    if (node.op == ir::Op::Result) return results_[node.inputs[0]].push_back(id);
    if (has_results(node.op)) return start_results(id);
    if (is_leaf(node.op) || (value.loops.empty() && value.must_store == Boundary::None)) return;

    if (outlives_its_source(id)) values_[id].must_store = Boundary::Patch;
    const Boundary reason = why_store(id);
    if (reason == Boundary::None) {
      for (const int loop : value.loops) expand(loop, id, false);
      return;
    }
    // A contraction keeps the reason why its post-ops end, unless it had to be stored in any case.
    if (node.boundary == Boundary::None || node.boundary == Boundary::NoPostOp ||
        reason == Boundary::Output) {
      node.boundary = reason;
    }
    if (is_sort(id) || reason == Boundary::LongRows || !join_consumer(id)) start_kernel(id);
  }

  [[nodiscard]] bool is_cache(ValueId id) const { return graph_[id].boundary == Boundary::Cache; }

  // Whether it is sorted values, whose positions nothing else needs.
  [[nodiscard]] bool is_sort(ValueId id) const {
    return sorts_values_ && gathers_sorted(graph_, graph_[id]) && uses_[graph_[id].inputs[1]] == 1;
  }

  // Whether it copies a part of an array that an update may overwrite before the part is used.
  [[nodiscard]] bool outlives_its_source(ValueId id) const {
    if (graph_[id].op != ir::Op::Copy) return false;
    const ValueId source = source_of_part(graph_, graph_[id].inputs[0]);
    if (source == ir::kNoValue || overwriters_[source] == ir::kNoValue) return false;
    const ValueId update = overwriters_[source];
    return update < id ||
           std::ranges::any_of(
               values_[id].loops,
               [&](int loop) { return loops_[loop].kernel <= graph_[update].kernel; });
  }

  [[nodiscard]] Boundary why_store(ValueId id) const {
    const Node& node = graph_[id];
    const Value& value = values_[id];
    const OpClass kind = class_of(node.op);
    if (value.must_store != Boundary::None) return value.must_store;
    if (!fuse_ && kind != OpClass::View) return Boundary::FusionOff;
    if (kind == OpClass::Contraction) return Boundary::NoPostOp;
    if (kind == OpClass::Assemble) return Boundary::Assembled;
    if (kind == OpClass::Library) return Boundary::Called;
    if (kind == OpClass::Segments) return Boundary::Segmented;
    if (kind == OpClass::AlongAxis || kind == OpClass::Scatter || is_sort(id))
      return Boundary::AlongAxis;
    if (!is_fusible(node.op))
      internal_error(cat("no reason is given to store ", info(node.op).name));

    // Each pass over a long row would compute it again, and the product is stored in any case.
    const auto has_long_rows = [&](int loop) {
      const Domain& domain = loops_[loop].body.domain();
      return domain.has_rows() && domain.row_length() >= limits_.long_row;
    };
    if (value.ends_product && uses_[id] > 1 && value.cost > kCheap &&
        std::ranges::any_of(value.loops, has_long_rows))
      return Boundary::LongRows;

    const bool reduces = reduces_row(graph_, node);
    const bool shared = value.loops.size() > 1;
    if (reduces && shared) return Boundary::Shared;
    if (!reduces && kind != OpClass::View && value.cost > kCheap && is_recomputed(id)) {
      return shared ? Boundary::Shared : Boundary::Repeated;
    }
    for (const int loop : value.loops) {
      const KernelBody& body = loops_[loop].body;
      if ((reduces && (body.uses_of(id).size() > 1 || !loops_[loop].takes_rows)) ||
          !body.can_expand(id, false)) {
        return reduces ? Boundary::ReductionShape : Boundary::Reshape;
      }
      if (!body.has_room_for(id, limits_)) return Boundary::KernelFull;
    }
    return Boundary::None;
  }

  // Whether computing it inside its consumers would do more work than computing it once.
  [[nodiscard]] bool is_recomputed(ValueId id) const {
    Size evaluations = 0;
    for (const int loop : values_[id].loops) {
      const KernelBody& body = loops_[loop].body;
      for (const KernelBody::UseId use : body.uses_of(id)) {
        const Affine& index = body.use(use).index;
        evaluations += is_once_per_row(body, id, index) ? body.domain().positions(index)
                                                        : body.domain().evaluations(index);
        if (evaluations > graph_[id].size()) return true;
      }
    }
    return false;
  }

  // Looks ahead: a reduction further down will turn the axes that `index` ignores into rows.
  [[nodiscard]] bool is_once_per_row(const KernelBody& body, ValueId id,
                                     const Affine& index) const {
    const Domain& domain = body.domain();
    return !domain.has_rows() && domain.size() / domain.positions(index) == values_[id].row_length;
  }

  bool join_consumer(ValueId id) {
    const Value& value = values_[id];
    if (!fuse_ || value.loops.empty() || value.must_store == Boundary::Patch) return false;
    const int first = *std::ranges::max_element(value.loops);
    const Loop& loop = loops_[first];
    if (!loop.takes_roots || value.read_by >= loop.kernel) return false;
    const Affine& index = loop.body.use(loop.body.uses_of(id)[0]).index;
    const Domain& domain = loop.body.domain();
    // Rows exist for reductions: a mere broadcast is no reason to introduce them.
    const bool is_broadcast = !domain.has_rows() && domain.positions(index) < domain.size();
    if (is_broadcast && !is_once_per_row(loop.body, id, index)) return false;
    if (!loop.body.has_room_for(id, limits_) || !loop.body.can_expand(id, true)) return false;
    graph_[id].kernel = loop.kernel;
    expand(first, id, true);
    return true;
  }

  void start_kernel(ValueId id) {
    Node& node = graph_[id];
    node.kernel = kernel_count_++;
    if (node.size() == 0 && !is_collective(node.op)) return;
    if (is_sort(id)) {
      read_strided(graph_[node.inputs[1]].inputs[0], node.kernel, Boundary::Operand);
      return;
    }
    if (is_fusible(node.op)) {
      expand(start_loop(id, node.kernel, true), id, true);
      return;
    }
    for (const ValueId input : strided_operands(node)) {
      if (graph_[input].boundary != Boundary::InsideProduct)
        read_strided(input, node.kernel, Boundary::Operand);
    }
    if (is_quantized(graph_, node)) {
      for (const ValueId source : factor_sources(graph_, node))
        values_[source].read_by = std::max(values_[source].read_by, node.kernel);
    }
    if (node.op == ir::Op::SegmentSum) start_terms(node);
    start_pieces(node);
  }

  // It reads whole buffers, and stores all of its results.
  void start_results(ValueId id) {
    const int kernel = kernel_count_++;
    const bool is_call = is_factorization(graph_[id].op);
    for (const ValueId result : results_[id]) {
      graph_[result].kernel = kernel;
      graph_[result].boundary = values_[result].must_store == Boundary::Output ? Boundary::Output
                                : is_call ? Boundary::Called
                                          : Boundary::Controlled;
    }
    if (is_call) return read_strided(graph_[id].inputs[0], kernel, Boundary::Operand);
    for (const ValueId operand : graph_[id].inputs)
      read_through(operand, ir::strip_reshapes(graph_, operand), kernel, Boundary::ControlOperand);
  }

  void start_terms(const Node& sum) {
    Loop& loop = loops_[start_loop(sum.inputs[0], sum.kernel, false)];
    loop.body.domain().map(loop.body.domain().origin(), rows_apart(graph_[sum.inputs[0]]));
    loop.takes_rows = false;
  }

  void start_pieces(const Node& node) {
    const auto is_opened = [&](ValueId id) { return fuse_ && uses_[id] == 1; };
    for (const std::vector<ir::Piece>& pieces : pieces_by_loop(graph_, node, is_opened)) {
      const int loop = start_loop(pieces[0].value, node.kernel, false);
      KernelBody& body = loops_[loop].body;
      for (const ir::Piece& other : std::span(pieces).subspan(1)) {
        body.demand(other.value, body.domain().origin());
        note_demand(other.value, loop);
      }
      body.domain().map(body.domain().origin(), pieces[0].window);
    }
    if (node.op != ir::Op::Update) return;
    // A patch that still had to read the old array would force a copy of all of it.
    const ValueId patch = ir::strip_reshapes(graph_, node.inputs[1]);
    if (is_small_part(graph_[patch], node) && !is_leaf(graph_[skip_broadcast(patch)].op)) {
      require_store(patch, Boundary::Patch);
    }
  }

  [[nodiscard]] ValueId skip_broadcast(ValueId id) const {
    return graph_[id].op == ir::Op::Broadcast ? graph_[id].inputs[0] : id;
  }

  int start_loop(ValueId root, int kernel, bool takes_roots) {
    Loop& loop = loops_.emplace_back(KernelBody(graph_, graph_[root].size()), kernel, takes_roots);
    loop.body.demand(root, loop.body.domain().origin());
    const auto number = static_cast<int>(loops_.size() - 1);
    note_demand(root, number);
    return number;
  }

  void expand(int loop, ValueId id, bool stored) {
    loops_[loop].body.expand(id, stored);
    const Node& node = graph_[id];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (class_of(node.op) == OpClass::Gather && i == 0) {
        read_strided(node.inputs[0], loops_[loop].kernel, Boundary::GatherSource);
      } else {
        note_demand(node.inputs[i], loop);
      }
    }
  }

  void note_demand(ValueId id, int loop) {
    auto& loops = values_[id].loops;
    if (!is_leaf(graph_[id].op) && std::ranges::find(loops, loop) == loops.end()) {
      loops.push_back(loop);
    }
  }

  void read_strided(ValueId id, int kernel, Boundary reason) {
    const ValueId base = as_strided(graph_, id).base;
    if (class_of(graph_[base].op) == OpClass::View) reason = Boundary::Reshape;
    read_through(id, base, kernel, graph_[base].op == ir::Op::Copy ? Boundary::Strides : reason);
  }

  // Only views lie between the value and `base`.
  void read_through(ValueId id, ValueId base, int kernel, Boundary reason) {
    require_store(base, reason);
    for (;; id = graph_[id].inputs[0]) {
      values_[id].read_by = std::max(values_[id].read_by, kernel);
      if (id == base) break;
    }
  }

  void require_store(ValueId id, Boundary reason) {
    if (values_[id].must_store == Boundary::None) values_[id].must_store = reason;
  }

  Graph& graph_;
  const ir::Thresholds& limits_;
  bool fuse_;
  bool sorts_values_;
  std::vector<int> uses_;
  std::vector<Value> values_;
  std::vector<ValueId> overwriters_;
  std::vector<Loop> loops_;
  std::map<ValueId, std::vector<ValueId>> results_;  // Of each op that has them.
  int kernel_count_ = 0;
};

}  // namespace

Graph fuse_loops(Graph graph, const Context& context) {
  LoopFuser(graph, context.fuse, context.target).run();
  return graph;
}

}  // namespace lazuli::passes
