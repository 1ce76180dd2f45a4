// A decoder of the Llama family, such as HuggingFaceTB/SmolLM2-135M-Instruct.
#pragma once

#include <cstdint>
#include <functional>
#include <lazuli/lazuli.hpp>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace chat {

using lazuli::NDArray;
using Arrays = std::vector<NDArray>;

// What the weights' shapes do not say.
struct Config {
  std::int64_t head_width = 0;
  double rope_theta = 0;
  double epsilon = 0;
};

class Model {
 public:
  // `weights` has the names of the published safetensors file. They keep their 16 bits.
  Model(const std::map<std::string, NDArray>& weights, Config config);

  // Reads more tokens, and gives the logits of the one after them.
  NDArray read(std::span<const std::int64_t> tokens);

 private:
  struct Layer {
    Arrays weights;
    NDArray keys, values;  // Of all tokens so far: (heads, tokens, head width).
  };

  std::vector<Layer> layers_;
  NDArray embeddings_, final_norm_, vocabulary_;
  NDArray frequencies_;
  Config config_;
  // Takes the tokens' states, their rotations and a layer's arrays. All layers share its plan.
  std::function<Arrays(const Arrays&, const Arrays&)> run_layer_;
};

}  // namespace chat
