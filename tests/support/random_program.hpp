// Random programs whose results any correct backend must reproduce.
//
// Rounding differences could grow without bound in a random program, or flip a comparison. So the
// generator runs each op on the reference as it goes, and only builds on values that are exact.
// Sums and matmuls get operands that add up exactly in any order. A function such as exp either
// ends its branch, to be compared with a tolerance, or is rounded where no element is near a tie.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/support/testing.hpp"

namespace lazuli::testing {

struct RandomProgram {
  struct Value {
    Function compute;  // From the values before it. Null for an input.
    NDArray expected;  // On the reference device.
    Tolerance tolerance;
  };

  static RandomProgram generate(std::uint64_t seed);
  // The same choices, but with this size in place of one extent of the inputs, wherever that
  // occurs.
  static RandomProgram generate(std::uint64_t seed, std::int64_t size);

  // Fresh buffers on the default device.
  [[nodiscard]] std::vector<NDArray> make_inputs() const;
  // Every value, pending.
  [[nodiscard]] std::vector<NDArray> record(const std::vector<NDArray>& inputs) const;
  [[nodiscard]] std::vector<NDArray> record_outputs(const std::vector<NDArray>& inputs) const;
  [[nodiscard]] ::testing::AssertionResult check(const std::vector<NDArray>& results) const;
  // Also compares the precise values of weak floats, which the results of a `Graph` lack.
  [[nodiscard]] ::testing::AssertionResult check_precise(const std::vector<NDArray>& results) const;

  // One that still `fails`, with fewer outputs, and with inputs in place of the values that do not
  // matter.
  [[nodiscard]] RandomProgram shrunk(const std::function<bool(const RandomProgram&)>& fails) const;
  [[nodiscard]] Graph symbolic_graph() const;
  // What the outputs need, with the inputs as constants.
  [[nodiscard]] Graph graph() const;

  std::vector<Value> values;
  std::vector<std::size_t> outputs;
};

}  // namespace lazuli::testing
