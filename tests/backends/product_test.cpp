// The generated matmuls and convolutions of the CPU. The operands are small whole numbers, so every
// order of summing gives the same bits, and each test also asserts which kernel ran.
#include <cmath>

#include "tests/support/products.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

NDArray product(const Arrays& x) { return matmul(x[0], x[1]); }
NDArray linear(const Arrays& x) { return matmul(x[0], swapaxes(x[1], -1, -2)); }

class Products : public ::testing::Test {
  SettingsGuard settings_{Device::cpu()};

 protected:
  Products() { set_product_backend("llvm"); }
};

TEST_F(Products, EveryEdgeOfABlockInEveryLayout) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int32}) {
    for (const auto [rows, depth, columns] :
         std::initializer_list<std::array<std::int64_t, 3>>{{1, 33, 70},
                                                            {3, 300, 41},
                                                            {7, 5, 129},
                                                            {5, 20, 40},
                                                            {31, 9, 10},
                                                            {44, 70, 112},
                                                            {8, 1, 16},
                                                            {11, 400, 3},
                                                            {65, 17, 1},
                                                            {23, 40, 53}}) {
      for (const int layout : {0, 1, 2, 3}) {
        const bool turns_a = (layout & 1) != 0, turns_b = (layout & 2) != 0;
        EXPECT_TRUE(agrees_with_reference(
            [&](const Arrays& x) {
              return matmul(turns_a ? transpose(x[0]) : x[0], turns_b ? transpose(x[1]) : x[1]);
            },
            {whole(1, turns_a ? Shape{depth, rows} : Shape{rows, depth}, dtype),
             whole(2, turns_b ? Shape{columns, depth} : Shape{depth, columns}, dtype)},
            kExact))
            << rows << " x " << depth << " x " << columns << ", layout " << layout << ", " << dtype;
      }
    }
  }
}

TEST_F(Products, EachShapeTakesItsRoute) {
  EXPECT_TRUE(runs_as(linear, {whole(1, {1, 700}), whole(2, {90, 700})}, "dot products"));
  EXPECT_TRUE(
      runs_as(product, {whole(1, {2, 300}), whole(2, {300, 1100})}, "right operand in place"));
  EXPECT_TRUE(runs_as(product,
                      {whole(1, {7, 2100}, DType::Float64), whole(2, {2100, 520}, DType::Float64)},
                      "fetched ahead"));
  EXPECT_TRUE(runs_as(product, {whole(1, {50, 400}), whole(2, {400, 150})}, "packed once"));
  EXPECT_TRUE(runs_as(linear, {whole(1, {2, 32, 400}), whole(2, {2, 300, 400})}, "left operand"));
  EXPECT_TRUE(runs_as(product, {whole(1, {9, 9000}), whole(2, {9000, 20})}, "summed in 4 parts"));
  EXPECT_TRUE(runs_as(product, {whole(1, {30, 5, 12}), whole(2, {12, 40})}, "tiles of 150 x 40"));
  EXPECT_TRUE(runs_as(
      [](const Arrays& x) { return matmul(flip(x[0]), x[1](Slice{.step = 2}, Slice{.step = -3})); },
      {whole(1, {20, 30}), whole(2, {60, 200})}, "blocks of"));
}

TEST_F(Products, ASymmetricResultIsHalfComputed) {
  const auto gram = [](const Arrays& x) { return matmul(transpose(x[0]), x[0]) * x[1] - x[2]; };
  EXPECT_TRUE(
      runs_as(gram, {whole(1, {5000, 70}), whole(2, {70}), whole(3, {70, 70})}, "upper half"));
  EXPECT_TRUE(
      runs_as(gram, {whole(1, {3, 1100}), whole(2, {1100}), whole(3, {1100, 1})}, "upper half"));
  // Two windows of one array are not each other's transposes.
  const auto shifted = [](const Arrays& x) {
    return matmul(x[0](Slice{0, 70}), transpose(x[0](Slice{1, 71})));
  };
  EXPECT_TRUE(agrees_with_reference(shifted, {whole(1, {71, 20})}, kExact));
}

