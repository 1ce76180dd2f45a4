// The benchmark workloads, written as a user would. peers/workloads.py has the same for the peers.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <lazuli/lazuli.hpp>
#include <string>
#include <vector>

namespace workloads {

using Arrays = std::vector<lazuli::NDArray>;
using Clock = std::chrono::steady_clock;

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

struct Operand {
  std::string name;
  lazuli::Shape shape;
  double low = -1;  // The range of made-up values.
  double high = 1;
  lazuli::DType dtype = lazuli::DType::Float32;
};

struct Workload {
  std::string name;
  std::vector<Operand> inputs;
  std::vector<Operand> weights;
  std::function<Arrays(const Arrays& inputs, const Arrays& weights)> body;

  // A compiled function that has captured the weights, called on the inputs.
  [[nodiscard]] std::function<Arrays()> compile(const Arrays& input_values,
                                                const Arrays& weight_values) const;
  // For a loss: a compiled step of Adam, which returns the loss and the first moments.
  [[nodiscard]] std::function<Arrays()> train(const Arrays& input_values,
                                              Arrays weight_values) const;
};

std::vector<Workload> programs();
std::vector<Workload> loops();
// With those.
const std::vector<Workload>& all();
// Only the peers' harness can make their inputs.
std::vector<Workload> science();
// Those to train.
std::vector<Workload> losses();
// Throws for an unknown name.
const Workload& named(const std::string& name, const std::vector<Workload>& among = all());

// Answers the requests of server.npz in the folder, as peers/serving.py does.
double serve(const std::filesystem::path& folder);

// Runs pendulums for this many steps: apart ("registers"), coupled ("launches"), or apart and
// backwards too ("gradient"). Returns the time that compiling has taken in this process.
double compile_seconds(const std::string& form, int steps);

Arrays make_up(const std::vector<Operand>& operands);

}  // namespace workloads
