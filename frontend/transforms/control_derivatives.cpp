// The derivative of a branch is a branch, which computes its side again. That of a loop is a
// reversed loop over the states that the steps started from, which computes each step again.
//
// A loop saves all of those states if their number is known, and they fit in memory. Otherwise it
// saves none. The reversed loop then works through blocks of steps from the last: it runs a block
// again from its start, saves the starts of the smaller blocks inside it, and so on down to steps.
#include <cmath>

#include "frontend/driver/settings.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/pressure.hpp"
#include "frontend/transforms/control_rules.hpp"
#include "frontend/transforms/rule_steps.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;

double most_saved_bytes() {
  return std::min(PlanSettings::current().thresholds->saved_state_bytes,
                  static_cast<double>(room_under_limits()) / 2);
}

NDArray zeros_as(const NDArray& like) { return filled(0, like, like.shape()); }

NDArray integer(std::int64_t value, const NDArray& like) {
  return Internals::wrap(record_operand(value, DType::Int64, like.device()));
}

double bytes_of(const Arrays& arrays) {
  double bytes = 0;
  for (const NodePtr& node : nodes_of(arrays)) bytes += static_cast<double>(node->bytes());
  return bytes;
}

Arrays rows_at(const Arrays& stacks, const NDArray& counter) {
  Arrays rows;
  for (const NDArray& stack : stacks) rows.push_back(stack(counter));
  return rows;
}

Flags both(Flags a, const Flags& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = a[i] && b[i];
  return a;
}

// Only those from `first` up to `last` stay set.
Flags between(Flags flags, std::size_t first, std::size_t last) {
  for (std::size_t i = 0; i < flags.size(); ++i) flags[i] = flags[i] && i >= first && i < last;
  return flags;
}

std::size_t count_of(const Flags& flags) { return std::ranges::count(flags, true); }

Cotangents spread(const Arrays& arrays, const Flags& flags) {
  Cotangents all(flags.size());
  auto next = arrays.begin();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (flags[i]) all[i] = *next++;
  }
  return all;
}

// The tangents of the flagged results, from those of the flagged operands.
Arrays push_forward(const ControlCall& call, const Flags& operands, const Flags& results,
                    const Arrays& tangents) {
  const auto through = [&](std::size_t number, const Arrays& parameters, const Arrays& given) {
    const auto body = [&](const Arrays& variables) {
      return call.body(number, replacing_picked(parameters, operands, variables));
    };
    return detail::push_forward(body, picked(parameters, operands), given, Operation::site().where);
  };
  if (!is_loop(call.op)) {
    return call.branches([&](std::size_t number) {
      return picked(through(number, call.operands, tangents).derivatives, results);
    });
  }
  const ir::LoopForm& form = call.form;
  const std::size_t states = count_of(between(operands, 0, form.first_slice()));
  const std::size_t stepping = count_of(between(operands, 0, form.first_captured()));
  Loop loop = call.loop();
  loop.states = joined({loop.states, part_of(tangents, 0, states)});
  loop.slices = joined({loop.slices, part_of(tangents, states, stepping)});
  const Arrays all = record_loop(
      Operation::site(), loop, [&](const NDArray& counter, const Arrays& x, const Arrays& rows) {
        const auto [outputs, derivatives] = through(
            0, call.parameters(counter, part_of(x, 0, form.states), part_of(rows, 0, form.slices)),
            joined({part_of(x, form.states, x.size()), part_of(rows, form.slices, rows.size()),
                    part_of(tangents, stepping, tangents.size())}));
        return joined({part_of(outputs, 0, form.states), picked(derivatives, results),
                       part_of(outputs, call.result_count(), outputs.size())});
      });
  return part_of(all, form.states, all.size());
}

}  // namespace

