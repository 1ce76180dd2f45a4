#include "frontend/inspect/machine.hpp"

#include <algorithm>
#include <future>

#include "backends/registry.hpp"
#include "frontend/driver/compiler.hpp"
#include "runtime/immortal.hpp"
#include "runtime/profile.hpp"

namespace lazuli::frontend {
namespace {

// The best of a few runs of `op` on two square matrices.
double best_seconds(ir::Op op, std::int64_t side, Device device, int threads) {
  const Shape shape{side, side};
  ir::Graph graph;
  std::vector<runtime::Binding> inputs;
  for (std::int64_t i = 0; i < 2; ++i) {
    const ir::ValueId input =
        graph.add({ir::Op::Input, DType::Float32, shape, {}, ir::Attributes::of_parameter(i)});
    const std::size_t bytes = graph[input].bytes();
    inputs.push_back({std::make_shared<runtime::Storage>(bytes, backends::place_of(device))});
    inputs.back().storage->block().write(0, bytes, [](std::span<std::byte> buffer) {
      std::ranges::fill(buffer, std::byte{0x3C});  // An ordinary float.
    });
  }
  graph.outputs = {graph.add({op, DType::Float32, shape, {0, 1}})};
  const auto executable = compile_graph(std::move(graph), device, {threads});
  runtime::Clock::duration best = runtime::Clock::duration::max();
  for (int run = 0; run < 4; ++run) {
    static_cast<void>(executable->run(inputs, {}, [&](auto, auto, const runtime::Timing& timing) {
      best = std::min(best, timing().duration);
    }));
  }
  return std::chrono::duration<double>(best).count();
}

Report::Limits measure_once(Device device, int threads) {
  // 64 MiB for each of three arrays. A GPU needs a larger product than a CPU to be kept busy.
  constexpr double kStreamed = 4096;
  const auto flops_at = [&](double side) {
    return 2 * side * side * side /
           best_seconds(ir::Op::Matmul, static_cast<std::int64_t>(side), device, threads);
  };
  const double flops = flops_at(768);
  return {3 * sizeof(float) * kStreamed * kStreamed /
              best_seconds(ir::Op::Add, kStreamed, device, threads),
          backends::place_of(device) != nullptr && flops > 1e12 ? flops_at(kStreamed) : flops};
}

// The two measurements take turns, so that a short burst of other work cannot spoil all of either.
Report::Limits measure(Device device, int threads) {
  Report::Limits best;
  for (int round = 0; round < 3; ++round) {
    const Report::Limits now = measure_once(device, threads);
    best = {std::max(best.bytes_per_second, now.bytes_per_second),
            std::max(best.flops_per_second, now.flops_per_second)};
  }
  return best;
}

}  // namespace

Report::Limits raised_to_reach(Report::Limits limits, std::span<const KernelReport> kernels) {
  for (const KernelReport& kernel : kernels) {
    const double seconds = kernel.seconds.value_or(0);
    if (seconds <= 0) continue;
    limits = {std::max(limits.bytes_per_second, static_cast<double>(kernel.bytes) / seconds),
              std::max(limits.flops_per_second, static_cast<double>(kernel.flops) / seconds)};
  }
  return limits;
}

Report::Limits machine_limits(Device device, int threads) {
  static runtime::Immortal<runtime::Cache<Report::Limits>> known(16, SIZE_MAX);
  return *known.value.find_or_make(runtime::Key{backends::device_id(device), threads}, [&] {
    // On a thread of its own, so that the caller's scope and its memory limit do not apply.
    return std::make_shared<Report::Limits>(
        std::async(std::launch::async, measure, device, threads).get());
  });
}

}  // namespace lazuli::frontend
