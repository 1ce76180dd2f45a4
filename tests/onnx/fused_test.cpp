// ONNX Runtime's own operators. Each layer is compared with the standard's operators that it stands
// for, and attention with a formula for one query at a time.
#include <cmath>

#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

constexpr Tolerance kRounding{1e-4, 1e-5, true};
const NDArray kAbsent;

class OnnxFused : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxFused);

std::string type_of(const NDArray& x) {
  return x.dtype() == DType::Float32 ? "float" : cat(x.dtype());
}

// Runs these nodes on inputs that are named a, b, c and so on.
Arrays run(const std::string& nodes, const Arrays& inputs, const std::string& outputs = "y",
           const std::map<std::string, NDArray>& weights = {}) {
  std::vector<std::string> declared;
  Arrays given;
  for (char name = 'a'; const NDArray& x : inputs) {
    if (x.is_valid()) {
      declared.push_back(cat(type_of(x), "[] ", name));
      given.push_back(x);
    }
    ++name;
  }
  return onnx_model(cat("g (", join(declared, ", "), ") => (", outputs, ") {", nodes, "}"), 23,
                    weights)(given);
}

// Runs one of ONNX Runtime's operators. The input at `constant`, if any, is part of the model.
Arrays fused(const std::string& op, const Arrays& inputs, const std::string& outputs = "y",
             std::optional<std::size_t> constant = std::nullopt) {
  std::vector<std::string> names;
  for (const NDArray& x : inputs)
    names.emplace_back(x.is_valid() ? 1 : 0, static_cast<char>('a' + names.size()));
  Arrays data;
  std::map<std::string, NDArray> weights;
  for (const NDArray& x : inputs) {
    if (data.size() == constant) weights.emplace(names[data.size()], x);
    data.push_back(data.size() == constant ? kAbsent : x);
  }
  return run(cat(outputs, " = com.microsoft.", op, "(", join(names, ", "), ")"), data, outputs,
             weights);
}

::testing::AssertionResult stands_for(const std::string& op, const std::string& nodes,
                                      const Arrays& inputs, const std::string& outputs = "y",
                                      Tolerance tolerance = kRounding) {
  const Arrays actual = fused(op, inputs, outputs), expected = run(nodes, inputs, outputs);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (auto result = matches(actual[i], expected[i], tolerance); !result)
      return result << " in output " << i << " of " << op;
  }
  return ::testing::AssertionSuccess();
}

NDArray ints(const Doubles& values, const Shape& shape = {-1}) {
  return reshape(of(DType::Int32, values), shape);
}

TEST_P(OnnxFused, TheFormsOfGelu) {
  const NDArray x = noise(1, {2, 3, 8}), bias = noise(2, {8});
  EXPECT_TRUE(stands_for("Gelu", "y = Gelu(a)", {x}));
  EXPECT_TRUE(stands_for("BiasGelu", "t = Add(a, b) y = Gelu(t)", {x, bias}));
  EXPECT_TRUE(stands_for("FastGelu", R"(y = Gelu<approximate = "tanh">(a))", {x}));
  EXPECT_TRUE(
      stands_for("FastGelu", R"(t = Add(a, b) y = Gelu<approximate = "tanh">(t))", {x, bias}));
  EXPECT_TRUE(matches(fused("QuickGelu", {x})[0], x / (1 + exp(-1.702 * x)), kRounding));
  EXPECT_TRUE(matches(fused("QuickGelu<alpha = 1.0>", {x})[0], x / (1 + exp(-x)), kRounding));
}

TEST_P(OnnxFused, AMatmulMayTransposeItsMatricesAndItsBatch) {
  const Arrays x{noise(1, {2, 4, 3, 5}), noise(2, {6, 4, 3, 5})};
  EXPECT_TRUE(
      matches(fused("FusedMatMul<alpha = 0.5, transB = 1, transBatchA = 1, transBatchB = 1>", x)[0],
              einsum("mabk,nabk->abmn", x) / 2, kRounding));
  EXPECT_TRUE(stands_for("FusedMatMul<transA = 1>", R"(y = Einsum<equation = "bkm,kn->bmn">(a, b))",
                         {noise(1, {2, 4, 3}), noise(2, {4, 5})}));
  EXPECT_TRUE(stands_for("TransposeMatMul<transA = 1>", "y = MatMul(a, b)",
                         {noise(1, {4}), noise(2, {4, 5})}));
}

