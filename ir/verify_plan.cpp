#include "ir/verify_plan.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

namespace lazuli::ir {
namespace {

using Fault = std::optional<std::string>;

// Checks that the work of one step stays inside its buffers.
class BoundsChecker {
 public:
  BoundsChecker(const Graph& graph, const Step& step) : graph_(graph), step_(step) {}

  bool operator()(const LoopProgram& program) const {
    const Shape extents = program.extents();
    return std::ranges::all_of(program.accesses, [&](const Access& access) {
      if (access.strides.size() != extents.size()) return false;
      if (access.buffer == kNoBuffer) return true;
      Layout layout{access.offset, extents, access.strides};
      if (access.lookup_extent > 0) {
        layout.shape.push_back(access.lookup_extent);
        layout.strides.push_back(access.lookup_stride);
      }
      layout.shape.push_back(access.fold_extent);
      layout.strides.push_back(access.fold_stride);
      return fits(access.buffer, layout);
    });
  }

  bool operator()(const Contraction& problem) const {
    bool all_fit = fits(0, problem.a) && fits(1, problem.b);
    std::size_t buffer = 2;
    for (const Layout& operand : problem.operands) all_fit = all_fit && fits(buffer++, operand);
    return all_fit && fits(buffer, Layout::row_major(problem.shape));
  }

  bool operator()(const FusedProduct& work) const { return views_fit(work); }
  bool operator()(const Attention& work) const { return views_fit(work); }

  bool operator()(const AxisProblem& problem) const {
    const Shape read{problem.outer, problem.length, problem.inner};
    const std::size_t count = problem.offsets.size();
    return (count == 1 || fits(0, {problem.offsets[0], read, problem.index_strides})) &&
           fits(count - 1, {problem.offsets.back(), read, row_major_strides(read)}) &&
           fits(count, Layout::row_major({problem.outer, problem.result_length, problem.inner}));
  }

  bool operator()(const Segments& work) const {
    LoopProgram loads = work.terms;
    std::erase_if(loads.accesses, is_tile);
    return (*this)(loads) && element_count(loads.extents()) == work.length * work.inner &&
           fits(work.offsets, {work.first_offset, {work.count + 1}, {1}}) &&
           fits(step_.first_written, Layout::row_major({work.count, work.inner}));
  }

  bool operator()(const LibraryCall& call) const {
    const std::vector<std::size_t> sizes = bytes_of_one(call);
    bool all_fit = sizes.size() == step_.buffers.size();
    for (std::size_t i = 0; all_fit && i < sizes.size(); ++i) {
      const Size start = i < call.offsets.size() ? call.offsets[i] : Size(0);
      all_fit = start >= 0 && start + call.outer * sizes[i] <= graph_[step_.buffers[i]].bytes();
    }
    return all_fit;
  }

  bool operator()(const Exchange& exchange) const {
    return fits(0, {exchange.offset, {exchange.count}, {1}}) &&
           fits(1, Layout::row_major({std::max<std::int64_t>(exchange.ranks, 1), exchange.count}));
  }

  // The graph's verifier has compared the buffers with the bodies.
  bool operator()(const Control& control) const {
    const ControlParts& parts = *control.parts;
    if (!parts.program) return true;
    return std::ranges::all_of(parts.program->accesses, [&](const Access& access) {
      return access.buffer == kNoBuffer ||
             fits(access.buffer, {access.offset, parts.program->points, access.strides});
    });
  }

 private:
  [[nodiscard]] bool views_fit(const auto& work) const {
    bool all_fit = true;
    for_each_view(work,
                  [&](int buffer, const Layout& view) { all_fit = all_fit && fits(buffer, view); });
    return all_fit;
  }

  [[nodiscard]] bool fits(std::size_t buffer, const Layout& layout) const {
    if (buffer >= step_.buffers.size()) return false;
    std::int64_t lowest = layout.offset, highest = layout.offset;
    for (std::size_t i = 0; i < layout.shape.size(); ++i) {
      if (layout.shape[i] == 0) return true;
      (layout.strides[i] < 0 ? lowest : highest) += (layout.shape[i] - 1) * layout.strides[i];
    }
    return lowest >= 0 && highest < graph_[step_.buffers[buffer]].size();
  }

  const Graph& graph_;
  const Step& step_;
};

// Follows which value each piece of memory holds, as the steps run. It assumes the worst case, in
// which the caller donates every input that the plan could take.
class Memory {
 public:
  explicit Memory(const Plan& plan) : plan_(plan), is_there_(plan.graph.nodes.size()) {}

  [[nodiscard]] bool holds(ValueId value) const {
    const ValueId id = strip_reshapes(plan_.graph, value);
    const Slot& slot = plan_.slots[id];
    if (slot.kind == Slot::Kind::Input) return !overwritten_inputs_.contains(slot.index);
    return slot.kind != Slot::Kind::None &&
           (is_leaf(plan_.graph[id].op) || plan_.graph[id].size() == 0 || is_there_[id]);
  }

