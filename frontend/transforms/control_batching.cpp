// A batch of loops is one loop over batches of states, and likewise for branches. If the elements
// of the batch disagree on whether to go on, all take every step and both branches, and a mask says
// which of them keep the result.
#include "frontend/lazy/capture.hpp"
#include "frontend/transforms/batching.hpp"
#include "frontend/transforms/control_rules.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;

// A cotangent of 0 would still become NaN in the work of an inactive element, so none may leave it.
Arrays without_inactive_derivatives(const Arrays& parameters, const NDArray& is_active) {
  if (!Tracing::is_differentiating()) return parameters;
  Arrays all;
  for (const NDArray& x : parameters) {
    const bool may_vary = ir::is_inexact(x.dtype()) && Internals::node(x)->is_symbolic();
    all.push_back(may_vary ? where(is_active, x, stop_gradient(x)) : x);
  }
  return all;
}

class ControlBatcher {
 public:
  ControlBatcher(const ControlCall& call, Flags batched, std::int64_t size)
      : call_(call), form_(call.form), given_(batched), batched_(std::move(batched)), size_(size) {}

  std::vector<BatchedResult> run() {
    outputs_ = call_.reached_from(batched_, ControlCall::Flow::Values);
    const bool disagrees =
        call_.op != Op::Checkpoint && (batched_[0] || (call_.op == Op::While && outputs_.back()));
    if (disagrees) {
      std::fill_n(batched_.begin() + 1, form_.states, true);
      outputs_.assign(outputs_.size(), true);
    }
    const Arrays values = !is_loop(call_.op)     ? (disagrees ? both_branches() : one_branch())
                          : !disagrees           ? in_step(loop())
                          : call_.op == Op::Scan ? masked_scan()
                                                 : masked_while();
    std::vector<BatchedResult> results;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bool is_stack = is_loop(call_.op) && i >= form_.states && outputs_[i];
      results.push_back({is_stack ? move_axis(values[i], 1, 0) : values[i], outputs_[i]});
    }
    return results;
  }

 private:
  [[nodiscard]] NDArray repeated(const NDArray& x) const {
    return broadcast_to(x, ir::joined({{size_}, x.shape()}));
  }

  [[nodiscard]] NDArray whole(std::size_t k) const {
    return given_[k] ? call_.operands[k] : repeated(call_.operands[k]);
  }

  // Of a batch that repeats it.
  static NDArray one_of(const NDArray& batch) {
    const NodePtr node = Internals::node(batch),
                  repeats = node->op == Op::Broadcast ? first_input(*node) : nullptr;
    return repeats && repeats->shape == ir::part(node->shape, 1, node->shape.size())
               ? Internals::wrap(repeats)
               : batch(0);
  }

  // Applies a function to each element. Its results have the batch if `outputs_` says so.
  [[nodiscard]] Arrays mapped(const detail::ArrayFunction& function, const Arrays& arguments,
                              const Flags& has_batch) const {
    detail::Mapping mapping{{}, false, 0, Operation::site().where};
    for (const bool has : has_batch)
      mapping.in_axes.push_back(has ? std::optional(0) : std::nullopt);
    Arrays results;
    if (std::ranges::count(has_batch, true) == 0) {
      for (const NDArray& x : function(arguments))
        results.push_back(outputs_[results.size()] ? repeated(x) : x);
      return results;
    }
    for (const NDArray& x : detail::map_batch(
             function, arguments, std::vector<std::size_t>(arguments.size(), 1), mapping))
      results.push_back(outputs_[results.size()] ? x : one_of(x));
    return results;
  }

  [[nodiscard]] Arrays one_branch() const {
    return call_.branches([&](std::size_t number) {
      return mapped([&](const Arrays& x) { return call_.body(number, x); }, call_.operands,
                    batched_);
    });
  }

  [[nodiscard]] Arrays both_branches() const {
    const auto select = [&](const Arrays& x) {
      const auto side = [&](std::size_t number, const NDArray& is_active) {
        return call_.body(number, without_inactive_derivatives(x, is_active), is_active);
      };
      const Arrays one = side(0, x[0]), other = side(1, !x[0]);
      Arrays chosen;
      for (std::size_t i = 0; i < one.size(); ++i) chosen.push_back(where(x[0], one[i], other[i]));
      return chosen;
    };
    return mapped(select, call_.operands, batched_);
  }

  // The counter is the same for all. Slices have the steps as their first axis.
  [[nodiscard]] Loop loop() {
    Loop all = call_.loop();
    for (std::size_t j = 0; j < form_.states; ++j) {
      if (batched_[1 + j]) detail::replace(all.states[j], whole(1 + j));
    }
    for (std::size_t k = 0; k < form_.slices; ++k) {
      if (batched_[form_.first_slice() + k])
        detail::replace(all.slices[k], move_axis(all.slices[k], 0, 1));
    }
    batched_[0] = false;
    return all;
  }

  [[nodiscard]] Arrays in_step(const Loop& all) const {
    return record_loop(Operation::site(), all,
                       [&](const NDArray& counter, const Arrays& states, const Arrays& rows) {
                         Arrays outputs = mapped([&](const Arrays& x) { return call_.body(0, x); },
                                                 call_.parameters(counter, states, rows), batched_);
                         if (all.op == Op::While && outputs_.back())
                           detail::replace(outputs.back(), any(outputs[mask_.value()]));
                         return outputs;
                       });
  }

  // An inactive element keeps its states, and its other outputs are zeros or false.
  [[nodiscard]] Arrays masked_step(const Arrays& parameters, const NDArray& active) const {
    const auto step = [&](const Arrays& x) {
      const NDArray& is_active = x.back();
      Arrays kept;
      for (const NDArray& next :
           call_.body(0, without_inactive_derivatives(x, is_active), is_active)) {
        kept.push_back(kept.size() < form_.states    ? where(is_active, next, x[1 + kept.size()])
                       : next.dtype() == DType::Bool ? is_active & next
                                                     : where(is_active, next, literal(0, next)));
      }
      return kept;
    };
    Flags has_batch = batched_;
    has_batch.push_back(true);
    return mapped(step, joined({parameters, {active}}), has_batch);
  }

  [[nodiscard]] Arrays masked_scan() {
    Loop all = loop();
    const NDArray counts = all.control;
    detail::replace(all.control, max(counts));
    return record_loop(Operation::site(), all,
                       [&](const NDArray& counter, const Arrays& states, const Arrays& rows) {
                         return masked_step(call_.parameters(counter, states, rows),
                                            counter < counts);
                       });
  }

  // A loop that has its mask from an earlier vmap only gets a larger one.
  [[nodiscard]] Arrays masked_while() {
    Loop all = loop();
    const NodePtr first = Internals::node(all.control);
    mask_ = ir::find_mask(call_.op, call_.attributes);
    if (mask_ && first->op == Op::Max &&
        first_input(*first) == Internals::node(call_.operands[1 + *mask_])) {
      detail::replace(all.control, any(all.states[*mask_]));
      return in_step(all);
    }
    all.states.push_back(whole(0));
    detail::replace(all.control, any(all.states.back()));
    const Arrays results = record_loop(
        Operation::site(), all, [&](const NDArray& counter, const Arrays& x, const Arrays&) {
          Arrays next =
              masked_step(call_.parameters(counter, part_of(x, 0, form_.states), {}), x.back());
          next.push_back(any(next.back()));
          return next;
        });
    return part_of(results, 0, form_.states);
  }

  const ControlCall& call_;
  ir::LoopForm form_;
  Flags given_;    // The operands that come with the batch.
  Flags batched_;  // And the states that get it.
  Flags outputs_;
  std::int64_t size_;
  std::optional<std::size_t> mask_;
};

}  // namespace

std::vector<BatchedResult> batch_control(const ControlCall& call, Flags batched,
                                         std::int64_t size) {
  return ControlBatcher(call, std::move(batched), size).run();
}

}  // namespace lazuli::frontend
