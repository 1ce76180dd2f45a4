#include <omp.h>

#include "tests/support/products.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-4};

class OneDnn : public ::testing::Test {
  OneDnnGuard settings_;
};

TEST_F(OneDnn, EveryPostOpFusesAndAgreesWithTheReference) {
  const std::vector<NDArray> inputs{noise(1, {20, 30}), noise(2, {30, 40}), noise(3, {40}),
                                    noise(4, {20, 40})};
  const auto smooth = [](const auto& v) {
    const NDArray first = tanh(relu(matmul(v[0], v[1]) * 0.3 + v[2]) - v[3]);
    return sqrt(abs(sigmoid(-silu(gelu(1 - first))) / v[3]));
  };
  EXPECT_EQ(launches({smooth(inputs)}), 1);
  EXPECT_TRUE(agrees_with_reference(smooth, inputs, kRounding));
  const NDArray halves = array({{0.5F, 1.5F, -2.5F}});
  EXPECT_TRUE(holds(round(matmul(halves, evaluated(eye(3)))), {0, 2, -2}));
}

TEST_F(OneDnn, BFloat16RoundsAfterEachPostOp) {
  const std::vector inputs{whole(1, {40, 130}, DType::BFloat16) * 0.75,
                           whole(2, {130, 40}, DType::BFloat16) * 2.75};
  EXPECT_TRUE(
      agrees_with_reference([](const auto& v) { return 1.2 - matmul(v[0], v[1]); }, inputs));
}

TEST_F(OneDnn, AnOddNumberOfBFloat16ChannelsSpreadsNoNan) {
  const auto layer = [](const auto& v) { return conv(v[0], v[1], {.dilation = {2}, .groups = 2}); };
  const NDArray x =
      whole(1, {1, 6, 9, 9}, DType::BFloat16).at(0, 0, 4, 4).set(kNan).at(0, 3, 3, 3).set(kInf);
  EXPECT_TRUE(agrees_with_reference(layer, {evaluated(x), whole(2, {32, 3, 2, 2}, DType::BFloat16)},
                                    kExact));
}

// Without AVX-512, generated code takes over at the activation.
TEST_F(OneDnn, ALargeResultKeepsItsWholeChainInOneLaunch) {
  for (int mask = 0; mask < 8; ++mask) {
    Shape shape{3, 101, 130};
    for (int axis = 0; axis < 3; ++axis) shape[axis] = (mask >> axis & 1) != 0 ? shape[axis] : 1;
    const std::vector<NDArray> inputs{noise(1, {3, 101, 9}), noise(2, {9, 130}), noise(3, {130}),
                                      noise(4, shape), noise(5, {3, 101, 130})};
    const auto chain = [](const auto& v) {
      return tanh(gelu(matmul(v[0], v[1]) + v[2]) * v[3] + exp(v[4])) - v[2];
    };
    EXPECT_TRUE(agrees_with_reference(chain, inputs, kRounding)) << shape;
    if (mask == 7) {
      EXPECT_EQ(launches({chain(inputs)}), 2);
    }
  }
  const std::vector<NDArray> images{noise(1, {2, 3, 40, 41}), noise(2, {12, 3, 1, 1}),
                                    noise(3, {12, 1, 1})};
  const auto gated = [](const auto& v) { return silu(conv(v[0], v[1]) + v[2]) * v[2]; };
  EXPECT_TRUE(agrees_with_reference(gated, images, kRounding));
}

TEST_F(OneDnn, NoShapeOfOperandRunsAReferenceKernel) {
  const Shape result{2, 3, 8, 16};
  for (const Shape& b_shape : {Shape{2, 3, 5, 16}, Shape{5, 16}}) {
    for (int mask = 0; mask < 16; ++mask) {
      Shape shape = result;
      for (int axis = 0; axis < 4; ++axis) shape[axis] = (mask >> axis & 1) != 0 ? shape[axis] : 1;
      const std::vector<NDArray> inputs{noise(1, {2, 3, 8, 5}), noise(2, b_shape), noise(3, shape)};
      const auto biased = [](const auto& v) { return matmul(v[0], v[1]) + v[2]; };
      const std::string plan = plan_text(biased(inputs));
      EXPECT_TRUE(has(plan, "onednn ("));
      EXPECT_FALSE(has(plan, "(ref"));
      EXPECT_TRUE(agrees_with_reference(biased, inputs, kRounding)) << shape;
    }
  }
}

