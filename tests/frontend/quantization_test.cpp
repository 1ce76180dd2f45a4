// `quantize`, `dequantize` and `quantized_matmul`.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Quantization : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(Quantization);

TEST_P(Quantization, EightBitsSpanTheLargestSizeOfEachGroup) {
  const Quantized x = quantize(of(DType::Float32, {254, -3, 5, 0, 0, 0, 0, 0}), {.group_size = 4});
  EXPECT_EQ(x.values.dtype(), DType::Int8);
  EXPECT_EQ(x.values.shape(), (Shape{2, 4}));
  EXPECT_TRUE(holds(x.values, {127, -2, 2, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(x.scales, {2, 0}));
  EXPECT_TRUE(holds(dequantize(x), {254, -4, 4, 0, 0, 0, 0, 0}));
}

TEST_P(Quantization, TheHalvesOfAByteLieHalfAGroupApart) {
  const NDArray given = of(DType::Float32, {-16, 2, 14, 0});
  const Quantized x = quantize(given, {.bits = 4, .group_size = 4});
  EXPECT_EQ(x.values.dtype(), DType::UInt8);
  EXPECT_TRUE(holds(x.values, {0xF0, 0x89}));
  EXPECT_TRUE(holds(x.scales, {2}));
  EXPECT_TRUE(matches(dequantize(x), given));
}

TEST_P(Quantization, EachTypeComesBackWithinItsSteps) {
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    const NDArray given = noise(1, {3, 5, 64}, dtype);
    for (const auto& [bits, steps] : {std::pair(8, 1.0), std::pair(4, 2.0)}) {
      const Quantized x = quantize(given, {bits});
      const NDArray back = dequantize(x);
      EXPECT_EQ(back.dtype(), dtype);
      const NDArray error = reshape(abs(back - given), {3, 5, 2, 32}) / abs(x.scales);
      EXPECT_LE(max(error).item<double>(), steps) << dtype << ", " << bits;
    }
  }
}

TEST_P(Quantization, TheEndsOfATypeComeBack) {
  for (const auto& [dtype, size] :
       {std::pair(DType::Float16, 65504.0), std::pair(DType::Float16, 0x1p-17),
        std::pair(DType::Float32, double{std::numeric_limits<float>::max()})}) {
    const NDArray given = of(dtype, {size, 0, -size, 0});
    EXPECT_TRUE(matches(dequantize(quantize(given, {8, 2})), given, {0.02})) << size;
  }
}

TEST_P(Quantization, ANumberThatIsNotFiniteSpoilsOnlyItsGroup) {
  const NDArray given = of(DType::Float32, {1, kNan, kInf, 2, 3, -kInf, 4, 4});
  for (const int bits : {8, 4})
    EXPECT_TRUE(holds(isfinite(dequantize(quantize(given, {bits, 2}))), {0, 0, 0, 0, 0, 0, 1, 1}));
}

TEST_P(Quantization, AProductIsThatOfTheRealNumbers) {
  for (const int bits : {8, 4}) {
    const Quantized weights = quantize(noise(1, {70, 96}), {bits});
    eval(weights);
    const NDArray turned = evaluated(transpose(dequantize(weights)));
    for (const Shape& shape : {Shape{96}, Shape{2, 9, 96}, Shape{0, 96}}) {
      const NDArray x = noise(2, shape);
      const Quantized rounded = quantize(x);
      eval(rounded);
      EXPECT_TRUE(matches(quantized_matmul(x, weights), matmul(x, turned), {0, 1e-4}));
      EXPECT_TRUE(matches(quantized_matmul(rounded, weights),
                          matmul(evaluated(dequantize(rounded)), turned), {0, 1e-4}));
    }
  }
}

TEST_P(Quantization, AGradientPassesThroughQuantisedWeights) {
  const Quantized weights = quantize(noise(1, {24, 32}), {.bits = 4});
  eval(weights);
  const auto total = [&](const NDArray& x) { return sum(quantized_matmul(x, weights)); };
  EXPECT_TRUE(matches(grad(total)(noise(2, {32})), sum(dequantize(weights), 0), {0, 1e-4}));
}

TEST(QuantizationErrors, NameTheirCause) {
  const NDArray x = ones({4, 48});
  EXPECT_TRUE(fails_with([&] { return quantize(x); }, {"quantize", "(4,48)", "groups of 32"}));
  EXPECT_TRUE(fails_with([&] { return quantize(x, {.bits = 3}); }, {"8 or 4, not 3"}));
  EXPECT_TRUE(fails_with([&] { return quantize(x, {4, 3}); }, {"even for 4 bits"}));
  EXPECT_TRUE(fails_with([&] { return quantize(x.astype(DType::Int8)); }, {"takes floats"}));
  const Quantized weights = quantize(x, {.group_size = 16});
  EXPECT_TRUE(fails_with([&] { return dequantize({weights.values, x}); }, {"(..., groups, 1)"}));
  EXPECT_TRUE(fails_with([&] { return dequantize({x, x}); }, {"must be int8"}));
  EXPECT_TRUE(fails_with([&] { return quantized_matmul(ones({4}), weights); }, {"(4,)", "(4,48)"}));
}

}  // namespace
}  // namespace lazuli::testing