TEST_P(OnnxFused, AProductEndsWithItsActivation) {
  const Arrays x{noise(1, {3, 4}), noise(2, {5, 4}), noise(3, {5})};
  for (const auto& [name, attributes] : std::map<std::string, std::vector<std::string>>{
           {"Elu", {"alpha = 0.3"}},
           {"HardSigmoid", {"alpha = 0.3", "beta = 0.4"}},
           {"LeakyRelu", {"alpha = 0.3"}},
           {"Relu", {}},
           {"Selu", {"alpha = 0.3", "gamma = 0.4"}},
           {"Sigmoid", {}},
           {"Softplus", {}},
           {"Softsign", {}},
           {"Tanh", {}},
           {"ThresholdedRelu", {"alpha = 0.3"}}}) {
    const std::string prefixed =
        join(attributes, "", [](const std::string& text) { return ", activation_" + text; });
    const std::string own = attributes.empty() ? "" : cat('<', join(attributes, ", "), '>');
    EXPECT_TRUE(stands_for(cat("FusedGemm<transB = 1, activation = \"", name, '"', prefixed, '>'),
                           cat("t = Gemm<transB = 1>(a, b, c) y = ", name, own, "(t)"), x));
  }
  const auto scaled = [&](const std::string& name) {
    return fused(cat("FusedGemm<transB = 1, beta = 0.5, activation_alpha = 3.0, ",
                     "activation_beta = 0.25, activation = \"", name, "\">"),
                 x)[0];
  };
  const NDArray inner = (matmul(x[0], transpose(x[1])) + x[2] / 2) / 4;
  EXPECT_TRUE(matches(scaled("ScaledTanh"), 3 * tanh(inner), kRounding));
  EXPECT_TRUE(matches(scaled("ParametricSoftplus"), 3 * log1p(exp(inner)), kRounding));
}

TEST_P(OnnxFused, AConvolutionAddsBeforeItsActivation) {
  const Arrays x{noise(1, {2, 4, 5, 5}), noise(2, {6, 2, 3, 3}), noise(3, {6}),
                 noise(4, {2, 6, 3, 3})};
  const std::string window = "group = 2, pads = [1, 1, 1, 1], strides = [2, 2]";
  EXPECT_TRUE(stands_for(
      cat("FusedConv<", window, R"(, activation = "Clip", activation_params = [-1.0, 0.5]>)"),
      cat("t = Conv<", window, R"(>(a, b, c) u = Add(t, d)
          low = Constant<value_float = -1.0>() high = Constant<value_float = 0.5>()
          y = Clip(u, low, high))"),
      x));
  EXPECT_TRUE(stands_for("FusedConv<group = 2>", "y = Conv<group = 2>(a, b)", {x[0], x[1]}));
}

TEST_P(OnnxFused, ANormAddsItsSkipConnection) {
  for (const DType dtype : {DType::Float32, DType::Float16}) {
    const Tolerance tolerance = dtype == DType::Float16 ? Tolerance{2e-3, 2e-3} : kRounding;
    const auto input = [&](int key, const Shape& shape) { return noise(key, shape, dtype); };
    for (const Shape& skip : {Shape{2, 3, 8}, Shape{3, 8}}) {
      const Arrays x{input(1, {2, 3, 8}), input(2, skip), input(3, {8}), input(4, {8}),
                     input(5, {8})};
      EXPECT_TRUE(stands_for("SkipLayerNormalization<epsilon = 0.1>", R"(
          t = Add(a, b) s = Add(t, e) y, m, r = LayerNormalization<epsilon = 0.1>(s, c, d))",
                             x, "y, m, r, s", tolerance));
      const Arrays results =
          fused("SkipSimplifiedLayerNormalization", {x[0], x[1], x[2], x[3]}, "y, m, r, s");
      const NDArray total = x[0] + x[1] + x[3];
      EXPECT_TRUE(matches(results[3], total));
      EXPECT_TRUE(matches(results[0],
                          run("y = RMSNormalization<epsilon = 1e-12>(a, b)", {total, x[2]})[0],
                          tolerance));
    }
  }
}