// One pass backwards through a control op. A loop carries the cotangents of the states, and then
// the sums so far of those of the captured operands.
class ControlDerivative::Reverse {
 public:
  Reverse(const ControlDerivative& owner, const Cotangents& given)
      : owner_(owner), call_(owner.call_), form_(call_.form), outputs_(call_.output_count()) {
    for (std::size_t i = 0; i < given.size(); ++i) outputs_[i] = given[i].has_value();
    wanted = both(call_.reaching(outputs_), owner.varies_);
    outputs_ = both(outputs_, owner.result_varies_);
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (outputs_[i])
        cotangents_.push_back(given[i] ? *given[i] : zeros_as(call_.operands[1 + i]));
    }
    states_ = count_of(between(wanted, 0, form_.first_slice()));
    slices_ = count_of(between(wanted, form_.first_slice(), form_.first_captured()));
    summed_ = between(wanted, form_.first_captured(), is_loop(call_.op) ? wanted.size() : 0);
  }

  // Those of the wanted operands.
  [[nodiscard]] Arrays run() const {
    if (count_of(wanted) == 0) return {};
    if (!is_loop(call_.op))
      return call_.branches(
          [&](std::size_t number) { return through(number, call_.operands, cotangents_); });
    Arrays carried = part_of(cotangents_, 0, states_);
    for (const NDArray& captured : picked(call_.operands, summed_))
      carried.push_back(zeros_as(captured));
    const Arrays all = owner_.saving_ ? over_saved_states(carried) : in_blocks(carried);
    return joined({part_of(all, 0, states_), part_of(all, carried.size(), all.size()),
                   part_of(all, states_, carried.size())});
  }

  Flags wanted;

 private:
  // A sum so far goes in as the cotangent of its operand, so that a gather adds to a part of it.
  [[nodiscard]] Arrays through(std::size_t number, const Arrays& parameters,
                               const Arrays& cotangents) const {
    const auto body = [&](const Arrays& variables) {
      const Arrays all = replacing_picked(parameters, wanted, variables);
      return joined({picked(call_.body(number, all), outputs_), picked(all, summed_)});
    };
    return detail::pull_back(body, picked(parameters, wanted), cotangents, Operation::site().where)
        .derivatives;
  }

  // `rows` are the states, the slices and the cotangents of the rows. It also gives the slices'
  // own.
  [[nodiscard]] Arrays step_back(const NDArray& counter, const Arrays& carried,
                                 const Arrays& rows) const {
    const std::size_t given = form_.states + form_.slices;
    const Arrays found =
        through(0,
                call_.parameters(counter, part_of(rows, 0, form_.states),
                                 part_of(rows, form_.states, given)),
                joined({part_of(carried, 0, states_), part_of(rows, given, rows.size()),
                        part_of(carried, states_, carried.size())}));
    return joined({part_of(found, 0, states_), part_of(found, states_ + slices_, found.size()),
                   part_of(found, states_, states_ + slices_)});
  }

  // The slices, and the cotangents of the stacked rows.
  [[nodiscard]] Arrays stacks() const {
    return joined({call_.loop().slices, part_of(cotangents_, states_, cotangents_.size())});
  }

  // This and `in_blocks` give what is carried, and then the cotangents of the slices.
  [[nodiscard]] Arrays over_saved_states(const Arrays& carried) const {
    Loop loop = *owner_.saving_;
    loop.states = carried;
    loop.slices = joined({owner_.saved_, stacks()});
    loop.is_reversed = !loop.is_reversed;
    return record_loop(Operation::site(), loop, std::bind_front(&Reverse::step_back, this));
  }

  // Inside a block. The slices' cotangents are carried too, and each step fills in its row.
  [[nodiscard]] Arrays step_back_at(const NDArray& counter, const Arrays& so_far,
                                    const Arrays& states) const {
    const std::size_t carried = so_far.size() - slices_;
    Arrays next = step_back(counter, part_of(so_far, 0, carried),
                            joined({states, rows_at(stacks(), counter)}));
    for (std::size_t i = carried; i < next.size(); ++i)
      detail::replace(next[i], so_far[i].at(counter).set(next[i]));
    return next;
  }

  [[nodiscard]] NDArray counter_at(const NDArray& step) const {
    return form_.is_reversed ? owner_.steps_ - 1 - step : step;
  }

  [[nodiscard]] Arrays one_step(const NDArray& step, const Arrays& states) const {
    const NDArray counter = counter_at(step);
    return part_of(
        call_.body(0, call_.parameters(counter, states, rows_at(call_.loop().slices, counter))), 0,
        form_.states);
  }

  [[nodiscard]] Arrays advance(const Arrays& states, const NDArray& first,
                               const NDArray& count) const {
    return record_loop(
        Operation::site(), {Op::Scan, count, states},
        [&](const NDArray& i, const Arrays& x, const Arrays&) { return one_step(first + i, x); });
  }

  // Through `count` steps from `first`, which make at most `width` blocks of `stride`.
  [[nodiscard]] Arrays through_blocks(const Arrays& states, const NDArray& first,
                                      const NDArray& count, const Arrays& carried,
                                      std::int64_t width, std::int64_t stride) const {
    const NDArray blocks = stride == 1 ? count : floor_divide(count + (stride - 1), stride);
    const auto save = [&](const NDArray& i, const Arrays& x, const Arrays&) {
      if (stride == 1) return joined({one_step(first + i, x), x});
      return joined(
          {advance(x, first + i * stride, where(i + 1 < blocks, integer(stride, i), 0)), x});
    };
    const auto back = [&](const NDArray& i, const Arrays& so_far, const Arrays& start) {
      if (stride == 1) return step_back_at(counter_at(first + i), so_far, start);
      return through_blocks(start, first + i * stride, minimum(count - i * stride, stride), so_far,
                            width, stride / width);
    };
    const Arrays all = record_loop(Operation::site(), {Op::Scan, blocks, states, {}, width}, save);
    return record_loop(
        Operation::site(),
        {Op::Scan, blocks, carried, part_of(all, states.size(), all.size()), width, true}, back);
  }

  // Steps that are too many even for the largest blocks are reached from the very first state.
  [[nodiscard]] Arrays in_blocks(Arrays carried) const {
    constexpr double kLargeState = 64 << 10;
    for (const NDArray& slices :
         picked(call_.operands, between(wanted, form_.first_slice(), form_.first_captured())))
      carried.push_back(zeros_as(slices));
    const Loop loop = call_.loop();
    const NDArray& steps = owner_.steps_;
    const double bytes = bytes_of(loop.states);
    if (const std::optional<std::int64_t> known = known_steps(loop)) {
      const auto count = static_cast<double>(*known);
      const bool needs_three = 2 * std::sqrt(count) * bytes > most_saved_bytes();
      const auto width =
          static_cast<std::int64_t>(needs_three ? std::cbrt(count) : std::sqrt(count)) + 1;
      return through_blocks(loop.states, integer(0, steps), steps, carried, width,
                            needs_three ? width * width : width);
    }
    const std::int64_t width = bytes >= kLargeState ? 16 : 64, span = width * width * width;
    const auto back = [&](const NDArray& i, const Arrays& so_far, const Arrays&) {
      const NDArray first = i * span;
      return through_blocks(advance(loop.states, integer(0, i), first), first,
                            minimum(steps - first, span), so_far, width, span / width);
    };
    return record_loop(
        Operation::site(),
        {Op::Scan, floor_divide(steps + (span - 1), span), carried, {}, ir::kNoLength, true}, back);
  }

  const ControlDerivative& owner_;
  const ControlCall& call_;
  ir::LoopForm form_;
  Flags outputs_;
  Arrays cotangents_;  // Of those.
  Flags summed_;
  // How many of the wanted operands are these.
  std::size_t states_ = 0;
  std::size_t slices_ = 0;
};

