#include "frontend/onnx/operators/graph_control.hpp"

#include <algorithm>

namespace lazuli::onnx {
namespace {

using Counter = const NDArrayOrScalar&;

bool draws(const Body& body) {
  return std::ranges::any_of(
      body.nodes, [](const Node& node) { return std::ranges::count(node.reads, kRandomKeys) > 0; });
}

Values as_values(const Arrays& arrays) {
  Values values;
  for (const NDArray& x : arrays) values.push_back({x, Stage::Run});
  return values;
}

Arrays as_arrays(const Call& call, std::span<const Value> values) {
  Arrays arrays;
  for (const Value& value : values) arrays.push_back(call.array_of(value));
  return arrays;
}

Arrays inputs_between(const Call& call, int first, int last) {
  Arrays arrays;
  for (int i = first; i < last; ++i) arrays.push_back(call[i]);
  return arrays;
}

template <class Record>
std::optional<Values> attempt(const Record& record) {
  try {
    return as_values(record());
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Arrays one_list(std::pair<Arrays, Arrays> both) {
  std::ranges::copy(both.second, std::back_inserter(both.first));
  return std::move(both.first);
}

// One step of a Loop. Its body's condition is true on the way in.
struct Step {
  Step(Call& call, const NDArray& counter, const Arrays& before) {
    Values inputs = as_values(before);
    inputs.insert(inputs.begin(), {{counter, Stage::Run}, known(true)});
    const Values outputs = call.run(call.body("body"), std::move(inputs));
    if (std::ssize(outputs) != 1 + call.output_count()) fail("its body has other outputs");
    goes_on = outputs[0];
    state = as_arrays(call, std::span(outputs).subspan(1, before.size()));
    rows = as_arrays(call, std::span(outputs).subspan(1 + before.size()));
  }

  Value goes_on;
  Arrays state;
  Arrays rows;
};

// For a body whose condition is always true.
Arrays counted(Call& call, const Arrays& first) {
  const auto step = [&](const Arrays& state, Counter i) {
    const Step next(call, zeros({}, DType::Int64) + i, state);
    if (next.goes_on.stage == Stage::Run || !call.is_true(next.goes_on)) fail("it may end early");
    return std::pair(next.state, next.rows);
  };
  const auto is_known = [&](int input) {
    return !call.has(input) || call.value(input).stage != Stage::Run;
  };
  const auto next_state = [&](Counter i, const Arrays& state) { return step(state, i).first; };
  if (call.output_count() == std::ssize(first) && !(is_known(0) && is_known(1))) {
    const NDArray count = reshape(call[0], {});
    return fori_loop(0, call.has(1) ? where(reshape(call[1], {}), count, 0) : count, next_state,
                     first);
  }
  const bool starts = !call.has(1) || call.is_true(call.value(1));
  if (!starts || call.integer(0) <= 0) fail("it takes no step");
  if (call.output_count() == std::ssize(first))
    return fori_loop(0, call.integer(0), next_state, first);
  return one_list(scan(step, first, call.integer(0)));
}

Arrays conditional(Call& call, const Arrays& first) {
  using State = std::tuple<NDArray, NDArray, Arrays>;
  const auto goes_on = [&](const State& state) {
    const auto& [counter, condition, arrays] = state;
    return call.has(0) ? condition & (counter < reshape(call[0], {})) : condition;
  };
  const auto step = [&](const State& state) {
    const auto& [counter, condition, arrays] = state;
    const Step next(call, counter, arrays);
    if (!call.has(0) && next.goes_on.stage != Stage::Run) fail("no data could end it");
    return State(counter + 1, reshape(call.array_of(next.goes_on), {}), next.state);
  };
  const NDArray starts = call.has(1) ? reshape(call[1], {}) : ones({}, DType::Bool);
  return std::get<2>(while_loop(goes_on, step, State(zeros({}, DType::Int64), starts, first)));
}

}  // namespace

// A decoder may hold the whole model in each branch, and is traced again for each length. So once
// such branches have not fitted, they are not tried again.
std::optional<Values> as_cond(Call& call) {
  constexpr std::size_t kManyNodes = 100;
  const Body &if_true = call.body("then_branch"), &if_false = call.body("else_branch");
  if (!detail::is_symbolic(call.value(0).tensor()) || draws(if_true) || draws(if_false) ||
      *if_true.has_misfit)
    return std::nullopt;
  const auto side = [&](const Body& body) { return as_arrays(call, call.run(body, {})); };
  std::optional<Values> results = attempt(
      [&] { return cond(call[0], [&] { return side(if_true); }, [&] { return side(if_false); }); });
  if (!results && if_true.nodes.size() + if_false.nodes.size() >= kManyNodes)
    *if_true.has_misfit = true;
  return results;
}

std::optional<Values> as_loop(Call& call) {
  const int states = std::max(call.input_count() - 2, 0);
  if (call.stage() != Stage::Run || call.output_count() < states || draws(call.body("body")))
    return std::nullopt;
  const auto first = [&] { return inputs_between(call, 2, 2 + states); };
  std::optional<Values> results;
  if (call.has(0)) results = attempt([&] { return counted(call, first()); });
  // With rows, the number of steps would be a shape.
  if (!results && call.output_count() == states)
    results = attempt([&] { return conditional(call, first()); });
  return results;
}

std::optional<Values> as_scan(Call& call, const Arrays& xs) {
  if (call.stage() != Stage::Run || xs[0].shape(0) == 0 || draws(call.body("body")))
    return std::nullopt;
  const auto step = [&](const Arrays& state, const Arrays& slices) {
    const Values outputs = call.run(call.body("body"), as_values(one_list({state, slices})));
    if (std::ssize(outputs) != call.output_count()) fail("its body has other outputs");
    return std::pair(as_arrays(call, std::span(outputs).first(state.size())),
                     as_arrays(call, std::span(outputs).subspan(state.size())));
  };
  const int states = call.input_count() - static_cast<int>(xs.size());
  return attempt([&] { return one_list(scan(step, inputs_between(call, 0, states), xs)); });
}

}  // namespace lazuli::onnx