TEST_F(OneDnn, StridedOperandsAreReadInPlaceOrCopied) {
  const std::vector<NDArray> inputs{noise(1, {6, 4, 10}), noise(2, {6, 4, 10})};
  const auto heads = [](const auto& v) {
    return matmul(swapaxes(v[0], 0, 1), transpose(v[1], {1, 2, 0}));
  };
  EXPECT_EQ(launches({heads(inputs)}), 1);
  EXPECT_TRUE(agrees_with_reference(heads, inputs, kRounding));
  const auto reversed = [](const auto& v) {
    return matmul(v[0](0, Slice{.step = -1}, Slice{.stop = 4}), v[1](1));
  };
  EXPECT_EQ(launches({reversed(inputs)}), 2);
  EXPECT_TRUE(agrees_with_reference(reversed, inputs, kRounding));
}

TEST_F(OneDnn, AChainContinuesThroughAReshape) {
  const NDArray w = noise(1, {30, 40});
  EXPECT_EQ(launches({relu(matmul(noise(2, {30}), w) + noise(3, {40}))}), 1);
}

TEST_F(OneDnn, ASecondProductAccumulatesOntoTheFirst) {
  const std::vector<NDArray> inputs{noise(1, {20, 700}), noise(2, {700, 20})};
  const auto both = [](const auto& v) {
    return relu(matmul(v[0], v[1]) + matmul(transpose(v[1]), v[1]));
  };
  EXPECT_TRUE(has(plan_text(both(inputs)), "| accumulate"));
  EXPECT_TRUE(agrees_with_reference(both, inputs, {1e-4, 1e-3}));
  const NDArray addend = exp(noise(3, {20, 20}));  // Live, so its buffer must be left alone.
  const NDArray total = matmul(inputs[0], inputs[1]) + addend;
  EXPECT_TRUE(matches(evaluated(total) - addend, matmul(inputs[0], inputs[1]), {0, 1e-3}));
}

TEST_F(OneDnn, AScalarPostOpNeverGoesStale) {
  const NDArray identity = evaluated(eye(2));
  for (const double scale : {2.0, 5.0})
    EXPECT_TRUE(holds(sum(matmul(identity, identity) * scale), {2 * scale}));
}

TEST_F(OneDnn, WeightsArePackedOnceAndThePackDiesWithThem) {
  const NDArray x = evaluated(ones({64, 512}));
  const auto before = stats().live_bytes;
  NDArray w = evaluated(ones({512, 512}));
  const auto apply = [&] { return launches({matmul(x, transpose(w))}); };
  EXPECT_EQ(apply(), 1);
  EXPECT_EQ(apply(), 2);
  EXPECT_EQ(apply(), 1);
  EXPECT_GE(stats().live_bytes - before, 2U << 20);
  w = w * 2;
  eval(w);  // In place.
  EXPECT_EQ(stats().live_bytes - before, 1U << 20);
  for (int i = 0; i < 3; ++i)
    EXPECT_TRUE(all(evaluated(matmul(x, transpose(w))) == 1024).item<bool>());
}

TEST_F(OneDnn, TheFirstCallGivesTheSameBitsAsLaterOnes) {
  for (const std::int64_t rows : {1, 2, 64}) {
    for (const Shape& shape : {Shape{384, 1536}, Shape{1536, 384}, Shape{4096, 100}}) {
      const NDArray x = noise(1, {rows, shape[0]}), w = noise(2, shape),
                    stored_transposed = noise(3, {shape[1], shape[0]});
      const Function plain = [&](const std::vector<NDArray>& v) { return matmul(v[0], w); },
                     turned = [&](const std::vector<NDArray>& v) {
                       return matmul(v[0], transpose(stored_transposed));
                     };
      for (const Function& product : {plain, turned, Function(compile(plain))}) {
        const NDArray first = evaluated(product({x}));
        for (int call = 0; call < 3; ++call)
          EXPECT_TRUE(matches(product({x}), first)) << rows << " rows by " << shape;
      }
    }
  }
}