TEST_P(OnnxFused, TheSimplifiedNormIsInTheStandardsDomain) {
  const NDArray x = noise(1, {2, 3, 8}), scale = noise(2, {3, 8});
  const Arrays results =
      run("y, r = SimplifiedLayerNormalization<axis = 1>(a, b)", {x, scale}, "y, r");
  const NDArray inverse = 1 / sqrt(sum(x * x, {1, 2}, keepdims) / 24 + 1e-5);
  EXPECT_TRUE(matches(results[0], x * inverse * scale, kRounding));
  EXPECT_TRUE(matches(results[1], inverse, kRounding));
}

TEST_P(OnnxFused, EmbeddingsAreSummedAndNormalised) {
  const NDArray ids = ints({1, 4, 2, 0, 3, 3}, {2, 3}), mask = ints({1, 1, 0, 1, 0, 0}, {2, 3});
  const NDArray words = noise(1, {5, 8}), places = noise(2, {4, 8}), segments = noise(3, {2, 8});
  const NDArray gamma = noise(4, {8}), beta = noise(5, {8});
  EXPECT_TRUE(stands_for(
      "EmbedLayerNormalization", R"(
      w = Gather(c, a) p = Gather(d, i) q = Gather(e, b) s = Sum(w, p, q)
      y = LayerNormalization<epsilon = 1e-12>(s, f, g)
      one = Constant<value_ints = [1]>() n = ReduceSum<keepdims = 0>(h, one))",
      {ids, ids % 2, words, places, segments, gamma, beta, mask, ints({3, 1, 0}, {1, 3})},
      "y, n, s"));
  const Arrays results = fused("EmbedLayerNormalization",
                               {ids, kAbsent, words, places, kAbsent, gamma, beta}, "y, n, s");
  EXPECT_TRUE(holds(results[1], {0, 0}));
  EXPECT_TRUE(matches(results[2], take(words, ids, 0) + places(Slice{0, 3}), kRounding));
}

TEST_P(OnnxFused, RotaryEmbeddingIsTheStandardsWithItsInputsInAnotherOrder) {
  const NDArray positions = reshape(of(DType::Int64, {1, 2, 5, 0, 4, 3}), {2, 3});
  for (const char* order : {"interleaved = 0", "interleaved = 1"}) {
    const std::string part =
        cat("RotaryEmbedding<", order, ", num_heads = 2, rotary_embedding_dim = 4>");
    EXPECT_TRUE(stands_for(part, cat("y = ", part, "(a, c, d, b)"),
                           {noise(1, {2, 3, 16}), positions, noise(2, {7, 2}), noise(3, {7, 2})}));
    const std::string whole = cat("RotaryEmbedding<", order, ">");
    const NDArray x = noise(1, {1, 2, 3, 8}), cosines = noise(2, {7, 4}), sines = noise(3, {7, 4});
    EXPECT_TRUE(matches(fused(whole, {x, of(DType::Int64, {2}), cosines, sines})[0],
                        run(cat("y = ", whole, "(a, b, c, d)"),
                            {x, cosines, sines, reshape(arange(2, 5), {1, 3})})[0],
                        kRounding));
  }
}

NDArray by_head(const NDArray& x, std::int64_t heads) {
  return swapaxes(reshape(x, {x.shape(0), x.shape(1), heads, -1}), 1, 2);
}

struct Place {
  std::int64_t sequence, head, query, key;
};

// Attention on arrays by head. `score` turns a dot product into a score. `sinks` has a further
// score for each head, or is empty.
NDArray attended(const NDArray& query, const NDArray& key, const NDArray& value,
                 const std::function<double(double, Place)>& score, const Doubles& sinks = {}) {
  const Doubles q = query.to_vector<double>(), k = key.to_vector<double>(),
                v = value.to_vector<double>();
  const std::int64_t heads = query.shape(1), queries = query.shape(2), depth = query.shape(3);
  const std::int64_t shared = key.shape(1), keys = key.shape(2), width = value.shape(3);
  Doubles result;
  for (std::int64_t row = 0; row < query.shape(0) * queries * heads; ++row) {
    Place at{row / heads / queries, row % heads, row / heads % queries, 0};
    const std::int64_t own = (at.sequence * heads + at.head) * queries + at.query;
    Doubles sums(width);
    double total = sinks.empty() ? 0 : std::exp(sinks[at.head]);
    for (; at.key < keys; ++at.key) {
      const std::int64_t other = (at.sequence * shared + at.head * shared / heads) * keys + at.key;
      double dot = 0;
      for (std::int64_t i = 0; i < depth; ++i) dot += q[own * depth + i] * k[other * depth + i];
      const double weight = std::exp(score(dot, at));
      total += weight;
      for (std::int64_t i = 0; i < width; ++i) sums[i] += weight * v[other * width + i];
    }
    for (const double sum : sums) result.push_back(sum / total);
  }
  return reshape(of(DType::Float32, result), {query.shape(0), queries, -1});
}