ControlDerivative::ControlDerivative(ControlCall call, Flags varying)
    : call_(std::move(call)),
      varies_(std::move(varying)),
      result_varies_(call_.reached_from(varies_, ControlCall::Flow::Derivatives)) {}

Arrays ControlDerivative::forward(bool saves) {
  if (!saves || !is_loop(call_.op) || count_of(result_varies_) == 0) return call_.results();
  Loop loop = call_.loop();
  const std::size_t states = loop.states.size(), results = call_.result_count();
  const std::optional<std::int64_t> known = known_steps(loop);
  if (known && static_cast<double>(*known) * bytes_of(loop.states) > most_saved_bytes()) {
    steps_ = integer(*known, loop.control);
    return call_.results();
  }
  if (known && loop.length == ir::kNoLength) loop.length = *known;
  if (loop.length != ir::kNoLength) {
    saving_.emplace(loop);
    const Arrays all = record_loop(
        Operation::site(), loop, [&](const NDArray& counter, const Arrays& x, const Arrays& rows) {
          return joined({call_.body(0, call_.parameters(counter, x, rows)), x});
        });
    saved_ = part_of(all, results, all.size());
    return part_of(all, 0, results);
  }
  if (loop.op == Op::Scan) {
    steps_ = clip(loop.control, 0, loop.limit > 0 ? loop.limit : INT64_MAX);
    return call_.results();
  }
  loop.states.push_back(integer(0, loop.control));
  const Arrays all = record_loop(
      Operation::site(), loop, [&](const NDArray& counter, const Arrays& x, const Arrays&) {
        const Arrays outputs = call_.body(0, call_.parameters(counter, part_of(x, 0, states), {}));
        return joined({part_of(outputs, 0, states), {counter + 1, outputs.back()}});
      });
  steps_ = all.back();
  return part_of(all, 0, states);
}

Cotangents ControlDerivative::backward(const Cotangents& given) const {
  const Reverse reverse(*this, given);
  return spread(reverse.run(), reverse.wanted);
}

Cotangents ControlDerivative::transposed_tangents(const Cotangents& given) const {
  Arrays cotangents;
  Flags is_given;  // Among the results that vary.
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (result_varies_[i]) is_given.push_back(given[i].has_value());
    if (result_varies_[i] && given[i]) cotangents.push_back(*given[i]);
  }
  const auto stand_ins = [&](const Arrays&) {
    Arrays zeros;
    std::ranges::transform(picked(call_.operands, varies_), std::back_inserter(zeros), zeros_as);
    return zeros;
  };
  const auto rule = [self = *this, is_given, site = Operation::site()](const Arrays&, const Arrays&,
                                                                       const Arrays& tangents) {
    const Operation operation(site.op, site.where);
    return picked(push_forward(self.call_, self.varies_, self.result_varies_, tangents), is_given);
  };
  return spread(detail::call_with_rule(stand_ins, rule, cotangents, Operation::site().where),
                varies_);
}

}  // namespace lazuli::frontend
