// The largest state suggests the points: some of its axes, or none. Each choice is tried by asking
// for every element of the next state. It fails if an element needs the state of another point.
//
//   x[1000,3] = f(x)   ->   for each of 1000 points: for each step: x0, x1, x2 = f(x0, x1, x2)
//
// A branch computes both of its sides, and selects, so neither may be much dearer than the other.
#include "passes/scalar/scalarize.hpp"

#include <algorithm>
#include <memory>

#include "ir/control.hpp"
#include "passes/scalar/elements.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::kNoInstr;
using ir::Node;
using ir::Op;
using ir::ValueId;
using Kind = ScalarBuilder::Kind;

constexpr int kOutermost = 1;
constexpr std::int64_t kFewestPoints = 4;
// Of one array, for each point.
constexpr std::int64_t kMostElements = 256;
// A state with more elements stays in memory, if a step only changes some.
constexpr std::int64_t kMostSelected = 8;

// The work that a branch may do in vain: what a pass over memory costs, or else a few launches.
constexpr std::int64_t kWastedOnEachPoint = 48, kWastedInStep = 1000;

// Without that of its loops, which take no step on a side that is not taken.
std::int64_t work_of(const Graph& body) {
  std::int64_t work = 0;
  for (const Node& node : body.nodes) {
    if (class_of(node.op) == ir::OpClass::Elementwise) work += info(node.op).cost * node.size();
    if (!is_control(node.op) || is_loop(node.op)) continue;
    for (const Graph& inner : ir::bodies_of(node)) work += work_of(inner);
  }
  return work;
}

// The elements of an array that belong to each point, in ascending order. Without axes that have as
// many elements as there are points, the array is the same for all.
std::vector<Affine> slots_of(const Shape& shape, const ScalarContext& context) {
  const std::int64_t points = context.domain.size(), size = ir::element_count(shape);
  std::int64_t inner = 0;
  for (std::size_t first = 0; points > 1 && inner == 0 && first < shape.size(); ++first) {
    for (std::size_t last = first + 1; last <= shape.size(); ++last) {
      if (ir::element_count(ir::part(shape, first, last)) == points)
        inner = ir::element_count(ir::part(shape, last, shape.size()));
    }
  }
  const std::int64_t count = inner > 0 ? size / points : size;
  if (count > kMostElements) throw Unfit();
  std::vector<Affine> slots;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t offset = inner > 0 ? i / inner * points * inner + i % inner : i;
    slots.push_back(add_scaled(context.builder.at(offset), context.domain.origin(), inner));
  }
  return slots;
}

// One body of a control op.
class Body final : public Elements {
 public:
  // `outer` has the op's operands. Without it they are the program's buffers.
  Body(ScalarContext& context, const Node& control, std::size_t number, Body* outer, InstrId guard)
      : Elements(context, ir::bodies_of(control)[number], outer != nullptr ? outer->loop_ : 0,
                 guard),
        control_(control),
        form_(control.attributes.loop()),
        outer_(outer) {}

  void write_program() {
    if (!is_loop(control_.op)) return write_once();
    states_.resize(form_.states);
    for (std::size_t j = 0; builder_.program.points.empty() && j < form_.states; ++j) {
      states_[j].links = links_of(j);
      if (!states_[j].links.empty()) builder_.program.in_memory.push_back(j);
    }
    write_loop(builder_.add({Kind::Steps, DType::Int64}));

    for (std::size_t index = form_.states; index < ir::result_count(control_); ++index) {
      const ValueId row = graph_.outputs[index];
      const InstrId offset = builder_.times(counter_, graph_[row].size());
      for (const Affine& slot : slots_of(graph_[row].shape, context_))
        builder_.store(result_buffer(index), element(row, slot), slot, offset, loop_);
    }
    write_in_memory();
    const std::vector<std::vector<InstrId>> last = finals(0);
    for (std::size_t j = 0; j < form_.states; ++j) {
      for (std::size_t i = 0; i < last[j].size(); ++i)
        builder_.store(result_buffer(j), last[j][i], states_[j].slots[i], kNoInstr, 0);
    }
  }

