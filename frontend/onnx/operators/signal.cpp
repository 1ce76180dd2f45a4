// Fourier transforms, as products with tables, and the filters of a mel spectrogram.
//
// A signal's last axis holds a real number, or a real and an imaginary part.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "frontend/onnx/operators/float_array.hpp"

namespace lazuli::onnx {
namespace {

// A longer transform is split into two, if its length has factors.
constexpr std::int64_t kMaxUnsplit = 512;
// A table takes up to 16 bytes in float32 for each pair of a sample and a frequency.
constexpr std::int64_t kMaxPrime = 2048;
constexpr std::int64_t kMaxLength = 1 << 22;
constexpr std::int64_t kMaxMelWeights = 1 << 26;
// ONNX has no atan2, so PyTorch exports a phase as atan(imag / real), plus pi if real < 0 < imag
// and minus pi for any other negative real. For an imaginary part of exactly 0, that gives -pi
// where PyTorch has pi, or NaN. STFT therefore adds this, which is far below any rounding error.
constexpr double kPositiveZero = 0x1p-100;

enum class Direction : std::int8_t { Forward = -1, Inverse = 1 };

// The n-th roots of 1. Those on an axis are exact, so that the imaginary parts which must be zero
// for a real signal are, and its phases there do not depend on rounding.
std::vector<std::complex<double>> roots(std::int64_t n, Direction direction) {
  const double turn = 2 * std::numbers::pi * static_cast<int>(direction);
  std::vector<std::complex<double>> all(n);
  for (std::int64_t i = 0; i < n; ++i) {
    all[i] = std::polar(1.0, turn * static_cast<double>(i) / static_cast<double>(n));
    if (4 * i % n == 0) all[i] = {std::round(all[i].real()), std::round(all[i].imag())};
  }
  return all;
}

// The largest that is no more than the square root. 1 for a prime.
std::int64_t middle_factor(std::int64_t n) {
  auto factor = static_cast<std::int64_t>(std::sqrt(n));
  while (n % factor != 0) --factor;
  return factor;
}

void check_length(std::int64_t n) {
  if (n < 1 || n > kMaxLength) fail("the length of a transform must be from 1 to 2^22, not ", n);
  std::int64_t rest = n;
  for (std::int64_t factor = 2; factor <= kMaxPrime && rest > 1; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest > 1) {
    fail("the length of a transform may have no prime factor over ", kMaxPrime, ", and ", n,
         " has the factor ", rest, "; pad the signal to another length");
  }
}

// From (rows, samples, parts) to (rows, bins, 2). Samples that are missing count as 0.
NDArray by_table(const NDArray& x, std::int64_t n, std::int64_t bins, Direction direction) {
  const std::int64_t rows = x.shape(0), samples = x.shape(1), parts = x.shape(2);
  const auto root = roots(n, direction);
  Reals table;
  table.reserve(samples * parts * bins * 2);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    for (std::int64_t part = 0; part < parts; ++part) {
      for (std::int64_t bin = 0; bin < bins; ++bin) {
        const std::complex<double> w = root[sample * bin % n];
        table.push_back(part == 0 ? w.real() : -w.imag());
        table.push_back(part == 0 ? w.imag() : w.real());
      }
    }
  }
  return reshape(matmul(reshape(x, {rows, samples * parts}),
                        float_array(table, {samples * parts, bins * 2}, x.dtype())),
                 {rows, bins, 2});
}

// Multiplies element (i, j) of (rows, i, j, 2) by root number i * j.
NDArray twiddled(const NDArray& x, Direction direction) {
  const Shape shape{x.shape(1), x.shape(2), 1};
  const auto root = roots(shape[0] * shape[1], direction);
  Reals cosines, sines;
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    for (std::int64_t j = 0; j < shape[1]; ++j) {
      cosines.push_back(root[i * j].real());
      sines.push_back(root[i * j].imag());
    }
  }
  const NDArray times_i = flip(x, -1) * float_array({-1, 1}, {2}, x.dtype());
  return x * float_array(cosines, shape, x.dtype()) +
         times_i * float_array(sines, shape, x.dtype());
}

// As `by_table`. A long signal becomes an a x b matrix, whose columns are transformed, and then its
// rows: Cooley and Tukey's method.
NDArray transformed(const NDArray& x, std::int64_t n, std::int64_t bins, Direction direction) {
  const std::int64_t a = middle_factor(n), b = n / a, rows = x.shape(0), parts = x.shape(2);
  if (n <= kMaxUnsplit || a == 1) return by_table(x, n, bins, direction);
  const NDArray matrix = reshape(pad(x, {{0, n - x.shape(1)}, {0, 0}}), {rows, a, b, parts});
  NDArray y = transformed(reshape(swapaxes(matrix, 1, 2), {rows * b, a, parts}), a, a, direction);
  y = twiddled(reshape(y, {rows, b, a, 2}), direction);
  y = transformed(reshape(swapaxes(y, 1, 2), {rows * a, b, 2}), b, b, direction);
  return reshape(swapaxes(reshape(y, {rows, a, b, 2}), 1, 2),
                 {rows, n, 2})(along(1, Slice{.stop = bins}));
}

// Along the axis before the last, which is cut or padded to `n`.
NDArray spectrum(const NDArray& x, std::int64_t n, std::int64_t bins, Direction direction) {
  const Shape leading = ir::part(x.shape(), 0, x.ndim() - 2);
  const NDArray rows = reshape(x, {ir::element_count(leading), x.shape(-2), x.shape(-1)});
  return reshape(transformed(rows(along(1, Slice{.stop = n})), n, bins, direction),
                 ir::joined({leading, {bins, 2}}));
}

