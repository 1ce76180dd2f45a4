// What a lazuli::Report keeps of its plan, and the wording that its three forms share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "frontend/driver/compiler.hpp"
#include "ir/module.hpp"
#include "lazuli/explain.hpp"

namespace lazuli::detail {

struct ReportState {
  // Compiles the graph afresh, since a cached plan has the source lines of whoever needed it first.
  static Report compile(const ir::Graph& graph, const std::vector<ir::Parameter>& parameters,
                        Device device, const frontend::PlanSettings& settings);
  static Report describe(std::shared_ptr<const runtime::Executable> executable,
                         std::vector<ir::Parameter> parameters, Device device);
  static const ReportState& of(const Report& report) { return *report.state_; }

  std::shared_ptr<const runtime::Executable> executable;
  std::vector<ir::Parameter> parameters;
  Device device = Device::cpu();
  std::vector<int> kernel_numbers;          // In the graph, of each kernel of the report.
  std::vector<std::size_t> kernel_of_step;  // In the report.
};

}  // namespace lazuli::detail

namespace lazuli::frontend {

// Adds the time that this thread spent in each stage of compiling, while the recording lived.
void add_compile_stages(Report& report, const runtime::Recording& recording);

// Such as "1.25 ms" and "3.1 G".
std::string format_seconds(double seconds);
std::string format_count(double count);

// How much of the machine a kernel that has run uses, from 0 to about 1.
struct Shares {
  double bandwidth = 0;
  double flops = 0;
};
Shares shares_of(const KernelReport& kernel, const Report::Limits& limits);
// The larger of the two, in words.
std::string describe_share(const KernelReport& kernel, const Report::Limits& limits);

// The names and types of the inputs.
std::vector<std::string> input_lines(const Report& report);
// The kernels of a report, without its summary.
std::string describe_kernels(const Report& report);
// Their numbers follow `prefix`.
std::string describe_kernels(std::span<const KernelReport> kernels,
                             const std::optional<Report::Limits>& limits, const std::string& indent,
                             const std::string& prefix);
// Peak memory, time and the stages of compiling, a line each.
std::vector<std::string> summary_lines(const Report& report);

}  // namespace lazuli::frontend
