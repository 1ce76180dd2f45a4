// Quantised models: that they give what their operators define, and that the CPU multiplies
// integers.
#include <cmath>

#include "frontend/onnx/proto.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;
using Weights = std::map<std::string, NDArray>;
using Tensor = onnx::proto::TensorProto;

constexpr Tolerance kClose{1e-5, 1e-4, true};

NDArray bytes(int key, const Shape& shape, DType dtype = DType::UInt8) {
  return evaluated(random::randint(key, shape, 0, 256).astype(dtype));
}
NDArray scales(int key, const Shape& shape) {
  return evaluated(random::uniform(key, shape, 0.01, 0.03));
}
NDArray real(const NDArray& x) { return x.astype(DType::Float32); }
NDArray unpacked(const NDArray& x) {
  Shape shape = x.shape();
  shape.back() *= 2;
  return real(reshape(stack({x & 15, x >> 4}, -1), shape));
}

// The weights that `narrow` names are given as bytes, and get these types and shapes.
onnx::Model with_narrow(const std::string& text, const Weights& weights,
                        const std::map<std::string, std::pair<int, Shape>>& narrow) {
  onnx::proto::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(onnx_bytes(text, 23, weights)));
  for (Tensor& tensor : *model.mutable_graph()->mutable_initializer()) {
    if (!narrow.contains(tensor.name())) continue;
    const auto& [type, shape] = narrow.at(tensor.name());
    tensor.set_data_type(type);
    tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  }
  const TemporaryFolder folder;
  return onnx::load(folder.write("test.onnx", model.SerializeAsString()));
}

class OnnxQuantized : public OnEveryDevice {
 protected:
  // On the CPU, so many kernels must have this in their description.
  static void expect_kernels(const onnx::Model& model, const Arrays& inputs,
                             const std::string& part, int wanted) {
    if (GetParam() != "cpu") return;
    const std::string text = explain(model.graph(inputs), inputs).text();
    EXPECT_EQ(count(text, part), wanted) << text;
  }
};
RUN_ON_EVERY_DEVICE(OnnxQuantized);

TEST_P(OnnxQuantized, IntegerSumsDoNotSaturate) {
  const Weights weights{{"w", full({64, 16}, 127, DType::Int8)}, {"z", zeros({16}, DType::Int8)}};
  const onnx::Model model = onnx_model(
      R"(g (uint8[2, 64] x) => (int32[2, 16] y) { y = MatMulInteger(x, w, "", z) })", 21, weights);
  const Arrays x{evaluated(copy(full({2, 64}, 255, DType::UInt8)))};
  EXPECT_TRUE(holds(model(x)[0], Doubles(32, 2072640)));
  expect_kernels(model, x, "on uint8 and 8-bit weights", 1);
}

TEST_P(OnnxQuantized, AQdqGraphStaysInBytesAndWithinAStep) {
  const Weights weights{{"w", bytes(1, {16, 16, 3, 3}, DType::Int8)},
                        {"s", scales(2, {16}) / 20},
                        {"z", zeros({16}, DType::Int8)},
                        {"b", noise(3, {16})}};
  const onnx::Model model = onnx_model(R"(
    g (uint8[1, 16, 9, 9] x) => (uint8[1, 16, 9, 9] between, y) <float step = {0.05}, uint8 zero = {100}> {
      weights = DequantizeLinear<axis = 0>(w, s, z)
      a = DequantizeLinear(x, step, zero)
      c = Conv<pads = [1, 1, 1, 1]>(a, weights, b)
      between = QuantizeLinear(c, step, zero)
      d = DequantizeLinear(between, step, zero)
      e = Conv<pads = [1, 1, 1, 1]>(d, weights, b)
      y = QuantizeLinear(e, step, zero) })",
                                       21, weights);
  const auto layer = [&](const NDArray& x) {
    const NDArray w = evaluated(weights.at("w") * reshape(weights.at("s"), {16, 1, 1, 1}));
    const NDArray y = conv(evaluated((real(x) - 100) * 0.05), w, weights.at("b"), {.padding = {1}});
    return clip(round(y / 0.05) + 100, 0, 255);
  };
  const Arrays x{bytes(4, {1, 16, 9, 9})};
  const Arrays y = model(x);
  EXPECT_TRUE(matches(real(y[0]), layer(x[0]), {0, 1}));
  EXPECT_TRUE(matches(real(y[1]), layer(y[0]), {0, 1}));
  EXPECT_LT(mean(real(y[1]) != layer(y[0])).item<double>(), 0.01);
  expect_kernels(model, x, "quantised blocks", 2);
  expect_kernels(model, x, "3 kernels", 1);  // The first puts the channels last.
}

