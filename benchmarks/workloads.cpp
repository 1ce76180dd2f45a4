#include "workloads.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace workloads {
namespace {

namespace lz = lazuli;
using lz::NDArray;
using lz::newaxis;
using lz::Slice;

constexpr std::int64_t kMega = 1 << 20;

Arrays axpby_chain(const Arrays& in, const Arrays& /*weights*/) {
  return {(1.5 * in[0] + 0.75 * in[1]) * in[2] + 0.25};
}

Arrays gelu_tanh(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray& x = in[0];
  const NDArray inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return {0.5 * x * (1.0 + lz::tanh(inner))};
}

Arrays black_scholes(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray &spot = in[0], &strike = in[1], &years = in[2];
  const double rate = 0.02, volatility = 0.30;
  const NDArray spread = volatility * lz::sqrt(years);
  const NDArray d1 =
      (lz::log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread;
  const NDArray d2 = d1 - spread;
  const NDArray n1 = 0.5 + 0.5 * lz::erf(d1 * std::sqrt(0.5));
  const NDArray n2 = 0.5 + 0.5 * lz::erf(d2 * std::sqrt(0.5));
  const NDArray discounted = strike * lz::exp(-rate * years);
  return {spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1)};
}

Arrays adam_step(const Arrays& in, const Arrays& /*weights*/) {
  const double rate = 1e-3, b1 = 0.9, b2 = 0.999, step = 10;
  const NDArray& g = in[1];
  const NDArray m = b1 * in[2] + (1 - b1) * g;
  const NDArray v = b2 * in[3] + (1 - b2) * g * g;
  const NDArray update =
      (m / (1 - std::pow(b1, step))) / (lz::sqrt(v / (1 - std::pow(b2, step))) + 1e-8);
  return {in[0] - rate * update, m, v};
}

Arrays softmax(const Arrays& in, const Arrays& /*weights*/) { return {lz::softmax(in[0])}; }

Arrays layer_norm_residual(const Arrays& in, const Arrays& weights) {
  return {lz::layer_norm(in[0] + in[1], weights[0], weights[1])};
}

Arrays column_variance(const Arrays& in, const Arrays& /*weights*/) { return {lz::var(in[0], 0)}; }

Arrays pairwise_distance(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray d = in[0](Slice{}, newaxis) - in[1](newaxis);
  return {lz::sqrt(lz::sum(d * d, 2))};
}

Arrays jacobi_2d(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray& u = in[0];
  const Slice before{.stop = -2}, middle{1, -1}, after{.start = 2};
  return {0.2 * (u(middle, middle) + u(before, middle) + u(after, middle) + u(middle, before) +
                 u(middle, after))};
}

Arrays transpose_add(const Arrays& in, const Arrays& /*weights*/) {
  return {in[0] + lz::transpose(in[1])};
}

Arrays mlp(const Arrays& in, const Arrays& weights) {
  const NDArray hidden = lz::gelu(lz::matmul(in[0], lz::transpose(weights[0])) + weights[1]);
  return {lz::matmul(hidden, lz::transpose(weights[2])) + weights[3] + in[0]};
}

Arrays attention(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray scores = lz::matmul(in[0], lz::swapaxes(in[1], -1, -2)) / 8;
  return {lz::matmul(lz::softmax(scores), in[2])};
}

// The images have their channels last, as every peer prefers.
Arrays conv_block(const Arrays& in, const Arrays& weights) {
  const auto layer = [&](const NDArray& x, std::size_t first) {
    const NDArray* w = &weights[first];
    const NDArray y = lz::conv(x, lz::transpose(w[0], {0, 3, 1, 2}), {.padding = {1}});
    return lz::batch_norm(y, w[1], w[2], w[3], w[4]);
  };
  const NDArray x = lz::transpose(in[0], {0, 3, 1, 2});
  return {lz::transpose(lz::relu(layer(lz::relu(layer(x, 0)), 5) + x), {0, 2, 3, 1})};
}

std::vector<Operand> conv_weights() {
  std::vector<Operand> weights;
  for (const std::string layer : {"1", "2"}) {
    weights.push_back({"kernel" + layer, {64, 3, 3, 64}, -0.07, 0.07});
    for (const char* name : {"mean", "variance", "gamma", "beta"})
      weights.push_back({name + layer, {64}, 0.5, 1.5});
  }
  return weights;
}

Arrays tiny_chain(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray &x = in[0], &y = in[1];
  const NDArray t = lz::tanh((x * y + 0.5) * x - y);
  return {lz::sqrt(t * t + 1.0) * y + x};
}

std::vector<Workload> kernels() {
  const lz::Shape large{4 * kMega};
  const lz::Shape heads{4, 12, 256, 64};
  return {
      {"axpby_chain",
       {{"x", {16 * kMega}}, {"y", {16 * kMega}}, {"z", {16 * kMega}}},
       {},
       axpby_chain},
      {"gelu_tanh", {{"x", large, -3, 3}}, {}, gelu_tanh},
      {"black_scholes",
       {{"spot", large, 5, 30}, {"strike", large, 1, 100}, {"years", large, 0.25, 10}},
       {},
       black_scholes},
      {"adam_step",
       {{"p", large}, {"g", large}, {"m", large}, {"v", large, 1e-4, 1e-2}},
       {},
       adam_step},
      {"softmax", {{"x", {4096, 1024}}}, {}, softmax},
      {"layer_norm_residual",
       {{"x", {4096, 768}}, {"residual", {4096, 768}}},
       {{"gamma", {768}}, {"beta", {768}}},
       layer_norm_residual},
      {"column_variance", {{"x", {8192, 1024}, 1, 3}}, {}, column_variance},
      {"pairwise_distance", {{"a", {2048, 3}}, {"b", {2048, 3}}}, {}, pairwise_distance},
      {"jacobi_2d", {{"u", {2048, 2048}}}, {}, jacobi_2d},
      {"transpose_add", {{"a", {2048, 2048}}, {"b", {2048, 2048}}}, {}, transpose_add},
      {"mlp",
       {{"x", {256, 768}}},
       {{"w1", {3072, 768}, -0.05, 0.05},
        {"b1", {3072}},
        {"w2", {768, 3072}, -0.03, 0.03},
        {"b2", {768}}},
       mlp},
      {"attention", {{"q", heads}, {"k", heads}, {"v", heads}}, {}, attention},
      {"conv_block", {{"x", {8, 56, 56, 64}}}, conv_weights(), conv_block},
      {"tiny_chain", {{"x", {64}}, {"y", {64}}}, {}, tiny_chain},
  };
}

}  // namespace

const std::vector<Workload>& all() {
  static const std::vector<Workload> workloads = [] {
    std::vector<Workload> list = kernels();
    std::ranges::copy(programs(), std::back_inserter(list));
    std::ranges::copy(loops(), std::back_inserter(list));
    return list;
  }();
  return workloads;
}

const Workload& named(const std::string& name, const std::vector<Workload>& among) {
  const auto found = std::ranges::find(among, name, &Workload::name);
  if (found == among.end()) throw lz::Error("there is no workload " + name);
  return *found;
}

std::function<Arrays()> Workload::compile(const Arrays& input_values,
                                          const Arrays& weight_values) const {
  auto function =
      lz::compile([this, weight_values](const Arrays& in) { return body(in, weight_values); });
  return [function, input_values] { return function(input_values); };
}

Arrays make_up(const std::vector<Operand>& operands) {
  Arrays arrays;
  for (const Operand& operand : operands) {
    arrays.push_back(lz::random::uniform(arrays.size(), operand.shape, operand.low, operand.high,
                                         operand.dtype));
    lz::eval(arrays.back());
  }
  return arrays;
}

}  // namespace workloads
