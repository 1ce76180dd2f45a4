// The CPU's products on integers. Scales are powers of two and sums stay below 2^24, so every
// result is exact, and each test also asserts which kernel ran.
#include "runtime/storage.hpp"
#include "tests/support/products.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;
constexpr std::array kBytes{DType::UInt8, DType::Int8};
const std::string kQuantized = "quantised blocks";

// Any of its 256 values.
NDArray bytes(int key, const Shape& shape, DType dtype) {
  return evaluated(random::randint(key, shape, 0, 256).astype(dtype));
}

NDArray scales(int key, const Shape& shape, DType dtype = DType::Float32) {
  return evaluated(exp2(random::randint(key, shape, -2, 1).astype(dtype)));
}

NDArray wide(const NDArray& x) { return x.astype(DType::Int32); }
NDArray real(const NDArray& x) { return x.astype(DType::Float32); }
NDArray centred(const Arrays& x, int first) { return wide(x[first]) - wide(x[first + 1]); }
NDArray integer_product(const Arrays& x) { return matmul(centred(x, 0), centred(x, 2)); }

class QuantizedProducts : public ::testing::Test {
  SettingsGuard settings_{Device::cpu()};
};

TEST_F(QuantizedProducts, SumsAreExactAtTheExtremes) {
  const auto ends = [](DType dtype) {
    return dtype == DType::Int8 ? std::array{-128, 127} : std::array{0, 255};
  };
  const auto filled = [](const Shape& shape, int value, DType dtype) {
    return evaluated(copy(full(shape, value, dtype)));
  };
  for (const DType left : kBytes) {
    for (const DType right : kBytes) {
      for (int choice = 0; choice < 16; ++choice) {
        const int a = ends(left)[choice & 1], a_zero = ends(left)[choice >> 1 & 1];
        const int b = ends(right)[choice >> 2 & 1], b_zero = ends(right)[choice >> 3];
        const Arrays x{filled({7, 4096}, a, left), filled({}, a_zero, left),
                       filled({4096, 20}, b, right), filled({}, b_zero, right)};
        EXPECT_TRUE(holds(integer_product(x), Doubles(140, 4096 * (a - a_zero) * (b - b_zero))));
        if (choice == 0) EXPECT_TRUE(runs_as(integer_product, x, kQuantized));
      }
    }
  }
}

TEST_F(QuantizedProducts, ALongSumWrapsAsInt32DoesButNotInFloats) {
  const Arrays x{evaluated(copy(full({2, 40000}, 255, DType::UInt8))),
                 evaluated(copy(full({40000, 16}, 255, DType::UInt8)))};
  EXPECT_TRUE(
      runs_as([](const Arrays& v) { return matmul(wide(v[0]), wide(v[1])); }, x, kQuantized));
  EXPECT_TRUE(holds(matmul(real(x[0]), real(x[1])), Doubles(32, 40000.0 * 255 * 255), {1e-4}));
}

TEST_F(QuantizedProducts, EveryEdgeOfABlock) {
  int key = 0;
  for (const auto [rows, depth, columns] :
       std::initializer_list<std::array<std::int64_t, 3>>{{1, 64, 700},
                                                          {9, 12, 128},
                                                          {2, 4, 17},
                                                          {3, 301, 41},
                                                          {7, 6, 129},
                                                          {5, 23, 48},
                                                          {131, 72, 600}}) {
    for (const bool per_column : {false, true}) {
      ++key;
      const DType left = kBytes[key / 2 % 2], right = kBytes[key / 3 % 2];
      EXPECT_TRUE(runs_as(
          integer_product,
          {bytes(1, {rows, depth}, left), bytes(key, {}, left), bytes(3, {depth, columns}, right),
           bytes(4, per_column ? Shape{columns} : Shape{}, right)},
          kQuantized))
          << rows << " x " << depth << " x " << columns;
    }
  }
}

TEST_F(QuantizedProducts, BatchesAndViews) {
  const NDArray zero = bytes(1, {}, DType::UInt8);
  for (const auto& [a, b] : std::initializer_list<std::pair<Shape, Shape>>{
           {{3, 9, 20}, {20, 33}}, {{3, 9, 20}, {3, 20, 33}}, {{2, 1, 9, 20}, {1, 3, 20, 33}}}) {
    EXPECT_TRUE(runs_as(integer_product,
                        {bytes(2, a, DType::UInt8), zero, bytes(3, b, DType::UInt8), zero},
                        kQuantized));
  }
  const Arrays x{bytes(4, {40, 50}, DType::Int8), bytes(5, {70, 80}, DType::Int8)};
  EXPECT_TRUE(runs_as(
      [](const Arrays& v) {
        return matmul(wide(v[0])(Slice{.step = 2}, Slice{3, 43}),
                      transpose(flip(wide(v[1]))(Slice{}, Slice{.step = 2})));
      },
      x, kQuantized));
  const auto turned = [](const Arrays& v) {
    return matmul(transpose(wide(v[0])), wide(v[1])(Slice{0, 40}));
  };
  EXPECT_TRUE(agrees_with_reference(turned, x));
  EXPECT_TRUE(has(explain(Graph::of(compile(turned), x), x).text(), kQuantized));
}

