#include "model.hpp"

#include <array>

namespace chat {
namespace {

namespace lz = lazuli;
using lz::ellipsis;
using lz::newaxis;
using lz::Slice;

// The weights of the queries, keys and values are one matrix, so that one kernel reads them all.
enum Weight : std::uint8_t { Heads, Norm, Output, SecondNorm, Gate, Up, Down };
constexpr std::array kOtherNames{"input_layernorm", "self_attn.o_proj", "post_attention_layernorm",
                                 "mlp.gate_proj",   "mlp.up_proj",      "mlp.down_proj"};

Weights narrowed(const NDArray& given, int bits) {
  Weights weights{given, std::nullopt};
  if (bits != 16 && given.ndim() > 1) {
    const auto [values, scales] = lz::quantize(given, {.bits = bits});
    weights = {values, scales};
  }
  lz::eval(weights);
  return weights;
}

// In either form, only the weights' few bits are read from memory.
NDArray linear(const NDArray& x, const Weights& weights) {
  const auto& [values, scales] = weights;
  if (!scales) return lz::matmul(x, lz::transpose(values));
  return lz::quantized_matmul(lz::quantize(x), {values, *scales});
}

NDArray rows_of(const Weights& weights, const NDArray& tokens) {
  const auto& [values, scales] = weights;
  const NDArray rows = lz::take(values, tokens, 0);
  if (!scales) return rows.astype(lz::DType::Float32);
  return lz::dequantize({rows, lz::take(*scales, tokens, 0).astype(lz::DType::Float32)});
}

// Turns each feature of a head's first half together with its like in the second.
NDArray rotated(const NDArray& heads, const NDArray& cosines, const NDArray& sines) {
  const NDArray halves = lz::reshape(heads, {heads.shape(0), heads.shape(1), 2, -1});
  return lz::reshape(halves * cosines + lz::flip(halves, 2) * sines, heads.shape());
}

// From (x, cosines, sines, keys, values) to the next (x, keys, values).
Arrays run_layer(const Config& config, const Arrays& state, const std::vector<Weights>& w) {
  NDArray x = state[0];
  const std::int64_t length = x.shape(0), past = state[3].shape(1);
  const NDArray normal = lz::rms_norm(x, w[Norm].first, config.epsilon);
  const NDArray heads =
      lz::swapaxes(lz::reshape(linear(normal, w[Heads]), {length, -1, config.head_width}), 0, 1);
  const std::int64_t shared = state[3].shape(0);
  const NDArray turned = rotated(heads(Slice{.stop = -shared}), state[1], state[2]);
  // Neither cache is copied: each grows in place.
  const NDArray keys = lz::concatenate({state[3], turned(Slice{-shared})}, 1);
  const NDArray values = lz::concatenate({state[4], heads(Slice{-shared})}, 1);
  lz::AttentionOptions options;
  if (length > 1)
    options.mask = lz::arange(past + length) <= past + lz::arange(length)(Slice{}, newaxis);
  const NDArray mixed = lz::attention(turned(Slice{.stop = -shared}), keys, values, options);
  x += linear(lz::reshape(lz::swapaxes(mixed, 0, 1), {length, -1}), w[Output]);

  const NDArray h = lz::rms_norm(x, w[SecondNorm].first, config.epsilon);
  return {x + linear(lz::silu(linear(h, w[Gate])) * linear(h, w[Up]), w[Down]), keys, values};
}

}  // namespace

Model::Model(std::map<std::string, NDArray> weights, Config config)
    : frequencies_(
          lz::power(config.rope_theta,
                    lz::arange(0, config.head_width, 2, lz::DType::Float64) / -config.head_width)),
      config_(config),
      run_layer_(lz::compile(std::bind_front(run_layer, config))) {
  const auto take = [&](const std::string& name) {
    const auto found = weights.extract(name + ".weight");
    if (!found) throw lz::Error("the weights have no tensor " + name + ".weight");
    return found.mapped();
  };
  // The vocabulary loses too much at 4 bits.
  const int table_bits = config.bits == 4 ? 8 : config.bits;
  embeddings_ = narrowed(take("model.embed_tokens"), table_bits);
  final_norm_ = take("model.norm");
  vocabulary_ =
      weights.contains("lm_head.weight") ? narrowed(take("lm_head"), table_bits) : embeddings_;
  for (int i = 0;; ++i) {
    const std::string prefix = "model.layers." + std::to_string(i) + ".";
    if (i > 0 && !weights.contains(prefix + kOtherNames[0] + ".weight")) break;
    Layer& layer = layers_.emplace_back();
    Arrays heads;
    for (const char* name : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"})
      heads.push_back(take(prefix + name));
    layer.weights.push_back(narrowed(lz::concatenate(heads), config.bits));
    for (const char* name : kOtherNames)
      layer.weights.push_back(narrowed(take(prefix + name), config.bits));
    layer.keys = layer.values =
        lz::zeros({heads[1].shape(0) / config.head_width, 0, config.head_width});
  }
  lz::eval(frequencies_);
}

NDArray Model::read(std::span<const std::int64_t> tokens, std::int64_t last) {
  const NDArray places = lz::arange(std::ssize(tokens)) + layers_[0].keys.shape(1);
  const NDArray angles = places(ellipsis, newaxis, newaxis) * frequencies_;
  const NDArray signs = 2 * lz::arange(2)(ellipsis, newaxis) - 1;
  const NDArray cosines = lz::cos(angles).astype(lz::DType::Float32);
  const NDArray sines = (lz::sin(angles) * signs).astype(lz::DType::Float32);
  NDArray x = rows_of(embeddings_, lz::array(tokens));
  for (Layer& layer : layers_) {
    const Arrays next = run_layer_({x, cosines, sines, layer.keys, layer.values}, layer.weights);
    std::tie(x, layer.keys, layer.values) = std::tie(next[0], next[1], next[2]);
  }
  return linear(lz::rms_norm(x(Slice{-last}), final_norm_, config_.epsilon), vocabulary_);
}

}  // namespace chat