TEST_P(OnnxQuantized, TheDynamicFormsEqualTheirParts) {
  const Weights weights{{"w", bytes(1, {24, 40}, DType::Int8)},
                        {"s", scales(2, {40})},
                        {"z", bytes(3, {40}, DType::Int8)},
                        {"b", noise(4, {40})}};
  const onnx::Model model = onnx_model(R"(
    g (float[N, 24] x) => (float[N, 40] plain, whole, half, general) {
      q, step, zero = DynamicQuantizeLinear(x)
      sums = MatMulInteger(q, w, zero, z)
      real = Cast<to = 1>(sums)
      both = Mul(step, s)
      general = com.microsoft.QGemm(q, step, zero, w, s, z)
      scaled = Mul(real, both)
      plain = Add(scaled, b)
      whole = com.microsoft.DynamicQuantizeMatMul(x, w, s, z, b)
      half = com.microsoft.MatMulIntegerToFloat(q, w, step, s, zero, z, b) })",
                                       21, weights);
  const NDArray x = noise(5, {7, 24});
  const Arrays y = model({x});
  const NDArray exact = matmul(x, (real(weights.at("w")) - weights.at("z")) * weights.at("s"));
  EXPECT_TRUE(matches(y[3], exact, {0, 0.5}));
  EXPECT_TRUE(matches(y[0], y[3] + weights.at("b"), kClose));
  EXPECT_TRUE(matches(y[1], y[0], kClose));
  EXPECT_TRUE(matches(y[2], y[0], kClose));
  EXPECT_EQ(model({zeros({0, 24})})[0].shape(), (Shape{0, 40}));
}

TEST_P(OnnxQuantized, MatMulNBitsRoundsItsInputOnlyIfAsked) {
  const Weights weights{{"w", bytes(1, {20, 3, 8})}, {"s", scales(2, {60})}, {"z", bytes(3, {40})}};
  const NDArray zero = unpacked(reshape(weights.at("z"), {20, 2}))(Slice{}, Slice{0, 3}, newaxis);
  const NDArray w = evaluated(transpose(reshape(
      (unpacked(weights.at("w")) - zero) * reshape(weights.at("s"), {20, 3, 1}), {20, 48})));
  for (const std::int64_t depth : {48, 41}) {
    for (const int level : {0, 4}) {
      const onnx::Model model = onnx_model(
          cat("g (float[5, K] x) => (float[5, 20] y) { y = com.microsoft.MatMulNBits<K = ", depth,
              ", N = 20, block_size = 16, accuracy_level = ", level, ">(x, w, s, z) }"),
          21, weights);
      const NDArray x = noise(4, {5, depth}), padded = concatenate({x, zeros({5, 48 - depth})}, 1);
      const NDArray seen = level == 0 ? padded : dequantize(quantize(padded, {.group_size = 16}));
      EXPECT_TRUE(matches(model({x})[0], matmul(seen, w), kClose));
      expect_kernels(model, {x}, cat("on ", level == 0 ? "float32" : "int8", " and 4-bit"), 1);
    }
  }
}

TEST_P(OnnxQuantized, MatMulNBitsTakesAGroupForEachPlace) {
  const Weights weights{{"w", bytes(1, {4, 2, 8})},
                        {"s", scales(2, {4, 2})},
                        {"g", (arange(32) % 2).astype(DType::Int32)}};
  const onnx::Model model = onnx_model(R"(g (float[3, 32] x) => (float[3, 4] y) {
    y = com.microsoft.MatMulNBits<K = 32, N = 4, block_size = 16>(x, w, s, "", g) })",
                                       21, weights);
  const NDArray w =
      (reshape(unpacked(weights.at("w")), {4, 16, 2}) - 8) * expand_dims(weights.at("s"), 1);
  const NDArray x = noise(3, {3, 32});
  EXPECT_TRUE(matches(model({x})[0], matmul(x, transpose(reshape(w, {4, 32}))), kClose));
}