TEST_F(QuantizedProducts, RescalingAndRoundingJoinTheProduct) {
  const auto layer = [](const Arrays& x) {
    const NDArray y = matmul(real(centred(x, 0)) * x[2], real(x[3]) * x[4]);
    return (round(relu(y + x[5]) / 64) + 3).astype(DType::UInt8);
  };
  for (const Shape& left_scales : {Shape{}, Shape{30, 1}}) {
    EXPECT_TRUE(runs_as(
        layer,
        {bytes(1, {30, 24}, DType::UInt8), bytes(2, {}, DType::UInt8), scales(3, left_scales),
         bytes(4, {24, 90}, DType::Int8), scales(5, {90}), whole(6, {90})},
        "on uint8 and 8-bit weights"));
  }
}

TEST_F(QuantizedProducts, ThePaddingOfAConvolutionIsTheZeroPoint) {
  struct Case {
    std::int64_t inputs, outputs, window;
    ConvOptions options;
  };
  int key = 0;
  for (const Case& each : std::initializer_list<Case>{{3, 20, 7, {.stride = {2}, .padding = {3}}},
                                                      {8, 70, 3, {.padding = {1}}},
                                                      {12, 16, 1, {}},
                                                      {12, 16, 1, {.stride = {2}}},
                                                      {5, 9, 3, {.padding = {2}, .dilation = {2}}},
                                                      {12, 24, 3, {.padding = {1}, .groups = 2}},
                                                      {12, 24, 1, {.groups = 3}}}) {
    const DType left = kBytes[++key % 2], right = kBytes[key / 2 % 2];
    EXPECT_TRUE(runs_as(
        [&](const Arrays& x) {
          return channels_last(conv(channels_first(centred(x, 0)), centred(x, 2), each.options));
        },
        {bytes(1, {2, 9, 23, each.inputs}, left), bytes(key, {}, left),
         bytes(3, {each.outputs, each.inputs / each.options.groups, each.window, each.window},
               right),
         bytes(4, key % 3 == 0 ? Shape{} : Shape{each.outputs, 1, 1, 1}, right)},
        kQuantized))
        << "case " << key;
  }
}

TEST_F(QuantizedProducts, WeightsInGroups) {
  for (const bool has_halves : {false, true}) {
    for (const auto [rows, columns, group] : std::initializer_list<std::array<std::int64_t, 3>>{
             {1, 200, 32}, {2, 17, 16}, {13, 96, 8}, {50, 70, 96}}) {
      const DType scale_type = rows == 1   ? DType::BFloat16
                               : rows == 2 ? DType::Float16
                                           : DType::Float32;
      const std::int64_t groups = 96 / group;
      const Arrays x{
          bytes(1, {columns, groups, has_halves ? group / 2 : group}, kBytes[!has_halves]),
          scales(2, {columns, groups, 1}, scale_type), whole(3, {rows, 96}),
          bytes(4, {rows, groups, group}, DType::Int8), scales(5, {rows, groups, 1})};
      const std::string weights = has_halves ? " and 4-bit weights" : " and 8-bit weights";
      EXPECT_TRUE(runs_as([](const Arrays& v) { return quantized_matmul(v[2], {v[0], v[1]}); }, x,
                          "on float32" + weights));
      EXPECT_TRUE(runs_as(
          [](const Arrays& v) { return quantized_matmul(Quantized{v[3], v[4]}, {v[0], v[1]}); }, x,
          "on int8" + weights));
    }
  }
}

TEST_F(QuantizedProducts, ZeroPointsInGroups) {
  const auto weights = [](const Arrays& x) {
    return transpose(reshape(real(centred(x, 0)) * x[2], {40, 64}));
  };
  const Arrays x{bytes(1, {40, 4, 16}, DType::UInt8),
                 bytes(2, {40, 4, 1}, DType::UInt8),
                 scales(3, {40, 4, 1}),
                 bytes(4, {9, 2, 32}, DType::Int8),
                 scales(5, {9, 2, 1}),
                 whole(6, {9, 64})};
  EXPECT_TRUE(
      runs_as([&](const Arrays& v) { return matmul(v[5], weights(v)); }, x, "groups of 16"));
  EXPECT_TRUE(runs_as([&](const Arrays& v) { return matmul(dequantize({v[3], v[4]}), weights(v)); },
                      x, "on int8 and 8-bit weights in groups of 16"));
}