TEST_F(Products, AnyElementwiseWorkFusesAfter) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Arrays x{whole(1, {2, 13, 20}, dtype), whole(2, {20, 64}, dtype), whole(3, {64}, dtype),
                   whole(4, {20, 64}, dtype)};
    const auto dense = [](const Arrays& v) { return product(v) + v[2]; };
    const auto leaky = [](const NDArray& y) { return where(y > 0, y, y * 0.25); };
    EXPECT_TRUE(runs_as([&](const Arrays& v) { return clip(dense(v), 0, 6); }, x, "blocks"));
    EXPECT_TRUE(runs_as([&](const Arrays& v) { return leaky(dense(v)); }, x, "blocks"));
    EXPECT_TRUE(
        runs_as([&](const Arrays& v) { return dense(v).astype(DType::Int16); }, x, "blocks"));
    EXPECT_TRUE(runs_as([&](const Arrays& v) { return tril(dense(v)); }, x, "blocks"));
    EXPECT_TRUE(runs_as(
        [&](const Arrays& v) { return copy(swapaxes(reshape(dense(v), {2, 13, 2, 32}), 1, 2)); }, x,
        "blocks"));
    // Gated layers, whose two products share a pass over the input.
    EXPECT_TRUE(
        runs_as([&](const Arrays& v) { return relu(dense(v)) * matmul(v[0], v[3]); }, x, "blocks"));
    EXPECT_TRUE(runs_as([&](const Arrays& v) { return leaky(dense(v)) * matmul(v[0], v[3]); }, x,
                        "blocks"));
  }
}

TEST_F(Products, OneKernelStoresSeveralResults) {
  const NDArray a = whole(1, {13, 20}), b = whole(2, {20, 70});
  const NDArray y = matmul(a, b) + 1, low = minimum(y, 0), is_high = y > 3;
  const Report report = explain(Graph::of({y, low, is_high}));
  ASSERT_EQ(report.kernels.size(), 1U);
  EXPECT_EQ(report.kernels[0].post_ops, (std::vector<std::string>{"add 1", "minimum 0", "lt 3"}));
  EXPECT_EQ(launches({y, low, is_high}), 1);
  const NDArray expected = matmul(a.to(Device::reference()), b.to(Device::reference())) + 1;
  EXPECT_TRUE(matches(y, expected, kExact));
  EXPECT_TRUE(matches(low, minimum(expected, 0), kExact));
  EXPECT_TRUE(matches(is_high, expected > 3));
}

TEST_F(Products, AnyElementwiseWorkFusesBefore) {
  const Arrays x{whole(1, {3, 29, 64}), whole(2, {64, 80}, DType::Int16), whole(3, {80}),
                 whole(4, {2, 1, 80})};
  EXPECT_TRUE(runs_as([](const Arrays& v) { return matmul(abs(v[0]) - 1, v[1] * v[2]); }, x,
                      "packed by tiles"));
  EXPECT_TRUE(runs_as(
      [](const Arrays& v) { return matmul(transpose(v[1] * v[2]), swapaxes(v[0] + 1, 1, 2)); }, x,
      "blocks"));
  // A scale for each group of 32 rows.
  EXPECT_TRUE(runs_as(
      [](const Arrays& v) {
        return matmul(v[0], reshape(reshape(v[1], {2, 32, 80}) * v[3], {64, 80}));
      },
      x, "blocks"));
}

TEST_F(Products, AnOperandMayBeAViewThatIsAlsoStored) {
  const auto function = [](const Arrays& v) {
    const NDArray turned = transpose(matmul(v[0], v[1]) + 1);
    const NDArray y = minimum(matmul(turned, v[0]), 5);
    eval(turned, y);
    return y;
  };
  EXPECT_TRUE(agrees_with_reference(function, {whole(1, {9, 20}), whole(2, {20, 33})}, kExact));
}

TEST_F(Products, NarrowWeightsAreReadAsTheyAre) {
  for (const DType narrow : {DType::BFloat16, DType::Float16, DType::Int8}) {
    const std::string as = cat(" as ", narrow);
    EXPECT_TRUE(
        runs_as(linear, {whole(1, {1, 333}), whole(2, {71, 333}, narrow)}, "in place" + as));
    EXPECT_TRUE(runs_as(product, {whole(1, {1, 333}), whole(2, {333, 771}, narrow)}, as));
    EXPECT_TRUE(runs_as(product, {whole(1, {40, 333}), whole(2, {333, 171}, narrow)}, as));
    EXPECT_TRUE(runs_as(linear, {whole(1, {1, 333}, narrow), whole(2, {71, 333}, narrow)},
                        narrow == DType::Int8 ? "on int8 and 8-bit weights" : as));
  }
}

