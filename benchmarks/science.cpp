// Scientific programs in float64, and lone FFTs and factorisations. peers/science_programs.py has
// them for the peers, and makes their inputs.
#include <complex>

#include "workloads.hpp"

namespace workloads {
namespace {

namespace lz = lazuli;
namespace fft = lz::fft;
namespace linalg = lz::linalg;
using lz::NDArray;
using lz::newaxis;
using lz::Slice;
using Counter = const lz::NDArrayOrScalar&;

constexpr lz::DType kWide = lz::DType::Float64;
constexpr std::complex<double> kI(0, 1);
const Slice kAll;

Arrays fluid(const Arrays& in) {
  const std::int64_t n = in[0].shape(0);
  const double spacing = 1.0 / static_cast<double>(n), dt = 0.002;
  const NDArray kx = fft::rfftfreq(n, spacing, kWide),
                ky = fft::fftfreq(n, spacing, kWide)(kAll, newaxis);
  const NDArray k2 = kx * kx + ky * ky, inverse = 1 / lz::where(k2 == 0, 1, k2);
  const NDArray kept = ((3 * lz::abs(kx) < n) & (3 * lz::abs(ky) < n)).astype(kWide),
                decay = lz::exp(-1e-3 * dt * k2);
  const auto slope = [&](const NDArray& w) {
    const NDArray psi = w * inverse;
    const NDArray u = fft::irfft2(kI * ky * psi), v = fft::irfft2(-kI * kx * psi);
    return -kept * fft::rfft2(u * fft::irfft2(kI * kx * w) + v * fft::irfft2(kI * ky * w));
  };
  const auto step = [&](Counter, const NDArray& w) {
    return (w + dt * slope(w + dt / 2 * slope(w))) * decay;
  };
  return {fft::irfft2(lz::fori_loop(0, 20, step, fft::rfft2(in[0])))};
}

Arrays gaussian_process(const Arrays& in) {
  const NDArray &x = in[0], &y = in[1], &queries = in[2];
  const auto kernel = [](const NDArray& a, const NDArray& b) {
    const NDArray squares =
        lz::sum(a * a, 1)(kAll, newaxis) + lz::sum(b * b, 1) - 2 * lz::matmul(a, lz::transpose(b));
    return lz::exp(-0.5 * squares);
  };
  const NDArray l = linalg::cholesky(kernel(x, x) + 0.1 * lz::eye(x.shape(0), kWide));
  const NDArray v = linalg::solve_triangular(l, kernel(x, queries), linalg::Triangle::Lower);
  const NDArray z = linalg::solve_triangular(l, y, linalg::Triangle::Lower);
  return {lz::matmul(lz::transpose(v), z), 1 - lz::sum(v * v, 0),
          0.5 * lz::sum(z * z) + lz::sum(lz::log(lz::diagonal(l)))};
}

Arrays pca(const Arrays& in) {
  const NDArray centred = in[0] - lz::mean(in[0], 0),
                z = centred / lz::sqrt(lz::mean(centred * centred, 0));
  const auto [values, vectors] = linalg::eigh(lz::matmul(lz::transpose(z), z) / in[0].shape(0));
  const NDArray top = vectors(kAll, Slice{.start = -10}), scores = lz::matmul(z, top);
  const NDArray rest = z - lz::matmul(scores, lz::transpose(top));
  return {lz::sum(scores * scores / values(Slice{.start = -10}), 1), lz::sum(rest * rest, 1)};
}

Arrays spectrogram(const Arrays& in) {
  const NDArray terms = fft::rfft(lz::sliding_windows(in[0], in[1].size(), 0, 256) * in[1]);
  return {10 * lz::log10(lz::square(lz::real(terms)) + lz::square(lz::imag(terms)) + 1e-3)};
}

Arrays sparse_conjugate_gradients(const Arrays& in) {
  const lz::CsrMatrix a{in[0], in[1], in[2]};
  const auto step = [&](Counter, const Arrays& state) -> Arrays {
    const NDArray &x = state[0], &r = state[1], &p = state[2], &size = state[3];
    const NDArray q = lz::matmul(a, p), rate = size / lz::sum(p * q);
    const NDArray rest = r - rate * q, next = lz::sum(rest * rest);
    return {x + rate * p, rest, rest + next / size * p, next};
  };
  return {lz::fori_loop(0, 30, step,
                        Arrays{lz::zeros_like(in[3]), in[3], in[3], lz::sum(in[3] * in[3])})[0]};
}

Arrays split_step(const Arrays& in) {
  const double dt = 0.001;
  const NDArray k = fft::fftfreq(in[0].size(), 0.002, kWide),
                drift = lz::exp(-0.5 * dt * kI * k * k);
  const auto step = [&](Counter, const NDArray& psi) {
    const NDArray density = lz::square(lz::real(psi)) + lz::square(lz::imag(psi));
    return fft::ifft(drift * fft::fft(psi * lz::exp(dt * kI * density)));
  };
  return {lz::fori_loop(0, 100, step, in[0])};
}

Arrays deconvolution(const Arrays& in) {
  const NDArray blur = fft::rfft2(in[1] / lz::sum(in[1]));
  const auto step = [&](Counter, const NDArray& guess) {
    const NDArray ratio = in[0] / fft::irfft2(fft::rfft2(guess) * blur);
    return guess * fft::irfft2(fft::rfft2(ratio) * lz::conj(blur));
  };
  return {lz::fori_loop(0, 10, step, in[0])};
}

Arrays logistic_regression(const Arrays& in) {
  const NDArray &x = in[0], &y = in[1];
  const auto step = [&](Counter, const NDArray& w) {
    const NDArray p = 1 / (1 + lz::exp(-lz::matmul(x, w)));
    const NDArray hessian =
        lz::matmul(lz::transpose(x), x * (p * (1 - p))(kAll, newaxis)) + lz::eye(w.size(), kWide);
    return w - linalg::solve(hessian, lz::matmul(lz::transpose(x), p - y) + w);
  };
  return {lz::fori_loop(0, 6, step, lz::zeros({x.shape(1)}, kWide))};
}

Workload named_inputs(const char* name, std::initializer_list<const char*> inputs,
                      Arrays (*body)(const Arrays&)) {
  Workload work{
      name, {}, {}, [body](const Arrays& in, const Arrays& /*weights*/) { return body(in); }};
  for (const char* input : inputs) work.inputs.push_back({input, {}});
  return work;
}

template <class Factors>
Arrays all_of(const Factors& factors) {
  return std::apply([](const auto&... each) { return Arrays{each...}; },
                    lz::Members<Factors>::of(factors));
}

}  // namespace

std::vector<Workload> science() {
  const auto solve = [](const Arrays& in) { return Arrays{linalg::solve(in[0], in[1])}; };
  const auto transform = [](const Arrays& in) { return Arrays{fft::fft(in[0])}; };
  const auto real_transform = [](const Arrays& in) { return Arrays{fft::rfft(in[0])}; };
  return {
      named_inputs("fluid", {"vorticity"}, fluid),
      named_inputs("gaussian_process", {"x", "y", "queries"}, gaussian_process),
      named_inputs("pca", {"x"}, pca),
      named_inputs("spectrogram", {"signal", "window"}, spectrogram),
      named_inputs("sparse_conjugate_gradients", {"data", "indices", "indptr", "b"},
                   sparse_conjugate_gradients),
      named_inputs("split_step", {"psi"}, split_step),
      named_inputs("deconvolution", {"image", "spread"}, deconvolution),
      named_inputs("logistic_regression", {"x", "y"}, logistic_regression),
      named_inputs("fft", {"a"}, transform),
      named_inputs("fft_prime", {"a"}, transform),
      named_inputs("rfft", {"a"}, real_transform),
      named_inputs("rfft_rows", {"a"}, real_transform),
      named_inputs("ifft2", {"a"}, [](const Arrays& in) { return Arrays{fft::ifft2(in[0])}; }),
      named_inputs("cholesky", {"a"},
                   [](const Arrays& in) { return Arrays{linalg::cholesky(in[0])}; }),
      named_inputs("lu", {"a"}, [](const Arrays& in) { return all_of(linalg::lu(in[0])); }),
      named_inputs("solve", {"a", "b"}, solve),
      named_inputs("qr", {"a"}, [](const Arrays& in) { return all_of(linalg::qr(in[0])); }),
      named_inputs("eigh", {"a"}, [](const Arrays& in) { return all_of(linalg::eigh(in[0])); }),
      named_inputs("svd", {"a"}, [](const Arrays& in) { return all_of(linalg::svd(in[0])); }),
      named_inputs("eig", {"a"}, [](const Arrays& in) { return all_of(linalg::eig(in[0])); }),
      named_inputs("solves_3x3", {"a", "b"}, solve),
      named_inputs("solves_6x6", {"a", "b"}, solve),
  };
}

}  // namespace workloads
