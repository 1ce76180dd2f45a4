// A step writes over an operand that it is the last to read, where that is safe. Values that follow
// each other through one buffer in this way form a tenancy. A tenancy that ends in an output gets a
// buffer of its own, or a donated input's; the others share one arena, by lifetime.
#include "passes/plan/plan_memory.hpp"

#include <algorithm>
#include <map>

namespace lazuli::passes {
namespace {

using ir::Slot;
using ir::Step;
using ir::ValueId;

// A contraction overwrites only the addend that it accumulates into.
bool is_addend(const ir::Contraction& product, std::size_t read) {
  std::size_t operand = 2;
  for (const ir::PostOp& post_op : product.post_ops) {
    if (post_op.accumulates) return operand == read;
    if (post_op.has_operand()) ++operand;
  }
  return false;
}

bool is_read_where_written(const ir::LoopProgram& program, std::size_t read, std::size_t written) {
  const ir::Access& store =
      *std::ranges::find(program.accesses, static_cast<int>(written), &ir::Access::buffer);
  return std::ranges::all_of(program.accesses, [&](const ir::Access& load) {
    return load.buffer != static_cast<int>(read) ||
           (load.lookup_extent == 0 && load.fold_stride == 0 && load.offset == store.offset &&
            load.strides == store.strides);
  });
}

// A loop updates each state where it starts. But all points read a state that is the same for all,
// and the first to end writes it.
bool is_own_state(const ir::ControlParts& loop, std::size_t read, std::size_t written) {
  const auto is_shared = [&](const ir::Access& access) {
    return std::cmp_equal(access.buffer, read) && !access.strides.empty() && access.strides[0] == 0;
  };
  return loop.form.is_state(read) && written == loop.operands + read - 1 &&
         (!loop.program || std::ranges::none_of(loop.program->accesses, is_shared));
}

// Whether each element of buffer `read` is only read where `written` then overwrites it.
bool can_overwrite(const Step& step, std::size_t read, std::size_t written) {
  return ir::match<bool>(
      step.work,
      [&](const ir::LoopProgram& program) { return is_read_where_written(program, read, written); },
      [&](const ir::Contraction& product) {
        return is_addend(product, read) &&
               std::ranges::count(step.buffers, step.buffers[read]) == 1;
      },
      [&](const ir::FusedProduct& fused) {
        const auto is_read = [&](const ir::Access& access) {
          return std::cmp_equal(access.buffer, read);
        };
        std::int64_t views = 0;  // All must be the epilogue's.
        ir::for_each_view(
            fused, [&](int buffer, const ir::Layout&) { views += std::cmp_equal(buffer, read); });
        return views == std::ranges::count_if(fused.epilogue.accesses, is_read) &&
               is_read_where_written(fused.epilogue, read, written);
      },
      [](const ir::Attention&) { return false; }, [](const ir::AxisProblem&) { return false; },
      [](const ir::Segments&) { return false; },
      [](const ir::LibraryCall& call) {
        return (call.op == ir::Op::Fft || call.op == ir::Op::Ifft) && call.offsets[0] == 0;
      },
      [](const ir::Exchange&) { return false; },
      [&](const ir::Control& control) {
        return is_own_state(*control.parts, read, written) &&
               std::ranges::count(step.buffers, step.buffers[read]) == 1;
      });
}

// First fit.
class Arena {
 public:
  explicit Arena(std::size_t limit) : gaps_{{0, limit}} {}

  std::optional<std::size_t> take(std::size_t bytes) {
    const auto gap =
        std::ranges::find_if(gaps_, [&](auto g) { return g.second - g.first >= bytes; });
    if (gap == gaps_.end()) return std::nullopt;
    const auto [begin, end] = *gap;
    gaps_.erase(gap);
    if (begin + bytes < end) gaps_.emplace(begin + bytes, end);
    size_ = std::max(size_, begin + bytes);
    return begin;
  }

