#include "frontend/inspect/machine.hpp"

#include <algorithm>
#include <cstring>
#include <future>

#include "frontend/planner.hpp"
#include "runtime/immortal.hpp"
#include "runtime/profile.hpp"

namespace lazuli::frontend {
namespace {

// The best of a few runs of `op` on two square matrices.
double best_seconds(ir::Op op, std::int64_t side, int threads) {
  const Shape shape{side, side};
  ir::Graph graph;
  std::vector<runtime::Binding> inputs;
  for (std::int64_t i = 0; i < 2; ++i) {
    const ir::ValueId input = graph.add({ir::Op::Input, DType::Float32, shape, {}, {i}});
    inputs.push_back({std::make_shared<runtime::Storage>(graph[input].bytes())});
    std::memset(inputs.back().storage->data(), 0x3C, graph[input].bytes());  // An ordinary float.
  }
  graph.outputs = {graph.add({op, DType::Float32, shape, {0, 1}})};
  const auto executable = compile_graph(std::move(graph), Device::cpu(), {threads});
  runtime::Clock::duration best = runtime::Clock::duration::max();
  for (int run = 0; run < 8; ++run) {
    static_cast<void>(executable->run(inputs, {}, [&](auto, auto, runtime::Clock::duration time) {
      best = std::min(best, time);
    }));
  }
  return std::chrono::duration<double>(best).count();
}

Report::Limits measure(int threads) {
  constexpr double kStreamedSide = 4096;  // 64 MiB for each of three arrays.
  constexpr double kMultipliedSide = 768;
  return {3 * sizeof(float) * kStreamedSide * kStreamedSide /
              best_seconds(ir::Op::Add, kStreamedSide, threads),
          2 * kMultipliedSide * kMultipliedSide * kMultipliedSide /
              best_seconds(ir::Op::Matmul, kMultipliedSide, threads)};
}

}  // namespace

Report::Limits machine_limits(int threads) {
  static runtime::Immortal<runtime::Cache<Report::Limits>> known(16, SIZE_MAX);
  return *known.value.find_or_make(runtime::Key{threads}, [&] {
    // On a thread of its own, so that the caller's scope and its memory limit do not apply.
    return std::make_shared<Report::Limits>(std::async(std::launch::async, measure, threads).get());
  });
}

}  // namespace lazuli::frontend
