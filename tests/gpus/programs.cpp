#include "benchmarks/workloads.hpp"
#include "examples/minilm/model.hpp"
#include "ir/message.hpp"
#include "tests/gpus/plans.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

class Inputs {
 public:
  NDArray add(const Shape& shape, DType dtype = DType::Float32) {
    return all_.emplace_back(placeholder(cat('x', all_.size()), shape, dtype));
  }
  Arrays add(const std::vector<workloads::Operand>& operands) {
    Arrays added;
    for (const workloads::Operand& operand : operands)
      added.push_back(add(operand.shape, operand.dtype));
    return added;
  }
  [[nodiscard]] const Arrays& all() const { return all_; }

 private:
  Arrays all_;
};

GpuProgram program(std::string name, const std::function<Arrays(Inputs&)>& body) {
  return {std::move(name), [body] {
            Inputs inputs;
            const Arrays outputs = body(inputs);
            return Graph(inputs.all(), outputs);
          }};
}

Arrays mini_lm(Inputs& in, std::int64_t batch) {
  constexpr std::int64_t kWidth = 384;
  std::map<std::string, NDArray> weights;
  const auto add_pair = [&](const std::string& name, const Shape& shape) {
    weights[name + ".weight"] = in.add(shape);
    weights[name + ".bias"] = in.add(Shape{shape[0]});
  };
  for (const auto& [table, rows] : {std::pair("word", 30522), {"position", 512}, {"token_type", 2}})
    weights[cat("embeddings.", table, "_embeddings.weight")] = in.add({rows, kWidth});
  add_pair("embeddings.LayerNorm", {kWidth});
  for (int i = 0; i < 6; ++i) {
    const std::string layer = cat("encoder.layer.", i);
    for (const char* name : {"self.query", "self.key", "self.value", "output.dense"})
      add_pair(cat(layer, ".attention.", name), {kWidth, kWidth});
    add_pair(layer + ".intermediate.dense", {4 * kWidth, kWidth});
    add_pair(layer + ".output.dense", {kWidth, 4 * kWidth});
    add_pair(layer + ".attention.output.LayerNorm", {kWidth});
    add_pair(layer + ".output.LayerNorm", {kWidth});
  }
  const NDArray ids = in.add({batch, 128}, DType::Int64), mask = in.add({batch, 128}, DType::Int64);
  return {minilm::Model(weights)(ids, mask)};
}

Arrays resnet18(Inputs& in, std::int64_t batch) {
  const auto layer = [&](const NDArray& x, std::int64_t outputs, std::int64_t side,
                         std::int64_t stride) {
    const NDArray weights = in.add({outputs, x.shape(1), side, side});
    return conv(x, weights, in.add(Shape{outputs}), {.stride = {stride}, .padding = {side / 2}});
  };
  NDArray x = relu(layer(in.add({batch, 3, 224, 224}), 64, 7, 2));
  x = max_pool(x, {3, 3}, {.stride = {2}, .padding = {1}});
  for (const std::int64_t channels : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const std::int64_t stride = channels / x.shape(1);
    const NDArray shortcut = stride > 1 ? layer(x, channels, 1, stride) : x;
    x = relu(layer(relu(layer(x, channels, 3, stride)), channels, 3, 1) + shortcut);
  }
  const NDArray weights = in.add({1000, 512});
  return {matmul(mean(x, {2, 3}), transpose(weights)) + in.add(Shape{1000})};
}

// The feed-forward part of a decoder's layer, with weights of 16, 8 or 4 bits.
Arrays feed_forward(Inputs& in, std::int64_t tokens, int bits) {
  const auto linear = [&](const NDArray& x, std::int64_t outputs) {
    const std::int64_t groups = x.shape(1) / 32;
    if (bits == 16) return matmul(x, transpose(in.add({outputs, x.shape(1)}, DType::Float16)));
    const NDArray values =
        in.add({outputs, groups, 4 * bits}, bits == 8 ? DType::Int8 : DType::UInt8);
    return quantized_matmul(x, {values, in.add({outputs, groups, 1})});
  };
  const NDArray x = in.add({tokens, 2048}, bits == 16 ? DType::Float16 : DType::Float32);
  const NDArray gate = silu(linear(x, 8192));
  return {x + linear(gate * linear(x, 8192), 2048)};
}

Arrays long_attention(Inputs& in, std::int64_t features, bool with_gradient) {
  const Shape shape{2, 16, 4096, features};
  const Arrays heads{in.add(shape), in.add(shape), in.add(shape)};
  const auto attend = [](const Arrays& v) {
    return attention(v[0], v[1], v[2], {.is_causal = true});
  };
  if (!with_gradient) return {attend(heads)};
  return grad([&](const Arrays& v) { return sum(square(attend(v))); })(heads);
}

}  // namespace

std::vector<GpuProgram> gpu_programs() {
  std::vector<GpuProgram> all;
  for (const workloads::Workload& work : workloads::all()) {
    all.push_back(program(work.name, [&work](Inputs& in) {
      const Arrays inputs = in.add(work.inputs);
      return work.body(inputs, in.add(work.weights));
    }));
  }
  for (const workloads::Workload& work : workloads::losses()) {
    all.push_back(program(work.name, [work](Inputs& in) {
      const Arrays inputs = in.add(work.inputs);
      return grad([&](const Arrays& weights) { return work.body(inputs, weights)[0]; })(
          in.add(work.weights));
    }));
  }
  for (const int batch : {1, 32}) {
    all.push_back(program(cat("minilm_", batch), [=](Inputs& in) { return mini_lm(in, batch); }));
    all.push_back(
        program(cat("resnet18_", batch), [=](Inputs& in) { return resnet18(in, batch); }));
  }
  for (const int tokens : {1, 512}) {
    for (const int bits : {16, 8, 4}) {
      all.push_back(program(cat("feed_forward_", tokens, "_tokens_", bits, "_bits"),
                            [=](Inputs& in) { return feed_forward(in, tokens, bits); }));
    }
  }
  for (const auto& [rows, depth, columns] : {std::tuple(128, 128, 128),
                                             {16, 768, 768},
                                             {4, 4096, 4096},
                                             {16, 1'000'000, 16},
                                             {501, 777, 333},
                                             {4096, 4096, 4096}}) {
    all.push_back(program(cat("layer_", rows, 'x', depth, 'x', columns), [=](Inputs& in) {
      const NDArray x = in.add({rows, depth}), weights = in.add({depth, columns});
      return Arrays{gelu(matmul(x, weights) + in.add(Shape{columns}))};
    }));
  }
  for (const int features : {64, 128}) {
    for (const bool with_gradient : {false, true}) {
      all.push_back(
          program(cat("long_attention_", features, with_gradient ? "_gradient" : ""),
                  [=](Inputs& in) { return long_attention(in, features, with_gradient); }));
    }
  }
  all.push_back(program("histogram", [](Inputs& in) {
    const NDArray bins = in.add(Shape{10'000'000}, DType::Int64);
    return Arrays{
        scatter_add(zeros({256}, DType::Int32), bins, ones_like(bins).astype(DType::Int32))};
  }));
  all.push_back(
      program("top_k", [](Inputs& in) { return Arrays{top_k(in.add({32, 50000}), 40).values}; }));
  return all;
}

}  // namespace lazuli::testing