  void give_back(std::size_t begin, std::size_t bytes) {
    std::size_t end = begin + bytes;
    if (auto next = gaps_.extract(end)) end = next.mapped();
    const auto after = gaps_.lower_bound(begin);
    if (after != gaps_.begin() && std::prev(after)->second == begin)
      begin = std::prev(after)->first;
    gaps_[begin] = end;
  }

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::map<std::size_t, std::size_t> gaps_;
  std::size_t size_ = 0;
};

class MemoryPlanner {
 public:
  MemoryPlanner(ir::Plan& plan, std::optional<ir::LoopForm> body)
      : plan_(plan),
        body_(body),
        graph_(plan.graph),
        values_(plan.graph.nodes.size()),
        spans_(plan.steps.size()) {}

  void run(std::size_t largest_buffer) {
    find_lifetimes();
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      const Step& current = plan_.steps[step];
      for (std::size_t i = current.first_written; i < current.buffers.size(); ++i) {
        if (values_[current.buffers[i]].tenancy < 0) move_in(step, i);
      }
    }
    place_tenancies(largest_buffer);
    plan_.slots.resize(graph_.nodes.size());
    for (ValueId id = 0; id < graph_.size(); ++id) plan_.slots[id] = slot_of(id);
  }

 private:
  struct Value {
    bool escapes = false;
    bool overwritten = false;
    ir::Band* private_to = nullptr;
    int tenancy = -1;
  };
  // The steps that run at the same time as one.
  struct Span {
    int first = 0;
    int last = 0;
  };
  struct Tenancy {
    std::size_t bytes = 0;
    int first_step = 0;
    int last_step = 0;
    bool escapes = false;
    std::optional<std::size_t> donor = std::nullopt;
    Slot slot = {};
    ir::Band* private_to = nullptr;
  };

  void find_lifetimes() {
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      if (ir::may_fail(plan_.steps[step].work)) last_check_ = step;
      const bool is_second = step > 0 && plan_.steps[step - 1].runs_beside_next;
      spans_[step] = {step - int{is_second}, step + int{plan_.steps[step].runs_beside_next}};
    }
    for (const auto* list : {&graph_.outputs, &graph_.wanted}) {
      for (const ValueId id : *list) {
        if (id != ir::kNoValue) values_[ir::stored_form(graph_, id)].escapes = true;
      }
    }
    for (ir::Band& band : plan_.bands) {
      std::fill(spans_.begin() + band.first, spans_.begin() + band.last + 1,
                Span{band.first, band.last});
      for (const auto& [id, bytes] : band.private_values) values_[id] = {.private_to = &band};
    }
  }

  // A buffer that this step can write its result over. A temporary is sure to be there, so it comes
  // first. But where there are several outputs, as a model's new weights are, each takes an input
  // that it is made from, and their temporaries share the arena.
  [[nodiscard]] std::optional<ValueId> find_vacancy(int number, std::size_t written) const {
    const Step& step = plan_.steps[number];
    const ir::Node& result = graph_[step.buffers[written]];
    std::optional<ValueId> input, temporary;
    for (std::size_t read = 0; read < step.first_written; ++read) {
      const ValueId id = step.buffers[read];
      const ir::Node& node = graph_[id];
      const Value& value = values_[id];
      if (plan_.last_step[id] != number || value.escapes || value.overwritten ||
          node.size() != result.size() || itemsize(node.dtype) != itemsize(result.dtype) ||
          !can_overwrite(step, read, written)) {
        continue;
      }
      // The steps of a band run by turns, so each may still need what any of them reads.
      if (step.tile &&
          (value.private_to == nullptr || values_[step.buffers[written]].private_to == nullptr ||
           value.private_to->tile_bytes(id) != value.private_to->tile_bytes(step.buffers[written])))
        continue;
      if (!step.tile && spans_[number].first < number &&
          std::ranges::count(plan_.steps[number - 1].buffers, id) > 0)
        continue;  // Its twin reads it meanwhile.
      if (node.is_stored() && !temporary) temporary = id;
      if (node.op != ir::Op::Input) continue;
      // A bad index must find every input intact, but a loop's state is the loop's own.
      if (body_ ? !body_->is_state(node.attributes.parameter()) : number <= last_check_) continue;
      if (graph_.outputs.size() > 1 && values_[step.buffers[written]].escapes &&
          std::ranges::binary_search(ir::kernel_values(graph_, {step.buffers[written]}).read, id)) {
        return id;
      }
      if (!input) input = id;
    }
    return temporary ? temporary : input;
  }

