// Branches and loops. They become lazuli's own where their shapes are fixed. Otherwise a condition
// is read when the model is traced, and a loop is unrolled.
#include "frontend/onnx/operators/graph_control.hpp"

namespace lazuli::onnx {
namespace {

Values inputs_between(const Call& call, int first, int last) {
  Values values;
  for (int i = first; i < last; ++i) values.push_back(call.value(i));
  return values;
}

NDArray with_axis_moved(const NDArray& x, std::int64_t from, std::int64_t to) {
  ir::Dims order = ir::counting(0, x.ndim());
  const std::int64_t moved = frontend::normalize_axis(from, x);
  order.erase(order.begin() + moved);
  order.insert(order.begin() + frontend::normalize_axis(to, x), moved);
  return transpose(x, order);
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
    if (++steps_ > kMaxSteps)
      fail(
          "a loop whose shapes depend on its steps, or that draws random numbers, may take at "
          "most ",
          kMaxSteps, " steps");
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

  Values results() {
    for (std::size_t i = 0; i < collected_.size(); ++i)
      state_.push_back({steps_ > 0 ? stack(collected_[i]) : empty_stack(i), call_.stage()});
    return state_;
  }

 private:
  // With no step, only the body's declaration has the other sizes. One that is not fixed is 0.
  [[nodiscard]] NDArray empty_stack(std::size_t number) const {
    const std::vector<TensorInfo>& outputs = call_.body("body").declared_outputs;
    if (outputs.size() < collected_.size()) fail("its body has too few outputs");
    const TensorInfo& item = outputs[outputs.size() - collected_.size() + number];
    if (item.dtype == DType::Unknown)
      fail("it takes no step, and its body declares no type for \"", item.name, '"');
    Shape shape{0};
    for (const Dimension& each : item.shape.value_or(std::vector<Dimension>()))
      shape.push_back(each.size.value_or(0));
    return zeros(shape, item.dtype);
  }

  Call& call_;
  Values state_;
  std::vector<Arrays> collected_;
  std::int64_t steps_ = 0;
};

Values branch(Call& call) {
  if (std::optional<Values> results = as_cond(call)) return *results;
  return call.run(call.body(call.is_true(call.value(0)) ? "then_branch" : "else_branch"), {});
}

Values loop(Call& call) {
  if (std::optional<Values> results = as_loop(call)) return *results;
  const std::int64_t limit = call.has(0) ? call.integer(0) : INT64_MAX;
  Unrolling steps(call, inputs_between(call, 2, call.input_count()));
  Value goes_on = call.has(1) ? call.value(1) : known(true);
  // The body's condition counts even if the node has none, as in ONNX Runtime: that is how ONNX
  // Script writes a `for` with a `break`.
  for (std::int64_t i = 0; i < limit && call.is_true(goes_on); ++i)
    goes_on = steps.step({known(i), goes_on}, {}, 1)[0];
  return steps.results();
}

Values scan(Call& call) {
  if (call.opset() < 9) fail("it is supported from opset 9");
  const std::int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > call.input_count()) fail("it cannot scan ", count, " of its inputs");
  const int first = call.input_count() - static_cast<int>(count);
  const Shape axes = call.integers("scan_input_axes", count, 0);
  const Shape reversals = call.integers("scan_input_directions", count, 0);
  const std::int64_t length = call[first].shape(axes[0]);

  Arrays xs;
  for (int i = 0; i < count; ++i) {
    const NDArray whole = call[first + i];
    if (whole.shape(axes[i]) != length) fail("the scanned inputs differ in length");
    xs.push_back(with_axis_moved(reversals[i] != 0 ? flip(whole, axes[i]) : whole, axes[i], 0));
  }

  Unrolling steps(call, inputs_between(call, 0, first));
  std::optional<Values> results = as_scan(call, xs);
  for (std::int64_t t = 0; !results && t < length; ++t) {
    Values slices;
    for (const NDArray& x : xs) slices.push_back({x(t), call.stage()});
    steps.step({}, slices, 0);
  }
  if (!results) results = steps.results();
  const Shape places = call.integers("scan_output_axes", results->size() - first, 0);
  const Shape flips = call.integers("scan_output_directions", places.size(), 0);
  for (std::size_t i = 0; i < places.size(); ++i) {
    NDArray& all = (*results)[first + i].array;
    detail::replace(all, with_axis_moved(flips[i] != 0 ? flip(all, 0) : all, 0, places[i]));
  }
  return *results;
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