 private:
  struct State {
    std::vector<Affine> slots;
    std::vector<InstrId> values;
    std::vector<const Node*> links;  // If it stays in memory: what a step does to it, in order.
  };
  // The bodies of a control op inside this one.
  struct Inner {
    std::vector<std::unique_ptr<Body>> bodies;
    std::vector<std::vector<InstrId>> finals;
  };

  [[nodiscard]] int result_buffer(std::size_t index) const {
    return static_cast<int>(control_.inputs.size() + index);
  }

  void write_once() {
    for (std::size_t index = 0; index < graph_.outputs.size(); ++index) {
      const ValueId output = graph_.outputs[index];
      for (const Affine& slot : slots_of(graph_[output].shape, context_))
        builder_.store(result_buffer(index), element(output, slot), slot, kNoInstr, 0);
    }
  }

  // Nothing unless the state is large, and its next value is itself after some updates.
  [[nodiscard]] std::vector<const Node*> links_of(std::size_t state) const {
    std::vector<const Node*> links;
    const Node* node = &graph_[ir::strip_reshapes(graph_, graph_.outputs[state])];
    for (; node->op == Op::Update || class_of(node->op) == ir::OpClass::Scatter;
         node = &graph_[ir::strip_reshapes(graph_, node->inputs[0])])
      links.insert(links.begin(), node);
    const bool scatters = std::ranges::any_of(links, ir::takes_indices, &Node::op);
    if (node->op != Op::Input || ir::parameter_of(*node) != 1 + state ||
        node->size() <= (scatters ? kMostSelected : kMostElements))
      links.clear();
    return links;
  }

  std::optional<InstrId> operand(std::size_t k, DType dtype, const Affine& index, InstrId offset) {
    if (outer_ == nullptr) return builder_.load(static_cast<int>(k), dtype, index, offset);
    return offset == kNoInstr ? outer_->element(control_.inputs[k], index)
                              : outer_->element_at(control_.inputs[k], index, offset);
  }

  InstrId first_operand(DType dtype) { return operand(0, dtype, builder_.at(0), kNoInstr).value(); }

  InstrId add_state(InstrId first, bool varies) {
    return builder_.append({Kind::State, builder_[first].dtype, {}, {first}, -1, 0, loop_, varies});
  }

  void set_next(InstrId state, InstrId next) {
    if (builder_[next].varies && !builder_[state].varies) throw Unfit();
    builder_.program.instrs[state].args.push_back(next);
  }

  void write_loop(InstrId count) {
    std::optional<std::size_t> mask = builder_.program.points.empty()
                                          ? std::nullopt
                                          : ir::find_mask(control_.op, control_.attributes);
    if (mask && graph_[graph_.outputs[*mask]].size() != context_.domain.size()) mask.reset();
    if (mask) count = builder_.select(first_operand(DType::Bool), count, builder_.integer(0));
    loop_ = static_cast<int>(builder_.program.loops.size());
    builder_.program.loops.push_back({count, form_.is_reversed});
    counter_ = builder_.add({.kind = Kind::Counter, .dtype = DType::Int64, .loop = loop_});

    states_.resize(form_.states);
    for (std::size_t j = 0; j < form_.states; ++j) {
      const Node& like = graph_[graph_.outputs[j]];
      if (states_[j].links.empty()) states_[j].slots = slots_of(like.shape, context_);
      for (const Affine& slot : states_[j].slots) {
        const InstrId first = operand(1 + j, like.dtype, slot, kNoInstr).value();
        states_[j].values.push_back(add_state(first, !is_uniform(slot)));
      }
    }
    for (std::size_t j = 0; j < form_.states; ++j) {
      for (std::size_t i = 0; i < states_[j].slots.size(); ++i)
        set_next(states_[j].values[i], element(graph_.outputs[j], states_[j].slots[i]));
    }
    if (control_.op != Op::While) return;
    const InstrId goes_on =
        mask ? states_[*mask].values[0] : add_state(first_operand(DType::Bool), false);
    if (!mask) set_next(goes_on, element(graph_.outputs.back(), builder_.at(0)));
    builder_.program.loops[loop_].goes_on = goes_on;
  }

