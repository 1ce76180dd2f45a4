// The MiniLM example on small made-up weights, so that nothing is downloaded.
#include "examples/minilm/model.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr std::int64_t kWidth = 32;
constexpr int kLayers = 2;

minilm::Model small_model() {
  std::map<std::string, NDArray> weights;
  const auto add = [&](const std::string& name, const Shape& shape) {
    const auto key = weights.size();
    weights[name] = evaluated(random::uniform(key, shape, -0.4, 0.4));
  };
  const auto add_pair = [&](const std::string& name, const Shape& shape) {
    add(name + ".weight", shape);
    add(name + ".bias", {shape[0]});
  };
  for (const std::string table : {"word", "position", "token_type"}) {
    add("embeddings." + table + "_embeddings.weight", {50, kWidth});
  }
  add_pair("embeddings.LayerNorm", {kWidth});
  for (int i = 0; i < kLayers; ++i) {
    const std::string layer = "encoder.layer." + std::to_string(i);
    for (const char* name : {".attention.self.query", ".attention.self.key",
                             ".attention.self.value", ".attention.output.dense"}) {
      add_pair(layer + name, {kWidth, kWidth});
    }
    add_pair(layer + ".intermediate.dense", {4 * kWidth, kWidth});
    add_pair(layer + ".output.dense", {kWidth, 4 * kWidth});
    add_pair(layer + ".attention.output.LayerNorm", {kWidth});
    add_pair(layer + ".output.LayerNorm", {kWidth});
  }
  return minilm::Model(weights, 4);
}

NDArray ids() { return evaluated(reshape(arange(30) * 7 % 50, {3, 10})); }
NDArray mask() { return evaluated((arange(10) < array({{10}, {6}, {2}})).astype(DType::Int64)); }

class MiniLm : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(MiniLm);

TEST_P(MiniLm, AgreesWithTheReference) {
  EXPECT_TRUE(agrees_with_reference([](const auto& v) { return small_model()(v[0], v[1]); },
                                    {ids(), mask()}, {0, 1e-5}));
}

TEST_P(MiniLm, PaddingChangesNothing) {
  const minilm::Model model = small_model();
  const Slice second{1, 2};
  const Slice tokens{0, 6};
  EXPECT_TRUE(matches(model(ids(), mask())(second),
                      model(ids()(second, tokens), mask()(second, tokens)), {0, 1e-5}));
}

TEST_P(MiniLm, BiasesAndGeluArePostOpsAndEachSoftmaxAndNormIsOneKernel) {
  // The embeddings with their norm, the pooling and the normalisation. The CPU folds so short a
  // pooling into the normalisation.
  const int around = default_device() == Device::cpu() ? 2 : 3;
  if (default_device() == Device::cpu()) {
    // A layer is six projections, two norms, and attention, which joins the heads too.
    EXPECT_EQ(explain(Graph::of({small_model()(ids(), mask())})).kernels.size(),
              9 * kLayers + around);
    if (!has_onednn()) return;
    set_product_backend("onednn");
  }
  const std::string plan = plan_text(small_model()(ids(), mask()));
  const int matmuls = count(plan, ", onednn (") + count(plan, " in registers)");
  EXPECT_EQ(matmuls, 8 * kLayers);
  EXPECT_EQ(count(plan, "| gelu"), kLayers);
  EXPECT_EQ(count(plan, "| add"), (6 + 2) * kLayers);  // Biases and residuals.
  // In a layer: a softmax with its mask, two norms, and after oneDNN a copy that joins the heads.
  EXPECT_EQ(
      count(plan, ", llvm (") + count(plan, ", onednn (") + count(plan, ", opencl (") - matmuls,
      (default_device() == Device::cpu() ? 4 : 3) * kLayers + around)
      << plan;
}

}  // namespace
}  // namespace lazuli::testing
