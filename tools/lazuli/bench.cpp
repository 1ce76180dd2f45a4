// `lazuli bench`: the first result, compile time by stage, and the steady state.
#include <algorithm>
#include <chrono>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;
using Inputs = std::vector<lz::NDArray>;

double timed_call(const lz::Graph& graph, const Inputs& inputs) {
  const Clock::time_point start = Clock::now();
  graph(inputs, lz::SourceLocation::unknown());
  lz::synchronize();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Json first_result(const lz::Graph& graph, const Inputs& inputs) {
  const lz::Profiler profiler;
  const lz::ResourceScope scope;
  const auto launched = lz::stats().kernels_launched;
  const double seconds = timed_call(graph, inputs);
  Json stages = Json::object();
  double compiling = 0;
  for (const lz::Profiler::Event& event : profiler.events()) {
    if (event.category == "kernel") continue;

    stages[event.name] = stages.value(event.name, 0.0) + event.seconds * 1e3;
    compiling += event.seconds;
  }
  return {{"first_ms", seconds * 1e3},
          {"compile_ms", compiling * 1e3},
          {"compile_stages_ms", stages},
          {"kernels", lz::stats().kernels_launched - launched},
          {"peak_bytes", scope.peak_bytes()}};
}

// Calls the graph for about this long, and at least twice.
void sample(const lz::Graph& graph, const Inputs& inputs, double seconds,
            std::vector<double>& times) {
  timed_call(graph, inputs);  // Warms the caches, and the first time packs the weights.
  const Clock::time_point start = Clock::now();
  for (int calls = 0;
       calls < 2 || std::chrono::duration<double>(Clock::now() - start).count() < seconds;
       ++calls) {
    times.push_back(timed_call(graph, inputs));
  }
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The kernels alone, by the device's own clock if it has one.
double kernel_seconds(const lz::Graph& graph, const Inputs& inputs, std::size_t calls) {
  std::vector<double> times(calls);
  for (double& time : times) {
    const lz::Profiler profiler;
    timed_call(graph, inputs);
    for (const lz::Profiler::Event& event : profiler.events()) {
      if (event.category == "kernel") time += event.seconds;
    }
  }
  return median(times);
}

std::string as_text(const Json& result) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(2) << "first result  " << result["first_ms"].get<double>()
      << " ms\n"
      << "  compiling   " << result["compile_ms"].get<double>() << " ms\n";
  for (const auto& [stage, time] : result["compile_stages_ms"].items()) {
    out << "    " << std::left << std::setw(15) << stage << time.get<double>() << " ms\n";
  }
  out << "steady state  " << result["steady_us"].get<double>() << " us\n"
      << "  in kernels  " << result["kernels_us"].get<double>() << " us\n"
      << "kernels       " << result["kernels"] << "\npeak memory   " << result["peak_bytes"]
      << " bytes\n";
  return out.str();
}

}  // namespace

Outcome bench(const Options& options) {
  constexpr int kRounds = 4;
  const lz::Graph graph = lz::Graph::load(options.file);
  const Inputs inputs = load_inputs(graph, options, MissingInput::IsRandom);
  lz::synchronize();
  Json result = first_result(graph, inputs);

  // The two take turns, so that the machine's noise falls on both.
  const bool fuses = lz::fusion_enabled();
  std::vector<double> times;
  std::vector<double> unfused_times;
  Json unfused;
  for (int round = 0; round < kRounds; ++round) {
    sample(graph, inputs, options.seconds / kRounds, times);
    if (!options.unfused) continue;
    lz::set_fusion_enabled(false);
    if (round == 0) unfused = first_result(graph, inputs);
    sample(graph, inputs, options.seconds / kRounds, unfused_times);
    lz::set_fusion_enabled(fuses);
  }
  const std::size_t calls = std::min<std::size_t>(times.size() / kRounds, 100);
  result["steady_us"] = median(times) * 1e6;
  result["kernels_us"] = kernel_seconds(graph, inputs, calls) * 1e6;
  std::ostringstream text;
  text << as_text(result);
  if (options.unfused) {
    unfused["steady_us"] = median(unfused_times) * 1e6;
    lz::set_fusion_enabled(false);
    unfused["kernels_us"] = kernel_seconds(graph, inputs, calls) * 1e6;
    result["unfused"] = unfused;
    result["speedup"] = median(unfused_times) / median(times);
    text << "\nWithout fusion:\n"
         << as_text(unfused) << "\nIt takes " << std::fixed << std::setprecision(2)
         << result["speedup"].get<double>() << " times as long without fusion.\n";
  }
  return {options.json ? result.dump(2) + "\n" : text.str()};
}

}  // namespace cli
