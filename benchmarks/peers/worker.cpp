// lazuli's side of the protocol that compare.py describes.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <string>

#include "../workloads.hpp"

namespace lz = lazuli;
using workloads::Arrays;

namespace {

Arrays load(const std::filesystem::path& folder, const std::vector<workloads::Operand>& operands) {
  Arrays arrays;
  for (const workloads::Operand& operand : operands)
    arrays.push_back(lz::load_npy(folder / (operand.name + ".npy")));
  return arrays;
}

double median_microseconds(const std::function<Arrays()>& call, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  while (times.size() < 3 || Clock::now() < deadline) {
    const auto start = Clock::now();
    call();
    lz::synchronize();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void serve(const std::filesystem::path& folder) {
  std::function<Arrays()> call;
  for (std::string command, argument; std::cin >> command >> argument;) {
    double answer = 0;
    if (command == "load") {
      const workloads::Workload& work = workloads::named(argument);
      call = work.compile(load(folder, work.inputs), load(folder, work.weights));
      const Arrays outputs = call();
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        lz::save_npy(folder / ("output_" + std::to_string(i) + ".npy"), outputs[i]);
      }
    } else {
      answer = median_microseconds(call, std::stod(argument));
    }
    std::cout << answer << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: lazuli_worker FOLDER\n";
    return 2;
  }
  try {
    serve(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
