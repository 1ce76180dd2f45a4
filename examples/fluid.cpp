// Two-dimensional turbulence in a periodic box, by the pseudo-spectral method. Two shear layers
// roll up into vortices, and the result is written as a picture. Then the derivative through every
// step finds out the viscosity from the flow that it led to.
//
//   fluid [PICTURE.ppm [SIDE [STEPS]]]
#include <complex>
#include <fstream>
#include <iostream>
#include <lazuli/lazuli.hpp>
#include <numbers>
#include <string>

namespace lz = lazuli;
namespace fft = lz::fft;
using lz::NDArray;
using std::numbers::pi;

namespace {

constexpr lz::DType kReal = lz::DType::Float64;
constexpr std::complex<double> kI(0, 1);
constexpr double kViscosity = 3e-4;

// Vorticity w moves with the flow and diffuses: dw/dt = -(u dw/dx + v dw/dy) + viscosity *
// laplacian(w). Derivatives are products in Fourier space, and products are taken on the grid.
NDArray simulate(const NDArray& vorticity, const NDArray& viscosity, std::int64_t steps) {
  const std::int64_t n = vorticity.shape(0);
  const double spacing = 1 / static_cast<double>(n), dt = 1.28 * spacing;
  const NDArray kx = fft::rfftfreq(n, spacing, kReal),
                ky = lz::expand_dims(fft::fftfreq(n, spacing, kReal), 1);
  const NDArray k2 = kx * kx + ky * ky, decay = lz::exp(-viscosity * dt * k2);
  const NDArray is_resolved =
      3 * lz::abs(kx) < n && 3 * lz::abs(ky) < n;  // Higher waves would alias.

  const auto advection = [&](const NDArray& w) {
    const NDArray stream = w / lz::where(k2 == 0, 1, k2);
    const NDArray u = fft::irfft2(kI * ky * stream), v = fft::irfft2(-kI * kx * stream);
    const NDArray carried = u * fft::irfft2(kI * kx * w) + v * fft::irfft2(kI * ky * w);
    return lz::where(is_resolved, -fft::rfft2(carried), 0);
  };
  const auto step = [&](const lz::NDArrayOrScalar& /*i*/,
                        const NDArray& w) {  // Runge-Kutta, in three stages.
    const NDArray half = w + dt / 2 * advection(w + dt / 3 * advection(w));
    return (w + dt * advection(half)) * decay;
  };
  return fft::irfft2(lz::fori_loop(0, steps, step, fft::rfft2(vorticity)));
}

NDArray shear_layers(std::int64_t n) {
  const NDArray line = lz::linspace(0, 2 * pi, n, lz::Endpoint::Excluded, kReal);
  const std::vector<NDArray> grid = lz::meshgrid({line, line});
  const NDArray &x = grid[0], &y = grid[1];
  const auto layer = [&](double height) { return 8 / lz::square(lz::cosh(8 * (y - height))); };
  return layer(3 * pi / 2) - layer(pi / 2) + 0.1 * lz::cos(2 * x) + 0.05 * lz::sin(x + y);
}

// Red where it turns one way, and blue where it turns the other.
bool save_picture(const std::string& file, const NDArray& vorticity) {
  const NDArray w = vorticity / lz::max(lz::abs(vorticity));
  const NDArray colours =
      lz::stack({1 - lz::maximum(-w, 0), 1 - 0.85 * lz::abs(w), 1 - lz::maximum(w, 0)}, -1);
  const std::vector<char> pixels = (255 * colours).astype(lz::DType::UInt8).to_vector<char>();
  std::ofstream out(file, std::ios::binary);
  out << "P6 " << w.shape(1) << ' ' << w.shape(0) << " 255\n";
  return out.write(pixels.data(), std::ssize(pixels)).flush().good();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string file = argc > 1 ? argv[1] : "fluid.ppm";
  const std::int64_t n = argc > 2 ? std::stoll(argv[2]) : 256,
                     steps = argc > 3 ? std::stoll(argv[3]) : 2000;
  const NDArray start = shear_layers(n), viscosity = lz::array(kViscosity);
  const NDArray end = simulate(start, viscosity, steps);
  if (!save_picture(file, end)) throw std::runtime_error("cannot write " + file);
  std::cout << "Wrote the vorticity after " << steps << " steps to " << file << ".\n";

  // The misfit is nearly a parabola whose least value is 0, so Newton's step is twice it over its
  // slope.
  const NDArray observed = simulate(end, viscosity, steps / 40);
  const auto misfit = [&](const NDArray& guess) {
    return lz::mean(lz::square(simulate(end, guess, steps / 40) - observed));
  };
  lz::eval(observed);
  const auto value_and_slope = lz::compile(lz::value_and_grad(misfit));
  NDArray guess = lz::array(1e-4);
  for (int round = 0; round < 4; ++round) {
    const auto [value, slope] = value_and_slope(guess);
    guess -= lz::where(slope == 0, 0, 2 * value / slope);
    std::cout << "The viscosity is about " << guess.item<double>() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
