#include "passes/plan/attention_writer.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ir/instr_builder.hpp"
#include "ir/loop_axes.hpp"
#include "passes/plan/key_bounds.hpp"
#include "passes/plan/lower.hpp"
#include "passes/sizes.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Layout;
using ir::ValueId;
using Values = std::vector<ValueId>;

int position_in(const Values& values, ValueId id) {
  const auto found = std::ranges::find(values, id);
  return found == values.end() ? -1 : static_cast<int>(found - values.begin());
}

// Tiles have the type of the sums, whatever types the program has for their values.
void convert_tiles(ir::LoopProgram& program, DType dtype) {
  ir::InstrBuilder builder(program);
  std::vector<ir::InstrId> renumbered;
  for (ir::Instr& instr : std::exchange(program.instrs, {})) {
    for (ir::InstrId& arg : instr.args) arg = renumbered[arg];
    renumbered.push_back(
        instr.access >= 0 && ir::is_tile(program.accesses[instr.access])
            ? builder.apply(ir::Op::Cast, instr.dtype, {builder.load(instr.access, dtype)})
            : builder.add(instr));
  }
  for (ir::Store& store : program.stores) {
    store.value = renumbered[store.value];
    if (ir::is_tile(program.accesses[store.access]))
      store.value = builder.apply(ir::Op::Cast, dtype, {store.value});
  }
}

class AttentionWriter {
 public:
  AttentionWriter(const ir::Graph& graph, const ProductWriter& kernel)
      : graph_(graph), kernel_(kernel) {}

  std::optional<ir::Attention> write(std::span<const ValueId> computed) {
    if (!std::ranges::all_of(computed, [&](ValueId id) { return classify(id); }))
      return std::nullopt;
    const ir::Node& first = graph_[sources_[0]];
    work_.dtype = ir::widen_half(first.dtype);
    work_.keys = first.shape.back();
    rows_ = work_.queries = first.size() / work_.keys;
    const bool fits = std::ranges::all_of(sources_, [&](ValueId id) { return add_source(id); }) &&
                      std::ranges::all_of(sinks_, [&](auto& sink) { return add_sink(sink); }) &&
                      add_scores();
    work_.matrices = rows_ / work_.queries;
    return fits ? std::optional(std::move(work_)) : std::nullopt;
  }

 private:
  // Sorts a value into the part before the sinks, or into the epilogue of one.
  bool classify(ValueId id) {
    const ir::Node& node = graph_[id];
    std::set<ValueId> sinks;
    bool is_score = false;
    for (const ValueId input : node.inputs) {
      is_score = is_score || scores_.contains(input);
      if (const auto found = sink_of_.find(input); found != sink_of_.end())
        sinks.insert(found->second);
    }
    if (is_contraction(node.op)) {
      if (node.op != ir::Op::Matmul || !sinks.empty() || !node.post_ops.empty()) return false;
      if (is_score) sinks.insert(id);
      if (!is_score) sources_.push_back(id);
    } else if (sinks.size() + is_score > 1) {
      return false;
    }
    if (!sinks.empty()) {
      sink_of_[id] = *sinks.begin();
      Values& results = sinks_[*sinks.begin()];
      if (kernel_.is_root(id)) results.push_back(id);
      return true;
    }
    if (is_score || is_contraction(node.op)) scores_.insert(id);
    if (kernel_.is_root(id)) row_results_.push_back(id);
    return !kernel_.is_root(id) || is_score;
  }

  // Whether the shape is that of all the scores. If so, its matrices count towards `queries`.
  bool holds_scores(const Sizes& shape) {
    if (shape.back() != work_.keys || ir::element_count(shape) != rows_ * work_.keys) return false;
    work_.queries = ir::common_factor(work_.queries, shape[shape.size() - 2]);
    return true;
  }

  bool add_source(ValueId id) {
    const ir::Node& node = graph_[id];
    std::optional<ir::Factor> a = kernel_.factor(node.inputs[0], false);
    std::optional<ir::Factor> b = kernel_.factor(node.inputs[1], false);
    if (!a || !b || ir::widen_half(node.dtype) != work_.dtype || !holds_scores(node.shape))
      return false;
    work_.sources.push_back({node.shape, std::move(*a), std::move(*b)});
    return true;
  }