TEST_P(OnnxQuantized, FourBitWeightsInBlocksStayNarrow) {
  const Weights weights{{"w", bytes(1, {32, 12})}, {"s", scales(2, {2, 24})}};
  for (const int type : {Tensor::INT4, Tensor::UINT4}) {
    const onnx::Model model = with_narrow(R"(g (float[3, 32] x) => (float[3, 24] y) {
      real = DequantizeLinear<axis = 0, block_size = 16>(w, s)  y = MatMul(x, real) })",
                                          weights, {{"w", {type, {32, 24}}}});
    NDArray steps = unpacked(weights.at("w"));
    if (type == Tensor::INT4) steps = where(steps < 8, steps, steps - 16);
    const NDArray x = noise(3, {3, 32});
    EXPECT_TRUE(matches(model({x})[0], matmul(x, steps * repeat(weights.at("s"), 16, 0)), kClose));
    expect_kernels(model, {x}, "4-bit weights in groups of 16", 1);
  }
}

TEST_P(OnnxQuantized, SignedFourBitWeightsMayHaveZeroPoints) {
  const Weights weights{
      {"w", bytes(1, {32, 12})}, {"s", scales(2, {2, 24})}, {"z", bytes(3, {2, 12})}};
  const onnx::Model model =
      with_narrow(R"(g (float[3, 32] x) => (float[3, 24] y) {
      real = DequantizeLinear<axis = 0, block_size = 16>(w, s, z)  y = MatMul(x, real) })",
                  weights, {{"w", {Tensor::INT4, {32, 24}}}, {"z", {Tensor::INT4, {2, 24}}}});
  const auto with_sign = [&](const std::string& name) {
    const NDArray steps = unpacked(weights.at(name));
    return where(steps < 8, steps, steps - 16);
  };
  const NDArray x = noise(4, {3, 32}), steps = with_sign("w") - repeat(with_sign("z"), 16, 0);
  EXPECT_TRUE(matches(model({x})[0], matmul(x, steps * repeat(weights.at("s"), 16, 0)), kClose));
  expect_kernels(model, {x}, "4-bit weights in groups of 16", 1);
}

TEST_P(OnnxQuantized, WeightsThatTheModelRoundsAreKeptAsBytes) {
  const Weights weights{{"w", noise(1, {32, 24})}};
  const onnx::Model model =
      onnx_model(R"(g (float[3, 32] x) => (float[3, 24] y) <float s = {0.0625}, int8 z = {0}> {
      q = QuantizeLinear(w, s, z)  real = DequantizeLinear(q, s, z)  y = MatMul(x, real) })",
                 21, weights);
  const NDArray x = noise(2, {3, 32});
  EXPECT_TRUE(matches(model({x})[0], matmul(x, round(weights.at("w") * 16) / 16), kClose));
  expect_kernels(model, {x}, "on float32 and 8-bit weights", 1);
}

TEST(OnnxQuantizedInputs, ANarrowTypeThatLeavesABranchIsRefused) {
  const std::string text = R"(g (float[2] x, bool c) => (float[2] y) <float s = {1}> {
      zero = If(c) <then_branch = a () => (p) { p = Identity(z) }, else_branch = b () => (r) { r = Identity(z) }>
      q = QuantizeLinear(x, s, zero)  y = DequantizeLinear(q, s, zero) })";
  EXPECT_TRUE(fails_with(
      [&] { with_narrow(text, {{"z", zeros({1}, DType::UInt8)}}, {{"z", {Tensor::INT4, {}}}}); },
      {"If", "INT4"}));
}

TEST_P(OnnxQuantized, RowsOfATableOfBlocks) {
  const Weights weights{
      {"w", bytes(1, {5, 24})}, {"s", scales(2, {5, 3})}, {"z", bytes(3, {5, 2})}};
  const NDArray ids = array(Longs{4, 0, -2}), steps = unpacked(weights.at("w"));
  const auto rows = [&](const NDArray& table) {
    return take(table * repeat(weights.at("s"), 16, 1), ids, 0);
  };
  const auto text = [](const char* zero) {
    return cat(
        "g (int64[3] i) => (float[3, 48] y) { y = com.microsoft.GatherBlockQuantized"
        "<block_size = 16>(w, i, s",
        zero, ") }");
  };
  const NDArray zero = repeat(unpacked(weights.at("z"))(Slice{}, Slice{0, 3}), 16, 1);
  EXPECT_TRUE(matches(onnx_model(text(""), 21, weights)({ids})[0], rows(steps - 8), kClose));
  EXPECT_TRUE(matches(onnx_model(text(", z"), 21, weights)({ids})[0], rows(steps - zero), kClose));
  EXPECT_TRUE(matches(with_narrow(text(""), weights, {{"w", {Tensor::INT4, {5, 48}}}})({ids})[0],
                      rows(where(steps < 8, steps, steps - 16)), kClose));
  EXPECT_TRUE(
      fails_with([&] { with_narrow(text(""), weights, {{"w", {Tensor::FLOAT4E2M1, {5, 48}}}}); },
                 {"GatherBlockQuantized", "cannot take"}));
}

