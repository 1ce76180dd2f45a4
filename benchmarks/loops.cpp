// Ten float64 programs that are loops. peers/loop_programs.py and peers/loop_numba.py have them for
// the peers.
#include <array>

#include "workloads.hpp"

namespace workloads {
namespace {

namespace lz = lazuli;
using lz::NDArray;
using lz::newaxis;
using lz::Slice;
using Counter = const lz::NDArrayOrScalar&;
using Pair = std::pair<NDArray, NDArray>;

constexpr lz::DType kWide = lz::DType::Float64;
const Slice kAll, kBefore{.stop = -2}, kInner{1, -1}, kAfter{.start = 2};

// Of a symmetric matrix of 3 by 3, by its cofactors.
NDArray inverse(const NDArray& s) {
  const auto turned = [&](int down, int across) {
    return lz::roll(lz::roll(s, down, 0), across, 1);
  };
  const NDArray cofactors = turned(2, 2) * turned(1, 1) - turned(2, 1) * turned(1, 2);
  return cofactors / lz::sum(s(0) * cofactors(0));
}

Arrays kalman_filter(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray &h = in[1], unit = lz::eye(6, kWide), f = 0.9 * unit + in[0];
  const auto step = [&](const Pair& state, const NDArray& z) {
    const NDArray x = lz::matmul(f, state.first);
    const NDArray p = lz::matmul(lz::matmul(f, state.second), lz::transpose(f)) + 0.01 * unit;
    const NDArray ph = lz::matmul(p, lz::transpose(h));
    const NDArray gain = lz::matmul(ph, inverse(lz::matmul(h, ph) + 0.25 * lz::eye(3, kWide)));
    const NDArray next = x + lz::matmul(gain, z - lz::matmul(h, x));
    return std::pair(Pair(next, p - lz::matmul(gain, lz::matmul(h, p))), next);
  };
  return {lz::scan(step, Pair(lz::zeros({6}, kWide), unit), in[2]).second};
}

Arrays runge_kutta_gradient(const Arrays& in, const Arrays& /*weights*/) {
  const auto loss = [&](const NDArray& damping) {
    const auto slope = [&](const NDArray& x, const NDArray& v) {
      return damping * (1 - x * x) * v - x;
    };
    const auto step = [&](Counter, const Pair& state) {
      const auto& [x, v] = state;
      const double dt = 0.01;
      const NDArray a1 = slope(x, v), v2 = v + dt / 2 * a1;
      const NDArray a2 = slope(x + dt / 2 * v, v2), v3 = v + dt / 2 * a2;
      const NDArray a3 = slope(x + dt / 2 * v2, v3), v4 = v + dt * a3;
      const NDArray a4 = slope(x + dt * v3, v4);
      return Pair(x + dt / 6 * (v + 2 * v2 + 2 * v3 + v4),
                  v + dt / 6 * (a1 + 2 * a2 + 2 * a3 + a4));
    };
    const auto [x, v] = lz::fori_loop(0, 1000, step, Pair(in[1], in[2]));
    return lz::sum(x * x + v * v);
  };
  return {lz::grad(loss)(in[0])};
}

// Of a grid with a border of zeros.
NDArray neighbours(const NDArray& u) {
  return u(kBefore, kInner) + u(kAfter, kInner) + u(kInner, kBefore) + u(kInner, kAfter);
}
NDArray bordered(const NDArray& u) { return lz::pad(u, {{1, 1}, {1, 1}}); }

Arrays conjugate_gradients(const Arrays& in, const Arrays& /*weights*/) {
  using State = std::array<NDArray, 4>;
  const NDArray b = bordered(in[0]), first = lz::sum(b * b);
  const auto step = [](const State& state) {
    const auto& [x, r, p, size] = state;
    const NDArray q = bordered(4.01 * p(kInner, kInner) - neighbours(p));
    const NDArray length = size / lz::sum(p * q), rest = r - length * q,
                  left = lz::sum(rest * rest);
    return State{x + length * p, rest, rest + left / size * p, left};
  };
  const auto goes_on = [&](const State& state) { return state[3] > 1e-20 * first; };
  return {lz::while_loop(goes_on, step, State{lz::zeros_like(b), b, b, first})[0]};
}

Arrays wave_equation(const Arrays& in, const Arrays& /*weights*/) {
  const auto step = [](Counter, const Pair& state) {
    const auto& [u, before] = state;
    const NDArray inner = u(kInner, kInner);
    return Pair(bordered(2 * inner - before(kInner, kInner) + 0.25 * (neighbours(u) - 4 * inner)),
                u);
  };
  return {lz::fori_loop(0, 100, step, Pair(bordered(in[0]), bordered(in[0]))).first};
}

// Heston's model, with the mean and the highest price of each path.
Arrays monte_carlo(const Arrays& in, const Arrays& /*weights*/) {
  using State = std::array<NDArray, 4>;
  const double dt = 1.0 / 252;
  const auto step = [&](const State& state, const Pair& shocks) {
    const auto& [price, variance, total, highest] = state;
    const NDArray v = lz::maximum(variance, 0), root = lz::sqrt(v * dt);
    const NDArray next = price * lz::exp((0.03 - v / 2) * dt + root * shocks.first);
    const NDArray shock = -0.6 * shocks.first + 0.8 * shocks.second;
    return std::pair(State{next, variance + 2 * dt * (0.04 - v) + 0.3 * root * shock, total + next,
                           lz::maximum(highest, next)},
                     std::tuple());
  };
  const NDArray one = lz::ones({in[0].shape(1)}, kWide);
  const State last =
      lz::scan(step, State{100 * one, 0.04 * one, 0 * one, 100 * one}, Pair(in[0], in[1])).first;
  return {last[2] * dt, last[3]};
}

Arrays mandelbrot(const Arrays& in, const Arrays& /*weights*/) {
  using State = std::array<NDArray, 3>;
  const auto escape_time = [](const NDArray& imaginary, const NDArray& real) {
    const auto goes_on = [](const State& z) {
      return z[0] * z[0] + z[1] * z[1] <= 4 && z[2] < 200;
    };
    const auto step = [&](const State& z) {
      return State{z[0] * z[0] - z[1] * z[1] + real, 2 * z[0] * z[1] + imaginary, z[2] + 1};
    };
    return lz::while_loop(goes_on, step,
                          State{real, imaginary, lz::zeros({}, lz::DType::Int64)})[2];
  };
  const auto row = lz::vmap(escape_time, {std::nullopt, 0});
  return {lz::vmap(row, {0, std::nullopt})(in[0], in[1])};
}

// Newton's method for Kepler's equation.
Arrays kepler(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray &mean = in[0], &eccentricity = in[1];
  const auto step = [&](Counter, const NDArray& e) {
    return e - (e - eccentricity * lz::sin(e) - mean) / (1 - eccentricity * lz::cos(e));
  };
  return {lz::fori_loop(0, 8, step, mean)};
}

// Thomas's method, for a matrix whose two side diagonals are -1.
Arrays tridiagonal(const Arrays& in, const Arrays& /*weights*/) {
  const auto eliminate = [](const Pair& above, const Pair& row) {
    const NDArray pivot = row.first - above.first;
    const Pair next(1 / pivot, (row.second + above.second) / pivot);
    return std::pair(next, next);
  };
  const auto substitute = [](const NDArray& below, const Pair& row) {
    const NDArray x = row.second + row.first * below;
    return Pair(x, x);
  };
  const NDArray zero = lz::zeros({}, kWide);
  const auto [c, d] = lz::scan(eliminate, Pair(zero, zero), Pair(in[0], in[1])).second;
  return {lz::flip(lz::scan(substitute, zero, Pair(lz::flip(c, 0), lz::flip(d, 0))).second, 0)};
}

Arrays five_bodies(const Arrays& in, const Arrays& /*weights*/) {
  const auto step = [&](Counter, const Pair& state) {
    const NDArray d = state.first(newaxis) - state.first(kAll, newaxis);
    const NDArray r2 = lz::sum(d * d, 2) + 0.1;
    const NDArray pull = in[2] / (r2 * lz::sqrt(r2));
    const NDArray speed = state.second + 1e-4 * lz::sum(d * pull(lz::ellipsis, newaxis), 1);
    return Pair(state.first + 1e-4 * speed, speed);
  };
  return {lz::fori_loop(0, 50000, step, Pair(in[0], in[1])).first};
}

// The forward algorithm: the logarithm of each observation's probability.
Arrays hidden_markov(const Arrays& in, const Arrays& /*weights*/) {
  const NDArray moves = in[0] / lz::sum(in[0], 1, lz::keepdims);
  const auto step = [&](const NDArray& belief, const NDArray& likelihood) {
    const NDArray joint = lz::matmul(belief, moves) * likelihood, total = lz::sum(joint);
    return Pair(joint / total, lz::log(total));
  };
  return {lz::scan(step, lz::full({64}, 1.0 / 64, kWide), in[1]).second};
}

Operand wide(const char* name, const lz::Shape& shape, double low = -1, double high = 1) {
  return {name, shape, low, high, kWide};
}

}  // namespace

double compile_seconds(const std::string& form, int steps) {
  const auto step = [&](Counter, const Pair& state) {
    const NDArray angle = form == "launches" ? state.first - lz::mean(state.first) : state.first;
    const NDArray speed = state.second - 1e-4 * lz::sin(angle);
    return Pair(state.first + 1e-4 * speed, speed);
  };
  const auto run = [&](const NDArray& angle) {
    return lz::sum(lz::fori_loop(0, steps, step, Pair(angle, lz::zeros_like(angle))).first);
  };
  const NDArray angle = lz::array(std::vector(400, 0.5));
  lz::eval(form == "gradient" ? lz::grad(run)(angle) : run(angle));
  return lz::stats().pass_seconds + lz::stats().compile_seconds;
}

std::vector<Workload> loops() {
  return {
      {"kalman_filter",
       {wide("drift", {6, 6}, -0.02, 0.02), wide("h", {3, 6}), wide("readings", {10000, 3})},
       {},
       kalman_filter},
      {"runge_kutta_gradient",
       {wide("damping", {256}, 0.5, 1.5), wide("x", {256}), wide("v", {256})},
       {},
       runge_kutta_gradient},
      {"conjugate_gradients", {wide("source", {300, 300})}, {}, conjugate_gradients},
      {"wave_equation", {wide("start", {1000, 1000})}, {}, wave_equation},
      {"monte_carlo", {wide("first", {252, 10000}), wide("second", {252, 10000})}, {}, monte_carlo},
      {"mandelbrot", {wide("imaginary", {600}), wide("real", {800}, -2, 0.6)}, {}, mandelbrot},
      {"kepler",
       {wide("mean", {200000}, 0, 3), wide("eccentricity", {200000}, 0, 0.6)},
       {},
       kepler},
      {"tridiagonal",
       {wide("diagonal", {500000}, 2.5, 4), wide("right", {500000})},
       {},
       tridiagonal},
      {"five_bodies",
       {wide("position", {5, 3}), wide("speed", {5, 3}), wide("mass", {5}, 0.5, 1)},
       {},
       five_bodies},
      {"hidden_markov",
       {wide("moves", {64, 64}, 0, 1), wide("likelihoods", {10000, 64}, 0, 1)},
       {},
       hidden_markov},
  };
}

}  // namespace workloads