  // All that a step reads of those states is loaded before any is changed.
  void write_in_memory() {
    std::vector<std::vector<Write>> writes;
    for (const State& state : states_) {
      for (const Node* link : state.links) writes.push_back(writes_of(*link));
    }
    auto next = writes.begin();
    for (std::size_t j = 0; j < form_.states; ++j) {
      const int access =
          states_[j].links.empty() ? -1 : builder_.access(result_buffer(j), builder_.at(0));
      for (const Node* link : states_[j].links) {
        const bool combines = link->op != Op::Update && link->op != Op::Scatter;
        for (const auto [position, value] : *next++) {
          const InstrId old =
              combines
                  ? builder_.append({Kind::Load, link->dtype, {}, {position}, access, 0, loop_})
                  : kNoInstr;
          builder_.store(result_buffer(j), written(*link, old, value), builder_.at(0), position,
                         loop_);
        }
      }
    }
  }

  // The first only makes sure that the loop runs.
  std::vector<std::vector<InstrId>> finals(int outer_loop) {
    const auto after_loop = [&](InstrId state) {
      const ir::ScalarInstr& inside = builder_[state];
      return builder_.append(
          {Kind::Final, inside.dtype, {}, {state}, -1, 0, outer_loop, inside.varies});
    };
    after_loop(counter_);
    std::vector<std::vector<InstrId>> all(form_.states);
    for (std::size_t j = 0; j < form_.states; ++j)
      std::ranges::transform(states_[j].values, std::back_inserter(all[j]), after_loop);
    return all;
  }

  [[nodiscard]] std::size_t slot_number(std::size_t state, const Affine& index) const {
    const std::vector<Affine>& slots = states_[state].slots;
    const auto found = std::ranges::lower_bound(slots, index.offset, {}, &Affine::offset);
    if (found == slots.end() || *found != index) throw Unfit();
    return found - slots.begin();
  }

  std::optional<InstrId> parameter(const Node& node, const Affine& index, InstrId offset) override {
    const std::size_t k = ir::parameter_of(node);
    if (k == 0 && is_loop(control_.op)) return counter_;
    if (form_.is_state(k)) {
      if (!states_[k - 1].links.empty())
        return builder_.load(result_buffer(k - 1), node.dtype, index, offset, kOutermost);
      if (offset != kNoInstr) return std::nullopt;
      return states_[k - 1].values[slot_number(k - 1, index)];
    }
    if (!form_.is_slice(k)) return operand(k, node.dtype, index, offset);
    const InstrId row = builder_.times(counter_, node.size());
    const std::optional<InstrId> value = operand(k, node.dtype, index, builder_.plus(row, offset));
    if (!value) throw Unfit();
    return value;
  }

  InstrId and_guard(InstrId condition) {
    return guard_ == kNoInstr ? condition
                              : builder_.apply(Op::And, DType::Bool, {guard_, condition});
  }

  Inner open_loop(const Node& loop) {
    if (ir::result_count(loop) > loop.attributes.loop().states) throw Unfit();
    const std::int64_t most =
        ir::steps_taken(INT64_MAX, ir::length_of(loop), loop.attributes.loop());
    InstrId count = builder_.size(most);
    if (loop.op == Op::Scan)
      count = builder_.apply(Op::Minimum, DType::Int64,
                             {element(loop.inputs[0], builder_.at(0)), count});
    if (guard_ != kNoInstr) count = builder_.select(guard_, count, builder_.integer(0));
    Inner inner;
    Body& body =
        *inner.bodies.emplace_back(std::make_unique<Body>(context_, loop, 0, this, kNoInstr));
    body.write_loop(count);
    inner.finals = body.finals(loop_);
    return inner;
  }

  Inner open_branches(const Node& control) {
    Inner inner;
    const auto open = [&](InstrId guard) {
      inner.bodies.push_back(
          std::make_unique<Body>(context_, control, inner.bodies.size(), this, guard));
    };
    if (control.op == Op::Checkpoint) {
      open(guard_);
      return inner;
    }
    const std::vector<Graph>& sides = ir::bodies_of(control);
    const std::int64_t points = context_.domain.size();
    if (std::abs(work_of(sides[0]) - work_of(sides[1])) >
        std::max(kWastedOnEachPoint * points, kWastedInStep))
      throw Unfit();
    const InstrId predicate = element(control.inputs[0], builder_.at(0));
    open(and_guard(predicate));
    open(and_guard(builder_.apply(Op::Not, DType::Bool, {predicate})));
    return inner;
  }

