// Greedy decoding on an ONNX model. decoder.py has the model, and the same for ONNX Runtime.
#pragma once

#include <lazuli/onnx.hpp>
#include <numeric>
#include <vector>

class Generator {
 public:
  Generator(lazuli::onnx::Model model, std::vector<std::int64_t> prompt)
      : model_(std::move(model)), tokens_(std::move(prompt)), inputs_(kFirstCache) {
    for (const auto& input : std::span(model_.inputs()).subspan(kFirstCache)) {
      const auto& shape = input.shape.value();
      inputs_.push_back(lazuli::zeros({1, shape[1].size.value(), 0, shape[3].size.value()}));
    }
  }

  void step(bool keeps) {
    const std::int64_t seen = inputs_.back().shape(2), length = std::ssize(tokens_);
    std::vector<std::int64_t> places(length);
    std::iota(places.begin(), places.end(), seen);
    inputs_[0] = lazuli::array(tokens_, {1, length});
    inputs_[1] = lazuli::array(std::vector<std::int64_t>(seen + length, 1), {1, seen + length});
    inputs_[2] = lazuli::array(places, {1, length});
    const std::vector<lazuli::NDArray> outputs = model_(inputs_);
    const auto token = lazuli::argmax(outputs[0](0, -1)).item<std::int64_t>();
    if (!keeps) return;
    tokens_ = {token};
    written.push_back(token);
    std::copy(outputs.begin() + 1, outputs.end(), inputs_.begin() + kFirstCache);
  }

  std::vector<std::int64_t> written;

 private:
  static constexpr std::size_t kFirstCache = 3;

  lazuli::onnx::Model model_;
  std::vector<std::int64_t> tokens_;
  std::vector<lazuli::NDArray> inputs_;
};
