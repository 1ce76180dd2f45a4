#include "training.hpp"

#include <cmath>
#include <lazuli/mpi.hpp>

namespace digits {
namespace {

namespace lz = lazuli;
using lz::NDArray;

Named weights_in(const Named& state) {
  const std::string prefix = "weight.";
  Named weights;
  for (const auto& [name, x] : state) {
    if (name.starts_with(prefix)) weights[name.substr(prefix.size())] = x;
  }
  return weights;
}

// Smooth: with relu or max_pool a rounding error now and then flips a choice, and from there on
// runs with different numbers of ranks drift apart.
NDArray scores(const Named& w, const NDArray& images) {
  NDArray x = lz::gelu(lz::conv(images, w.at("conv1"), w.at("bias1"), {.padding = {1}}));
  x = lz::gelu(lz::conv(x, w.at("conv2"), w.at("bias2"), {.padding = {1}}));
  x = lz::reshape(lz::avg_pool(x, {2, 2}), {images.shape(0), -1});
  return lz::matmul(x, w.at("dense")) + w.at("bias3");
}

NDArray cross_entropy(const Named& weights, const NDArray& images, const NDArray& labels) {
  const NDArray logs = lz::log_softmax(scores(weights, images));
  return -lz::mean(lz::take_along_axis(logs, lz::expand_dims(labels, 1), 1));
}

}  // namespace

Named initial_state() {
  Named state{{"steps", lz::zeros({}, lz::DType::Int64)}};
  const auto add = [&](const std::string& name, const lz::Shape& shape, double spread) {
    state["weight." + name] = lz::random::normal(state.size(), shape, 0, spread);
    state["mean." + name] = lz::zeros(shape);
    state["square." + name] = lz::zeros(shape);
  };
  add("conv1", {16, 1, 3, 3}, std::sqrt(2.0 / 9));
  add("bias1", {16}, 0.01);
  add("conv2", {32, 16, 3, 3}, std::sqrt(2.0 / 144));
  add("bias2", {32}, 0.01);
  add("dense", {512, 10}, std::sqrt(1.0 / 512));
  add("bias3", {10}, 0.01);
  return state;
}

std::pair<Named, NDArray> train(Named state, const Examples& examples) {
  // The step's number is the key, so every rank draws the same batch, and so does a resumed run.
  const NDArray step = state["steps"] += 1;
  const NDArray batch = lz::random::randint(step, {kBatch}, 0, examples.labels.size());
  const NDArray mine = lz::split(batch, lz::mpi::size())[lz::mpi::rank()];

  const auto [loss, gradients] =
      lz::mpi::all_reduce(lz::value_and_grad(cross_entropy)(
                              weights_in(state), examples.images(mine), examples.labels(mine)),
                          lz::mpi::Reduction::Mean);

  const NDArray time = step.astype(lz::DType::Float32);
  const NDArray rate = 2e-3 * lz::sqrt(1 - lz::power(0.999, time)) / (1 - lz::power(0.9, time));
  for (const auto& [name, gradient] : gradients) {
    NDArray &mean = state["mean." + name], &square = state["square." + name];
    mean = 0.9 * mean + 0.1 * gradient;
    square = 0.999 * square + 0.001 * gradient * gradient;
    state["weight." + name] -= rate * mean / (lz::sqrt(square) + 1e-6);
  }
  return {std::move(state), loss};
}

NDArray accuracy(const Named& state, const Examples& examples) {
  return lz::mean(lz::argmax(scores(weights_in(state), examples.images), 1) == examples.labels);
}

}  // namespace digits