TEST_P(OnnxQuantized, ATableWithOneScaleIsGatheredAsBytes) {
  const Weights weights{{"w", bytes(1, {50, 8})}};
  const onnx::Model model =
      onnx_model(R"(g (int64[2] i) => (float[2, 8] y) <float s = {0.5}, uint8 z = {7}> {
    table = DequantizeLinear(w, s, z)  y = Gather(table, i) })",
                 21, weights);
  const NDArray ids = array(Longs{49, 3});
  EXPECT_TRUE(matches(model({ids})[0], (real(take(weights.at("w"), ids, 0)) - 7) / 2));
  expect_kernels(model, {ids}, ": uint8[2,8]", 1);
}

TEST_P(OnnxQuantized, EachFloat8HasItsOwnMeaning) {
  const Weights weights{{"w", of(DType::UInt8, {0x01, 0x38, 0x7C, 0x7F, 0x80, 0xC4})}};
  for (const auto& [type, expected] : std::initializer_list<std::pair<int, Doubles>>{
           {Tensor::FLOAT8E4M3FN, {0x1p-9, 1, 384, kNan, -0.0, -3}},
           {Tensor::FLOAT8E4M3FNUZ, {0x1p-10, 0.5, 192, 240, kNan, -1.5}},
           {Tensor::FLOAT8E5M2, {0x1p-16, 0.5, kInf, kNan, -0.0, -4}},
           {Tensor::FLOAT8E5M2FNUZ, {0x1p-17, 0.25, 32768, 57344, kNan, -2}}}) {
    const onnx::Model model =
        with_narrow("g (float s) => (float[6] y) { y = DequantizeLinear(w, s) }", weights,
                    {{"w", {type, {6}}}});
    EXPECT_TRUE(holds(model({array(1.0F)})[0], expected)) << type;
  }
}

TEST_P(OnnxQuantized, ActivationsAreRoundedToNarrowTypes) {
  const Arrays x{of(DType::Float32, {0.3, 17, 19, -1000, 2.5})};
  for (const auto& [type, expected] : std::initializer_list<std::pair<int, Doubles>>{
           {Tensor::FLOAT8E4M3FN, {0.3125, 16, 20, -448, 2.5}},
           {Tensor::FLOAT8E5M2, {0.3125, 16, 20, -1024, 2.5}},
           {Tensor::FLOAT4E2M1, {0.5, 6, 6, -6, 2}},
           {Tensor::INT4, {0, 7, 7, -8, 2}}}) {
    const onnx::Model model = with_narrow(R"(g (float[5] x) => (float[5] y) <float s = {1}> {
      q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) })",
                                          {{"z", zeros({1}, DType::UInt8)}}, {{"z", {type, {}}}});
    EXPECT_TRUE(holds(model(x)[0], expected)) << type;
  }
}

