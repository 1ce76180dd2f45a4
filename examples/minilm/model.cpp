#include "model.hpp"

#include <cmath>
#include <limits>
#include <utility>

namespace minilm {

namespace lz = lazuli;
using lz::newaxis;
using lz::Slice;

Model::Model(std::map<std::string, NDArray> weights, std::int64_t heads)
    : weights_(std::move(weights)), heads_(heads) {}

const NDArray& Model::weight(const std::string& name) const {
  const auto found = weights_.find(name);
  if (found == weights_.end()) throw lz::Error("the weights have no tensor " + name);
  return found->second;
}

NDArray Model::linear(const std::string& name, const NDArray& x) const {
  return lz::matmul(x, lz::transpose(weight(name + ".weight"))) + weight(name + ".bias");
}

NDArray Model::norm(const std::string& name, const NDArray& x) const {
  return lz::layer_norm(x, weight(name + ".LayerNorm.weight"), weight(name + ".LayerNorm.bias"),
                        1e-12);
}

NDArray Model::embed(const NDArray& ids) const {
  const NDArray words = lz::take(weight("embeddings.word_embeddings.weight"), ids, 0);
  const NDArray segment = weight("embeddings.token_type_embeddings.weight")(0);
  const NDArray places =
      weight("embeddings.position_embeddings.weight")(Slice{.stop = ids.shape(1)});
  return norm("embeddings", words + segment + places);
}

NDArray Model::attend(const std::string& name, const NDArray& x, const NDArray& penalty) const {
  const auto by_head = [&](const std::string& part) {
    const NDArray split = lz::reshape(linear(name + part, x), {x.shape(0), x.shape(1), heads_, -1});
    return lz::swapaxes(split, 1, 2);
  };
  const NDArray query = by_head(".query");
  const double scale = 1 / std::sqrt(static_cast<double>(query.shape(-1)));
  const NDArray scores = lz::matmul(query, lz::swapaxes(by_head(".key"), -1, -2)) * scale + penalty;
  const NDArray mixed = lz::matmul(lz::softmax(scores), by_head(".value"));
  return lz::reshape(lz::swapaxes(mixed, 1, 2), x.shape());
}

NDArray Model::operator()(const NDArray& ids, const NDArray& mask) const {
  const NDArray penalty =
      lz::where(mask, 0.0, std::numeric_limits<float>::lowest())(Slice{}, newaxis, newaxis);
  NDArray x = embed(ids);
  for (int i = 0;; ++i) {
    const std::string layer = "encoder.layer." + std::to_string(i);
    if (i > 0 && !weights_.contains(layer + ".output.dense.weight")) break;
    const NDArray attended = attend(layer + ".attention.self", x, penalty);
    x = norm(layer + ".attention.output", linear(layer + ".attention.output.dense", attended) + x);
    const NDArray hidden = lz::gelu(linear(layer + ".intermediate.dense", x));
    x = norm(layer + ".output", linear(layer + ".output.dense", hidden) + x);
  }
  // The mean's divisor would cancel when the vector is normalised.
  const NDArray pooled = lz::sum(x * mask(lz::ellipsis, newaxis), 1);
  return pooled / lz::maximum(lz::sqrt(lz::sum(pooled * pooled, -1, lz::keepdims)), 1e-12);
}

}  // namespace minilm
