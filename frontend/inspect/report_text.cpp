// A Report, and the plan of pending arrays, as text.
#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/inspect/report_state.hpp"
#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "ir/print.hpp"
#include "lazuli/eval.hpp"

namespace lazuli {

using namespace frontend;
using detail::ReportState;

namespace {

// Three significant digits, in the largest unit of a thousand that leaves at least 1.
template <std::size_t N>
std::string in_units(double amount, const std::array<const char*, N>& units) {
  std::size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < N; ++unit) amount /= 1000;
  const double scale = amount >= 100 ? 1 : amount >= 10 ? 10 : 100;
  return cat(std::round(amount * scale) / scale, ' ', units[unit]);
}

std::string heading(const Report& report) {
  const ReportState& state = ReportState::of(report);
  const std::size_t count = report.kernels.size();
  std::string out =
      cat("plan for ", state.device.name(), ": ", count, count == 1 ? " kernel, " : " kernels, ",
          format_bytes(report.peak_bytes), " at its peak\n");
  for (const std::string& line : input_lines(report)) out += cat("  ", line, '\n');
  return out;
}

}  // namespace

std::string frontend::format_seconds(double seconds) {
  return in_units(seconds * 1e6, std::array{"us", "ms", "s"});
}
std::string frontend::format_count(double count) {
  return in_units(count, std::array{"", "k", "M", "G", "T", "P"});
}

Shares frontend::shares_of(const KernelReport& kernel, const Report::Limits& limits) {
  const double seconds = kernel.seconds.value_or(0);
  if (seconds <= 0) return {};
  return {static_cast<double>(kernel.bytes) / seconds / limits.bytes_per_second,
          static_cast<double>(kernel.flops) / seconds / limits.flops_per_second};
}

std::string frontend::describe_share(const KernelReport& kernel, const Report::Limits& limits) {
  const Shares shares = shares_of(kernel, limits);
  return cat(std::lround(100 * std::max(shares.bandwidth, shares.flops)), "% of the ",
             shares.flops > shares.bandwidth ? "FLOP rate" : "bandwidth");
}

std::vector<std::string> frontend::input_lines(const Report& report) {
  const ReportState& state = ReportState::of(report);
  std::vector<std::string> lines;
  const ir::Graph& graph = state.executable->plan().graph;
  const ir::Printer printer(graph, state.parameters);
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    const bool is_weight =
        node.op == ir::Op::Input && !state.parameters.empty() &&
        state.parameters[node.attributes.parameter()].kind != ir::Parameter::Kind::Input;
    if (is_leaf(node.op) && node.op != ir::Op::Constant && !is_weight)
      lines.push_back(printer.summary(id));
  }
  return lines;
}

std::string frontend::describe_kernels(const Report& report) {
  return describe_kernels(report.kernels, report.limits, "  ", "");
}

std::string frontend::describe_kernels(std::span<const KernelReport> kernels,
                                       const std::optional<Report::Limits>& limits,
                                       const std::string& indent, const std::string& prefix) {
  const std::string inner = indent + "  ";
  std::string out;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const KernelReport& kernel = kernels[i];
    out +=
        cat(indent, "kernel ", prefix, i, ", ", kernel.backend, " (", kernel.implementation, ")\n");
    for (const KernelReport::Op& op : kernel.ops)
      out += cat(inner, op.text, op.source.empty() ? "" : "  # ", op.source, '\n');
    out += cat(inner, "moves ", format_bytes(kernel.bytes), " for ",
               format_count(static_cast<double>(kernel.flops)), "FLOP");
    if (kernel.seconds && limits)
      out += cat(" in ", format_seconds(*kernel.seconds), ", ", describe_share(kernel, *limits));
    for (const char c : '\n' + kernel.boundary_reason)
      out += c == '\n' ? c + inner : std::string(1, c);
    out += '\n' + describe_kernels(kernel.body, limits, inner, cat(prefix, i, '.'));
  }
  return out;
}

std::vector<std::string> frontend::summary_lines(const Report& report) {
  std::vector<std::string> lines;
  if (report.limits) {
    double total = 0;
    for (const KernelReport& kernel : report.kernels) total += kernel.seconds.value_or(0);
    lines.push_back(cat("time in kernels: ", format_seconds(total)));
    lines.push_back(cat("this machine: ", format_count(report.limits->bytes_per_second),
                        "B/s of memory bandwidth, ", format_count(report.limits->flops_per_second),
                        "FLOP/s"));
  }
  lines.push_back(
      cat("peak memory: ", format_bytes(report.peak_bytes), ", besides inputs and constants"));
  if (!report.sizes.empty()) lines.push_back(cat("serves: ", report.sizes));
  double total = 0;
  std::string stages;
  for (const Report::Stage& stage : report.compile_stages) total += stage.seconds;
  for (const Report::Stage& stage : report.compile_stages) {
    if (stage.seconds < total / 50) continue;
    stages += cat(stages.empty() ? " (" : ", ", stage.name, ' ', format_seconds(stage.seconds));
  }
  lines.push_back(cat("compile time: ", format_seconds(total), stages, stages.empty() ? "" : ")"));
  return lines;
}

std::string Report::text() const {
  std::string out = heading(*this) + describe_kernels(*this);
  for (const std::string& line : summary_lines(*this)) out += line + '\n';
  return out;
}

std::string detail::plan_text(std::span<const NDArray> arrays) {
  const Operation operation("plan_text", SourceLocation::unknown());
  std::vector<NodePtr> pending = nodes_of(arrays);
  std::erase_if(pending, [](const NodePtr& node) { return node->is_evaluated(); });
  std::string out = pending.empty() ? "nothing is pending\n" : "";
  while (!pending.empty()) {
    const Device device = pending[0]->device;
    const auto others = std::ranges::stable_partition(
        pending, [&](const NodePtr& node) { return node->device == device; });
    const ir::Graph graph = Capture(std::span(pending.begin(), others.begin())).graph();
    const Report report = ReportState::compile(graph, {}, device, PlanSettings::current());
    out += heading(report) + describe_kernels(report);
    pending.erase(pending.begin(), others.begin());
  }
  return out;
}

}  // namespace lazuli
