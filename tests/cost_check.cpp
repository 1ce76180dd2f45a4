// Checks the cost model of loops: times every design of every loop of the benchmark's workloads,
// and compares the one that the model picks with the fastest. Each line of the input is a case:
//
//   nearest_centre float32 20000x20 50x20
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "backends/cpu/kernels.hpp"
#include "backends/llvm/jit.hpp"
#include "benchmarks/workloads.hpp"
#include "frontend/inspect/report_state.hpp"
#include "runtime/storage.hpp"

namespace {

using namespace lazuli;

// A shorter loop is timed too coarsely.
constexpr double kFewestCycles = 20000;
// A design that is estimated to be this many times slower is not run.
constexpr double kHopeless = 8;

Report explain_case(const std::string& line) {
  std::istringstream words(line);
  std::string name, type;
  words >> name >> type;
  const workloads::Workload& work = workloads::named(name);
  const auto placeholders = [&](const std::vector<workloads::Operand>& operands) {
    workloads::Arrays arrays;
    for (const workloads::Operand& operand : operands) {
      Shape shape;
      do {
        shape.push_back(0);
        words >> shape.back();
      } while (words.get() == 'x');
      arrays.push_back(
          placeholder(operand.name, shape, type == "float64" ? DType::Float64 : DType::Float32));
    }
    return arrays;
  };
  workloads::Arrays inputs = placeholders(work.inputs);
  const workloads::Arrays weights = placeholders(work.weights),
                          outputs = work.body(inputs, weights);
  inputs.insert(inputs.end(), weights.begin(), weights.end());
  return explain(Graph(inputs, outputs));
}

// The least of some runs of each, by turns, on one thread.
std::vector<double> time_designs(const ir::Plan& plan, const ir::Step& step,
                                 const std::vector<cpu::LoopDesign>& designs) {
  std::vector<std::unique_ptr<runtime::Storage>> memory;
  const auto allocate = [&](std::size_t bytes) -> const runtime::Block& {
    const runtime::Block& block =
        memory.emplace_back(std::make_unique<runtime::Storage>(bytes, nullptr))->block();
    std::fill_n(block.data(), bytes, std::byte{0x3F});  // An ordinary float of either size.
    return block;
  };
  std::vector<runtime::Buffer> buffers;
  for (std::size_t i = 0; i < (step.tile ? step.tile->parts.size() : step.buffers.size()); ++i) {
    const int buffer = step.tile ? step.tile->parts[i].buffer : static_cast<int>(i);
    buffers.push_back({allocate(buffer < 0 ? ir::Size(sizeof(std::int64_t))
                                           : plan.graph[step.buffers[buffer]].bytes())
                           .data()});
  }
  std::vector<std::pair<cpu::KernelPtr, const runtime::Block*>> kernels;
  for (const cpu::LoopDesign& design : designs) {
    const bool is_large = cpu::exceeds_cache(cpu::footprint(design.program));
    cpu::KernelPtr kernel =
        cpu::make_loop_kernel(design, jit::code_generator(), 1, {is_large, is_large});
    const runtime::Block& scratch = allocate(kernel->scratch_bytes() + 1);
    kernels.emplace_back(std::move(kernel), &scratch);
  }
  std::vector<double> seconds(designs.size(), HUGE_VAL);
  for (int round = 0; round < 7; ++round) {
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const auto start = runtime::Clock::now();
      kernels[i].first->run(buffers, *kernels[i].second);
      seconds[i] = std::min(seconds[i],
                            std::chrono::duration<double>(runtime::Clock::now() - start).count());
    }
  }
  return seconds;
}

// The time of the model's choice over that of the fastest design. Nothing if it has no choice.
std::optional<double> check_loop(const ir::Plan& plan, const ir::Step& step,
                                 const std::string& label) {
  const ir::LoopProgram* program = ir::loop_in(step.running_work());
  if (program == nullptr) return std::nullopt;
  const int vector_bytes = jit::code_generator().vector_bytes();
  const double chosen = cpu::design_loop(*program, vector_bytes).tiling.cycles;
  std::vector<cpu::LoopDesign> designs = cpu::loop_designs(*program, vector_bytes);
  std::erase_if(designs,
                [&](const auto& design) { return design.tiling.cycles > kHopeless * chosen; });
  if (chosen < kFewestCycles || designs.size() < 2) return std::nullopt;
  const std::vector<double> seconds = time_designs(plan, step, designs);
  const auto own =
      std::ranges::find(designs, chosen, [](const auto& design) { return design.tiling.cycles; });
  const double regret = seconds[own - designs.begin()] / std::ranges::min(seconds);
  std::cout << label << ", kernel " << step.kernel << ": " << regret << '\n';
  for (std::size_t i = 0; i < designs.size(); ++i) {
    const cpu::Tiling& tiling = designs[i].tiling;
    std::cout << (&designs[i] == &*own ? "  * " : "    ") << tiling.rows() << " x "
              << tiling.columns() << (designs[i].program.has_fold() ? ", folded" : "")
              << (tiling.may_interleave ? ", interleaved" : "") << ": " << tiling.cycles / 1e3
              << " kcycles, " << seconds[i] * 1e6 << " us\n";
  }
  return regret;
}

}  // namespace

int main() {
  std::cout << std::fixed << std::setprecision(2);
  std::vector<double> regrets;
  for (std::string line; std::getline(std::cin, line);) {
    const Report report = explain_case(line);
    const ir::Plan& plan = detail::ReportState::of(report).executable->plan();
    for (const ir::Step& step : plan.steps) {
      if (const auto regret = check_loop(plan, step, line)) regrets.push_back(*regret);
    }
  }
  if (regrets.empty()) return 1;
  double logs = 0;
  for (const double regret : regrets) logs += std::log(regret);
  std::cout << "Over " << regrets.size() << " loops, the model's choice takes "
            << std::exp(logs / static_cast<double>(regrets.size()))
            << " times as long as the fastest design, and at worst " << std::ranges::max(regrets)
            << ".\n";
}
