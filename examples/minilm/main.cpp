// Embeds tokenised sentences, and saves the graph. run.py downloads the model, tokenises, and runs
// this.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

#include "model.hpp"

namespace lz = lazuli;

namespace {

void run(const char* weights, const char* ids_file, const char* mask_file, const char* output,
         const char* graph) {
  const minilm::Model model(lz::load_safetensors(weights));
  const lz::NDArray ids = lz::load_npy(ids_file);
  const lz::NDArray mask = lz::load_npy(mask_file);

  const auto embed = lz::compile(model);
  std::vector<double> times;
  for (int call = 0; call < 22; ++call) {
    const auto start = std::chrono::steady_clock::now();
    const lz::NDArray embeddings = embed(ids, mask);
    lz::synchronize();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::sort(times.begin() + 1, times.end());
  std::cout << "lazuli: first call " << times[0] << " ms, then " << times[11] << " ms\n";

  lz::save_npy(output, embed(ids, mask));
  const lz::NDArray any_ids = lz::placeholder("ids", ids.shape(), ids.dtype());
  const lz::NDArray any_mask = lz::placeholder("mask", mask.shape(), mask.dtype());
  lz::Graph({any_ids, any_mask}, {model(any_ids, any_mask)}).save(graph);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "usage: minilm MODEL.safetensors IDS.npy MASK.npy EMBEDDINGS.npy GRAPH.lz\n";
    return 2;
  }
  try {
    run(argv[1], argv[2], argv[3], argv[4], argv[5]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
