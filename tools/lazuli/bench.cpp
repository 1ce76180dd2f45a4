// `lazuli bench`: the first result, compile time by stage, the steady state, and new sizes.
#include <algorithm>
#include <chrono>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "ranges.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

double timed_call(const Job& job) {
  const Clock::time_point start = Clock::now();
  job.call(job.inputs);
  lz::synchronize();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Arrays with_images_in(Arrays arrays, const lz::Axes& order) {
  for (lz::NDArray& x : arrays) {
    if (x.ndim() == 4) x = lz::transpose(x, order, kNowhere);
  }
  return arrays;
}

// As in PyTorch, results then have that layout too.
void store_channels_last(Job& job) {
  const lz::Axes last{0, 2, 3, 1};
  const auto stored = [last](Arrays inputs) {
    for (lz::NDArray& x : inputs) x = x.to(lz::Device::reference());  // So that the JIT stays cold.
    inputs = with_images_in(inputs, last);
    for (lz::NDArray& x : inputs) x = x.to(lz::default_device());
    return inputs;
  };
  job.inputs = stored(job.inputs);
  job.other_inputs = [stored, load = job.other_inputs](const Options& options,
                                                       MissingInput missing) {
    return stored(load(options, missing));
  };
  job.call = lz::compile([call = job.call, last](const Arrays& inputs) {
    return with_images_in(call(with_images_in(inputs, {0, 3, 1, 2})), last);
  });
}

Json first_result(const Job& job) {
  const lz::Profiler profiler;
  const lz::ResourceScope scope;
  const double seconds = timed_call(job);
  const std::size_t peak = scope.peak_bytes();
  Json stages = Json::object();
  std::vector<lz::Profiler::Event> events = profiler.events();
  std::ranges::stable_sort(events, {}, &lz::Profiler::Event::start);
  double compiling = 0, counted_until = 0;
  for (const lz::Profiler::Event& event : events) {
    if (event.category == "kernel") continue;
    // Several threads compile at once, and each moment counts only once.
    const double end = std::max(event.start + event.seconds, counted_until);
    const double added = end - std::max(event.start, counted_until);
    stages[event.name] = stages.value(event.name, 0.0) + added * 1e3;
    compiling += added;
    counted_until = end;
  }
  // Counted apart, since the first calls also work out a model's shapes and pack weights.
  timed_call(job);
  const auto launched = lz::stats().kernels_launched;
  timed_call(job);
  return {{"first_ms", seconds * 1e3},
          {"compile_ms", compiling * 1e3},
          {"compile_stages_ms", stages},
          {"kernels", lz::stats().kernels_launched - launched},
          {"peak_bytes", peak}};
}

// Calls the graph for about this long, and at least twice.
void sample(const Job& job, double seconds, std::vector<double>& times) {
  timed_call(job);  // Warms the caches, and the first time packs the weights.
  const Clock::time_point start = Clock::now();
  for (int calls = 0;
       calls < 2 || std::chrono::duration<double>(Clock::now() - start).count() < seconds;
       ++calls) {
    times.push_back(timed_call(job));
  }
}

double percentile(std::vector<double> values, std::size_t percent) {
  std::ranges::sort(values);
  return values[values.size() * percent / 100];
}

double median(const std::vector<double>& values) { return percentile(values, 50); }

// Calls the model at each size of the ranges, in a random order, and at once again.
Json first_pass(Job job, const Options& options) {
  std::vector<Options> steps = steps_of(options);
  std::ranges::shuffle(steps, std::mt19937(steps.size()));
  const auto plans = lz::stats().plans_built;
  std::vector<double> first, again;
  for (const Options& step : steps) {
    job.inputs = job.other_inputs(step, MissingInput::IsRandom);
    lz::synchronize();
    first.push_back(timed_call(job) * 1e6);
    again.push_back(timed_call(job) * 1e6);
  }
  return {{"sizes", steps.size()},
          {"plans", lz::stats().plans_built - plans},
          {"median_us", median(first)},
          {"p99_us", percentile(first, 99)},
          {"repeated_median_us", median(again)},
          {"repeated_p99_us", percentile(again, 99)}};
}

// The kernels alone, by the device's own clock if it has one.
double kernel_seconds(const Job& job, std::size_t calls) {
  std::vector<double> times(calls);
  for (double& time : times) {
    const lz::Profiler profiler;
    timed_call(job);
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
  if (!result.contains("first_pass")) return out.str();
  const Json& pass = result["first_pass"];
  out << "first pass    " << "sizes: " << pass["sizes"] << ", further plans: " << pass["plans"]
      << "\n"
      << "  median      " << pass["median_us"].get<double>() << " us, and "
      << pass["repeated_median_us"].get<double>() << " us when repeated\n"
      << "  99th pct.   " << pass["p99_us"].get<double>() << " us, and "
      << pass["repeated_p99_us"].get<double>() << " us when repeated\n";
  return out.str();
}

}  // namespace

Outcome bench(const Options& options) {
  constexpr int kRounds = 4;
  Job job = open_job(options, MissingInput::IsRandom);
  if (options.channels_last) store_channels_last(job);
  lz::synchronize();
  Json result = first_result(job);
  if (options.steps > 0) result["first_pass"] = first_pass(job, options);

  // The two take turns, so that the machine's noise falls on both.
  const bool fuses = lz::fusion_enabled();
  std::vector<double> times;
  std::vector<double> unfused_times;
  Json unfused;
  for (int round = 0; round < kRounds; ++round) {
    sample(job, options.seconds / kRounds, times);
    if (!options.unfused) continue;
    lz::set_fusion_enabled(false);
    if (round == 0) unfused = first_result(job);
    sample(job, options.seconds / kRounds, unfused_times);
    lz::set_fusion_enabled(fuses);
  }
  const std::size_t calls = std::min<std::size_t>(times.size() / kRounds, 100);
  result["steady_us"] = median(times) * 1e6;
  result["kernels_us"] = kernel_seconds(job, calls) * 1e6;
  std::ostringstream text;
  text << as_text(result);
  if (options.unfused) {
    unfused["steady_us"] = median(unfused_times) * 1e6;
    lz::set_fusion_enabled(false);
    unfused["kernels_us"] = kernel_seconds(job, calls) * 1e6;
    result["unfused"] = unfused;
    result["speedup"] = median(unfused_times) / median(times);
    text << "\nWithout fusion:\n"
         << as_text(unfused) << "\nIt takes " << std::fixed << std::setprecision(2)
         << result["speedup"].get<double>() << " times as long without fusion.\n";
  }
  return {options.json ? result.dump(2) + "\n" : text.str()};
}

}  // namespace cli
