// Fourier transforms, against their definition.
#include <complex>
#include <numbers>

#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 2e-4, true};

// Of (samples, parts), cut or padded to `n`.
Doubles by_definition(const NDArray& x, std::int64_t n, std::int64_t bins) {
  const Doubles parts = pad(x, {{0, 2 - x.shape(1)}}).to_vector<double>();
  Doubles result;
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    std::complex<double> total;
    for (std::int64_t i = 0; i < std::min(n, x.shape(0)); ++i) {
      const double turns = static_cast<double>(i * bin % n) / static_cast<double>(n);
      total += std::complex(parts[2 * i], parts[2 * i + 1]) *
               std::polar(1.0, -2 * std::numbers::pi * turns);
    }
    result.insert(result.end(), {total.real(), total.imag()});
  }
  return result;
}

NDArray dft(const std::string& attributes, const NDArray& x, std::int64_t n) {
  return onnx_model("g (float[?, ?] x, int64 n) => (float[?, ?] y) { y = DFT<" + attributes +
                    ">(x, n) }")({x, array(n)})[0];
}

class OnnxSignal : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxSignal);

// The last two are split into factors.
TEST_P(OnnxSignal, ATransformOfAnyLengthFollowsTheDefinitionAndIsUndone) {
  for (const std::int64_t n : {1, 7, 20, 525, 600}) {
    const NDArray real = noise(1, {n, 1}), complex = noise(2, {n, 2}),
                  half = dft("onesided = 1", real, n);
    EXPECT_TRUE(holds(half, by_definition(real, n, n / 2 + 1), kRounding)) << n;
    EXPECT_TRUE(matches(dft("onesided = 1, inverse = 1", half, n), real, kRounding)) << n;
    EXPECT_TRUE(matches(dft("inverse = 1", dft("inverse = 0", complex, n), n), complex, kRounding))
        << n;
  }
  const NDArray x = noise(3, {30, 2});
  for (const std::int64_t n : {12, 41, 1024})
    EXPECT_TRUE(holds(dft("inverse = 0", x, n), by_definition(x, n, n), kRounding)) << n;
}

TEST(OnnxSignals, ALengthPastTheLimitIsRefused) {
  const auto refuses = [](std::int64_t n, const char* cause) {
    return fails_with([&] { dft("inverse = 0", ones({4, 1}), n); }, {"DFT", cause});
  };
  EXPECT_TRUE(refuses(0, "from 1 to 2^22"));
  EXPECT_TRUE(refuses(std::int64_t{1} << 40, "from 1 to 2^22"));
  EXPECT_TRUE(refuses(4106, "no prime factor over 2048, and 4106 has the factor 2053"));
  EXPECT_TRUE(fails_with([] { dft("inverse = 0", ones({4, 3}), 4); }, {"(4,3)", "2 for complex"}));
}

TEST_P(OnnxSignal, FramesAreWindowedAndTransformed) {
  const NDArray window = noise(1, {8});
  const onnx::Model model = onnx_model(R"(
    g (float[2, n, parts] x) => (float[2, ?, 8, 2] y) <int64 step = {3}> {
      y = STFT<onesided = 0>(x, step, window)
    })",
                                       21, {{"window", window}});
  for (const std::int64_t parts : {1, 2}) {
    const NDArray x = noise(2, {2, 21, parts}), y = model({x})[0];
    ASSERT_EQ(y.shape(1), 5);
    EXPECT_TRUE(holds(y(1, 4), by_definition(x(1, Slice{12, 20}) * expand_dims(window, 1), 8, 8),
                      kRounding));
  }
  EXPECT_TRUE(fails_with([&] { model({ones({2, 7, 1})}); }, {"frame of 8 is longer"}));
}

// This is how PyTorch exports `angle`. Every bin of a constant signal is real, and most are 0.
TEST_P(OnnxSignal, AnExportedPhaseIsPiForANegativeRealAndNeverNaN) {
  const NDArray phase = onnx_model(R"(
    g (float[1, 4] x) => (float[1, 1, 3, 1] y) <int64 n = {4}, float zero = {0}, float pi = {3.1415927}> {
      spectrum = STFT(x, n, , n)
      real, imaginary = Split<axis = -1, num_outputs = 2>(spectrum)
      slope = Div(imaginary, real)
      angle = Atan(slope)
      is_above = Greater(imaginary, zero)
      is_left = Less(real, zero)
      more = Add(angle, pi)
      less = Sub(angle, pi)
      turned = Where(is_above, more, less)
      y = Where(is_left, turned, angle)
    })")({-ones({1, 4})})[0];
  EXPECT_TRUE(holds(phase(0, 0, 0), {std::numbers::pi}, kRounding));
  EXPECT_FALSE(any(isnan(phase)).item<bool>());
}

TEST(OnnxSignals, MelFiltersMustLieBelowHalfTheSampleRate) {
  const onnx::Model model = onnx_model(R"(
    g (float high) => (float[9, 2] y)
        <int64 mels = {2}, int64 n = {16}, int64 rate = {8000}, float low = {0}> {
      y = MelWeightMatrix(mels, n, rate, low, high)
    })");
  // The corners are at bins 0, 0, 2 and 4.
  EXPECT_TRUE(holds(model({array(4000.0F)})[0](Slice{.stop = 5}),
                    {1, 0, 0.5, 0.5, 0, 1, 0, 0.5, 0, 0}, kRounding));
  EXPECT_TRUE(fails_with([&] { model({array(8000.0F)}); }, {"half the sample rate"}));
}

}  // namespace
}  // namespace lazuli::testing
