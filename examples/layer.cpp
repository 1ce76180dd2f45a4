// The README's example. With an argument, it also draws the plan there: docs/layer.svg is that.
#include <fstream>
#include <iostream>
#include <lazuli/lazuli.hpp>

namespace lz = lazuli;
using lz::NDArray;

int main(int argc, char** argv) {
  try {
    const NDArray x = lz::placeholder("x", {512, 256});
    const NDArray w = lz::placeholder("w", {256, 128});
    const NDArray bias = lz::placeholder("bias", {1, 128});
    const NDArray h = lz::gelu(lz::matmul(x, w) + bias);
    const NDArray e = lz::exp(h - lz::max(h, -1, lz::keepdims));
    const lz::Graph graph({x, w, bias}, {e / lz::sum(e, -1, lz::keepdims)});
    std::cout << lz::explain(graph).text();
    if (argc > 1) std::ofstream(argv[1]) << graph.after("all").svg();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
