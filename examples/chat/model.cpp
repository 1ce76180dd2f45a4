#include "model.hpp"

#include <array>

namespace chat {
namespace {

namespace lz = lazuli;
using lz::ellipsis;
using lz::newaxis;
using lz::Slice;

enum Weight : std::uint8_t { Norm, Query, Key, Value, Output, SecondNorm, Gate, Up, Down };
constexpr std::array kWeightNames{
    "input_layernorm",  "self_attn.q_proj", "self_attn.k_proj",
    "self_attn.v_proj", "self_attn.o_proj", "post_attention_layernorm",
    "mlp.gate_proj",    "mlp.up_proj",      "mlp.down_proj"};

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
  const auto heads = [&](Weight weight) {
    return lz::swapaxes(lz::reshape(linear(normal, w[weight]), {length, -1, config.head_width}), 0,
                        1);
  };
  // Neither cache is copied: each grows in place.
  const NDArray keys = lz::concatenate({state[3], rotated(heads(Key), state[1], state[2])}, 1);
  const NDArray values = lz::concatenate({state[4], heads(Value)}, 1);
  lz::AttentionOptions options;
  if (length > 1)
    options.mask = lz::arange(past + length) <= past + lz::arange(length)(Slice{}, newaxis);
  const NDArray mixed =
      lz::attention(rotated(heads(Query), state[1], state[2]), keys, values, options);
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
  const auto weight = [&](const std::string& name, int bits) -> Weights {
    const auto found = weights.extract(name + ".weight");
    if (!found) throw lz::Error("the weights have no tensor " + name + ".weight");
    if (bits == 16 || found.mapped().ndim() == 1) return {found.mapped(), std::nullopt};
    const lz::Quantized narrow = lz::quantize(found.mapped(), {.bits = bits});
    lz::eval(narrow);
    return {narrow.values, narrow.scales};
  };
  // The vocabulary loses too much at 4 bits.
  const int table_bits = config.bits == 4 ? 8 : config.bits;
  embeddings_ = weight("model.embed_tokens", table_bits);
  final_norm_ = weight("model.norm", config.bits).first;
  vocabulary_ = weights.contains("lm_head.weight") ? weight("lm_head", table_bits) : embeddings_;
  for (int i = 0;; ++i) {
    const std::string prefix = "model.layers." + std::to_string(i) + ".";
    if (i > 0 && !weights.contains(prefix + kWeightNames[0] + ".weight")) break;
    Layer& layer = layers_.emplace_back();
    for (const char* name : kWeightNames)
      layer.weights.push_back(weight(prefix + name, config.bits));
    layer.keys = layer.values =
        lz::zeros({layer.weights[Key].first.shape(0) / config.head_width, 0, config.head_width});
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