TEST_F(QuantizedProducts, BothHalvesOfAGatedLayerAreOneKernel) {
  EXPECT_TRUE(runs_as(
      [](const Arrays& v) {
        const Quantized x{v[0], v[1]};
        return relu(quantized_matmul(x, {v[2], v[3]})) - quantized_matmul(x, {v[4], v[3]});
      },
      {bytes(1, {5, 2, 32}, DType::Int8), scales(2, {5, 2, 1}),
       bytes(3, {300, 2, 16}, DType::UInt8), scales(4, {300, 2, 1}),
       bytes(5, {300, 2, 16}, DType::UInt8)},
      kQuantized));
}

TEST_F(QuantizedProducts, AnActivationIsStoredBeforeAllOfItIsMeasured) {
  const auto layer = [](const Arrays& v) {
    const NDArray y = gelu(matmul(real(v[0]) / 64, real(v[1]) * v[2]));
    return y / (max(y) - min(y));
  };
  const Arrays x{bytes(1, {128, 8}, DType::Int8), bytes(2, {8, 512}, DType::Int8),
                 scales(3, {512})};
  EXPECT_TRUE(agrees_with_reference(layer, x, {1e-5, 1e-6, true}));
  const Report report = explain(Graph::of(compile(layer), x), x);
  ASSERT_EQ(report.kernels.size(), 2);
  EXPECT_TRUE(has(report.kernels[0].name, "gelu"));
}

TEST_F(QuantizedProducts, AZeroPointMayBeAPlainNumber) {
  const NDArray a = bytes(1, {5, 12}, DType::UInt8), b = bytes(2, {12, 20}, DType::Int8);
  for (const int zero : {128, 0, 255, 256, -1}) {
    const NDArray y = matmul(wide(a) - zero, wide(b));
    EXPECT_EQ(count(plan_text(y), kQuantized) > 0, zero >= 0 && zero < 256) << plan_text(y);
    EXPECT_TRUE(matches(y, matmul(evaluated(wide(a) - zero), evaluated(wide(b)))));
  }
}

TEST_F(QuantizedProducts, OneLayerOfStackedWeightsIsPackedOnce) {
  const Quantized all{bytes(1, {4, 64, 8, 32}, DType::Int8), scales(2, {4, 64, 8, 1})};
  const NDArray x = whole(3, {1, 256});
  const std::size_t before = runtime::Storage::held_bytes();
  for (int call = 0; call < 2; ++call) eval(quantized_matmul(x, {all.values(3), all.scales(3)}));
  EXPECT_GE(runtime::Storage::held_bytes(), before + all.values.size() / 4);
}

TEST_F(QuantizedProducts, FormsThatTheKernelLacksStayRight) {
  const NDArray b = bytes(1, {12, 20}, DType::Int8), zero = bytes(2, {}, DType::Int8);
  EXPECT_TRUE(agrees_with_reference(
      integer_product, {bytes(3, {5, 12}, DType::UInt8), bytes(4, {5, 1}, DType::UInt8), b, zero}));
  EXPECT_TRUE(agrees_with_reference(
      integer_product, {bytes(3, {5, 12}, DType::UInt8), zero, b, bytes(4, {12, 1}, DType::Int8)}));
  EXPECT_TRUE(agrees_with_reference(integer_product, {bytes(3, {5, 3}, DType::Int8), zero,
                                                      bytes(4, {3, 20}, DType::Int8), zero}));
  EXPECT_TRUE(agrees_with_reference([](const Arrays& x) { return matmul(x[0], real(x[1]) * x[2]); },
                                    {whole(3, {5, 12}), b, scales(4, {12, 20})}, kExact));
}

TEST_F(QuantizedProducts, PackedWeightsTakeTheirOriginalsPlaceAndGiveItBack) {
  for (const int bits : {8, 4}) {
    const NDArray given = noise(1, {1024, 1024}), x = noise(2, {1, 1024});
    const Quantized expected = quantize(given, {bits}), weights = quantize(given, {bits});
    eval(expected);
    eval(weights);
    const std::size_t before = runtime::Storage::held_bytes();
    eval(quantized_matmul(x, weights));
    EXPECT_LE(runtime::Storage::held_bytes(), before + 4096);
    EXPECT_TRUE(matches(weights.values, expected.values));
    EXPECT_TRUE(matches(weights.scales, expected.scales));
    EXPECT_GT(runtime::Storage::held_bytes(), before + weights.values.size());
  }
}

}  // namespace
}  // namespace lazuli::testing
