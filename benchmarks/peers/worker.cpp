// lazuli's side of the protocol that workers.py describes.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <lazuli/onnx.hpp>
#include <string>

#include "../workloads.hpp"
#include "decoder.hpp"

namespace lz = lazuli;
using workloads::Arrays;
using workloads::Clock;
using workloads::microseconds_since;

namespace {

Arrays load(const std::filesystem::path& folder, const std::vector<workloads::Operand>& operands) {
  Arrays arrays;
  for (const workloads::Operand& operand : operands)
    arrays.push_back(lz::load_npy(folder / (operand.name + ".npy")));
  return arrays;
}

double median_microseconds(const std::function<Arrays()>& call, double seconds) {
  std::vector<double> times;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  while (times.empty() || Clock::now() < deadline) {
    const auto start = Clock::now();
    call();
    lz::synchronize();
    times.push_back(microseconds_since(start));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::shared_ptr<DLManagedTensorVersioned> lend(const lz::NDArray& x) {
  return {lz::to_dlpack(x), [](DLManagedTensorVersioned* tensor) { tensor->deleter(tensor); }};
}

// The first positions of each sequence of a batch, copied on the host as the peers' are.
lz::NDArray first_of(const lz::NDArray& batch, std::int64_t length) {
  const std::shared_ptr<DLManagedTensorVersioned> loan = lend(batch);
  lz::Shape shape = batch.shape();
  const std::size_t position = batch.size() / shape[0] / shape[1] * lz::itemsize(batch.dtype());
  std::vector<std::byte> bytes;
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    const auto* first =
        static_cast<const std::byte*>(loan->dl_tensor.data) + i * shape[1] * position;
    bytes.insert(bytes.end(), first, first + length * position);
  }
  shape[1] = length;
  return lz::from_bytes(bytes, shape, batch.dtype());
}

class Worker {
 public:
  explicit Worker(std::filesystem::path folder) : folder_(std::move(folder)) {}

  double answer(const std::string& command, const std::string& argument) {
    if (command == "time") return median_microseconds(call_, std::stod(argument));
    if (command == "model" || command == "any_length") return load_model();
    if (command == "cut") return call_on_first(std::stoll(argument));
    if (command == "decoder") return load_decoder();
    if (command == "step") return step(argument == "keep");
    if (command == "save") return save_result();
    if (command == "serve") return workloads::serve(folder_);
    if (command == "steps") {
      const std::size_t colon = argument.find(':');
      return 1e6 * workloads::compile_seconds(argument.substr(0, colon),
                                              std::stoi(argument.substr(colon + 1)));
    }
    if (command == "product") return load_product(argument);
    if (command == "train") return load_loss(workloads::named(argument, losses_));
    if (command == "science") return load_workload(workloads::named(argument, science_), false);
    if (command != "ask") return load_workload(workloads::named(argument), command == "record");
    if (argument == "compiled") return static_cast<double>(lz::stats().kernels_compiled);
    if (argument == "plans") return static_cast<double>(lz::stats().plans_built);
    if (argument == "peak") return static_cast<double>(lz::stats().peak_bytes);
    return 1e6 * (argument == "onednn" ? lz::stats().library_setup_seconds : floor_seconds());
  }

 private:
  [[nodiscard]] lz::onnx::Model open_model() const {
    std::string file;
    std::getline(std::ifstream(folder_ / "onnx_file.txt"), file);
    return lz::onnx::load(file);
  }

  double call_on_first(std::int64_t length) {
    while (whole_.size() < inputs_.size()) whole_.push_back(inputs_[whole_.size()]);
    const Clock::time_point start = Clock::now();
    for (std::size_t i = 0; i < whole_.size(); ++i) inputs_[i] = first_of(whole_[i], length);
    result_ = call_()[0];
    return microseconds_since(start);
  }

  double load_decoder() {
    generator_ = std::make_unique<Generator>(
        open_model(), lz::load_npy(folder_ / "inputs" / "prompt.npy").to_vector<std::int64_t>());
    return step(true);
  }

  double step(bool keeps) {
    const Clock::time_point start = Clock::now();
    generator_->step(keeps);
    return microseconds_since(start);
  }

  double save_result() {
    lz::save_npy(folder_ / "output_0.npy", generator_ ? lz::array(generator_->written) : result_);
    return 0;
  }

  double load_model() {
    const Clock::time_point start = Clock::now();
    const lz::onnx::Model model = open_model();
    inputs_.clear();
    for (const lz::onnx::TensorInfo& input : model.inputs())
      inputs_.push_back(lz::load_npy(folder_ / "inputs" / (input.name + ".npy")));
    call_ = [this, model] { return model(inputs_); };
    return first_call(start);
  }

  double load_workload(const workloads::Workload& work, bool records) {
    work_ = &work;
    inputs_ = load(folder_, work.inputs);
    weights_ = load(folder_, work.weights);
    const auto afresh = [this] {
      Arrays outputs = work_->body(inputs_, weights_);
      lz::eval(outputs);
      return outputs;
    };
    call_ = records ? afresh : work.compile(inputs_, weights_);
    return first_call(Clock::now());
  }

  // The operands are borrowed, so lazuli keeps no packed copy of them, as a BLAS cannot.
  double load_product(const std::string& form) {
    inputs_.clear();
    for (int i = 0; i < (form == "causal" ? 3 : 2); ++i) {
      const lz::NDArray x = lz::load_npy(folder_ / ("operand_" + std::to_string(i) + ".npy"));
      const std::shared_ptr<DLManagedTensorVersioned> loan = lend(x);
      const std::span bytes(static_cast<const std::byte*>(loan->dl_tensor.data),
                            x.size() * lz::itemsize(x.dtype()));
      inputs_.push_back(lz::borrow_bytes(bytes, x.shape(), x.dtype(), loan));
    }
    const auto function = lz::compile([form](const Arrays& x) {
      if (form == "causal") return lz::attention(x[0], x[1], x[2], {.is_causal = true});
      return lz::matmul(form[0] == 't' ? lz::transpose(x[0]) : x[0],
                        form[1] == 't' ? lz::transpose(x[1]) : x[1]);
    });
    call_ = [this, function] { return Arrays{function(inputs_)}; };
    return first_call(Clock::now());
  }

  double load_loss(const workloads::Workload& work) {
    call_ = work.train(load(folder_, work.inputs), load(folder_, work.weights));
    return first_call(Clock::now());
  }

  double first_call(Clock::time_point start) {
    const Arrays outputs = call_();
    lz::synchronize();
    const double microseconds = microseconds_since(start);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      lz::save_npy(folder_ / ("output_" + std::to_string(i) + ".npy"), outputs[i]);
    return microseconds;
  }

  // Reading each operand and writing each result once, or the arithmetic at the rate of a matmul.
  [[nodiscard]] double floor_seconds() const {
    const lz::Report report = lz::explain(lz::Graph::of(work_->body(inputs_, weights_)), {});
    double bytes = 0, flops = 0;
    for (const Arrays& arrays : {inputs_, weights_, call_()}) {
      for (const lz::NDArray& x : arrays)
        bytes += static_cast<double>(x.size() * lz::itemsize(x.dtype()));
    }
    for (const lz::KernelReport& kernel : report.kernels)
      flops += static_cast<double>(kernel.flops);
    return std::max(bytes / report.limits->bytes_per_second,
                    flops / report.limits->flops_per_second);
  }

  std::filesystem::path folder_;
  std::vector<workloads::Workload> losses_ = workloads::losses();
  std::vector<workloads::Workload> science_ = workloads::science();
  const workloads::Workload* work_ = nullptr;
  Arrays inputs_;
  Arrays weights_;
  Arrays whole_;  // The inputs, before they are cut.
  lz::NDArray result_;
  std::unique_ptr<Generator> generator_;
  std::function<Arrays()> call_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: lazuli_worker FOLDER\n";
    return 2;
  }
  try {
    Worker worker(argv[1]);
    for (std::string command, argument; std::cin >> command >> argument;)
      std::cout << worker.answer(command, argument) << '\n' << std::flush;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
