// Losses whose weights are trained. peers/training.py has the same for the peers.
#include <memory>

#include "workloads.hpp"

namespace workloads {
namespace {

namespace lz = lazuli;
using lz::NDArray;

NDArray linear(const NDArray& x, const Arrays& w, std::size_t first) {
  return lz::matmul(x, lz::transpose(w[first])) + w[first + 1];
}

Arrays train_mlp(const Arrays& in, const Arrays& w) {
  const NDArray scores = linear(lz::gelu(linear(lz::gelu(linear(in[0], w, 0)), w, 2)), w, 4);
  return {-lz::mean(lz::sum(in[1] * lz::log_softmax(scores), 1))};
}

Arrays train_transformer(const Arrays& in, const Arrays& w) {
  NDArray x = in[0];
  const NDArray all = linear(lz::layer_norm(x, w[0], w[1]), w, 2);
  const NDArray heads = lz::transpose(lz::reshape(all, {8, 128, 3, 6, 64}), {2, 0, 3, 1, 4});
  const NDArray mixed = lz::attention(heads(0), heads(1), heads(2));
  x += linear(lz::reshape(lz::swapaxes(mixed, 1, 2), x.shape()), w, 4);
  x += linear(lz::gelu(linear(lz::layer_norm(x, w[6], w[7]), w, 8)), w, 10);
  return {lz::mean(lz::square(x - in[1]))};
}

struct Adam {
  Arrays weights, means, squares;
  NDArray steps = lz::zeros({});
};

}  // namespace
}  // namespace workloads

template <>
struct lazuli::Members<workloads::Adam> {
  static auto of(auto& adam) {
    return std::tie(adam.weights, adam.means, adam.squares, adam.steps);
  }
};

namespace workloads {

std::vector<Workload> losses() {
  const lz::Shape tokens{8, 128, 384};
  return {
      {"train_mlp",
       {{"x", {256, 784}}, {"target", {256, 10}}},
       {{"w1", {1024, 784}},
        {"b1", {1024}},
        {"w2", {1024, 1024}},
        {"b2", {1024}},
        {"w3", {10, 1024}},
        {"b3", {10}}},
       train_mlp},
      {"train_transformer",
       {{"x", tokens}, {"target", tokens}},
       {{"gamma1", {384}},
        {"beta1", {384}},
        {"w1", {1152, 384}},
        {"b1", {1152}},
        {"w2", {384, 384}},
        {"b2", {384}},
        {"gamma2", {384}},
        {"beta2", {384}},
        {"w3", {1536, 384}},
        {"b3", {1536}},
        {"w4", {384, 1536}},
        {"b4", {384}}},
       train_transformer},
  };
}

std::function<Arrays()> Workload::train(const Arrays& input_values, Arrays weight_values) const {
  const auto step = lz::compile([this](Adam adam, const Arrays& in) {
    const auto [loss, gradients] =
        lz::value_and_grad([&](const Arrays& w) { return body(in, w)[0]; })(adam.weights);
    adam.steps += 1;
    const NDArray rate = 1e-4 / (1 - lz::power(0.9, adam.steps));
    const NDArray unbias = lz::rsqrt(1 - lz::power(0.999, adam.steps));
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      adam.means[i] = 0.9 * adam.means[i] + 0.1 * gradients[i];
      adam.squares[i] = 0.999 * adam.squares[i] + 0.001 * gradients[i] * gradients[i];
      adam.weights[i] -= rate * adam.means[i] / (lz::sqrt(adam.squares[i]) * unbias + 1e-8);
    }
    return std::pair(std::move(adam), loss);
  });
  const auto adam = std::make_shared<Adam>(Adam{std::move(weight_values), {}, {}});
  for (const NDArray& weight : adam->weights) {
    adam->means.push_back(lz::zeros_like(weight));
    adam->squares.push_back(lz::zeros_like(weight));
  }
  return [step, adam, input_values] {
    Arrays results(1);
    std::tie(*adam, results[0]) = step(std::move(*adam), input_values);
    results.insert(results.end(), adam->means.begin(), adam->means.end());
    return results;
  };
}

}  // namespace workloads