  void move_in(int step, std::size_t written) {
    const ValueId id = plan_.steps[step].buffers[written];
    Value& value = values_[id];
    const std::optional<ValueId> vacancy = find_vacancy(step, written);
    if (vacancy) {
      values_[*vacancy].overwritten = true;
      value.tenancy = values_[*vacancy].tenancy;
    }
    if (value.tenancy < 0) {
      value.tenancy = static_cast<int>(tenancies_.size());
      Tenancy& added = tenancies_.emplace_back(graph_[id].bytes(), spans_[step].first);
      added.private_to = value.private_to;
      if (value.private_to != nullptr) added.bytes = value.private_to->tile_bytes(id);
      if (vacancy) added.donor = graph_[*vacancy].attributes.parameter();
    }
    tenancies_[value.tenancy].last_step = spans_[plan_.last_step[id]].last;
    tenancies_[value.tenancy].escapes = value.escapes;
  }

  void place_tenancies(std::size_t largest_buffer) {
    std::vector<Arena> arenas;
    std::multimap<int, const Tenancy*> by_last_step;
    for (Tenancy& tenancy : tenancies_) {
      if (ir::Band* band = tenancy.private_to) {
        tenancy.slot = {Slot::Kind::Private, band->private_bytes};
        band->private_bytes += ir::round_up(tenancy.bytes, ir::kCacheLineBytes);
        continue;
      }
      if (tenancy.escapes) {
        tenancy.slot = plan_.add_result({tenancy.bytes, tenancy.donor});
        continue;
      }
      while (!by_last_step.empty() && by_last_step.begin()->first < tenancy.first_step) {
        const Tenancy* ended = by_last_step.extract(by_last_step.begin()).mapped();
        arenas[ended->slot.arena].give_back(ended->slot.index,
                                            ir::round_up(ended->bytes, ir::kCacheLineBytes));
      }
      const std::size_t bytes = ir::round_up(tenancy.bytes, ir::kCacheLineBytes);
      for (std::size_t i = 0; tenancy.slot.kind == Slot::Kind::None; ++i) {
        if (i == arenas.size()) arenas.emplace_back(std::max(largest_buffer, bytes));
        if (const auto start = arenas[i].take(bytes))
          tenancy.slot = {Slot::Kind::Temporary, *start, i};
      }
      by_last_step.emplace(tenancy.last_step, &tenancy);
    }
    for (const Arena& arena : arenas) plan_.arenas.push_back(arena.size());
  }

  Slot slot_of(ValueId id) {
    const ir::Node& node = graph_[id];
    if (values_[id].tenancy >= 0) return tenancies_[values_[id].tenancy].slot;
    if (node.is_stored()) return plan_.add_result({});  // It is empty.
    if (is_leaf(node.op)) return plan_.add_leaf(id);
    const ValueId stored = ir::stored_form(graph_, id);
    // Only the cache itself may be handed out as its turned buffer, and no reshape of it.
    return stored != id &&
                   (node.op == ir::Op::Transpose || ir::stored_form(graph_, stored) == stored)
               ? plan_.slots[stored]
               : Slot{};
  }

  ir::Plan& plan_;
  std::optional<ir::LoopForm> body_;
  const ir::Graph& graph_;
  std::vector<Value> values_;
  std::vector<Span> spans_;  // For each step.
  std::vector<Tenancy> tenancies_;
  int last_check_ = -1;
};

}  // namespace

void plan_memory(ir::Plan& plan, std::size_t largest_buffer, std::optional<ir::LoopForm> body) {
  MemoryPlanner(plan, body).run(largest_buffer);
}

}  // namespace lazuli::passes
