// Attention on the CPU is one kernel, however it is written, and so is its gradient.
#include <algorithm>
#include <cmath>

#include "tests/support/products.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

constexpr Tolerance kClose{1e-4, 1e-5, true};

Arrays heads(const Shape& queries, const Shape& keys, std::int64_t values,
             DType dtype = DType::Float32) {
  Shape last = keys;
  last.back() = values;
  return {evaluated(noise(1, queries, dtype)), evaluated(noise(2, keys, dtype)),
          evaluated(noise(3, last, dtype))};
}

NDArray scores_of(const Arrays& x) { return matmul(x[0], swapaxes(x[1], -1, -2)) * 0.4; }
NDArray lag(const Arrays& x) {
  return reshape(arange(x[0].shape(-2)), {-1, 1}) - arange(x[1].shape(-2));
}
NDArray causal(const Arrays& x) { return attention(x[0], x[1], x[2], {.is_causal = true}); }

NDArray keys_first(const Arrays& x) {
  return softmax(where(transpose(lag(x)) >= 0, matmul(x[1], swapaxes(x[0], -1, -2)) * 0.4, -kInf),
                 -2);
}

class Attention : public ::testing::Test {
  SettingsGuard settings_{Device::cpu()};
};

TEST_F(Attention, IsOneKernelHoweverItIsWritten) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Arrays x = heads({2, 3, 53, 8}, {2, 3, 71, 8}, 20, dtype);
    const std::vector<Function> spellings{
        [](const Arrays& v) { return attention(v[0], v[1], v[2]); },
        [](const Arrays& v) { return matmul(softmax(scores_of(v)), v[2]); },
        [](const Arrays& v) {
          return matmul(softmax(matmul(v[0] / 2, swapaxes(v[1], -1, -2) / 2)), v[2]);
        },
        [](const Arrays& v) {
          return matmul(softmax(5 * tanh(scores_of(v) / 5) - abs(lag(v)) * 0.1), v[2]);
        },
        [](const Arrays& v) {
          const NDArray e = exp(scores_of(v));
          return matmul(e / sum(e, -1, keepdims), v[2]);
        },
        [](const Arrays& v) {
          return matmul(swapaxes(softmax(swapaxes(scores_of(v), 1, 2)), 1, 2), v[2]);
        },
        [](const Arrays& v) { return matmul(swapaxes(keys_first(v), -1, -2), v[2]); },
        [](const Arrays& v) { return matmul(swapaxes(v[2], -1, -2), keys_first(v)); },
        [](const Arrays& v) {
          return einsum("bkhq,bhkd->bqhd",
                        {softmax(einsum("bhqd,bhkd->bkhq", {v[0], v[1]}), 1), v[2]});
        },
        [](const Arrays& v) {
          return einsum("bhkq,bhkd->bhqd",
                        {softmax(einsum("bhkd,bhqd->bhkq", {v[1], v[0]}), 2), v[2]});
        },
        [](const Arrays& v) { return reshape(swapaxes(causal(v), 1, 2), {2, 53, 60}); }};
    for (std::size_t i = 0; i < spellings.size(); ++i)
      EXPECT_TRUE(runs_as(spellings[i], x, "attention on", kClose)) << i;
  }
}

TEST_F(Attention, FewKeysThatComeFirstAreNotTurned) {
  const Arrays x = heads({2, 300, 16}, {2, 19, 16}, 16);
  const NDArray y = matmul(swapaxes(x[2], -1, -2), keys_first(x));
  EXPECT_EQ(count(explain(Graph::of({y})).text(), "attention on"), 0);
}

TEST_F(Attention, MayBeWrittenInHalfPrecision) {
  const auto by_hand = [](const Arrays& v) {
    return matmul(softmax(where(lag(v) >= 0, scores_of(v), -kInf)), v[2]);
  };
  for (const DType dtype : {DType::BFloat16, DType::Float16})
    EXPECT_TRUE(runs_as(by_hand, heads({2, 130, 8}, {2, 130, 8}, 4, dtype), "skipping",
                        {2e-2, 2e-2, true}));
}

