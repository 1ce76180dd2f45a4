#include "tests/support/random_program.hpp"

namespace lazuli::testing {

std::vector<NDArray> RandomProgram::make_inputs() const {
  std::vector<NDArray> inputs;
  for (const Value& value : values) {
    if (value.compute) continue;
    inputs.push_back(
        from_bytes(value.expected.to_bytes(), value.expected.shape(), value.expected.dtype()));
  }
  return inputs;
}

std::vector<NDArray> RandomProgram::record(const std::vector<NDArray>& inputs) const {
  std::vector<NDArray> arrays;
  arrays.reserve(values.size());
  auto input = inputs.begin();
  for (const Value& value : values)
    arrays.push_back(value.compute ? value.compute(arrays) : *input++);
  return arrays;
}

std::vector<NDArray> RandomProgram::record_outputs(const std::vector<NDArray>& inputs) const {
  const std::vector<NDArray> arrays = record(inputs);
  std::vector<NDArray> results;
  results.reserve(outputs.size());
  for (const std::size_t id : outputs) results.push_back(arrays[id]);
  return results;
}

::testing::AssertionResult RandomProgram::check(const std::vector<NDArray>& results) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = values[outputs[i]];
    if (auto result = matches(results[i], value.expected, value.tolerance); !result) {
      return result << ", in output " << i << " of shape " << value.expected.shape();
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult RandomProgram::check_precise(const std::vector<NDArray>& results) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = values[outputs[i]];
    if (value.expected.dtype() != DType::Float32) continue;
    if (auto result = matches(results[i].astype(DType::Float64),
                              value.expected.astype(DType::Float64), value.tolerance);
        !result) {
      return result << ", in the float64 form of output " << i;
    }
  }
  return check(results);
}

RandomProgram RandomProgram::shrunk(const std::function<bool(const RandomProgram&)>& fails) const {
  RandomProgram best = *this;
  const auto attempt = [&](const auto& change) {
    RandomProgram smaller = best;
    change(smaller);
    if (fails(smaller)) best = std::move(smaller);
  };
  for (std::size_t id = values.size(); id-- > 0;) {
    if (values[id].compute) attempt([&](RandomProgram& p) { p.outputs = {id}; });
  }
  for (std::size_t i = best.outputs.size(); i-- > 0 && best.outputs.size() > 1;)
    attempt([&](RandomProgram& p) { p.outputs.erase(p.outputs.begin() + i); });
  for (std::size_t id = values.size(); id-- > 0;) {
    if (values[id].compute) attempt([&](RandomProgram& p) { p.values[id].compute = nullptr; });
  }
  return best;
}

Graph RandomProgram::symbolic_graph() const {
  std::vector<NDArray> inputs;
  for (const Value& value : values) {
    if (value.compute) continue;
    inputs.push_back(
        placeholder(std::to_string(inputs.size()), value.expected.shape(), value.expected.dtype()));
  }
  return {inputs, record_outputs(inputs)};
}

Graph RandomProgram::graph() const { return Graph::of(record_outputs(make_inputs())); }

}  // namespace lazuli::testing
