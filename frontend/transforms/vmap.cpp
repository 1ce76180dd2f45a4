// Records each step of a tape once more, with the batch as a new first axis. A value that is the
// same for the whole batch stays as it is, so work on it is done once.
#include <algorithm>
#include <map>

#include "frontend/api/bridge.hpp"
#include "frontend/lazy/collectives.hpp"
#include "frontend/lazy/deferral.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/transforms/tape.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli {

using namespace frontend;
using ir::counting;
using ir::Dims;
using ir::joined;
using ir::Op;
using ir::OpClass;
using ir::part;

namespace {

NDArray move_axis(const NDArray& x, std::int64_t from, std::int64_t to) {
  if (from == to) return x;
  Dims order = joined({counting(0, from), counting(from + 1, x.ndim())});
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

// The attributes of the same op, on operands that have one more axis in front.
Dims shifted_attributes(const Node& step) {
  Dims list = step.attributes;
  const ir::Attributes kind = info(step.op).attributes;
  if (kind == ir::Attributes::Window) {
    const std::size_t rank = step.shape.size();
    return joined({{0}, part(list, 0, rank), {1}, part(list, rank, 2 * rank)});
  }
  if (kind != ir::Attributes::Axes && kind != ir::Attributes::Sliding) return list;
  for (std::int64_t& axis : std::span(list.data(), list.size() / lists_of(kind).size())) ++axis;
  return step.op == Op::Transpose ? joined({{0}, list}) : list;
}

class Batcher {
 public:
  explicit Batcher(std::int64_t size) : size_(size) {}

  void set_batch(const NodePtr& traced, const NDArray& batch) {
    batches_.set(traced, Internals::node(batch));
  }

  void visit(const NodePtr& step) {
    const Operation operation("vmap", step->where);
    const auto is_batch = [&](const NodePtr& x) { return batches_.has(x); };
    if (std::ranges::any_of(step->inputs, is_batch) ||
        (step->marker && std::ranges::any_of(step->marker->values, is_batch))) {
      set_batch(step, batched(*step));
    } else {
      shared_.set(step, shared_.replay(*step));
    }
  }

  // With the batch's axis, which repeats a shared value.
  [[nodiscard]] NDArray whole(const NodePtr& traced) const {
    return broadcast_to(as_it_is(traced), with_batch(traced->shape));
  }

 private:
  [[nodiscard]] Shape with_batch(const Shape& shape) const { return joined({{size_}, shape}); }

  [[nodiscard]] NDArray as_it_is(const NodePtr& traced) const {
    return Internals::wrap(batches_.has(traced) ? batches_(traced) : shared_(traced));
  }

  // So that it broadcasts against a batch of values that have this rank.
  [[nodiscard]] NDArray aligned(const NodePtr& traced, std::size_t rank) const {
    return reshape(as_it_is(traced), joined({{batches_.has(traced) ? size_ : 1},
                                             ir::with_rank(traced->shape, rank)}));
  }

  [[nodiscard]] NDArray same_op(const Node& step, const Arrays& operands) const {
    const std::vector<NodePtr> nodes = nodes_of(operands);
    return Internals::wrap(issued(record(step.op, step.dtype, with_batch(step.shape),
                                         {nodes.begin(), nodes.end()}, shifted_attributes(step))));
  }

  NDArray batched(const Node& step) {
    if (step.marker) return marked(step);
    if (step.op == Op::AllGather)
      return swapaxes(detail::gather_from_ranks(whole(step.inputs[0])), 0, 1);
    if (size_ == 0 && !is_collective(step.op))
      return broadcast_to(literal(0, step.dtype, step.device), with_batch(step.shape));
    if (step.op == Op::Gather) return gather(step);
    if (step.op == Op::Matmul) return product(step);
    if (is_contraction(step.op)) return convolution(step);

    const bool broadcasts = class_of(step.op) == OpClass::Elementwise || step.op == Op::Broadcast;
    Arrays operands;
    for (const NodePtr& x : step.inputs) {
      if (broadcasts) {
        operands.push_back(batches_.has(x) ? aligned(x, step.shape.size()) : as_it_is(x));
      } else {
        operands.push_back(whole(x));
      }
    }
    return same_op(step, operands);
  }

  [[nodiscard]] NDArray gather(const Node& step) const {
    const NodePtr &source = step.inputs[0], &indices = step.inputs[1];
    const std::int64_t axis = step.attributes[0];
    if (!batches_.has(indices)) return take(as_it_is(source), as_it_is(indices), axis + 1);
    if (!batches_.has(source))
      return move_axis(take(as_it_is(source), as_it_is(indices), axis), axis, 0);
    Shape fiber(source->shape.size(), 1);
    fiber[axis] = ir::element_count(indices->shape);
    return reshape(
        take_along_axis(as_it_is(source), reshape(as_it_is(indices), with_batch(fiber)), axis + 1),
        with_batch(step.shape));
  }

  // Against one shared matrix, a batch of vectors is a matrix, and so one product.
  [[nodiscard]] NDArray product(const Node& step) const {
    const NodePtr &a = step.inputs[0], &b = step.inputs[1];
    const std::size_t rank = step.shape.size();
    const auto is_one_matrix = [&](const NodePtr& x) {
      return !batches_.has(x) && ir::element_count(part(x->shape, 0, rank - 2)) == 1;
    };
    const auto matrix = [&](const NodePtr& x) {
      return reshape(as_it_is(x), part(x->shape, rank - 2, rank));
    };
    const auto rows = [&](const NodePtr& x, std::size_t axes) {
      return reshape(as_it_is(x),
                     {size_ * ir::element_count(part(x->shape, 0, axes)), a->shape.back()});
    };
    if (is_one_matrix(b))
      return reshape(matmul(rows(a, rank - 1), matrix(b)), with_batch(step.shape));
    if (is_one_matrix(a) && b->shape.back() == 1)
      return reshape(matmul(rows(b, rank - 2), transpose(matrix(a))), with_batch(step.shape));
    return same_op(step, {aligned(a, rank), aligned(b, rank)});
  }

  // Under shared weights the batch is more images, and otherwise it is more groups.
  [[nodiscard]] NDArray convolution(const Node& step) const {
    const auto convolve = [&](const NDArray& a, const NDArray& b, const Shape& shape) {
      return Internals::wrap(record(step.op, step.dtype, shape,
                                    {Internals::node(a), Internals::node(b)}, step.attributes));
    };
    const auto longer = [&](Shape shape, std::size_t axis) {
      shape[axis] *= size_;
      return shape;
    };
    const auto along_first = [&](const NodePtr& x) {
      return reshape(whole(x), longer(x->shape, 0));
    };
    const std::int64_t last = std::ssize(step.inputs[0]->shape) - 1;
    const auto along_last = [&](const NodePtr& x) {
      return reshape(move_axis(whole(x), 0, last), longer(x->shape, last));
    };
    const NodePtr &a = step.inputs[0], &b = step.inputs[1];
    const Shape result = with_batch(step.shape);
    if (step.op == Op::ConvWeights)
      return reshape(convolve(along_last(a), along_last(b), longer(step.shape, 0)), result);
    if (!batches_.has(b))
      return reshape(convolve(along_first(a), as_it_is(b), longer(step.shape, 0)), result);
    const NDArray grouped = convolve(along_last(a), along_first(b), longer(step.shape, last));
    return move_axis(
        reshape(grouped, joined({part(step.shape, 0, last), {size_, step.shape.back()}})), last, 0);
  }

  // The rule of a batch is the batch of the rule.
  NDArray marked(const Node& step) {
    const Marker& marker = *step.marker;
    NodeList values;
    for (const NodePtr& x : marker.values) values.push_back(Internals::node(whole(x)));
    std::shared_ptr<const CustomRule>& rule = rules_[marker.rule.get()];
    if (marker.rule && !rule) {
      const auto on_batches = [inner = marker.rule, where = step.where](
                                  const Arrays& in, const Arrays& out, const Arrays& cotangents) {
        Arrays all = in;
        all.insert(all.end(), out.begin(), out.end());
        all.insert(all.end(), cotangents.begin(), cotangents.end());
        const auto on_slices = [&](const Arrays& x) {
          const auto results = x.begin() + std::ssize(in), rest = results + std::ssize(out);
          return inner->pull_back({x.begin(), results}, {results, rest}, {rest, x.end()});
        };
        return detail::map_batch(on_slices, all, {all.size()}, {{0}, true, 0, where});
      };
      rule = std::make_shared<CustomRule>(on_batches, marker.rule->argument_count);
    }
    return Internals::wrap(
        record_marker(Internals::node(whole(step.inputs[0])), {rule, values, marker.result}));
  }

  std::int64_t size_;
  Substitution batches_;
  Substitution shared_;
  std::map<const CustomRule*, std::shared_ptr<const CustomRule>> rules_;
};

// The arrays that are mapped, by their position among all, and with the batch's axis first.
std::map<std::size_t, NDArray> find_batches(const Arrays& arguments,
                                            const std::vector<std::size_t>& counts,
                                            const detail::Mapping& mapping) {
  const Operation operation("vmap", mapping.where);
  if (!mapping.is_shared && mapping.in_axes.size() != counts.size()) {
    fail("there are ", mapping.in_axes.size(), " axes for ", counts.size(),
         " arguments; give each an axis, or std::nullopt");
  }
  std::map<std::size_t, NDArray> batches;
  for (std::size_t argument = 0, first = 0; argument < counts.size(); first += counts[argument++]) {
    const std::optional<int> axis = mapping.in_axes[mapping.is_shared ? 0 : argument];
    for (std::size_t i = first; axis && i < first + counts[argument]; ++i) {
      const NDArray batch = move_axis(arguments[i], normalize_axis(*axis, arguments[i]), 0);
      const std::int64_t size = batches.emplace(i, batch).first->second.shape(0);
      if (const std::int64_t expected = batches.begin()->second.shape(0); size != expected) {
        fail("the shape ", arguments[i].shape(), " in argument ", argument, " has ", size,
             " slices along axis ", *axis, ", and an earlier array has ", expected,
             "; to share an argument, give std::nullopt for its axis");
      }
    }
  }
  if (batches.empty()) fail("no array has an axis to map, so the size of the batch is unknown");
  return batches;
}

}  // namespace

Arrays detail::map_batch(const ArrayFunction& function, const Arrays& arguments,
                         const std::vector<std::size_t>& counts, const Mapping& mapping) {
  const std::map<std::size_t, NDArray> batches = find_batches(arguments, counts, mapping);
  Arrays mapped;
  for (const auto& [position, batch] : batches) mapped.push_back(batch);
  const Forms forms(mapped);
  Forms slices = forms;
  for (NDArray& x : slices.plain) x = broadcast_to(literal(0, x), part(x.shape(), 1, x.ndim()));
  const auto on_slices = [&](const Arrays& variables) {
    Arrays all;
    auto variable = variables.begin();
    for (const NDArray& x : arguments)
      all.push_back(batches.contains(all.size()) ? *variable++ : x);
    return function(all);
  };
  const Tape tape(on_slices, slices);

  const Deferral deferral;
  Batcher batcher(batches.begin()->second.shape(0));
  for (auto variable = tape.variables.begin(); const NDArray& batch : forms.plain)
    batcher.set_batch(*variable++, batch);
  for (const NodePtr& step : tape.steps) batcher.visit(step);
  const Operation operation("vmap", mapping.where);
  Arrays results;
  for (const NodePtr& result : tape.results) {
    const NDArray stacked = batcher.whole(result);
    results.push_back(move_axis(stacked, 0, normalize_axis(mapping.out_axis, stacked)));
  }
  batcher = Batcher(0);  // So that the plan need not keep its values.
  deferral.catch_up({results});
  return joined_forms(std::move(results), tape.weak_results);
}

}  // namespace lazuli
