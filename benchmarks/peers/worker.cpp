// lazuli's side of the protocol that compare.py describes.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <lazuli/onnx.hpp>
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

std::function<Arrays()> load_model(const std::filesystem::path& folder) {
  std::string file;
  std::getline(std::ifstream(folder / "onnx_file.txt"), file);
  const lz::onnx::Model model = lz::onnx::load(file);
  Arrays inputs;
  for (const lz::onnx::TensorInfo& input : model.inputs())
    inputs.push_back(lz::load_npy(folder / "inputs" / (input.name + ".npy")));
  return [model, inputs] { return model(inputs); };
}

std::function<Arrays()> load_workload(const std::filesystem::path& folder,
                                      const std::string& name) {
  const workloads::Workload& work = workloads::named(name);
  return work.compile(load(folder, work.inputs), load(folder, work.weights));
}

void serve(const std::filesystem::path& folder) {
  std::function<Arrays()> call;
  for (std::string command, argument; std::cin >> command >> argument;) {
    double answer = 0;
    if (command == "time") {
      answer = median_microseconds(call, std::stod(argument));
    } else {
      call = command == "model" ? load_model(folder) : load_workload(folder, argument);
      for (std::size_t i = 0; const lz::NDArray& output : call())
        lz::save_npy(folder / ("output_" + std::to_string(i++) + ".npy"), output);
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
