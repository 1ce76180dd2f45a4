// A small convolutional network for images of 8 x 8 pixels, and how it learns.
#pragma once

#include <lazuli/lazuli.hpp>
#include <map>
#include <string>
#include <utility>

namespace digits {

using Named = std::map<std::string, lazuli::NDArray>;

inline constexpr std::int64_t kBatch = 60;  // Over all ranks.

struct Examples {
  lazuli::NDArray images;  // (count, 1, 8, 8), from 0 to 1.
  lazuli::NDArray labels;
};

// All that training changes: "weight.NAME", Adam's "mean.NAME" and "square.NAME", and "steps".
Named initial_state();

// One step of Adam, on a batch that the ranks share out. Returns the new state and the loss.
std::pair<Named, lazuli::NDArray> train(Named state, const Examples& examples);

// The share of the examples that the network gets right.
lazuli::NDArray accuracy(const Named& state, const Examples& examples);

}  // namespace digits
