// Every form of the FFT, against the reference, which sums in extended precision.
#include "backends/numerical/call.hpp"
#include "backends/numerical/fft_lanes.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using ir::Op;

class Transforms1d : public ::testing::TestWithParam<int> {
  SettingsGuard settings_{Device::reference()};
};
INSTANTIATE_TEST_SUITE_P(VectorBytes, Transforms1d, ::testing::Values(16, 32, 64));

// Runs the call, and returns how it describes itself.
std::string compare(Op op, DType part, const Shape& shape, int vector_bytes, int threads) {
  const std::int64_t n = shape[1];
  const DType complex = ir::complex_type(part);
  const NDArray x = noise(static_cast<int>(n),
                          op == Op::Irfft  ? Shape{shape[0], n / 2 + 1}
                          : op == Op::Rfft ? Shape{shape[0], n}
                                           : shape,
                          op == Op::Rfft ? part : complex);
  const NDArray expected = op == Op::Fft    ? fft::fft(x, n, 1)
                           : op == Op::Ifft ? fft::ifft(x, n, 1, fft::Norm::Forward)
                           : op == Op::Rfft ? fft::rfft(x)
                                            : fft::irfft(x, n, 1, fft::Norm::Forward);
  const auto call =
      numerical::make_fft({op, x.dtype(), {}, shape[0], n, shape[2]}, threads, vector_bytes);
  std::vector<std::byte> operand = x.to_bytes(), result(expected.to_bytes().size());
  call->run(std::array{operand.data(), result.data()},
            runtime::Block(call->scratch_bytes()).data());
  EXPECT_EQ(operand, x.to_bytes());
  const double bound = 3 * finfo(part).eps * std::sqrt(n) * std::log2(2 * n);
  EXPECT_TRUE(matches(from_bytes(result, expected.shape(), expected.dtype()), expected, {0, bound}))
      << info(op).name << ' ' << part << shape << ": " << call->implementation();
  return call->implementation();
}

TEST_P(Transforms1d, AreRightAtEveryKindOfLengthAndLayout) {
  if (GetParam() > numerical::widest_vector_bytes())
    GTEST_SKIP() << "the processor lacks these vectors";
  std::vector<Shape> shapes{{1, 1024, 1}, {3, 1155, 1},    {1, 32768, 1}, {1, 262, 1},
                            {17, 131, 1}, {1, 2 * 257, 3}, {2, 254, 19},  {40, 12, 2},
                            {33, 256, 1}, {1, 1031, 1}};
  for (std::int64_t n = 1; n <= 36; ++n) shapes.push_back({n % 5 * 4 + 1, n, n % 3 == 0 ? n : 1});
  std::string forms;
  for (const Shape& shape : shapes) {
    for (const DType part : {DType::Float32, DType::Float64}) {
      for (const Op op : {Op::Fft, Op::Ifft})
        forms += compare(op, part, shape, GetParam(), 2) + '\n';
      for (const Op op : {Op::Rfft, Op::Irfft})
        forms += compare(op, part, {shape[0], shape[1], 1}, GetParam(), 3) + '\n';
    }
  }
  for (const char* form : {"as 131 complex numbers, as a convolution of 270",
                           "in two passes of 128 and 256", "2 threads"})
    EXPECT_TRUE(has(forms, form));
}

class Fourier : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(Fourier);

TEST_P(Fourier, KeepsANanToItsOwnRow) {
  const NDArray x = noise(1, {9, 16}).at(4, 3).set(kNan);
  EXPECT_TRUE(holds(any(isnan(fft::irfft(fft::rfft(x))), 1), {0, 0, 0, 0, 1, 0, 0, 0, 0}));
}

TEST_P(Fourier, GivesTheSameBitsOnAnyThreads) {
  const NDArray x =
      noise(1, {1 << (default_device() == Device::reference() ? 6 : 16)}, DType::Complex64);
  const NDArray alone = [&] {
    const SettingsGuard one(default_device(), 1);
    return evaluated(fft::fft(x));
  }();
  EXPECT_TRUE(matches(fft::fft(x), alone));
}

TEST_P(Fourier, NamesWhatIsWrongWithItsArguments) {
  const NDArray x = ones({3, 4});
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(fft::fft(x, 0)); }, {"fft", "at least one point"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(fft::irfft(ones({1}))); }, {"irfft", "would have 0"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(fft::rfft(fft::fft(x))); },
                         {"rfft", "takes real numbers"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(fft::fftn(x, {2}, {0, 1})); }, {"1 sizes for 2 axes"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(fft::fft2(ones({3}))); }, {"axis -2"}));
  EXPECT_EQ(fft::rfft(ones({0, 4})).shape(), (Shape{0, 3}));
}

}  // namespace
}  // namespace lazuli::testing
