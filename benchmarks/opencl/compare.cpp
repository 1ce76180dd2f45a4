// The OpenCL backend beside its baselines on one device: hand-written kernels, CLBlast, and a copy.
// Rivals run in alternating rounds, and each figure is a median of the time on the host's clock.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <lazuli/opencl.hpp>

#include "../workloads.hpp"
#include "hand_written.hpp"

namespace {

namespace lz = lazuli;
using lz::NDArray;
using workloads::Arrays;
using Buffer = lz::opencl::Buffer<float>;
using Call = std::function<void()>;
using Clock = std::chrono::steady_clock;

constexpr std::array kWidths{1, 4, 8, 16};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double seconds_per_call(const Call& call, int count) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < count; ++i) call();
  lz::synchronize();
  return seconds_since(start) / count;
}

// The seconds that each takes. A round lasts long enough to hide the wait at its end.
std::vector<double> race(const std::vector<Call>& rivals) {
  constexpr int kRounds = 15;
  constexpr double kRoundSeconds = 0.02;
  std::vector<int> counts;
  for (const Call& call : rivals) {
    seconds_per_call(call, 2);
    counts.push_back(1 + static_cast<int>(kRoundSeconds / seconds_per_call(call, 2)));
  }
  std::vector<std::vector<double>> rounds(rivals.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < rivals.size(); ++i)
      rounds[i].push_back(seconds_per_call(rivals[i], counts[i]));
  }
  std::vector<double> medians(rivals.size());
  std::ranges::transform(rounds, medians.begin(), median);
  return medians;
}

template <class... Cells>
void print_row(const std::string& name, const Cells&... cells) {
  std::cout << std::left << std::setw(24) << name << std::right << std::fixed
            << std::setprecision(2);
  ((std::cout << std::setw(14) << cells), ...);
  std::cout << '\n' << std::flush;
}

template <class... Cells>
void print_heading(const std::string& name, const Cells&... cells) {
  std::cout << '\n';
  print_row(name, cells...);
}

void require_close(const std::string& name, Buffer theirs, const NDArray& ours) {
  if (!lz::allclose(std::move(theirs).to_array(ours.shape()), ours, 1e-3, 1e-3))
    throw lz::Error(name + ": the results differ");
}

lz::opencl::CommandQueue queue() {
  return lz::opencl::CommandQueue::default_queue(lz::default_device());
}

// One call for each width of vector.
std::vector<Call> hand_written(const std::string& name, const std::vector<Buffer>& b) {
  std::vector<Call> calls;
  for (const int width : kWidths) {
    lz::opencl::Kernel kernel(lz::default_device(), workloads::kHandWritten, name,
                              "-w -DT=float" + (width > 1 ? std::to_string(width) : ""));
    if (b.size() == 2) kernel.set_args(b[0], b[1]);
    if (b.size() == 4) kernel.set_args(b[0], b[1], b[2], b[3]);
    if (b.size() == 5) kernel.set_args(b[0], b[1], b[2], b[3], b[4]);
    if (b.size() == 7) kernel.set_args(b[0], b[1], b[2], b[3], b[4], b[5], b[6]);
    calls.emplace_back([kernel, items = b[0].size() / width, on = queue()]() mutable {
      on.enqueue_nd_range_kernel(kernel, {items});
    });
  }
  return calls;
}

void compare_elementwise() {
  print_heading("elementwise", "lazuli ms", "by hand ms", "its width", "time ratio");
  for (const char* name : workloads::kHandWrittenNames) {
    const workloads::Workload& work = workloads::named(name);
    const Arrays inputs = workloads::make_up(work.inputs);
    const auto fused = work.compile(inputs, {});
    const Arrays results = fused();
    std::vector<Buffer> buffers;
    for (const NDArray& input : inputs) buffers.push_back(Buffer::borrow(input));
    for (const NDArray& result : results) buffers.emplace_back(result.device(), result.size());

    std::vector<Call> rivals = hand_written(name, buffers);
    rivals.emplace_back(fused);
    const std::vector<double> times = race(rivals);
    for (std::size_t i = 0; i < results.size(); ++i)
      require_close(name, buffers[inputs.size() + i], results[i]);
    const auto best = std::min_element(times.begin(), times.end() - 1);
    print_row(name, times.back() * 1e3, *best * 1e3, kWidths[best - times.begin()],
              times.back() / *best);
  }
}

