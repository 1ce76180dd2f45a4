// The chat example on small made-up weights, so that nothing is downloaded.
#include "examples/chat/model.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

chat::Model small_model(int bits = 16) {
  std::map<std::string, NDArray> weights;
  const auto add = [&](const std::string& name, const Shape& shape) {
    const auto key = weights.size();
    weights["model." + name + ".weight"] =
        evaluated(random::uniform(key, shape, -0.3, 0.3).astype(DType::BFloat16));
  };
  add("embed_tokens", {50, 64});
  add("norm", {64});
  for (const std::string layer : {"layers.0.", "layers.1."}) {
    for (const char* name : {"input_layernorm", "post_attention_layernorm"})
      add(layer + name, {64});
    for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"}) add(layer + name, {32, 64});
    for (const char* name :
         {"self_attn.q_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"})
      add(layer + name, {64, 64});
  }
  return {weights, {16, 100, 1e-5, bits}};
}

class Chat : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(Chat);

TEST_P(Chat, ReadsTokenByTokenAsTheReferenceDoesAllAtOnce) {
  const Longs tokens{3, 41, 7, 7, 19, 0, 22, 49, 5, 30, 11, 8};
  chat::Model model = small_model();
  NDArray logits = model.read(std::span(tokens).first(5));
  for (const std::int64_t& token : std::span(tokens).subspan(5, 4))
    logits = model.read({&token, 1});
  logits = model.read(std::span(tokens).last(3));
  const SettingsGuard reference(Device::reference());
  EXPECT_TRUE(matches(logits, small_model().read(tokens), {0, 1e-5}));
}

TEST_P(Chat, FewerBitsLoseLittle) {
  const Longs tokens{3, 41, 7, 7, 19, 0, 22, 49};
  const NDArray whole = small_model().read(tokens, 4);
  for (const auto& [bits, most] : {std::pair(8, 0.02), std::pair(4, 0.2)}) {
    const NDArray error = small_model(bits).read(tokens, 4) - whole;
    const auto share = sqrt(sum(error * error) / sum(whole * whole)).item<double>();
    EXPECT_GT(share, most / 20);
    EXPECT_LT(share, most);
  }
}

}  // namespace
}  // namespace lazuli::testing
