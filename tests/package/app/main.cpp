// A user's program: a matmul with its post-ops, and a softmax, in two kernels.
#include <cmath>
#include <iostream>
#include <lazuli/lazuli.hpp>

namespace lz = lazuli;

int main() try {
  const lz::NDArray x = lz::random::normal(1, {64, 32}), w = lz::random::normal(2, {32, 16});
  lz::eval(x, w);
  const auto layer = [](const lz::NDArray& a, const lz::NDArray& b) {
    return lz::softmax(lz::relu(lz::matmul(a, b) + 1));
  };
  const lz::NDArray y = layer(x, w);
  const lz::Report report = lz::explain(lz::Graph::of({y}));
  std::cout << report.text();
  const lz::Device plain = lz::Device::reference();
  const bool is_right = lz::allclose(y.to(plain), layer(x.to(plain), w.to(plain)), 1e-4, 1e-6);
  bool is_refused = false;
  try {
    static_cast<void>(lz::matmul(w, w));
  } catch (const lz::Error&) {
    is_refused = true;
  }
  return is_right && is_refused && report.kernels.size() == 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
