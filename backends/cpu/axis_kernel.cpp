// A task takes a few neighbouring fibers, whole. So no result depends on the number of threads.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/sort.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

using ir::Op;

constexpr std::int64_t kFibersPerTask = 256;
// Each step of a scan waits for the last, so contiguous fibers are taken this many at a time.
constexpr std::int64_t kScannedTogether = 4;
constexpr std::int64_t kCachedBytes = 512 << 10, kUpdatesAhead = 24;
// Narrower tasks would share cache lines.
constexpr std::int64_t kFewestFibers = 32;

// Fibers that lie side by side.
struct Task {
  const ir::AxisProblem& problem;
  std::span<const runtime::Buffer> buffers;
  std::int64_t outer;
  std::int64_t inner;
  std::int64_t count;
  std::int64_t outers;  // More than 1 only for a scan of contiguous fibers.

  template <class T>
  [[nodiscard]] const T* values() const {
    return reinterpret_cast<const T*>(buffers[problem.offsets.size() - 1].data) +
           problem.offsets.back() + outer * problem.length * problem.inner + inner;
  }
  template <class T>
  [[nodiscard]] T* result() const {
    return reinterpret_cast<T*>(buffers.back().data) +
           outer * problem.result_length * problem.inner + inner;
  }
};

// Floats are accumulated in double, as the reference does. Integers must be unsigned, to wrap.
template <class T, class Combine>
void scan(const Task& task, int identity, Combine combine) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const T* from = task.values<T>();
  T* to = task.result<T>();
  const std::int64_t stride = task.problem.inner;
  const std::int64_t end = task.problem.length * stride;
  const auto scan_fibers = [&]<std::int64_t Fibers>(std::int64_t first) {
    std::array<Total, Fibers> totals;
    totals.fill(identity);
    for (std::int64_t i = first * end; i < (first + 1) * end; i += stride) {
#pragma GCC unroll 4
      for (std::int64_t k = 0; k < Fibers; ++k)
        to[i + k * end] = static_cast<T>(totals[k] = combine(totals[k], from[i + k * end]));
    }
  };
  if (task.outers == kScannedTogether) return scan_fibers.template operator()<kScannedTogether>(0);
  if (task.count == 1) {
    for (std::int64_t fiber = 0; fiber < task.outers; ++fiber)
      scan_fibers.template operator()<1>(fiber);
    return;
  }
  std::array<Total, kFibersPerTask> totals;
  totals.fill(identity);
  for (std::int64_t i = 0; i < end; i += stride) {
#pragma omp simd
    for (std::int64_t k = 0; k < task.count; ++k)
      to[i + k] = static_cast<T>(totals[k] = combine(totals[k], from[i + k]));
  }
}

template <class T, class Combine>
void scatter(const Task& task, Combine combine) {
  const ir::Sizes& strides = task.problem.index_strides;
  const std::int64_t* indices = reinterpret_cast<const std::int64_t*>(task.buffers[0].data) +
                                task.problem.offsets[0] + task.outer * strides[0] +
                                task.inner * strides[2];
  const T* from = task.values<T>();
  T* to = task.result<T>();
  const std::int64_t stride = task.problem.inner, along = strides[1], length = task.problem.length,
                     count = task.count;
  const bool moves_rows = strides[2] == 0;
  // Tiles start at multiples of their length, except the last, which overlaps the one before it.
  std::int64_t done = 0;
  if (task.problem.is_tile) {
    const std::int64_t first =
        *reinterpret_cast<const std::int64_t*>(task.buffers[2].data) / stride;
    done = (length - first % length) % length;
  }
  from += done * stride;
  indices += done * along;
  // A large result misses the cache at each update, and the indices tell where it will.
  const bool is_large =
      task.problem.result_length * stride * std::int64_t{sizeof(T)} > kCachedBytes;
  const std::int64_t last_to_fetch = is_large ? length - kUpdatesAhead : 0;
  if (stride == 1) {
    for (std::int64_t i = done; i < length; ++i, ++from, indices += along) {
      if (i < last_to_fetch) __builtin_prefetch(to + indices[kUpdatesAhead * along], 1);
      to[*indices] = combine(to[*indices], *from);
    }
    return;
  }
  for (std::int64_t i = done; i < length; ++i, from += stride, indices += along) {
    if (i < last_to_fetch) __builtin_prefetch(to + indices[kUpdatesAhead * along] * stride, 1);
    if (moves_rows) {
      T* row = to + *indices * stride;
#pragma omp simd
      for (std::int64_t k = 0; k < count; ++k) row[k] = combine(row[k], from[k]);
      continue;
    }
    for (std::int64_t k = 0; k < count; ++k) {
      T& place = to[indices[k] * stride + k];
      place = combine(place, from[k]);
    }
  }
}