TEST_P(OnnxFused, AttentionTakesEachFormOfMask) {
  const NDArray x = noise(1, {2, 3, 8}), weights = noise(2, {8, 28}) / 3, bias = noise(3, {28});
  const Arrays parts = split_at(matmul(x, weights) + bias, {8, 16}, 2);
  const auto expect = [&](const NDArray& mask, const std::function<bool(Place)>& is_seen) {
    const char* op =
        "Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 12], mask_filter_value = -3.0>";
    EXPECT_TRUE(
        matches(fused(op, {x, weights, bias, mask})[0],
                attended(by_head(parts[0], 2), by_head(parts[1], 2), by_head(parts[2], 2),
                         [&](double dot, Place at) { return dot / 2 - (is_seen(at) ? 0 : 3); }),
                kRounding))
        << mask.shape();
  };
  const auto before_its_end = [](Place at) { return at.key < 2 - at.sequence; };
  expect(ints({2, 1}), before_its_end);
  expect(ints({1, 1, 0, 1, 0, 0}, {2, 3}), before_its_end);
  expect(ints({2, 1, 0, 3, 6, 0, 2, 3}), before_its_end);
  expect(ints({3, 2, 1, 0}), [](Place at) { return at.key != 2 * at.sequence; });
  expect(broadcast_to(triu(ones({3, 3}, DType::Int32)), {2, 3, 3}),
         [](Place at) { return at.key >= at.query; });
  expect(ints({0}, {1, 1}), [](Place) { return true; });
}

TEST_P(OnnxFused, AttentionFollowsItsPast) {
  const NDArray x = noise(1, {2, 3, 8}), weights = noise(2, {8, 24}) / 3, bias = noise(3, {24});
  const NDArray past = noise(4, {2, 2, 2, 4, 4}), more = noise(5, {1, 2, 3, 7});
  const Arrays parts = split(matmul(x, weights) + bias, 3, 2);
  const NDArray present =
      concatenate({past, stack({by_head(parts[1], 2), by_head(parts[2], 2)})}, 3);
  const Doubles added = more.to_vector<double>();
  const NDArray expected =
      attended(by_head(parts[0], 2), present(0), present(1), [&](double dot, Place at) {
        return at.key > 4 + at.query ? -kInf
                                     : dot / 4 + added[(at.head * 3 + at.query) * 7 + at.key];
      });
  const std::string attributes = "num_heads = 2, unidirectional = 1, scale = 0.25";
  const Arrays growing =
      fused(cat("Attention<", attributes, ">"), {x, weights, bias, kAbsent, past, more}, "y, p");
  EXPECT_TRUE(matches(growing[0], expected, kRounding));
  EXPECT_TRUE(matches(growing[1], present, kRounding));

  const Arrays fixed = fused(cat("Attention<", attributes, ", past_present_share_buffer = 1>"),
                             {x, weights, bias, kAbsent, pad(past, Widths{{0, 5}, {0, 0}}, 9),
                              pad(more, Widths{{0, 2}}), ints({4})},
                             "y, p");
  EXPECT_TRUE(matches(fixed[0], expected, kRounding));
  EXPECT_TRUE(matches(fixed[1], pad(present, Widths{{0, 2}, {0, 0}}, 9), kRounding));

  const Arrays bare = split(matmul(x, weights), 3, 2);
  const Arrays apart =
      fused(cat("MultiHeadAttention<", attributes, ">"),
            {bare[0], bare[1], bare[2], bias, kAbsent, more, past(0), past(1)}, "y, p, q");
  EXPECT_TRUE(matches(apart[0], expected, kRounding));
  EXPECT_TRUE(matches(stack({apart[1], apart[2]}), present, kRounding));
}

