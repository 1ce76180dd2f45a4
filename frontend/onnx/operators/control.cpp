// Branches and loops. A condition is read when the model is traced, and a loop is unrolled.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

Values inputs_between(const Call& call, int first, int last) {
  Values values;
  for (int i = first; i < last; ++i) values.push_back(call.value(i));
  return values;
}

// What a loop carries from step to step, and what it collects.
class Unrolling {
 public:
  Unrolling(Call& call, Values state) : call_(call), state_(std::move(state)) {
    if (call.output_count() < std::ssize(state_)) fail("it must have an output for each state");
    collected_.resize(call.output_count() - state_.size());
  }

  // The body takes `before`, the state and `after`. Returns its first `skipped` outputs.
  Values step(Values before, const Values& after, std::size_t skipped) {
    if (++steps_ > kMaxSteps) fail("a loop may take at most ", kMaxSteps, " steps");
    before.insert(before.end(), state_.begin(), state_.end());
    before.insert(before.end(), after.begin(), after.end());
    const Values outputs = call_.run(call_.body("body"), std::move(before));
    if (outputs.size() != skipped + call_.output_count())
      fail("its body gives ", outputs.size(), " outputs, not ", skipped + call_.output_count());
    auto next = outputs.begin() + skipped;
    state_ = Values(next, next + state_.size());
    next += state_.size();
    for (Arrays& list : collected_) list.push_back(call_.array_of(*next++));
    return {outputs.begin(), outputs.begin() + skipped};
  }

  Values results(const Shape& axes, const Shape& reversals) {
    for (std::size_t i = 0; i < collected_.size(); ++i) {
      const NDArray all = steps_ > 0 ? stack(collected_[i], axes[i]) : empty_stack(i, axes[i]);
      state_.push_back({reversals[i] != 0 ? flip(all, axes[i]) : all, call_.stage()});
    }
    return state_;
  }
  [[nodiscard]] std::size_t collected_count() const { return collected_.size(); }

 private:
  // With no step, only the body's declaration has the other sizes. One that is not fixed is 0.
  [[nodiscard]] NDArray empty_stack(std::size_t number, std::int64_t axis) const {
    const std::vector<TensorInfo>& outputs = call_.body("body").declared_outputs;
    if (outputs.size() < collected_.size()) fail("its body has too few outputs");
    const TensorInfo& item = outputs[outputs.size() - collected_.size() + number];
    if (item.dtype == DType::Unknown)
      fail("it takes no step, and its body declares no type for \"", item.name, '"');
    Shape shape;
    for (const Dimension& each : item.shape.value_or(std::vector<Dimension>()))
      shape.push_back(each.size.value_or(0));
    shape.insert(shape.begin() + frontend::normalize_axis(axis, shape.size() + 1, shape), 0);
    return zeros(shape, item.dtype);
  }

  Call& call_;
  Values state_;
  std::vector<Arrays> collected_;
  std::int64_t steps_ = 0;
};

Values branch(Call& call) {
  return call.run(call.body(call.is_true(call.value(0)) ? "then_branch" : "else_branch"), {});
}

Values loop(Call& call) {
  const auto known = [](auto number) {
    const frontend::DefaultDevice host(Device::reference());
    return Value{array(number), Stage::Trace};
  };
  const std::int64_t limit = call.has(0) ? call.integer(0) : INT64_MAX;
  Unrolling steps(call, inputs_between(call, 2, call.input_count()));
  Value goes_on = call.has(1) ? call.value(1) : known(true);
  // The body's condition counts even if the node has none, as in ONNX Runtime: that is how ONNX
  // Script writes a `for` with a `break`.
  for (std::int64_t i = 0; i < limit && call.is_true(goes_on); ++i)
    goes_on = steps.step({known(i), goes_on}, {}, 1)[0];
  const Shape none(steps.collected_count(), 0);
  return steps.results(none, none);
}

Values scan(Call& call) {
  if (call.opset() < 9) fail("it is supported from opset 9");
  const std::int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > call.input_count()) fail("it cannot scan ", count, " of its inputs");
  const int first = call.input_count() - static_cast<int>(count);
  const Shape axes = call.integers("scan_input_axes", count, 0);
  const Shape reversals = call.integers("scan_input_directions", count, 0);
  const std::int64_t length = call[first].shape(axes[0]);

  Unrolling steps(call, inputs_between(call, 0, first));
  for (std::int64_t t = 0; t < length; ++t) {
    Values slices;
    for (int i = 0; i < count; ++i) {
      const NDArray whole = call[first + i];
      if (whole.shape(axes[i]) != length) fail("the scanned inputs differ in length");
      const std::int64_t axis = frontend::normalize_axis(axes[i], whole);
      slices.push_back({whole(along(axis, reversals[i] != 0 ? length - 1 - t : t)), call.stage()});
    }
    steps.step({}, slices, 0);
  }
  return steps.results(call.integers("scan_output_axes", steps.collected_count(), 0),
                       call.integers("scan_output_directions", steps.collected_count(), 0));
}

}  // namespace

Family control_operators() {
  return {
      {"If", branch, "else_branch then_branch"},
      {"Loop", loop, "body"},
      {"Scan", scan,
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions"},
  };
}

}  // namespace lazuli::onnx
