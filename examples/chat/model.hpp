// A decoder of the Llama family, such as HuggingFaceTB/SmolLM2-135M-Instruct.
#pragma once

#include <cstdint>
#include <functional>
#include <lazuli/lazuli.hpp>
#include <map>
#include <optional>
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
  int bits = 16;  // With 8 or 4, the matrices are quantised, and so is what they multiply.
};

// The weights as they are published, or their integers and scales.
using Weights = std::pair<NDArray, std::optional<NDArray>>;

class Model {
 public:
  // `weights` has the names of the published safetensors file.
  Model(std::map<std::string, NDArray> weights, Config config);

  // Reads more tokens, and gives a row of logits for what follows each of the last few.
  NDArray read(std::span<const std::int64_t> tokens, std::int64_t last = 1);

 private:
  struct Layer {
    std::vector<Weights> weights;
    NDArray keys, values;  // Of all tokens so far: (heads, tokens, head width).
  };

  std::vector<Layer> layers_;
  Weights embeddings_, vocabulary_;
  NDArray final_norm_, frequencies_;
  Config config_;
  // Takes the tokens' states, their rotations and a layer's arrays. All layers share its plan.
  std::function<Arrays(const Arrays&, const std::vector<Weights>&)> run_layer_;
};

}  // namespace chat
