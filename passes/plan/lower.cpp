#include "passes/plan/lower.hpp"

#include <algorithm>
#include <map>

#include "ir/key.hpp"
#include "ir/loop_axes.hpp"
#include "passes/joint_kernels.hpp"
#include "passes/kernel_body.hpp"
#include "passes/plan/attention_writer.hpp"
#include "passes/plan/border.hpp"
#include "passes/plan/loop_writer.hpp"
#include "passes/plan/lower_control.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;

// Where to store a root that nothing else in the kernel asks for.
std::optional<Affine> place_sibling(const Domain& domain, Size size) {
  if (size == domain.positions(domain.origin())) return domain.origin();
  if (!domain.has_rows()) return std::nullopt;
  if (size == domain.size() / domain.row_length()) return domain.row_number();
  if (size != domain.size()) return std::nullopt;
  return add_scaled(domain.refreshed(domain.in_row()), domain.row_number(), domain.row_length());
}

// Expands, from the last value back, the roots and all that is not in memory.
bool grow(const Graph& graph, KernelBody& body, const std::vector<ValueId>& roots) {
  const auto is_root = [&](ValueId id) { return std::ranges::binary_search(roots, id); };
  auto root = roots.rbegin();
  for (ValueId done = graph.size();;) {
    const auto after = body.values().lower_bound(done);
    ValueId id = after == body.values().begin() ? ir::kNoValue : std::prev(after)->first;
    if (root != roots.rend() && *root > id) {
      const std::optional<Affine> index = place_sibling(body.domain(), graph[*root].size());
      if (!index) return false;
      id = *root;
      body.demand(id, *index);
    }
    if (id == ir::kNoValue) return true;
    done = id;
    const Node& node = graph[id];
    const bool stored = root != roots.rend() && *root == id;
    if (stored) {
      ++root;
    } else if (is_leaf(node.op) || node.is_stored() || is_contraction(node.op)) {
      continue;
    }
    if (class_of(node.op) == ir::OpClass::Gather && is_root(as_strided(graph, node.inputs[0]).base))
      return false;
    if (!body.can_expand(id, stored)) return false;
    body.expand(id, stored);
  }
}

[[noreturn]] void cannot_lower(const Node& root) {
  internal_error(cat("kernel ", root.kernel, " is not one step"));
}

// One piece, or several that are interleaved.
ir::Step lower_pieces(const Graph& graph, ValueId whole, std::span<const ir::Piece> pieces) {
  const auto& [first, window] = pieces[0];
  KernelBody body(graph, graph[first].size());
  std::vector<LoopResult> results;
  for (const ir::Piece& piece : pieces)
    results.push_back({body.demand(piece.value, body.domain().origin()), whole, {}});
  std::optional<Affine> position = body.domain().map(body.domain().origin(), window);
  if (!position || !grow(graph, body, {})) cannot_lower(graph[whole]);
  for (LoopResult& result : results) {
    result.position = *position;
    position->offset += 1;
  }
  ir::Step step = write_loop(graph, body, results).as_step();
  const ValueId source = ir::strip_reshapes(graph, first);
  step.is_copy = window.offset == 0 && window.is_row_major() && step.buffers[0] == source &&
                 graph[source].size() == graph[whole].size();
  return step;
}

ir::Step lower_sort(const Graph& graph, ValueId gather) {
  const Node& order = graph[graph[gather].inputs[1]];
  ir::AxisProblem problem = *ir::fibers_in(call_of(graph, order));
  problem.gives_values = true;
  return {0, problem, {as_strided(graph, order.inputs[0]).base, gather}, 1};
}

ir::Step lower_segments(const Graph& graph, ValueId id) {
  const Node& node = graph[id];
  const Node& terms = graph[node.inputs[0]];
  KernelBody body(graph, terms.size());
  const KernelBody::UseId use = body.demand(node.inputs[0], body.domain().origin());
  const ir::Layout rows = rows_apart(terms);
  const std::optional<Affine> position = body.domain().map(body.domain().origin(), rows);
  if (!position || !grow(graph, body, {})) cannot_lower(node);
  Loop loop = write_loop(graph, body, {{use, id, *position}});
  const int store = loop.program.stores[0].access;
  if (!ir::align_axes(loop.program, store, rows)) cannot_lower(node);
  loop.program.accesses[store].buffer = ir::tile_buffer(0);

  const Strided offsets = as_strided(graph, node.inputs[1]);
  ir::Step step = std::move(loop).as_step();
  step.buffers.insert(step.buffers.end() - 1, offsets.base);
  step.work = ir::Segments{node.dtype,
                           node.shape[0],
                           rows.shape[0],
                           rows.shape[1],
                           static_cast<int>(step.first_written++),
                           offsets.layout.offset,
                           *ir::loop_in(step.work),
                           node.where};
  return step;
}

ir::Step lower_call(const Graph& graph, const std::vector<ValueId>& results) {
  const Node& first = graph[results[0]];
  const Node& node = first.op == ir::Op::Result ? graph[first.inputs[0]] : first;
  ir::Step step{0, call_of(graph, node), {}};
  for (const ValueId input : strided_operands(node))
    step.buffers.push_back(as_strided(graph, input).base);
  step.first_written = step.buffers.size();
  for (const ValueId id : results) step.buffers.push_back(id);
  return step;
}

