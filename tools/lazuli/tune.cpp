// `lazuli tune`: times the tilings of each product, and prints a line as soon as one is done.
#include <iomanip>
#include <iostream>

#include "progress.hpp"
#include "ranges.hpp"

namespace cli {

Outcome tune(const Options& options) {
  const Job job = open_job(options, MissingInput::IsAPlaceholder);
  std::vector<Options> sizes = steps_of(options);
  if (sizes.empty()) sizes.push_back(options);
  const lz::Device device = lz::default_device();
  if (device.name().starts_with("opencl"))
    std::cout << "Tuning for " << device.name() << ": " << device.description() << '\n'
              << std::flush;
  std::size_t total = 0, changed = 0;
  for (const Options& size : sizes) {
    std::size_t done = 0;
    const auto print = [&](const lz::TunedProduct& product) {
      ++done;
      const bool gains = product.seconds < product.untuned_seconds;
      changed += gains ? 1 : 0;
      Progress::clear_line();
      std::cout << '[' << done << '/' << done + product.remaining << "] " << product.name
                << "\n    " << product.implementation << ": " << std::fixed << std::setprecision(1)
                << product.seconds * 1e6 << " us";
      if (gains) std::cout << ", down from " << product.untuned_seconds * 1e6;
      std::cout << '\n' << std::flush;
    };
    lz::tune(job.graph_for(job.other_inputs(size, MissingInput::IsAPlaceholder)).graph, print,
             kNowhere);
    total += done;
  }
  if (total == 0)
    return {"There is nothing to tune: no matmul or convolution runs in tiles of its own.\n"};
  return {"Faster tiles for " + std::to_string(changed) + " of " + std::to_string(total) +
          ". Later runs on this device take them from the disk cache.\n"};
}

}  // namespace cli