TEST_F(Products, BitsDependNeitherOnThreadsNorOnPacking) {
  for (const auto [rows, depth, columns] : std::initializer_list<std::array<std::int64_t, 3>>{
           {1, 900, 500}, {5, 900, 500}, {100, 900, 200}, {20, 30000, 20}}) {
    for (const bool is_turned : {false, true}) {
      const Arrays x{
          evaluated(noise(1, {rows, depth})),
          evaluated(noise(2, is_turned ? Shape{columns, depth} : Shape{depth, columns}))};
      const auto function = is_turned ? linear : product;
      const NDArray first = evaluated(function(x));
      for (const int threads : {1, 2, 5}) {
        set_thread_count(threads);
        EXPECT_TRUE(matches(function(x), first)) << rows << " rows, " << threads << " threads";
      }
    }
  }
}

TEST_F(Products, NorDoTheBitsOfABand) {
  const Arrays x{evaluated(noise(1, {6, 150, 16})), evaluated(noise(2, {6, 16, 150})),
                 evaluated(noise(3, {6, 150, 6}))};
  const auto on = [&](int threads) {
    set_thread_count(threads);
    const NDArray y = matmul(relu(matmul(x[0], x[1])), x[2]);
    EXPECT_TRUE(has(explain(Graph::of({y})).kernels.at(0).implementation, "on each of"));
    return evaluated(y);
  };
  const NDArray alone = on(1);
  for (const int threads : {2, 3, 7}) EXPECT_TRUE(matches(on(threads), alone)) << threads;
}

TEST_F(Products, OneSetOfBlocksServesEveryShape) {
  const auto layer = [](std::int64_t rows, std::int64_t columns) {
    const Arrays x{whole(1, {rows, 24}), whole(2, {24, columns}), whole(3, {columns})};
    const auto before = stats().kernels_compiled + stats().library_kernels_created;
    eval(relu(product(x) + x[2]));
    return stats().kernels_compiled + stats().library_kernels_created - before;
  };
  layer(20, 64);
  for (std::int64_t rows = 2; rows < 40; ++rows) EXPECT_EQ(layer(rows, 30 + rows), 0U) << rows;
}

Function convolution(const ConvOptions& options) {
  return [=](const Arrays& x) {
    return channels_last(relu(conv(channels_first(x[0]), x[1], options)));
  };
}

TEST_F(Products, ConvolutionsReadTheirWindowsInPlaceOrCopyThem) {
  EXPECT_TRUE(runs_as(convolution({.stride = {2}, .padding = {3}}),
                      {whole(1, {2, 20, 41, 3}), whole(2, {20, 3, 7, 7})}, "blocks"));
  EXPECT_TRUE(runs_as(convolution({.padding = {4}, .dilation = {3}}),
                      {whole(1, {2, 50, 70}), whole(2, {9, 70, 7})}, "blocks"));
  EXPECT_TRUE(runs_as(convolution({.padding = {1}}),
                      {whole(1, {1, 15, 200}), whole(2, {5, 200, 3})}, "blocks"));
  EXPECT_TRUE(runs_as(convolution({.padding = {1}, .groups = 3}),
                      {whole(1, {1, 4, 3, 12, 6}), whole(2, {9, 2, 2, 3, 3})}, "blocks"));
  EXPECT_TRUE(runs_as(convolution({.groups = 2}), {whole(1, {2, 5, 5, 8}), whole(2, {40, 4, 1, 1})},
                      "blocks"));
}

TEST_F(Products, DepthwiseConvolutions) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    EXPECT_TRUE(runs_as(convolution({.padding = {1}, .groups = 83}),
                        {whole(1, {2, 9, 14, 83}, dtype), whole(2, {83, 1, 3, 3}, dtype)},
                        "depthwise"));
    EXPECT_TRUE(
        runs_as(convolution({.stride = {2, 3}, .padding = {4}, .dilation = {2, 1}, .groups = 15}),
                {whole(1, {1, 9, 14, 15}, dtype), whole(2, {15, 1, 2, 3}, dtype)}, "depthwise"));
    EXPECT_TRUE(runs_as(convolution({.padding = {15}, .groups = 24}),
                        {whole(1, {1, 300, 24}, dtype), whole(2, {24, 1, 31}, dtype)},
                        "depthwise"));
    EXPECT_TRUE(runs_as(convolution({.padding = {4, 0}, .groups = 24}),
                        {whole(1, {2, 50, 1, 24}, dtype), whole(2, {24, 1, 9, 1}, dtype)},
                        "tiles of 1 x 50 x"));
  }
}