  // False if the value has no room of its size. `band` is that of the step, if it has one.
  bool write(ValueId id, const Band* band) {
    const Slot& slot = plan_.slots[id];
    std::size_t bytes = plan_.graph[id].bytes();
    if (bytes == 0) return true;
    Place place{slot.kind, slot.arena, slot.index};
    std::size_t room = 0;
    if (slot.kind == Slot::Kind::Result) {
      const Result& result = plan_.results[slot.index];
      if (result.donor) overwritten_inputs_.insert(*result.donor);
      place = {slot.kind, slot.index, 0};
      room = result.bytes;
    } else if (slot.kind == Slot::Kind::Temporary) {
      room = plan_.arenas[slot.arena];
    } else if (slot.kind == Slot::Kind::Private && band != nullptr) {
      place.block = band->first;
      bytes = band->tile_bytes(id);
      room = band->private_bytes;
    }
    evict(place, bytes);
    tenants_[place] = {id, bytes};
    is_there_[id] = true;
    return place.start + bytes <= room;
  }

 private:
  struct Place {
    Slot::Kind kind;
    std::size_t block;  // Which result, arena or band.
    std::size_t start;

    auto operator<=>(const Place&) const = default;
  };
  struct Tenant {
    ValueId id = kNoValue;
    std::size_t bytes = 0;
  };

  void evict(const Place& place, std::size_t bytes) {
    auto after = tenants_.lower_bound({place.kind, place.block, place.start + bytes});
    while (after != tenants_.begin()) {
      const auto& [other, tenant] = *std::prev(after);
      if (Place{other.kind, other.block, other.start + tenant.bytes} <= place) return;
      is_there_[tenant.id] = false;
      tenants_.erase(std::prev(after));
    }
  }

  const Plan& plan_;
  std::vector<bool> is_there_;
  std::set<std::size_t> overwritten_inputs_;
  std::map<Place, Tenant> tenants_;
};

std::span<const ValueId> reads_of(const Step& step) {
  return std::span(step.buffers).first(step.first_written);
}

// A step may write over what it reads only element for element.
bool is_in_place(const Plan& plan, ValueId read, ValueId written) {
  const Slot &from = plan.slots[read], &to = plan.slots[written];
  const bool is_donated = from.kind == Slot::Kind::Input && to.kind == Slot::Kind::Result &&
                          plan.results[to.index].donor == from.index;
  return (is_donated || from == to) && plan.graph[read].bytes() == plan.graph[written].bytes();
}

Fault check_step(const Plan& plan, const Step& step, const Band* band, Memory& memory) {
  if (step.choice.method.backend.empty()) return "it has no backend";
  if ((step.tile != nullptr) != (band != nullptr)) return "only a step of a band has a tile";
  if (!std::visit(BoundsChecker(plan.graph, step), *step.work.get())) return "it leaves a buffer";
  for (const ValueId id : reads_of(step)) {
    if (!memory.holds(id)) return cat("it reads %", id, ", which is not in memory then");
  }
  const auto writes = std::span(step.buffers).subspan(step.first_written);
  for (const ValueId id : writes) {
    if (!memory.write(id, band)) return cat("it writes %", id, ", which has no room");
  }
  for (const ValueId id : step.buffers) {
    const auto replaces = [&](ValueId written) { return is_in_place(plan, id, written); };
    const bool is_written = std::ranges::count(writes, id) > 0;
    if (!memory.holds(id) && (is_written || std::ranges::none_of(writes, replaces)))
      return cat("it overwrites %", id, ", which it still needs");
  }
  return std::nullopt;
}

// The steps of a band take turns, so each still needs its operands when the last one has written.
Fault check_band_end(const Plan& plan, const Band& band, const Memory& memory) {
  for (int i = band.first; i <= band.last; ++i) {
    for (const ValueId id : reads_of(plan.steps[i])) {
      if (plan.slots[id].kind != Slot::Kind::Private && !memory.holds(id))
        return cat("its band overwrites %", id, ", which the next tile still needs");
    }
  }
  return std::nullopt;
}

// The first of two steps that run side by side is not over when the second has written.
Fault check_pair_end(const Plan& plan, const Step& first, const Memory& memory) {
  const auto writes = std::span(first.buffers).subspan(first.first_written);
  for (const ValueId id : first.buffers) {
    const auto replaces = [&](ValueId written) {
      return written != id && is_in_place(plan, id, written);
    };
    if (!memory.holds(id) && std::ranges::none_of(writes, replaces))
      return cat("it overwrites %", id, ", which the step beside it needs");
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> check_plan(const Plan& plan) {
  Memory memory(plan);
  auto next_band = plan.bands.begin();
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Band* band =
        next_band != plan.bands.end() && next_band->first <= i ? &*next_band : nullptr;
    Fault fault = check_step(plan, plan.steps[i], band, memory);
    if (!fault && band != nullptr && band->last == i)
      fault = check_band_end(plan, *next_band++, memory);
    if (!fault && i > 0 && plan.steps[i - 1].runs_beside_next)
      fault = check_pair_end(plan, plan.steps[i - 1], memory);
    if (fault) return cat("step ", i, ": ", *fault);
  }
  for (const ValueId id : plan.graph.outputs) {
    const Slot::Kind kind = plan.slots[id].kind;
    if (!memory.holds(stored_form(plan.graph, id)) || kind == Slot::Kind::Temporary ||
        kind == Slot::Kind::Private)
      return cat("the output %", id, " does not outlive the run");
  }
  return std::nullopt;
}

}  // namespace lazuli::ir