TEST_P(OnnxFused, MultiHeadAttentionTakesItsKeysInEachLayout) {
  const NDArray query = noise(1, {2, 3, 8}), key = noise(2, {2, 3, 8}), value = noise(3, {2, 3, 8});
  const NDArray q = by_head(query, 2), k = by_head(key, 2), v = by_head(value, 2);
  const NDArray expected = attended(q, k, v, [](double dot, Place) { return dot / 2; });
  const auto packed = [](const Arrays& parts) { return swapaxes(stack(parts, 3), 1, 2); };
  // Keys and values that come by head have had their bias.
  const NDArray bias = concatenate({ones({8}), noise(4, {16})});
  for (const Arrays& inputs : {Arrays{query, key, value}, Arrays{query - 1, k, v, bias},
                               Arrays{query, packed({k, v})}, Arrays{packed({q, k, v})}}) {
    const Arrays results = fused("MultiHeadAttention<num_heads = 2>", inputs, "y, p, q, s");
    EXPECT_TRUE(matches(results[0], expected, kRounding)) << inputs.size() << " inputs";
    EXPECT_TRUE(matches(results[1], k));
    EXPECT_TRUE(matches(results[3], matmul(q, swapaxes(k, 2, 3)) / 2, kRounding));
  }
}

TEST_P(OnnxFused, ABeamReadsTheKeysOfItsAncestors) {
  const NDArray x = noise(1, {2, 1, 4}), past = noise(2, {2, 1, 4, 4});
  const NDArray sources = ints({1, 0, 1, 1, 1, 1, 0, 0}, {1, 2, 4});
  const NDArray y = fused("MultiHeadAttention<num_heads = 1>",
                          {x, x, x, kAbsent, kAbsent, kAbsent, past, past, ints({2}), sources})[0];
  const NDArray keys =
      reshape(stack({past(1, 0, 0), past(0, 0, 1), x(0, 0), past(1, 0, 0), past(1, 0, 1), x(1, 0)}),
              {2, 1, 3, 4});
  EXPECT_TRUE(
      matches(y, attended(by_head(x, 1), keys, keys, [](double dot, Place) { return dot / 2; }),
              kRounding));
}

constexpr std::size_t kTotal = 6;  // The input total_sequence_length.

std::string grouped(const std::string& attributes = "") {
  return cat("GroupQueryAttention<num_heads = 4, kv_num_heads = 2", attributes, ">");
}

TEST_P(OnnxFused, GroupedAttentionPutsNewKeysAfterEachSequencesOwn) {
  const NDArray query = noise(1, {2, 1, 16}), key = noise(2, {2, 1, 8}),
                value = noise(3, {2, 1, 8});
  // The first cache grows, and the second has room.
  for (const std::int64_t size : {4, 7}) {
    const NDArray keys = noise(4, {2, 2, size, 4}), values = noise(5, {2, 2, size, 4});
    const Arrays results =
        fused(grouped(), {query, key, value, keys, values, ints({4, 2}), ints({5}, {})}, "y, p, q",
              kTotal);
    const auto present = [&](const NDArray& past, const NDArray& x) {
      const auto sequence = [&](int i, std::int64_t filled) {
        return concatenate({past(i, Slice{}, Slice{0, filled}), by_head(x, 2)(i),
                            zeros({2, std::max<std::int64_t>(size, 5) - filled - 1, 4})},
                           1);
      };
      return stack({sequence(0, 4), sequence(1, 2)});
    };
    EXPECT_TRUE(matches(results[1], present(keys, key)));
    EXPECT_TRUE(matches(results[2], present(values, value)));
    EXPECT_TRUE(matches(results[0],
                        attended(by_head(query, 4), results[1], results[2],
                                 [](double dot, Place at) {
                                   return at.key <= 4 - 2 * at.sequence ? dot / 2 : -kInf;
                                 }),
                        kRounding));
  }
}