TEST_F(Products, ConvolutionsWithSmallGroups) {
  const auto runs = [](const Shape& image, const Shape& weights, ConvOptions options,
                       DType dtype = DType::Float32) {
    options.groups = image.back() / weights[1];
    return runs_as(convolution(options), {whole(1, image, dtype), whole(2, weights, dtype)},
                   "grouped");
  };
  EXPECT_TRUE(runs({2, 9, 14, 44}, {132, 4, 3, 3}, {.padding = {1}}));
  EXPECT_TRUE(runs({1, 5, 131, 6}, {10, 3, 2, 3}, {.padding = {1, 2}}, DType::Float64));
  EXPECT_TRUE(
      runs({1, 11, 13, 10}, {14, 5, 3, 2}, {.stride = {2, 3}, .padding = {3}, .dilation = {2, 1}}));
  EXPECT_TRUE(runs({3, 40, 7}, {14, 1, 5}, {.padding = {2}}));
  // A value that is not finite stays in its group, and out of the padding between the lines.
  const NDArray x = whole(1, {1, 8, 12, 8}).at(0, 3, 11, 1).set(kNan).at(0, 5, 0, 6).set(kInf);
  EXPECT_TRUE(runs_as(convolution({.padding = {1}, .groups = 2}),
                      {evaluated(x), whole(2, {8, 4, 3, 3})}, "grouped"));
}

TEST_F(Products, APointwiseConvolutionFeedsADepthwiseOne) {
  const auto block = [](const ConvOptions& options) {
    return [=](const Arrays& x) {
      const NDArray wide = clip(convolution({})({x[0], x[1]}) + x[3], -6, 6);
      return relu(convolution(options)({wide, x[2]}) - x[3]);
    };
  };
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const std::int64_t channels : {24, 150}) {
      const Arrays x{whole(1, {2, 19, 23, 5}, dtype), whole(2, {channels, 5, 1, 1}, dtype),
                     whole(3, {channels, 1, 3, 5}, dtype), whole(4, {channels}, dtype)};
      // The padding is zeros, whatever the first layer would make of a pixel of zeros.
      EXPECT_TRUE(runs_as(block({.padding = {2}, .groups = channels}), x, "fed by"));
      EXPECT_TRUE(
          runs_as(block({.stride = {2}, .padding = {1}, .dilation = {2, 1}, .groups = channels}), x,
                  "fed by"));
    }
  }
  EXPECT_TRUE(
      runs_as(block({.padding = {3}, .groups = 40}),
              {whole(1, {1, 500, 9}), whole(2, {40, 9, 1}), whole(3, {40, 1, 7}), whole(4, {40})},
              "fed by"));
}

TEST_F(Products, WhatFeedsAConvolutionIsStoredIfMoreReadsIt) {
  const auto residual = [](const Arrays& x) {
    const NDArray wide = relu(convolution({})({x[0], x[1]}));
    return convolution({.padding = {1}, .groups = 32})({wide, x[2]}) + wide;
  };
  const Arrays x{whole(1, {1, 9, 9, 5}), whole(2, {32, 5, 1, 1}), whole(3, {32, 1, 3, 3})};
  EXPECT_TRUE(agrees_with_reference(residual, x, kExact));
  EXPECT_EQ(explain(Graph::of({residual(x)})).kernels.size(), 2);
  // Here a copy stands between the two, and the value before it has the other reader.
  EXPECT_TRUE(agrees_with_reference(
      [&](const Arrays& v) {
        return vmap([&](const NDArray& image) {
          const NDArray wide = clip(conv(image, v[1]), 0, 6);
          return conv(wide, v[2], {.padding = {1}, .groups = 32}) * wide;
        })(v[0]);
      },
      {whole(1, {2, 2, 5, 9, 9}), x[1], x[2]}, kExact));
}