TEST_F(Attention, TakesAnyNumberOfQueriesAndSharedHeads) {
  const auto plain = [](const Arrays& v) { return attention(v[0], v[1], v[2]); };
  EXPECT_TRUE(runs_as(plain, heads({2, 1, 35}, {2, 1100, 35}, 7), "attention on 1 query", kClose));
  EXPECT_TRUE(
      runs_as(causal, heads({1, 6, 131, 4}, {1, 2, 131, 4}, 5), "skipping masked keys", kClose));
  EXPECT_TRUE(runs_as(causal, heads({3, 40, 4}, {1, 150, 4}, 5), "skipping masked keys", kClose));
}

TEST_F(Attention, MayBeNormalisedAfterItsSecondProduct) {
  const auto late = [](const Arrays& v) {
    const NDArray s = scores_of(v), e = exp(s - max(s, -1, keepdims));
    return matmul(e, v[2]) / sum(e, -1, keepdims);
  };
  const Arrays x = heads({2, 30, 8}, {2, 40, 8}, 12);
  EXPECT_TRUE(agrees_with_reference(late, x, kClose));
  const Report report = explain(Graph::of({late(x)}));
  EXPECT_TRUE(has(report.kernels.at(0).implementation, "attention on"));
  EXPECT_LT(report.peak_bytes, 2 * 30 * 40 * sizeof(float));
}

TEST_F(Attention, SkipsOnlyKeysThatFalseOrMinusInfinityHides) {
  Arrays x = heads({2, 200, 4}, {2, 200, 4}, 3);
  x.push_back(evaluated(lag(x) >= 0 && lag(x) < 20));
  x.push_back(evaluated(where(x[3], 0.5F, -HUGE_VALF)));
  x.push_back(evaluated(where(x[3], 0.5F, -1e30F)));
  const auto masked = [](int mask) {
    return [=](const Arrays& v) { return attention(v[0], v[1], v[2], {.mask = v[mask]}); };
  };
  const auto by_hand = [](const Arrays& v) {
    return matmul(softmax(where(v[3], scores_of(v), -kInf) * 2), v[2]);
  };
  Arrays spoilt = x;
  spoilt[2] = evaluated(x[2].at(Slice{}, 0).set(kNan).at(Slice{}, 199).set(kNan));
  for (const Function& function : std::vector<Function>{masked(3), masked(4), by_hand}) {
    EXPECT_TRUE(runs_as(function, x, "skipping masked keys", kClose));
    EXPECT_TRUE(matches(function(spoilt)(Slice{}, Slice{110, 130}),
                        evaluated(function(x))(Slice{}, Slice{110, 130}), kClose));
  }
  EXPECT_TRUE(all(isnan(masked(5)(spoilt))).item<bool>());
  // Hidden keys still count if their weights are not zero.
  const auto smoothed = [](const Arrays& v) {
    return matmul(softmax(where(v[3], scores_of(v), -kInf)) + 0.01, v[2]);
  };
  EXPECT_TRUE(runs_as(smoothed, x, "attention on", kClose));
}

TEST_F(Attention, HiddenKeysThatStillMatterAreNotSkipped) {
  Arrays x = heads({200, 4}, {200, 4}, 3);
  x.push_back(evaluated(where(lag(x) >= -100, 0.5F, NAN)));
  const auto masked = [](const Arrays& v) { return where(lag(v) >= 0, scores_of(v), -kInf); };
  for (const Function& weights : std::vector<Function>{
           [&](const Arrays& v) { return where(masked(v) == -kInf, 0.01, softmax(masked(v))); },
           [&](const Arrays& v) { return where(masked(v) < -1e30, 0.01, softmax(masked(v))); },
           [&](const Arrays& v) { return softmax(masked(v)) * exp(-0.6 * lag(v)); },
           [&](const Arrays& v) { return softmax(masked(v)) * v[3]; },
           [&](const Arrays& v) { return softmax(masked(v) - v[3]); },
           [&](const Arrays& v) { return softmax(v[3] + masked(v)); }}) {
    const auto function = [&](const Arrays& v) { return matmul(weights(v), v[2]); };
    EXPECT_TRUE(agrees_with_reference(function, x, kClose));
    EXPECT_TRUE(matches(compile(function)(x), function(x), kClose));
  }
}