  // Weights on the right are moved to the left, by transposing the whole product.
  bool add_sink(const std::pair<const ValueId, Values>& sink) {
    const auto& [id, results] = sink;
    const ir::Node& node = graph_[id];
    const bool is_flipped = !scores_.contains(node.inputs[0]);
    const auto flipped = [&](const Layout& layout) {
      return is_flipped ? transposed(layout) : layout;
    };
    const Strided weights = as_strided(graph_, node.inputs[is_flipped ? 1 : 0]);
    const Layout left = flipped(weights.layout), result = flipped(Layout::row_major(node.shape));
    const bool sums_over_queries = left.strides.back() != 1 || left.shape.back() != work_.keys;
    const Layout by_rows = sums_over_queries ? transposed(left) : left;
    const std::size_t batch = left.shape.size() - 2;
    if (sums_over_queries && stacked_rows_ == 0) stacked_rows_ = left.shape.back();
    if (!holds_scores(by_rows.shape) || (sums_over_queries && left.shape.back() != stacked_rows_) ||
        ir::widen_half(node.dtype) != work_.dtype ||
        ir::part(left.shape, 0, batch) != ir::part(node.shape, 0, batch) ||
        is_contraction(graph_[weights.base].op) || kernel_.is_root(weights.base)) {
      return false;
    }
    std::optional<ir::Factor> b = kernel_.factor(node.inputs[is_flipped ? 0 : 1], is_flipped);
    std::optional<ir::LoopProgram> epilogue = kernel_.epilogue({&id, 1}, results, result);
    if (!b || !epilogue) return false;
    if (position_in(weights_, weights.base) < 0) weights_.push_back(weights.base);
    readings_.push_back({weights.base, by_rows});
    work_.sinks.push_back({result.shape, position_in(weights_, weights.base), sums_over_queries,
                           std::move(*b), std::move(*epilogue)});
    return true;
  }

  bool add_scores() {
    Values roots = row_results_;
    roots.insert(roots.end(), weights_.begin(), weights_.end());
    std::ranges::sort(roots);
    std::optional<Loop> loop = try_lower_loop(graph_, roots);
    if (!loop || loop->program.has_lookup()) return false;
    ir::LoopProgram& program = work_.scores = std::move(loop->program);
    const Layout dense = Layout::row_major(graph_[sources_[0]].shape);
    const auto link = std::ranges::find(program.accesses, position_in(loop->buffers, sources_[0]),
                                        &ir::Access::buffer);
    if (link == program.accesses.end() || link->buffer == ir::kNoBuffer ||
        !ir::align_axes(program, static_cast<int>(link - program.accesses.begin()), dense) ||
        program.axes.back().extent != work_.keys ||
        std::ranges::any_of(std::span(program.axes).first(program.axes.size() - 1),
                            &ir::LoopAxis::reduced)) {
      return false;
    }
    const Sizes in_order = ir::strides_in(program, dense, dense.shape);
    // Whether a product that sees the value through this layout sees it in the order of the tiles.
    const auto is_in_order = [&](const ir::Access& access, const Layout& layout) {
      if (access.offset != layout.offset) return false;
      if (layout.is_row_major()) return access.strides == in_order;
      return layout.shape == dense.shape &&
             access.strides == ir::strides_in(program, layout, dense.shape);
    };
    for (ir::Access& access : program.accesses) {
      if (access.buffer == ir::kNoBuffer) continue;
      const ValueId id = loop->buffers[access.buffer];
      const int tile = std::max(position_in(sources_, id), position_in(weights_, id));
      if (position_in(sources_, id) >= 0 ? !is_in_order(access, dense)
                                         : kernel_.is_root(id) && access.strides.back() != 0)
        return false;
      for (const Strided& reading : readings_) {
        if (reading.base == id && !is_in_order(access, reading.layout)) return false;
      }
      if (tile >= 0) access.strides = in_order;
      access.buffer = tile >= 0 ? ir::tile_buffer(tile) : kernel_.buffer_of(id);
    }
    convert_tiles(program, work_.dtype);
    return program.has_rows() || (row_results_.empty() && !sinks_.empty());
  }

  const ir::Graph& graph_;
  const ProductWriter& kernel_;
  Values sources_;
  std::set<ValueId> scores_;            // What follows from a source, and from no sink.
  std::map<ValueId, ValueId> sink_of_;  // For what follows from a sink.
  std::map<ValueId, Values> sinks_;     // With the roots that follow from each.
  Values weights_;
  std::vector<Strided> readings_;  // How each sink sees its weights, by rows.
  Values row_results_;
  Size rows_ = 0;          // Of all scores.
  Size stacked_rows_ = 0;  // The depth of the sums over queries.
  ir::Attention work_;
};

}  // namespace

std::optional<ir::Step> try_lower_attention(const ir::Graph& graph, const ProductWriter& writer,
                                            std::span<const ValueId> computed,
                                            const ir::Thresholds& thresholds) {
  std::optional<ir::Attention> work = AttentionWriter(graph, writer).write(computed);
  if (!work) return std::nullopt;
  if (work->keys >= thresholds.skipped_keys) work->bounds = find_key_bounds(work->scores);
  return writer.step(std::move(*work));
}

}  // namespace lazuli::passes
