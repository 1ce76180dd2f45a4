// For each workload: its steady state, fused and unfused, and the costs around that, each apart.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstdlib>

#include "workloads.hpp"

namespace lz = lazuli;
using workloads::Arrays;
using workloads::Workload;

namespace {

struct Data {
  explicit Data(const Workload& work)
      : inputs(workloads::make_up(work.inputs)), weights(workloads::make_up(work.weights)) {}

  Arrays inputs;
  Arrays weights;
};

// Calls of a compiled function, with the outputs allocated each time.
void steady(benchmark::State& state, const Workload& work, bool fuse) {
  const Data data(work);
  lz::set_fusion_enabled(fuse);
  const auto call = work.compile(data.inputs, data.weights);
  call();
  call();  // Packs the weights.
  const std::uint64_t before = lz::stats().kernels_launched;
  lz::synchronize();
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(call());
    lz::synchronize();
  }
  state.counters["launches"] = {static_cast<double>(lz::stats().kernels_launched - before),
                                benchmark::Counter::kAvgIterations};
  lz::set_fusion_enabled(true);
}

// Building the graph, and dropping it unevaluated.
void record(benchmark::State& state, const Workload& work) {
  const Data data(work);
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(work.body(data.inputs, data.weights));
}

// Recording afresh, finding the plan in the cache, and running it.
void cache_hit(benchmark::State& state, const Workload& work) {
  const Data data(work);
  const auto call = [&] {
    lz::eval(work.body(data.inputs, data.weights));
    lz::synchronize();
  };
  call();
  call();
  for ([[maybe_unused]] auto iteration : state) call();
}

// The passes and the code generator, from empty caches; not the run. oneDNN keeps a cache of its
// own.
void cold_compile(benchmark::State& state, const Workload& work) {
  const Data data(work);
  const lz::Stats start = lz::stats();
  for ([[maybe_unused]] auto iteration : state) {
    lz::clear_caches();
    const lz::Stats before = lz::stats();
    lz::eval(work.body(data.inputs, data.weights));
    const lz::Stats after = lz::stats();
    state.SetIterationTime(after.pass_seconds - before.pass_seconds + after.compile_seconds -
                           before.compile_seconds);
  }
  state.counters["passes_ms"] = {1e3 * (lz::stats().pass_seconds - start.pass_seconds),
                                 benchmark::Counter::kAvgIterations};
}

// One row times a transposed matrix of weights, as in a decoder.
void one_row(benchmark::State& state, lz::DType weights_type, const char* backend) {
  const lz::NDArray x = lz::random::normal(1, {1, 2048});
  const lz::NDArray weights = lz::random::normal(2, {8192, 2048}).astype(weights_type);
  lz::eval(x, weights);
  const std::string before = lz::product_backend();
  lz::set_product_backend(backend);
  for ([[maybe_unused]] auto iteration : state) lz::eval(lz::matmul(x, lz::transpose(weights)));
  lz::set_product_backend(before);
}

// A graph of 100,000 nodes, of several kinds.
lz::Graph large_graph() {
  const lz::NDArray input = lz::placeholder("x", {8, 8});
  lz::NDArray x = input;
  for (int i = 0; i < 12500; ++i)
    x = lz::tanh(lz::matmul(x, lz::transpose(input)) * (i + 0.1)) - lz::sum(x, 0) + input;
  return {{input}, {x}};
}

void print_text(benchmark::State& state) {
  const lz::Graph graph = large_graph();
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(graph.text());
  state.counters["nodes"] = static_cast<double>(graph.size());
}
BENCHMARK(print_text)->Name("ir_text/print")->Unit(benchmark::kMillisecond);

void parse_text(benchmark::State& state) {
  const std::string text = large_graph().text();
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(lz::Graph::parse(text));
}
BENCHMARK(parse_text)->Name("ir_text/parse")->Unit(benchmark::kMillisecond);

}  // namespace

int main(int argc, char** argv) {
  setenv("LAZULI_CACHE_DIR", "/dev/null", 1);  // So that a cold compile finds nothing on disk.
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const Workload& work : workloads::all()) {
    const auto add = [&](const std::string& kind, auto function, auto... arguments) {
      return benchmark::RegisterBenchmark(work.name + "/" + kind, function, work, arguments...)
          ->Unit(benchmark::kMicrosecond);
    };
    add("fused", steady, true)->UseRealTime();
    add("unfused", steady, false)->UseRealTime();
    add("record", record)->UseRealTime();
    add("cache_hit", cache_hit)->UseRealTime();
    add("cold_compile", cold_compile)->UseManualTime()->Iterations(15);
  }
  for (const lz::DType dtype :
       {lz::DType::Float32, lz::DType::BFloat16, lz::DType::Float16, lz::DType::Int8}) {
    for (const char* backend : {"llvm", "onednn"}) {
      const std::string name = "one_row/" + std::string(lz::dtype_name(dtype)) + "/" + backend;
      benchmark::RegisterBenchmark(name, one_row, dtype, backend)
          ->Unit(benchmark::kMicrosecond)
          ->UseRealTime();
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
