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
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void run() {
  const NDArray x = lz::random::normal(1, {8192, 64});
  const NDArray weight = lz::random::normal(2, {64, 256}, 0, 0.25);
  const NDArray bias = lz::random::normal(3, {256});
  lz::eval(x, weight, bias);

  const auto classify = [&] {
    const NDArray logits = lz::gelu(lz::matmul(x, weight) + bias);
    const NDArray odds = lz::exp(logits - lz::max(logits, -1, lz::keepdims));
    const NDArray chances = odds / lz::sum(odds, -1, lz::keepdims);
    return -lz::sum(chances * lz::log(chances), -1);
  };

  const NDArray entropy = classify();  // Nothing has run yet.
  std::cout << lz::plan_text(entropy) << "\nentropy = " << entropy << "\n\n";

  const double fused = median_milliseconds([&] { lz::eval(classify()); });
  lz::set_fusion_enabled(false);
  const double unfused = median_milliseconds([&] { lz::eval(classify()); });
  std::cout << std::fixed << std::setprecision(2) << "fused   " << fused << " ms\nunfused " << unfused
            << " ms, " << unfused / fused << " times as long\n";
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