template <class T>
void sort(const Task& task, std::int64_t fiber, std::byte* scratch) {
  const ir::AxisProblem& problem = task.problem;
  const T* values = task.values<T>() + fiber;
  if (sorts_keys_alone(problem))
    return sort_values(problem, values, task.result<T>() + fiber, scratch);
  T* picked = task.result<T>() + fiber;
  std::int64_t* positions = task.result<std::int64_t>() + fiber;
  sort_positions(problem, values, scratch,
                 [&, stride = std::int64_t{problem.inner}, picks = problem.gives_values](
                     std::int64_t i, std::int64_t position) {
                   if (picks) {
                     picked[i * stride] = values[position * stride];
                   } else {
                     positions[i * stride] = position;
                   }
                 });
}

template <class T>
void run_task(const Task& task, std::byte* scratch) {
  const ir::AxisProblem& problem = task.problem;
  using Bits = Unsigned<T>;
  if (problem.op == Op::Scatter)
    return scatter<Bits>(task, [](Bits, Bits update) { return update; });
  if (info(problem.op).types == ir::TypeRule::Order) {
    for (std::int64_t k = 0; k < task.count; ++k) sort<T>(task, k, scratch);
  } else if constexpr (sizeof(T) >= 4) {
    using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, Bits>;
    switch (problem.op) {
      case Op::Cumsum: return scan<Wrapping>(task, 0, std::plus());
      case Op::Cumprod: return scan<Wrapping>(task, 1, std::multiplies());
      case Op::ScatterAdd: return scatter<Wrapping>(task, std::plus());
      case Op::ScatterMul: return scatter<Wrapping>(task, std::multiplies());
      case Op::ScatterMax:
        return scatter<T>(task, [](T a, T b) { return a > b || std::isnan(a) ? a : b; });
      case Op::ScatterMin:
        return scatter<T>(task, [](T a, T b) { return a < b || std::isnan(a) ? a : b; });
      default: internal_error(cat(info(problem.op).name, " does not work on fibers"));
    }
  }
}

class AxisKernel final : public runtime::Kernel {
 public:
  AxisKernel(ir::AxisProblem problem, int threads)
      : problem_(std::move(problem)),
        sorts_(info(problem_.op).types == ir::TypeRule::Order),
        width_(sorts_
                   ? std::min<std::int64_t>(8, ir::ceil_div<std::int64_t>(problem_.inner, threads))
                   : std::min<std::int64_t>(
                         kFibersPerTask,
                         ir::round_up(ir::ceil_div(problem_.inner, ir::ceil_div<std::int64_t>(
                                                                       threads, problem_.outer)),
                                      kFewestFibers))),
        across_(ir::ceil_div(problem_.inner, width_)) {
    const bool scans = problem_.op == Op::Cumsum || problem_.op == Op::Cumprod;
    if (scans && problem_.inner == 1 && problem_.outer >= kScannedTogether * threads)
      height_ = kScannedTogether;
    const auto elements = static_cast<double>(problem_.outer * problem_.length * problem_.inner);
    threads_ = static_cast<int>(std::min<std::int64_t>(
        runtime::threads_for(elements * (sorts_ ? 30 : 2), threads), problem_.outer * across_));
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    runtime::parallel_for(ir::ceil_div(problem_.outer, height_) * across_, threads_,
                          [&](std::int64_t begin, std::int64_t end, int worker) {
                            for (std::int64_t number = begin; number < end; ++number) {
                              const std::int64_t inner = number % across_ * width_;
                              const std::int64_t outer = number / across_ * height_;
                              const Task task{problem_,
                                              buffers,
                                              outer,
                                              inner,
                                              ir::least(width_, problem_.inner - inner),
                                              ir::least(height_, problem_.outer - outer)};
                              ir::dispatch(problem_.dtype, [&]<class T>(T) {
                                run_task<T>(task, scratch.data() + worker * worker_bytes());
                              });
                            }
                          });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return threads_ * worker_bytes(); }
  [[nodiscard]] std::string implementation() const override {
    return cat(problem_.gives_values ? "values alone, on " : "", "an axis of ", problem_.length,
               ", ", describe_team(threads_));
  }

 private:
  [[nodiscard]] std::size_t worker_bytes() const { return sorts_ ? sort_bytes(problem_) : 0; }

  ir::AxisProblem problem_;
  bool sorts_;
  std::int64_t width_;   // Of a task, in fibers.
  std::int64_t across_;  // Tasks.
  std::int64_t height_ = 1;
  int threads_ = 1;
};

}  // namespace

KernelPtr make_axis_kernel(const ir::AxisProblem& problem, int threads) {
  return std::make_unique<AxisKernel>(problem, threads);
}

}  // namespace lazuli::cpu