TEST_P(OnnxFused, GroupedAttentionHasAWindowACapABiasAndSinks) {
  const NDArray packed = noise(1, {1, 3, 32}), past = noise(2, {1, 2, 2, 4});
  const Arrays parts = split_at(by_head(packed, 8), {4, 6}, 1);
  const NDArray keys = concatenate({past, parts[1]}, 2), values = concatenate({past, parts[2]}, 2);
  const NDArray bias = broadcast_to(arange(5).astype(DType::Float32) / 4, {1, 1, 3, 5});
  const auto score = [](double dot, Place at) {
    const std::int64_t distance = 2 + at.query - at.key;
    return distance < 0 || distance >= 3 ? -kInf
                                         : 2 * std::tanh(dot / 8) + static_cast<double>(at.key) / 4;
  };
  const std::string attributes = ", scale = 0.25, softcap = 2.0, local_window_size = 3";
  Arrays inputs{packed,    kAbsent, kAbsent, past,    past, ints({4}),
                ints({5}), kAbsent, kAbsent, kAbsent, bias};
  const Arrays scored = fused(grouped(attributes + ", qk_output = 1"), inputs, "y, p, q, s");
  const Arrays weighed = fused(grouped(attributes + ", qk_output = 2"), inputs, "y, p, q, s");
  EXPECT_TRUE(matches(scored[0], attended(parts[0], keys, values, score), kRounding));
  EXPECT_TRUE(matches(softmax(where(scored[3] == 0, -kInf, scored[3])), weighed[3], kRounding));
  EXPECT_TRUE(matches(fused(grouped(attributes + ", smooth_softmax = 1"), inputs)[0],
                      attended(parts[0], keys, values, score, Doubles(4)), kRounding));
  const Doubles sinks{-1, 0, 1, 5};
  inputs.push_back(of(DType::Float32, sinks));
  EXPECT_TRUE(matches(fused(grouped(attributes), inputs)[0],
                      attended(parts[0], keys, values, score, sinks), kRounding));
}

TEST_P(OnnxFused, GroupedAttentionRotatesByEachTokensPosition) {
  const NDArray query = noise(1, {1, 2, 16}), key = noise(2, {1, 2, 8}),
                value = noise(3, {1, 2, 8});
  const NDArray past = noise(4, {1, 2, 3, 4}), cosines = noise(5, {9, 2}), sines = noise(6, {9, 2});
  for (const int interleaved : {0, 1}) {
    const auto expect = [&](const NDArray& cache, const NDArray& given, const Doubles& positions) {
      const auto rotated = [&](const NDArray& x) {
        return run(cat("y = RotaryEmbedding<num_heads = ", x.shape(2) / 4,
                       ", interleaved = ", interleaved, ">(a, b, c, d)"),
                   {x, cosines, sines, reshape(of(DType::Int64, positions), {1, 2})})[0];
      };
      const NDArray total = ints({cache.is_valid() ? 5.0 : 2.0});
      Arrays inputs{query, key, value, cache, cache, total - 1, total, cosines, sines};
      if (given.is_valid()) inputs.push_back(given);
      EXPECT_TRUE(matches(
          fused(grouped(cat(", do_rotary = 1, rotary_interleaved = ", interleaved)), inputs)[0],
          fused(grouped(),
                {rotated(query), rotated(key), value, cache, cache, total - 1, total})[0],
          kRounding));
    };
    const NDArray given = reshape(of(DType::Int64, {7, 1}), {1, 2});
    expect(past, kAbsent, {3, 4});
    expect(past, given, {7, 1});
    expect(kAbsent, given, {7, 8});
  }
}