TEST_P(OnnxQuantized, TheQLinearFamilyRoundsWhatTheStandardComputes) {
  const NDArray q = bytes(1, {2, 3, 4, 5}), x = (real(q) - 120) / 32;
  const auto turned = [](const NDArray& image) { return transpose(image, {0, 3, 1, 2}); };
  for (const auto& [call, expected] : std::initializer_list<std::pair<std::string, NDArray>>{
           {"Add(q, s, z, q, s, z, s, z)", x + x},
           {"Mul(q, s, z, q, s, z, s, z)", x * x},
           {"Sigmoid(q, s, z, s, z)", sigmoid(x)},
           {"LeakyRelu<alpha = 0.25>(q, s, z, s, z)", maximum(x, x / 4)},
           {"Softmax<axis = 2, opset = 11>(q, s, z, s, z)", softmax(x, {2, 3})},
           {"Concat<axis = 1>(s, z, q, s, z, q, s, z)", concatenate({x, x}, 1)},
           {"ReduceMean<axes = [1], keepdims = 0>(q, s, z, s, z)", mean(x, 1)},
           {"GlobalAveragePool<channels_last = 1>(q, s, z, s, z)", mean(x, {1, 2}, keepdims)},
           {"AveragePool<channels_last = 1, kernel_shape = [3, 4]>(q, s, z, s, z)",
            reshape(mean(turned(x), {2, 3}), {2, 1, 1, 5})}}) {
    const onnx::Model model = onnx_model(
        cat("g (uint8[2, 3, 4, 5] q) => (uint8[] y) <float s = {0.03125}, uint8 z = {120}> { "
            "y = com.microsoft.QLinear",
            call, " }"));
    EXPECT_TRUE(matches(real(model({q})[0]), clip(expected * 32 + 120, 0, 255), {0, 0.501}))
        << call;
  }
}

TEST_P(OnnxQuantized, AttentionAndEmbeddingsEqualTheirRealForms) {
  const Weights weights{{"table", bytes(1, {9, 8})},
                        {"gamma", bytes(2, {8})},
                        {"w", bytes(3, {8, 24})},
                        {"b", noise(4, {24})}};
  const onnx::Model model = onnx_model(R"(
    g (int32[1, 5] i) => (float[1, 5, 8] e, plain_e, y, plain_y) <float s = {0.01}, uint8 z = {120}> {
      e, n = com.microsoft.QEmbedLayerNormalization(i, "", table, table, "", gamma, gamma, "",
                                                   s, s, "", s, s, z, z, "", z, z)
      t = DequantizeLinear(table, s, z)
      r = DequantizeLinear(gamma, s, z)
      plain_e, m = com.microsoft.EmbedLayerNormalization(i, "", t, t, "", r, r)
      q, step, zero = DynamicQuantizeLinear(e)
      y = com.microsoft.QAttention<num_heads = 2>(q, w, b, step, s, "", zero, z)
      x = DequantizeLinear(q, step, zero)
      v = DequantizeLinear(w, s, z)
      plain_y = com.microsoft.Attention<num_heads = 2>(x, v, b) })",
                                       21, weights);
  const Arrays y = model({reshape(of(DType::Int32, {3, 8, 0, 1, 1}), {1, 5})});
  EXPECT_TRUE(matches(y[0], y[1], kClose));
  EXPECT_TRUE(matches(y[2], y[3], kClose));
}

TEST(OnnxQuantizedInputs, AZeroPointOfZerosCanStillBeReplaced) {
  const onnx::Model model = onnx_model(
      R"(g (uint8[1, 4] x, int8 z) => (int32[1, 2] y) { y = MatMulInteger(x, w, "", z) })", 21,
      {{"w", ones({4, 2}, DType::Int8)}, {"z", zeros({}, DType::Int8)}});
  const NDArray x = ones({1, 4}, DType::UInt8);
  EXPECT_TRUE(holds(model({x})[0], {4, 4}));
  EXPECT_TRUE(holds(model.run({{"x", x}, {"z", full({}, 3, DType::Int8)}}).at("y"), {-8, -8}));
}

TEST(OnnxQuantizedInputs, WeightsThatDoNotFitAreNamed) {
  const auto call = [](const std::string& attributes) {
    return onnx_model(cat("g (float[1, 32] x) => (float[1, 4] y) { y = com.microsoft.MatMulNBits<",
                          attributes, ">(x, w, s) }"),
                      21, {{"w", bytes(1, {4, 2, 8})}, {"s", scales(2, {8})}})({ones({1, 32})});
  };
  EXPECT_TRUE(
      fails_with([&] { call("K = 32, N = 5, block_size = 16"); }, {"the weights", "(5,2,8)"}));
  EXPECT_TRUE(fails_with([&] { call("K = 16, N = 4, block_size = 16"); }, {"must be K"}));
  EXPECT_TRUE(fails_with([&] { call("K = 32, N = 4, block_size = 0"); }, {"block_size 0"}));
  EXPECT_TRUE(fails_with([&] { call("K = 32, N = 4, block_size = 16, bits = 3"); }, {"not 3"}));
}

}  // namespace
}  // namespace lazuli::testing
