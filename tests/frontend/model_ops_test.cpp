// Pooling, resizing, attention and einsum, against values from PyTorch and against their
// definitions.
#include <cmath>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kClose{1e-5, 1e-5, true};

class ModelOps : public OnEveryDevice {
 protected:
  static NDArray line(const Doubles& values) {
    return reshape(of(DType::Float32, values), {1, 1, -1});
  }
};
RUN_ON_EVERY_DEVICE(ModelOps);

TEST_P(ModelOps, MaxPoolsIgnoreThePaddingAndKeepNaN) {
  const NDArray x = line({-1, -5, -2, kNan, -3});
  EXPECT_TRUE(holds(max_pool(x, {2}), {-1, kNan}));
  EXPECT_TRUE(holds(max_pool(x, {2}, {.ceil_mode = true}), {-1, kNan, -3}));
  EXPECT_TRUE(holds(max_pool(x, {2}, {.padding = {1}, .ceil_mode = true}), {-1, -2, kNan}));
  EXPECT_TRUE(holds(max_pool(x, {2}, {.stride = {1}, .dilation = {2}}), {-1, kNan, -2}));
  EXPECT_TRUE(holds(max_pool(line({-7, -8}).astype(DType::Int8), {2}, {.padding = {1}}), {-7, -8}));
  EXPECT_TRUE(holds(max_pool(reshape(arange(16), {1, 1, 4, 4}), {2}), {5, 7, 13, 15}));
  EXPECT_TRUE(fails_with([&] { max_pool(x, {6}); }, {"max_pool", "does not fit", "(1,1,5)"}));
}

TEST_P(ModelOps, AveragePoolsCountThePaddingOnRequest) {
  const NDArray x = line({3, 6, 9, 12});
  EXPECT_TRUE(
      holds(avg_pool(x, {3}, {.stride = {2}, .padding = {1}, .ceil_mode = true}), {3, 9, 6}));
  EXPECT_TRUE(holds(
      avg_pool(x, {3},
               {.stride = {2}, .padding = {1}, .ceil_mode = true, .count_include_pad = false}),
      {4.5, 9, 12}));
}

TEST_P(ModelOps, ResizeFollowsPyTorch) {
  const NDArray x = line({1, 2, 4, 8});
  EXPECT_TRUE(holds(resize(x, {6}, {.method = Interpolation::Nearest}), {1, 2, 2, 4, 8, 8}));
  EXPECT_TRUE(holds(resize(x, {8}), {1, 1.25, 1.75, 2.5, 3.5, 5, 7, 8}));
  EXPECT_TRUE(holds(resize(x, {7}, {.align_corners = true}), {1, 1.5, 2, 3, 4, 6, 8}));
  EXPECT_TRUE(holds(resize(x, {2}, {.method = Interpolation::Cubic}), {1.3125, 6.1875}, kClose));
  EXPECT_TRUE(holds(resize(x, {2}, {.antialias = true}), {13.0 / 7, 38.0 / 7}, kClose));
  EXPECT_TRUE(holds(resize(array({{0, 4}, {8, 12}}), {1, 3}, {}), {4, 6, 8}, kClose));
  EXPECT_TRUE(holds(interpolate(x, {-3, 2.25}, -1), {1, 5}));
  EXPECT_TRUE(fails_with([&] { eval(resize(zeros({0}), {2})); }, {"resize", "empty"}));
}

TEST_P(ModelOps, BatchNormScalesEachChannel) {
  const NDArray x = reshape(arange(4.0), {1, 2, 2});
  EXPECT_TRUE(
      holds(batch_norm(x, array({1.0F, 2.0F}), array({4.0F, 0.25F}), array({2.0F, 1.0F}), 10, 0),
            {9, 10, 10, 12}));
  EXPECT_TRUE(
      fails_with([&] { batch_norm(x, ones({3}), ones({2})); }, {"batch_norm", "(3,)", "(1,2,2)"}));
}

TEST_P(ModelOps, AttentionMasksAndSharesHeads) {
  const NDArray q = noise(1, {2, 4, 3, 8});
  const NDArray k = noise(2, {2, 2, 5, 8});
  const NDArray v = noise(3, {2, 2, 5, 6});
  const auto defined = [&](const NDArray& seen) {
    const NDArray scores = matmul(q, swapaxes(repeat(k, 2, 1), 2, 3)) / std::sqrt(8.0);
    return matmul(softmax(where(seen, scores, -kInf)), repeat(v, 2, 1));
  };
  const NDArray causal = tril(ones({3, 5}, DType::Bool));
  EXPECT_TRUE(matches(attention(q, k, v), defined(array(true)), kClose));
  EXPECT_TRUE(matches(attention(q, k, v, {.is_causal = true}), defined(causal), kClose));
  EXPECT_TRUE(matches(attention(q, k, v, {.mask = causal}), defined(causal), kClose));
  EXPECT_TRUE(
      matches(attention(q, k, v, {.mask = where(causal, 0.0, -kInf)}), defined(causal), kClose));
  EXPECT_TRUE(matches(attention(q, k, v, {.mask = array(false)}), zeros({2, 4, 3, 6}), kClose));
  EXPECT_TRUE(
      fails_with([&] { attention(q, k, v, {.mask = array(1)}); }, {"attention", "ambiguous"}));
  EXPECT_TRUE(fails_with([&] { attention(q, v, v); }, {"attention", "(2,4,3,8)", "(2,2,5,6)"}));
}

TEST_P(ModelOps, EinsumIsItsDefinition) {
  const NDArray a = noise(1, {2, 3, 4});
  const NDArray b = noise(2, {2, 4, 5});
  const NDArray c = noise(3, {5, 5});
  EXPECT_TRUE(matches(einsum("bij,bjk->bik", {a, b}), matmul(a, b), kClose));
  EXPECT_TRUE(matches(einsum("...ij, ...jk, kl", {a, b, c}), matmul(matmul(a, b), c), kClose));
  EXPECT_TRUE(matches(einsum("bij,bjk->ki", {a, b}), transpose(sum(matmul(a, b), 0)), kClose));
  EXPECT_TRUE(matches(einsum("ba", {c}), transpose(c)));
  EXPECT_TRUE(matches(einsum("ii->i", {c}), sum(c * eye(5), 1), kClose));
  EXPECT_TRUE(matches(einsum("ii", {c}), sum(c * eye(5)), kClose));
  EXPECT_TRUE(matches(einsum("i,j", {c(0), c(1)}), c(0, Slice{}, newaxis) * c(1)));
  EXPECT_TRUE(matches(einsum("i,->i", {array({1, 2}), array(3)}), array({3, 6})));
}

TEST_P(ModelOps, EinsumSaysWhatIsWrongWithItsSubscripts) {
  const NDArray x = zeros({2, 3});
  EXPECT_TRUE(fails_with([&] { einsum("ij,jk", {x}); }, {"2 operands", "1 were given"}));
  EXPECT_TRUE(fails_with([&] { einsum("ij,jk", {x, x}); }, {"\"jk\"", "size 2", "has 3"}));
  EXPECT_TRUE(fails_with([&] { einsum("i", {x}); }, {"\"i\"", "(2,3)"}));
  EXPECT_TRUE(fails_with([&] { einsum("ij->k", {x}); }, {"letter k"}));
  EXPECT_TRUE(fails_with([&] { einsum("i2", {x}); }, {"only letters"}));
}

}  // namespace
}  // namespace lazuli::testing