NDArray checked_signal(const NDArray& x) {
  if (!is_floating(x.dtype())) fail("the signal must be of floats, not ", x.dtype());
  if (x.ndim() < 2 || (x.shape(-1) != 1 && x.shape(-1) != 2))
    fail("the signal ", x.shape(), " must end in an axis of 1 for real numbers, or 2 for complex");
  return widened(x);
}

// The real signal that has this half of a spectrum. Each frequency stands for its mirror image too,
// except those that are their own.
NDArray from_half_spectrum(const NDArray& x, std::int64_t n) {
  const NDArray half = x(ellipsis, Slice{.stop = n / 2 + 1}, Slice{});
  const NDArray bin = expand_dims(arange(half.shape(-2)), 1);
  const NDArray whole = where(bin == 0 || 2 * bin == n, half, 2 * half);
  return spectrum(whole, n, n, Direction::Inverse)(ellipsis, Slice{.stop = 1});
}

NDArray fourier(Call& call) {
  const NDArray signal = checked_signal(call[0]);
  const std::int64_t axis = call.axis(call.has(2) ? call.integer(2) : call.integer_or("axis", -2));
  if (axis == signal.ndim() - 1) fail("the last axis holds the parts of a number, not a signal");
  const NDArray x = swapaxes(signal, axis, -2);
  const bool is_inverse = call.flag("inverse"), is_half = call.flag("onesided");
  const std::int64_t samples = x.shape(-2);
  const std::int64_t n = call.has(1)             ? call.integer(1)
                         : is_inverse && is_half ? 2 * (samples - 1)
                                                 : samples;
  check_length(n);
  const NDArray y = !is_inverse ? spectrum(x, n, is_half ? n / 2 + 1 : n, Direction::Forward)
                    : is_half   ? from_half_spectrum(x, n) / n
                                : spectrum(x, n, n, Direction::Inverse) / n;
  return swapaxes(y, axis, -2).astype(call.dtype(0));
}

NDArray short_time_fourier(Call& call) {
  // PyTorch leaves out the last axis of a real signal.
  const NDArray x = checked_signal(call.shape(0).size() == 2 ? expand_dims(call[0], 2) : call[0]);
  if (x.ndim() != 3) fail("the signal ", x.shape(), " must have three axes");
  const std::int64_t step = call.integer(1);
  const std::int64_t n = call.has(3) ? call.integer(3) : call.has(2) ? call[2].size() : x.shape(1);
  check_length(n);
  if (step < 1) fail("the frame_step must be at least 1, not ", step);
  if (n > x.shape(1)) fail("a frame of ", n, " is longer than the signal ", x.shape());
  NDArray frames = sliding_windows(x, n, 1, step);
  if (call.has(2)) {
    if (call.shape(2) != Shape{n})
      fail("the window ", call.shape(2), " does not fit frames of ", n);
    frames = frames * call[2].astype(x.dtype());
  }
  const std::int64_t bins = call.flag("onesided") ? n / 2 + 1 : n;
  const NDArray y = spectrum(swapaxes(frames, 2, 3), n, bins, Direction::Forward);
  return (y + float_array({0, kPositiveZero}, {2}, y.dtype())).astype(call.dtype(0));
}

// Triangles whose corners are whole bins, evenly spaced in mels. As the standard has it, the last
// corner is one step short of the upper edge.
NDArray mel_weights(Call& call) {
  const std::int64_t mels = call.integer(0), length = call.integer(1), rate = call.integer(2);
  const double low = call.real(3), high = call.real(4);
  const std::int64_t bins = length / 2 + 1;
  if (mels < 0 || length < 1 || rate < 1 || mels > kMaxMelWeights / bins)
    fail("the sizes and the sample rate must be positive, and give at most 2^26 weights");
  const auto bin_of = [&](double hertz) {
    return std::floor(static_cast<double>(length + 1) * hertz / static_cast<double>(rate));
  };
  if (!(low >= 0 && low <= high && bin_of(high) < static_cast<double>(bins + 1)))
    fail("the edges ", low, " and ", high, " must be in order, from 0 to half the sample rate");
  const auto mel_of = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double step = (mel_of(high) - mel_of(low)) / static_cast<double>(mels + 2);
  Reals corners;
  for (std::int64_t i = 0; i < mels + 2; ++i) {
    const double mel = mel_of(low) + static_cast<double>(i) * step;
    corners.push_back(bin_of(700 * (std::pow(10, mel / 2595) - 1)));
  }
  const DType dtype = dtype_from_onnx(call.integer("output_datatype"));
  const NDArray all = float_array(corners, {mels + 2}, dtype);
  const NDArray left = all(Slice{.stop = mels}), peak = all(Slice{1, mels + 1}),
                right = all(Slice{2});
  const NDArray bin = expand_dims(arange(bins, all.dtype()), 1);
  const NDArray slope =
      where(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  return where(bin == peak, 1, maximum(slope, 0)).astype(dtype);
}

}  // namespace

Family signal_operators() {
  return {
      {"DFT", fourier, "axis inverse onesided"},
      {"MelWeightMatrix", mel_weights, "output_datatype"},
      {"STFT", short_time_fourier, "onesided"},
  };
}

}  // namespace lazuli::onnx