void compare_matmul(std::size_t batch, std::size_t m, std::size_t n, std::size_t k) {
  const auto shape = [&](std::size_t rows, std::size_t columns) {
    return lz::Shape{static_cast<std::int64_t>(batch), static_cast<std::int64_t>(rows),
                     static_cast<std::int64_t>(columns)};
  };
  const Arrays factors = workloads::make_up({{"a", shape(m, k)}, {"b", shape(k, n)}});
  const auto product =
      lz::compile([](const NDArray& a, const NDArray& b) { return lz::matmul(a, b); });
  const Buffer a = Buffer::borrow(factors[0]), b = Buffer::borrow(factors[1]),
               c(lz::default_device(), batch * m * n);
  cl_command_queue handle = queue().handle();
  const Call clblast = [&] {
    constexpr auto kLayout = CLBlastLayoutRowMajor;
    constexpr auto kPlain = CLBlastTransposeNo;
    const CLBlastStatusCode status =
        batch == 1 ? CLBlastSgemm(kLayout, kPlain, kPlain, m, n, k, 1, a.handle(), 0, k, b.handle(),
                                  0, n, 0, c.handle(), 0, n, &handle, nullptr)
                   : CLBlastSgemmStridedBatched(kLayout, kPlain, kPlain, m, n, k, 1, a.handle(), 0,
                                                k, m * k, b.handle(), 0, n, k * n, 0, c.handle(), 0,
                                                n, m * n, batch, &handle, nullptr);
    if (status != CLBlastSuccess)
      throw lz::Error("CLBlast failed with status " + std::to_string(status));
  };
  // CLBlast multiplies what it overwrites by zero, so that must not be a NaN.
  queue().enqueue_write_buffer(c, std::vector<float>(c.size()));
  const std::vector<double> times = race({[&] { product(factors[0], factors[1]); }, clblast});
  const std::string name = std::to_string(batch) + " of " + std::to_string(m) + 'x' +
                           std::to_string(k) + 'x' + std::to_string(n);
  require_close(name, c, product(factors[0], factors[1]));
  const double gigaflop = 2e-9 * static_cast<double>(batch * m * n * k);
  print_row(name, gigaflop / times[0], gigaflop / times[1], times[1] / times[0]);
}

double bytes_of(const Arrays& arrays) {
  double bytes = 0;
  for (const NDArray& array : arrays) bytes += static_cast<double>(array.size() * sizeof(float));
  return bytes;
}

// The copy moves as many bytes as the workload must, so that caches favour neither.
void compare_bandwidth(const std::string& name) {
  const workloads::Workload& work = workloads::named(name);
  const Arrays inputs = workloads::make_up(work.inputs);
  const auto fused = work.compile(inputs, workloads::make_up(work.weights));
  const double bytes = bytes_of(inputs) + bytes_of(fused());
  constexpr std::size_t kWhole = 4096;
  const std::size_t count = static_cast<std::size_t>(bytes) / 2 / sizeof(float) / kWhole * kWhole;
  const Buffer from = Buffer::borrow(lz::random::uniform(0, {static_cast<std::int64_t>(count)}));
  const Buffer to(lz::default_device(), count);

  std::vector<Call> rivals = hand_written("copy", {from, to});
  rivals.emplace_back([&, handle = queue().handle()] {
    if (clEnqueueCopyBuffer(handle, from.handle(), to.handle(), 0, 0, count * sizeof(float), 0,
                            nullptr, nullptr) != CL_SUCCESS)
      throw lz::Error("clEnqueueCopyBuffer failed");
  });
  rivals.emplace_back(fused);
  const std::vector<double> times = race(rivals);
  const double copy = 2e-9 * static_cast<double>(count * sizeof(float)) /
                      *std::min_element(times.begin(), times.end() - 1);
  const double ours = 1e-9 * bytes / times.back();
  print_row(name, ours, copy, ours / copy);
}

// The whole of a call that launches one kernel, with the driver's part; not the wait for the
// device.
void time_launch(const std::string& name, const Call& call) {
  constexpr int kCalls = 100;
  std::vector<double> times;
  for (int round = 0; round < 201; ++round) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    times.push_back(seconds_since(start) / kCalls);
    lz::synchronize();
  }
  print_row(name, median(times) * 1e6);
}

void run() {
  if (!lz::default_device().name().starts_with("opencl"))
    lz::set_default_device(lz::Device::opencl());
  std::cout << lz::default_device().name() << ": " << lz::default_device().description() << '\n';

  compare_elementwise();

  print_heading("matmul, in GFLOP/s", "lazuli", "CLBlast", "speed ratio");
  compare_matmul(1, 256, 256, 256);
  compare_matmul(1, 1024, 1024, 1024);
  compare_matmul(1, 256, 3072, 768);
  compare_matmul(1, 501, 333, 777);
  compare_matmul(48, 256, 256, 64);

  print_heading("memory-bound, in GB/s", "lazuli", "best copy", "share");
  for (const char* name : {"axpby_chain", "adam_step", "softmax", "layer_norm_residual",
                           "column_variance", "jacobi_2d", "transpose_add"})
    compare_bandwidth(name);

  print_heading("one launch", "host us");
  const workloads::Workload& tiny = workloads::named("tiny_chain");
  const Arrays inputs = workloads::make_up(tiny.inputs);
  time_launch("compiled tiny_chain", tiny.compile(inputs, {}));
  time_launch("a kernel by hand",
              hand_written("copy", {Buffer::borrow(inputs[0]),
                                    Buffer(inputs[0].device(), inputs[0].size())})[0]);
}

}  // namespace

int main() {
  try {
    run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