TEST_F(OneDnn, PostOpsReadTheirOperandsRightlyForVectorsAndTransposes) {
  for (const auto& [rows, columns] : {std::pair{8, 1}, {1, 8}, {1, 1}, {3, 8}}) {
    for (const Shape& operand :
         {Shape{2, 1, 1}, Shape{rows, 1}, Shape{columns}, Shape{2, rows, columns}}) {
      EXPECT_TRUE(agrees_with_reference(
          [](const auto& v) { return matmul(swapaxes(v[0], 1, 2), swapaxes(v[1], 1, 2)) * v[2]; },
          {noise(1, {2, 5, rows}), noise(2, {2, columns, 5}), noise(3, operand)}, kRounding))
          << rows << " x " << columns << " with " << operand;
    }
  }
}

TEST_F(OneDnn, AWeightGradientRunsInsideTheProgramsOwnParallelRegion) {
  const NDArray x = ones({8, 16, 16, 16});
  const auto slope = compile(grad([&](const NDArray& w) { return sum(conv(x, w)); }));
  const NDArray w = evaluated(ones({16, 16, 3, 3})), expected = slope(w);
#pragma omp parallel num_threads(2)
  EXPECT_TRUE(matches(slope(w), expected));
}

TEST_F(OneDnn, IsRightWhenTheProgramTurnsParallelRegionsOff) {
  const auto product = compile([](const NDArray& a, const NDArray& b) { return matmul(a, b); });
  const auto slope =
      compile(grad([](const NDArray& w, const NDArray& x) { return sum(conv(x, w)); }));
  const NDArray a = evaluated(ones({256, 256})), twos = evaluated(full({256, 256}, 2.0));
  const NDArray x = evaluated(ones({8, 16, 16, 16})), w = evaluated(ones({16, 16, 3, 3}));
  eval(product(a, a), slope(w, x));

  const int levels = omp_get_max_active_levels();
  omp_set_max_active_levels(0);
  EXPECT_TRUE(matches(product(a, twos), full({256, 256}, 512.0)));
  EXPECT_TRUE(matches(slope(w, x), full(w.shape(), 8.0 * 14 * 14)));
  omp_set_max_active_levels(levels);
}

TEST_F(OneDnn, LeavesAStepThatItCannotHoldToAMatmul) {
  for (int bits = 16; bits <= 30; bits += 2) {
    const ConvOptions options{.stride = {std::int64_t{1} << bits}};
    const auto loss = [&](const NDArray& w) { return sum(conv(ones({2, 16, 4, 4}), w, options)); };
    EXPECT_TRUE(matches(grad(loss)(ones({16, 16, 3, 3})), full({16, 16, 3, 3}, 2.0))) << bits;
  }
}

TEST_F(OneDnn, PackedWeightsServeOtherBatchSizes) {
  const NDArray w = noise(1, {300, 200});
  for (const int rows : {1, 1, 5, 5, 130, 130, 1}) {
    EXPECT_TRUE(
        agrees_with_reference([](const auto& v) { return matmul(v[0], v[1](Slice{.start = 100})); },
                              {noise(2, {rows, 200}), w}, kRounding));
  }
}

TEST_F(OneDnn, EachPartOfABufferHasItsOwnPack) {
  const NDArray x = noise(1, {8, 200}), w = noise(2, {2, 200, 200});
  for (const int part : {0, 0, 1, 1, 0}) {
    EXPECT_TRUE(agrees_with_reference([&](const auto& v) { return matmul(v[0], v[1](part)); },
                                      {x, w}, kRounding));
  }
}

TEST_F(OneDnn, AnInfiniteCotangentTimesThePaddingIsNaN) {
  const auto slope = [](const std::vector<NDArray>& v) {
    return grad([&](const NDArray& w) { return sum(conv(v[0], w, {.padding = {1}}) * v[1]); })(
        ones_like(v[2]));
  };
  const NDArray cotangent = evaluated(ones({2, 16, 6, 6}).at(0, 0, 0, 0).set(kInf));
  EXPECT_TRUE(agrees_with_reference(
      slope, {evaluated(ones({2, 16, 6, 6})), cotangent, noise(1, {16, 16, 3, 3})}));
}

}  // namespace
}  // namespace lazuli::testing