TEST_P(OnnxFused, ADecoderKeepsItsPlansAndGrowsItsCachesInPlace) {
  constexpr std::int64_t kLength = 70, kPrompt = 8;
  const onnx::Model model = onnx_model(
      cat("g (float[] x, float[] k, float[] v, int32[] last, int32[] total) => (y, p, q) {",
          "y, p, q = com.microsoft.", grouped(", do_rotary = 1"),
          "(x, , , k, v, last, total, cosines, sines) }"),
      21, {{"cosines", noise(1, {kLength, 8})}, {"sines", noise(2, {kLength, 8})}});
  const NDArray tokens = noise(3, {1, kLength, 128}), none = zeros({1, 2, 0, 16});
  const auto inputs = [&](std::int64_t first, std::int64_t end, const Arrays& state) {
    const NDArray total = array({static_cast<std::int32_t>(end)});
    return Arrays{evaluated(tokens(Slice{}, Slice{first, end})), state[1], state[2],
                  evaluated(total - 1), total};
  };
  const Arrays empty{none, none, none}, whole = model(inputs(0, kLength, empty));
  Arrays state = model(inputs(0, kPrompt, empty));
  std::uint64_t plans = 0;
  std::map<std::uint64_t, int> steps_by_launches;
  for (std::int64_t i = kPrompt; i < kLength; ++i) {
    const Arrays next = inputs(i, i + 1, state);
    const Stats before = stats();
    state = model(next);
    eval(state[0]);
    plans += stats().plans_built - before.plans_built;
    ++steps_by_launches[stats().kernels_launched - before.kernels_launched];
  }
  EXPECT_TRUE(matches(state[0](0, 0), whole[0](0, -1), kRounding));
  EXPECT_TRUE(matches(state[1], whole[1], kRounding));
  if (default_device() == Device::reference()) return;
  EXPECT_LE(plans, 10U);
  if (default_device() != Device::cpu()) return;
  // Now and then a cache runs out of room. Only then is there a launch to copy it.
  const auto [fewest, steps] = *steps_by_launches.begin();
  EXPECT_GE(steps, 50);
  EXPECT_TRUE(steps_by_launches.contains(fewest + 2));
}

TEST_P(OnnxFused, InputsThatDoNotFitAreNamed) {
  const NDArray x = noise(1, {1, 3, 8}), row = noise(2, {8}), table = noise(3, {4, 2});
  const NDArray query = noise(4, {1, 1, 16}), key = noise(5, {1, 1, 8}),
                past = noise(6, {1, 2, 4, 4});
  const auto refuses = [](const std::string& op, const Arrays& inputs, const std::string& part,
                          std::optional<std::size_t> constant = std::nullopt) {
    EXPECT_TRUE(fails_with([&] { eval(fused(op, inputs, "y", constant)); }, {part})) << op;
  };
  refuses("BiasGelu", {x, noise(2, {3})}, "bias must have the shape (8,), not (3,)");
  refuses("SkipLayerNormalization", {x, row, row}, "the skip (8,)");
  refuses("SkipLayerNormalization", {x, x}, "needs the input gamma");
  refuses("FusedMatMul<transBatchA = 1>", {x, row}, "transBatchA needs inputs of one rank");
  refuses(R"(FusedGemm<transB = 1, activation = "Swish">)", {table, table}, "\"Swish\"");
  refuses(R"(FusedGemm<transB = 1, activation = "Elu">)", {table, table}, "more parameters");
  refuses("EmbedLayerNormalization",
          {zeros({1, 5}, DType::Int32), kAbsent, table, table, kAbsent, table(0), table(0)},
          "4 positions, and is given 5 tokens");
  refuses("Attention<num_heads = 3>", {x, noise(2, {8, 24})}, "3 heads");
  refuses("Attention<num_heads = 2, do_rotary = 1>", {x, noise(2, {8, 24})}, "do_rotary");
  refuses("MultiHeadAttention<num_heads = 2>", {x, x, x, kAbsent, ints({1, 1, 1})},
          "the mask (3,)");
  refuses("MultiHeadAttention<num_heads = 2>", {x, x, x, kAbsent, ones({1, 3})}, "integers");
  refuses("RotaryEmbedding", {x, of(DType::Int64, {2}), table, table}, "out of range");
  refuses("RotaryEmbedding", {x, of(DType::Int64, {-1}), table, table}, "out of range");
  refuses("RotaryEmbedding<num_heads = 1>", {x, of(DType::Int64, {0}), table, table},
          "half as many");
  refuses(grouped(), {query, key, key, past, past, ints({4, 4}), ints({5})}, "seqlens_k");
  refuses(grouped(), {query, key, key, past, past, ints({4}), ints({6})}, "cannot be 6", kTotal);
  refuses(grouped(), {query, key, key, past, past, ints({5}), ints({5})}, "out of range");
  refuses(grouped(), {query, key, key, past, kAbsent, ints({4}), ints({5})}, "past_value");
}

}  // namespace
}  // namespace lazuli::testing
