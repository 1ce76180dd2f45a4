// A small classifier: its fused plan, its result, and what fusion saves.
#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <lazuli/lazuli.hpp>
#include <vector>

namespace lz = lazuli;
using lz::NDArray;

namespace {

template <class Function>
double median_milliseconds(Function function) {
  std::vector<double> times;
  for (int i = 0; i < 41; ++i) {
    const auto start = std::chrono::steady_clock::now();
    function();
    lz::synchronize();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void run() {
  const NDArray x = lz::random::normal(1, {32768, 16});
  const NDArray weight = lz::random::normal(2, {16, 256});
  const NDArray bias = lz::random::normal(3, {256});
  lz::eval(x, weight, bias);

  const auto classify = [&] {
    const NDArray hidden = lz::matmul(x, weight) + bias;
    const NDArray logits = lz::layer_norm(lz::maximum(hidden, 0.1 * hidden));
    const NDArray odds = lz::exp(logits - lz::max(logits, -1, lz::keepdims));
    return lz::max(odds / lz::sum(odds, -1, lz::keepdims), -1);
  };

  const NDArray confidence = classify();  // Nothing has run yet.
  std::cout << lz::plan_text(confidence) << "\nconfidence = " << confidence << "\n\n";

  const double fused = median_milliseconds([&] { lz::eval(classify()); });
  lz::set_fusion_enabled(false);
  const double unfused = median_milliseconds([&] { lz::eval(classify()); });
  std::cout << std::fixed << std::setprecision(2) << "fused   " << fused << " ms\nunfused "
            << unfused << " ms, " << unfused / fused << " times as long\n";
}

}  // namespace

int main() {
  try {
    run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
