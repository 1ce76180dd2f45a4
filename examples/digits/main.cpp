// Trains on the handwritten digits that export.py writes, alone or under mpiexec.
#include <CLI/CLI.hpp>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <lazuli/mpi.hpp>

#include "training.hpp"

namespace lz = lazuli;
using digits::Examples;
using digits::Named;
using lz::NDArray;

namespace {

struct Options {
  std::filesystem::path data;
  std::filesystem::path checkpoint;
  std::int64_t steps = 1000;
  std::int64_t every = 100;
  std::size_t limit_mib = 16;
};

// Every fifth image is held out.
Examples load(const std::filesystem::path& folder, bool held_out) {
  const NDArray labels = lz::load_npy(folder / "labels.npy");
  const NDArray images = lz::reshape(lz::load_npy(folder / "images.npy"), {-1, 1, 8, 8}) / 16.0;
  const NDArray chosen = (lz::arange(labels.size()) % 5 == 0) == held_out;
  Examples examples{images(chosen), labels(chosen)};
  lz::eval(examples.images, examples.labels);
  return examples;
}

// Only rank 0 touches the file, so the machines need not share a disk.
Named resume(const std::filesystem::path& checkpoint) {
  Named state = digits::initial_state();
  if (lz::mpi::rank() == 0 && std::filesystem::exists(checkpoint)) {
    const Named saved = lz::load_safetensors(checkpoint);
    for (auto& [name, x] : state) {
      const auto found = saved.find(name);
      if (found == saved.end() || found->second.shape() != x.shape())
        throw lz::Error(checkpoint.string() + " has no " + name + " that fits this network");
      x = found->second.astype(x.dtype());
    }
  }
  return lz::mpi::broadcast(state);
}

void run(const Options& options) {
  if (digits::kBatch % lz::mpi::size() != 0)
    throw lz::Error("the number of ranks must divide " + std::to_string(digits::kBatch));
  const Examples training = load(options.data, false), held_out = load(options.data, true);
  const auto step = lz::compile([&](Named old) { return digits::train(std::move(old), training); });
  const auto test = lz::compile([&](const Named& now) { return digits::accuracy(now, held_out); });

  const lz::ResourceScope scope({.memory_limit = options.limit_mib << 20});
  Named state = resume(options.checkpoint);
  auto done = state["steps"].item<std::int64_t>();
  if (lz::mpi::rank() == 0 && done > 0) std::cout << "resumed after step " << done << '\n';
  while (done < options.steps) {
    auto [next, loss] = step(std::move(state));  // Moved, so it is updated in place.
    state = std::move(next);
    ++done;
    if (lz::mpi::rank() != 0 || (done % options.every != 0 && done != options.steps)) continue;
    const double right = 100 * test(state).item<double>();
    std::cout << std::fixed << "step " << std::setw(5) << done << "  loss " << std::setprecision(4)
              << loss.item<double>() << "  held out " << std::setprecision(1) << right << "%  live "
              << scope.live_bytes() / 1024 << " KiB  peak " << scope.peak_bytes() / 1024 << " KiB\n"
              << std::flush;
    if (!options.checkpoint.empty()) lz::save_safetensors(options.checkpoint, state);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Trains a convolutional network on handwritten digits.", "digits");
  app.option_defaults()->always_capture_default();
  app.add_option("data", options.data, "The folder that export.py wrote")->required();
  app.add_option("--checkpoint", options.checkpoint, "A safetensors file to resume and to save");
  app.add_option("--steps", options.steps, "Stop after this step")->check(CLI::PositiveNumber);
  app.add_option("--every", options.every, "Steps between reports")->check(CLI::PositiveNumber);
  app.add_option("--limit", options.limit_mib, "On memory, in MiB")->check(CLI::Range(1, 1 << 20));
  CLI11_PARSE(app, argc, argv);
  run(options);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