TEST_F(Products, WinogradIsAccurateAndKeepsWhatIsNotFinite) {
  const Tolerance close{1e-5, 2e-5, true};
  for (const Shape& image : {Shape{1, 9, 14, 37}, Shape{3, 26, 23, 32}}) {
    const Function layer = convolution({.padding = {1}});
    const NDArray x = evaluated(noise(1, image));
    const NDArray w = evaluated(noise(2, {image[0] == 1 ? 70 : 33, image[3], 3, 3}) / 18);
    EXPECT_TRUE(runs_as(layer, {x, w}, "Winograd", close));
    if (image[0] > 1) continue;
    const NDArray spoilt =
        x.at(0, 4, 7, 3).set(kInf).at(0, 8, 0, 5).set(kNan).at(0, 0, 13, 36).set(-kInf);
    EXPECT_TRUE(runs_as(layer, {evaluated(spoilt), w}, "Winograd", close));
    EXPECT_TRUE(runs_as(layer, {x, evaluated(w.at(69, 2, 0, 1).set(kInf))}, "Winograd", close));
  }
}

TEST_F(Products, ConvolutionsReadNarrowWeightsAsTheyAre) {
  for (const DType narrow : {DType::BFloat16, DType::Float16, DType::Int8}) {
    const auto runs = [&](const Shape& image, const Shape& weights, const std::string& kernel) {
      const Function layer = convolution({.padding = {1}, .groups = image.back() / weights[1]});
      const Arrays x{whole(1, image), whole(2, weights, narrow)};
      const Tolerance close = kernel == "Winograd" ? Tolerance{1e-5, 2e-3, true} : kExact;
      EXPECT_TRUE(runs_as(layer, x, kernel, close)) << narrow;
      EXPECT_TRUE(runs_as(layer, x, cat(" as ", narrow), close)) << kernel;
    };
    runs({2, 9, 14, 5}, {70, 5, 3, 2}, "blocks");
    runs({2, 9, 14, 83}, {83, 1, 3, 3}, "depthwise");
    runs({2, 9, 14, 44}, {132, 4, 3, 3}, "grouped");
    runs({1, 9, 14, 37}, {70, 37, 3, 3}, "Winograd");
    runs({3, 26, 23, 32}, {33, 32, 3, 3}, "Winograd");
    const auto block = [](const Arrays& x) {
      return convolution({.padding = {1}, .groups = 24})({convolution({})({x[0], x[1]}), x[2]});
    };
    EXPECT_TRUE(runs_as(block,
                        {whole(1, {2, 19, 23, 5}), whole(2, {24, 5, 1, 1}, narrow),
                         whole(3, {24, 1, 3, 3}, narrow)},
                        "fed by"));
  }
}

TEST_F(Products, OneDnnIsCheaperWhereBlocksWouldBeMostlyEmpty) {
  set_product_backend("auto");
  const auto backend = [](const Shape& weights, const ConvOptions& options) {
    return explain(Graph::of({convolution(options)(
                       {placeholder("x", {1, 16, 16, 128}), placeholder("w", weights)})}))
        .kernels.at(0)
        .backend;
  };
  EXPECT_EQ(backend({128, 128, 3, 3}, {.padding = {2}, .dilation = {2}}), "llvm");
  EXPECT_EQ(backend({128, 128, 3, 3}, {.padding = {24}, .dilation = {24}}), "onednn");
  EXPECT_EQ(backend({128, 2, 3, 3}, {.padding = {1}, .groups = 64}), "onednn");
}

TEST_F(Products, TheSettingChoosesTheBackendAndTheReportSaysWhy) {
  const auto kernel = [](DType dtype) {
    return explain(Graph::of({matmul(whole(1, {64, 64}, dtype), whole(2, {64, 64}, dtype))}))
        .kernels.at(0);
  };
  for (const std::string name : {"llvm", "onednn"}) {
    set_product_backend(name);
    EXPECT_EQ(product_backend(), name);
    EXPECT_EQ(kernel(DType::Float32).backend, name);
    EXPECT_TRUE(
        has(kernel(DType::Float32).implementation, "the product backend is set to this one"));
  }
  EXPECT_EQ(kernel(DType::Float64).backend, "llvm");
  EXPECT_TRUE(has(kernel(DType::Float64).implementation, "the library has no fast kernel"));
  set_product_backend("auto");
  EXPECT_TRUE(has(kernel(DType::Float32).implementation, "estimated cost"));
  EXPECT_TRUE(fails_with([] { set_product_backend("mkl"); }, {"\"mkl\"", "auto, llvm and onednn"}));
}

}  // namespace
}  // namespace lazuli::testing