std::vector<ir::Step> lower_kernel(const Graph& graph, const std::vector<ValueId>& roots,
                                   const ir::Target& target, bool forms_bands) {
  const ir::Thresholds& thresholds = target.thresholds;
  std::vector<ir::Step> steps;
  if (roots.empty()) return steps;
  const Node& node = graph[roots[0]];
  if (node.op == ir::Op::Result) {
    return {is_control(graph[node.inputs[0]].op) ? lower_control(graph, roots, target, forms_bands)
                                                 : lower_call(graph, roots)};
  }
  if (node.size() == 0 && !is_collective(node.op)) return steps;
  if (node.op == ir::Op::SegmentSum) return {lower_segments(graph, roots[0])};
  if (is_sort_of_values(graph, node)) return {lower_sort(graph, roots[0])};
  if (is_fusible(node.op) || is_contraction(node.op)) {
    std::optional<ir::Step> step = try_lower_step(graph, roots, thresholds);
    if (!step) cannot_lower(node);
    steps.push_back(std::move(*step));
    return steps;
  }
  const auto is_opened = [&](ValueId id) { return !graph[id].is_stored(); };
  for (const std::vector<ir::Piece>& pieces : pieces_by_loop(graph, node, is_opened))
    steps.push_back(lower_pieces(graph, roots[0], pieces));
  if (node.op == ir::Op::Update) keep_to_border(graph, node, thresholds, steps);
  if (class_of(node.op) != ir::OpClass::Assemble) steps.push_back(lower_call(graph, roots));
  return steps;
}

void share_equal_work(const Graph& graph, std::vector<ir::Step>& steps) {
  std::map<std::vector<std::int64_t>, ir::SharedWork> known;
  for (ir::Step& step : steps) {
    if (ir::may_fail(step.work)) continue;  // Its error names its own line.
    std::vector<std::int64_t> key{static_cast<std::int64_t>(step.first_written)};
    ir::append_key(key, *step.work.get());
    for (const ValueId id : step.buffers) {
      const Node& node = graph[ir::strip_reshapes(graph, id)];
      ir::append_key(key, node.dtype);
      ir::append_key(key, is_number(node.op));
    }
    step.work = known.try_emplace(std::move(key), step.work).first->second;
  }
}

}  // namespace

bool is_sort_of_values(const Graph& graph, const Node& root) {
  return gathers_sorted(graph, root) && !graph[root.inputs[1]].is_stored();
}

bool is_single_loop(const Node& root) { return root.size() > 0 && is_fusible(root.op); }

std::optional<Loop> try_lower_loop(const Graph& graph, const std::vector<ValueId>& roots,
                                   bool may_fold) {
  KernelBody body(graph, graph[roots.back()].size(), may_fold);
  if (!grow(graph, body, roots)) return std::nullopt;
  std::vector<LoopResult> results;
  for (const ValueId root : roots) {
    const KernelBody::UseId use = body.uses_of(root)[0];
    results.push_back({use, root, body.use(use).index});
  }
  return write_loop(graph, body, results);
}

std::optional<ir::Step> try_lower_step(const Graph& graph, const std::vector<ValueId>& roots,
                                       const ir::Thresholds& thresholds) {
  const ir::KernelValues values = kernel_values_and_bases(graph, roots);
  std::vector<ValueId> products;
  bool may_attend = false;
  for (const ValueId id : values.computed) {
    if (is_contraction(graph[id].op)) {
      products.push_back(id);
    } else if (!is_fusible(graph[id].op)) {
      return std::nullopt;
    }
    may_attend = may_attend || graph[id].op == ir::Op::Exp || reduces_row(graph, graph[id]);
  }
  if (products.empty()) {
    std::optional<Loop> loop = try_lower_loop(graph, roots, true);
    return loop ? std::optional(std::move(*loop).as_step()) : std::nullopt;
  }
  const ProductWriter writer(graph, roots, values);
  const auto is_in_memory = [&](ValueId id) {
    return !writer.is_computed(as_strided(graph, id).base);
  };
  if (products == roots && roots.size() == 1 &&
      std::ranges::all_of(graph[roots[0]].inputs, is_in_memory))
    return lower_call(graph, roots);
  if (std::optional<ir::Step> step = try_lower_products(graph, writer, products, roots))
    return step;
  return may_attend ? try_lower_attention(graph, writer, values.computed, thresholds)
                    : std::nullopt;
}

std::vector<ir::Step> lower(const Graph& graph, const ir::Target& target, bool forms_bands) {
  std::vector<ir::Step> steps;
  for (const std::vector<ValueId>& roots : ir::kernel_roots(graph)) {
    for (ir::Step& step : lower_kernel(graph, roots, target, forms_bands)) {
      step.kernel = graph[roots[0]].kernel;
      steps.push_back(std::move(step));
    }
  }
  share_equal_work(graph, steps);
  return steps;
}

}  // namespace lazuli::passes