TEST_F(Attention, AQueryThatSeesNoKeyGivesWhatItsFormulaGives) {
  Arrays x = heads({150, 4}, {150, 4}, 3);
  x.push_back(evaluated(lag(x) > 60));
  EXPECT_TRUE(runs_as([](const Arrays& v) { return attention(v[0], v[1], v[2], {.mask = v[3]}); },
                      x, "skipping", kClose));
  EXPECT_TRUE(runs_as(
      [](const Arrays& v) { return matmul(softmax(where(v[3], scores_of(v), -kInf)), v[2]); }, x,
      "skipping", kClose));
}

TEST_F(Attention, ItsGradientIsOneMoreKernel) {
  const auto by_hand = [](const Arrays& v) {
    const NDArray s = where(lag(v) >= 0, scores_of(v), -kInf), e = exp(s - max(s, -1, keepdims));
    return matmul(e / sum(e, -1, keepdims), v[2]);
  };
  const auto turned = [](const Arrays& v) { return matmul(swapaxes(v[2], -1, -2), keys_first(v)); };
  for (const auto& [function, x] :
       std::vector<std::pair<Function, Arrays>>{{causal, heads({1, 230, 4}, {1, 230, 4}, 5)},
                                                {causal, heads({8, 2, 9, 4}, {8, 1, 130, 4}, 3)},
                                                {by_hand, heads({2, 130, 3}, {2, 130, 3}, 2)},
                                                {turned, heads({2, 130, 3}, {2, 140, 3}, 2)}}) {
    const auto gradients = grad([&](const Arrays& v) { return sum(square(function(v))); });
    const Report report = explain(Graph::of(gradients(x)));
    const auto is_attention = [](const KernelReport& kernel) {
      return count(kernel.implementation, "skipping masked keys") > 0;
    };
    EXPECT_EQ(std::ranges::count_if(report.kernels, is_attention), 2) << report.text();
    const Arrays actual = gradients(x);
    eval(actual);
    const SettingsGuard reference(Device::reference());
    const Arrays expected = gradients(Arrays{
        x[0].to(Device::reference()), x[1].to(Device::reference()), x[2].to(Device::reference())});
    for (std::size_t i = 0; i < 3; ++i)
      EXPECT_TRUE(matches(actual[i], expected[i], {1e-4, 1e-4, true})) << i;
  }
}

TEST_F(Attention, KeepsNoScoresAtAnyLength) {
  for (const std::int64_t length : {2039, 4100}) {
    const NDArray x = evaluated(noise(1, {1, 8, length, 64}));
    const ResourceScope scope;
    eval(causal({x, x, x}));
    EXPECT_LT(scope.peak_bytes(), 32 << 20) << length;
  }
  const NDArray x = evaluated(noise(1, {1, 8, 2048, 64}));
  const ResourceScope scope;
  eval(grad([](const NDArray& q) { return sum(square(attention(q, q, q))); })(x));
  EXPECT_LT(scope.peak_bytes(), 64 << 20);
}

TEST_F(Attention, ThreadsShareTheKeysOfOneHead) {
  const Arrays x = heads({400, 256}, {4096, 256}, 8);
  set_thread_count(1);
  const NDArray alone = evaluated(attention(x[0], x[1], x[2]));
  set_thread_count(8);
  const ResourceScope scope;
  EXPECT_TRUE(matches(attention(x[0], x[1], x[2]), alone));
  EXPECT_LT(scope.peak_bytes(), 12 << 20);  // The keys take 4 MiB.
}

TEST_F(Attention, AClassifierOverAVocabularyIsNotTakenForIt) {
  const NDArray x = placeholder("x", {256, 512}), w = placeholder("w", {32000, 512});
  const auto loss = [](const Arrays& v) {
    return sum(square(log_softmax(matmul(v[0], transpose(v[1])))));
  };
  EXPECT_EQ(count(explain(Graph::of(grad(loss)(Arrays{x, w}))).text(), "attention on"), 0);
}

TEST_F(Attention, ScoresThatTheCallerWantsAreStored) {
  const Arrays x = heads({2, 30, 8}, {2, 40, 8}, 12);
  const NDArray weights = softmax(scores_of(x)), y = matmul(weights, x[2]);
  eval(weights, y);
  const NDArray expected =
      softmax(scores_of({x[0].to(Device::reference()), x[1].to(Device::reference())}));
  EXPECT_TRUE(matches(weights, expected, kClose));
  EXPECT_TRUE(matches(y, matmul(expected, x[2].to(Device::reference())), kClose));
}

}  // namespace
}  // namespace lazuli::testing
