// What a graph becomes, why, how fast it runs, and whether it is right.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/graph.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// One kernel of a plan. The wording of its texts is for people, and may change.
struct KernelReport {
  /// One op inside the kernel.
  struct Op {
    std::string text;    ///< As in IR text.
    std::string source;  ///< The lines that recorded it, as "model.cpp:31"; empty if unknown.
  };

  std::string name;                   ///< Made of its ops, such as "max_sub_exp_sum_div".
  std::string backend;                ///< Such as "llvm", "onednn", "host" or "opencl".
  std::string implementation;         ///< oneDNN's name for it, or how its loops are tiled.
  std::vector<Op> ops;                ///< In order.
  std::vector<std::string> post_ops;  ///< Of a matmul, such as "add %2" and "gelu".
  std::string boundary_reason;        ///< Why each result goes to memory, a line for each.
  std::uint64_t bytes = 0;            ///< Read and written, counting each element once.
  std::uint64_t flops = 0;            ///< One for each element of each op; two for a multiply-add.
  std::size_t live_bytes = 0;         ///< Held by results and temporaries while it runs.
  std::optional<double> seconds;      ///< The median time, if the graph was run.
  /// Of a loop or a branch that launches kernels: those of its bodies, with the figures of one
  /// step.
  std::vector<KernelReport> body;
};

/// The plan of a graph, as `explain` found it.
class Report {
 public:
  /// The time that one stage of compiling took.
  struct Stage {
    std::string name;    ///< A pass, "lower", "llvm", "onednn" or "opencl".
    double seconds = 0;  ///< 0 where a cache already had the result.
  };
  /// What the device was measured to do, with the current number of threads. Where a kernel of the
  /// report was faster, its rate is the limit.
  struct Limits {
    double bytes_per_second = 0;  ///< Measured on main memory.
    double flops_per_second = 0;  ///< Measured on a large float32 matmul.
  };

  std::vector<KernelReport> kernels;  ///< In the order that they run.
  std::size_t peak_bytes = 0;         ///< What one run allocates.
  std::string sizes;                  ///< The sizes that the plan serves, in words.
  std::vector<Stage> compile_stages;  ///< In order.
  std::optional<Limits> limits;       ///< If the graph was run.

  /// The whole report, for people.
  [[nodiscard]] std::string text() const;
  /// The same as JSON, whose keys docs/inspecting.md lists.
  [[nodiscard]] std::string json() const;
  /// One self-contained page: the kernels by time, their code, the graph, and memory over time.
  [[nodiscard]] std::string html() const;
  /// The LLVM IR of one kernel; empty if LLVM generated no part of it.
  [[nodiscard]] std::string llvm_ir(std::size_t kernel) const;
  /// Its assembly, likewise.
  [[nodiscard]] std::string assembly(std::size_t kernel) const;
  /// Its OpenCL C source; empty on other devices.
  [[nodiscard]] std::string opencl_source(std::size_t kernel) const;

 private:
  friend struct detail::ReportState;
  Report() = default;

  std::shared_ptr<const detail::ReportState> state_;
};

/// Compiles the graph for the default device, without running it.
Report explain(const Graph& graph);
/// Also runs it on these inputs, and compares each kernel's time with this machine's limits.
Report explain(const Graph& graph, const std::vector<NDArray>& inputs, SourceLocation where = {});

/// What `check` found.
struct CheckResult {
  bool passed = true;                 ///< Whether everything agreed.
  std::optional<std::size_t> kernel;  ///< The first kernel that differs, if a kernel does.
  std::string message;                ///< What was compared, or where and how it differs.
};

/// Runs the graph, and compares each kernel with the reference interpreter on that kernel's own
/// inputs, so that rounding does not add up. It then checks that the passes changed no result.
CheckResult check(const Graph& graph, const std::vector<NDArray>& inputs = {},
                  SourceLocation where = {});

/// What `tune` found for one product.
struct TunedProduct {
  std::string name;            ///< Its sizes and types.
  std::string implementation;  ///< The fastest, in the words of `explain`.
  double seconds = 0;          ///< For one call of that.
  double untuned_seconds = 0;  ///< For one call with the tiles that an estimate chooses.
  std::size_t remaining = 0;   ///< How many products follow.
};

/// Times a few tilings of each matmul and convolution on the default device, which must be an
/// OpenCL one, and reports each in turn. The disk cache keeps the fastest, for all plans that are
/// made later.
void tune(const Graph& graph, const std::function<void(const TunedProduct&)>& report = {},
          SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