  InstrId result(const Node& node, const Affine& index) override {
    const Node& control = graph_[node.inputs[0]];
    if (!inner_.contains(&control))
      inner_.emplace(&control, is_loop(control.op) ? open_loop(control) : open_branches(control));
    const Inner& inner = inner_.at(&control);
    const std::size_t number = node.attributes.index();
    if (is_loop(control.op))
      return inner.finals[number][inner.bodies[0]->slot_number(number, index)];
    ScalarBuilder::Args sides;
    for (const std::unique_ptr<Body>& body : inner.bodies)
      sides.push_back(body->element(body->graph_.outputs[number], index));
    return builder_.select(
        sides.size() == 1 ? kNoInstr : element(control.inputs[0], builder_.at(0)), sides.front(),
        sides.back());
  }

  const Node& control_;
  ir::LoopForm form_;
  Body* outer_;
  InstrId counter_ = kNoInstr;
  std::vector<State> states_;
  std::map<const Node*, Inner> inner_;
};

// The most points first, and last a single one.
std::vector<Shape> choices_of_points(const Node& loop) {
  const Graph& body = ir::bodies_of(loop)[0];
  Shape shape;
  for (const ValueId output : body.outputs) {
    if (body[output].size() <= ir::element_count(shape)) continue;
    shape = {};
    for (const std::int64_t extent : body[output].shape) {
      if (extent != 1) shape.push_back(extent);
    }
  }
  std::vector<Shape> choices;
  for (std::size_t first = 0; first < shape.size(); ++first) {
    for (std::size_t last = shape.size(); last > first; --last) {
      const Shape axes = ir::part(shape, first, last);
      const std::int64_t points = ir::element_count(axes);
      if (points < kFewestPoints || ir::element_count(shape) / points > kMostElements) continue;
      // One axis has the longest rows, and several can express a broadcast along some of them.
      choices.push_back({points});
      if (axes.size() > 1) choices.push_back(axes);
    }
  }
  std::ranges::stable_sort(choices, std::greater(), ir::element_count<Shape>);
  choices.emplace_back();
  return choices;
}

// What a library call on each of many tiny matrices costs, in launches.
constexpr std::int64_t kOpsInCall = 64;

std::int64_t count_ops(const Node& control) {
  std::int64_t count = 0;
  for (const Graph& body : ir::bodies_of(control)) {
    for (const Node& node : body.nodes) {
      if (is_control(node.op)) count += count_ops(node);
      if (is_library(node.op)) count += kOpsInCall;
      if (!is_leaf(node.op) && class_of(node.op) != ir::OpClass::View) ++count;
    }
  }
  return count;
}

// In multiplications.
std::int64_t largest_product(const Graph& body) {
  std::int64_t most = 0;
  for (const Node& node : body.nodes) {
    if (node.op == Op::Matmul)
      most = std::max<std::int64_t>(most, node.size() * body[node.inputs[0]].shape.back());
  }
  return most;
}

}  // namespace

std::optional<ir::ScalarProgram> scalarize(const Node& loop, const ir::Thresholds& thresholds) {
  constexpr std::int64_t kLoopOverhead = 3;  // As ops.
  const std::int64_t budget =
      std::min(thresholds.register_instrs,
               thresholds.register_instrs_per_op * (count_ops(loop) + kLoopOverhead));
  const std::int64_t multiplications = largest_product(ir::bodies_of(loop)[0]);
  for (const Shape& points : choices_of_points(loop)) {
    if (multiplications / ir::element_count(points) > budget) continue;
    try {
      ScalarContext context{{points, budget}, Domain::fixed(points)};
      Body(context, loop, 0, nullptr, kNoInstr).write_program();
      return std::move(context.builder.program);
    } catch (const Unfit&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace lazuli::passes
