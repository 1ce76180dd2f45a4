// A Report as one page, with no script and nothing to fetch.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "frontend/inspect/draw.hpp"
#include "frontend/inspect/report_state.hpp"
#include "ir/graphviz.hpp"
#include "lazuli/error.hpp"

namespace lazuli {

using namespace frontend;
using detail::ReportState;

namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>lazuli: the plan</title><style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2433; max-width: 1200px; margin: 0 auto;
       padding: 0 24px 48px; }
h1 { font-size: 22px; } h2 { font-size: 16px; margin-top: 28px; }
.scrolls { overflow: auto; }
.graph { max-height: 80vh; border: 1px solid #e4e7ec; text-align: center; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: 2px 8px 0; }
th { padding-bottom: 6px; white-space: nowrap; }
tbody th { padding: 8px 8px 0; font-weight: normal; white-space: normal; overflow-wrap: anywhere; }
tbody { border-top: 1px solid #e4e7ec; } tbody:has(:target) { background: #fffbe6; }
td[colspan] { padding: 2px 8px 8px; }
:target { scroll-margin-top: 120px; }
.number { text-align: right; white-space: nowrap; }
.backend { padding: 1px 6px; border-radius: 4px; white-space: nowrap; }
.note { color: #5b6577; font-size: 12px; white-space: normal; }
.implementation { overflow-wrap: anywhere; }
.reason { white-space: pre-line; }
.bar { height: 4px; background: #2f5fd0; margin: 2px 0 2px auto; }
summary { cursor: pointer; }
pre { font-size: 12px; background: #f5f6f8; padding: 8px; margin: 4px 0; overflow: auto; max-height: 480px; }
td pre { white-space: pre-wrap; }
</style></head><body>
)";

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    switch (c) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&quot;"; break;
      default: out += c;
    }
  }
  return out;
}

std::string graph_picture(const Report& report) {
  if (report.kernels.size() > kMaxDrawnUnasked) return "<p>There are too many kernels to draw.</p>";
  const ReportState& state = ReportState::of(report);
  // The picture numbers the kernels as the table does: those that run, in the order that they do.
  ir::Graph graph = state.executable->plan().graph;
  for (ir::Node& node : graph.nodes) {
    const auto found = std::ranges::find(state.kernel_numbers, node.kernel);
    const bool runs = found != state.kernel_numbers.end();
    node.kernel = runs ? static_cast<int>(found - state.kernel_numbers.begin()) : ir::kNotStored;
  }
  std::vector<std::string> backends;
  backends.reserve(report.kernels.size());
  for (const KernelReport& kernel : report.kernels) backends.push_back(kernel.backend);
  try {
    const std::string svg = draw_svg(ir::kernels_as_dot(graph, state.parameters, backends));
    return cat("<div class=\"scrolls graph\">", svg.substr(svg.find("<svg")), "</div>");
  } catch (const Error& error) {
    return cat("<p>", escaped(error.what()), "</p>");
  }
}

// A bar for each kernel, as wide as its time if that is known.
std::string memory_chart(const Report& report) {
  constexpr double kWidth = 900;
  constexpr double kHeight = 110;
  const auto weight = [](const KernelReport& kernel) { return kernel.seconds.value_or(1) + 1e-9; };
  double total = 0;
  std::size_t most = 1;
  for (const KernelReport& kernel : report.kernels) {
    total += weight(kernel);
    most = std::max(most, kernel.live_bytes);
  }
  std::string out =
      cat("<p class=note>Results and temporaries that are alive while each kernel runs: at most ",
          format_bytes(most),
          ", which is the top of the chart. The peak above adds scratch memory and gaps. Each bar "
          "is a kernel, in the colour of its backend. From left to right in ",
          report.limits ? "time" : "order",
          ".</p><svg role=img aria-label=\"Memory over time\" viewBox=\"0 0 ", kWidth, ' ', kHeight,
          "\">");
  double left = 0;
  for (std::size_t i = 0; i < report.kernels.size(); ++i) {
    const KernelReport& kernel = report.kernels[i];
    const auto width = static_cast<float>(kWidth * weight(kernel) / total);
    const auto height = static_cast<float>(kHeight * static_cast<double>(kernel.live_bytes) /
                                           static_cast<double>(most));
    out += cat("<a href=\"#kernel-", i, "\"><rect x=\"", static_cast<float>(left), "\" y=\"",
               static_cast<float>(kHeight - height), "\" width=\"", width, "\" height=\"", height,
               "\" fill=\"", ir::backend_colour(kernel.backend),
               "\" stroke=\"#667085\" stroke-width=\"0.4\"><title>kernel ", i, ": ",
               format_bytes(kernel.live_bytes), "</title></rect></a>");
    left += width;
  }
  return out + "</svg>";
}

std::string listing(std::string_view title, const std::string& code) {
  if (code.empty()) return "";
  return cat("<details><summary>", title, "</summary><pre>", escaped(code), "</pre></details>");
}

// Layers of a model share their code, so each distinct listing is shown once.
class Listings {
 public:
  explicit Listings(const Report& report) : report_(report) {}

  // A link to the kernel's code, if it has any.
  std::string link(std::size_t kernel) {
    const std::string llvm_ir = report_.llvm_ir(kernel);
    const std::string opencl = report_.opencl_source(kernel);
    const std::string source = llvm_ir + opencl;
    if (source.empty()) return "";
    const auto [entry, is_new] = first_kernels_.try_emplace(source, kernel);
    if (is_new) {
      html_ +=
          cat("<p id=\"code-", kernel, "\"><a href=\"#kernel-", kernel, "\">Kernel ", kernel,
              "</a>: ", report_.kernels[kernel].name, "</p>", listing("LLVM IR", llvm_ir),
              listing("Assembly", report_.assembly(kernel)), listing("OpenCL C", opencl), '\n');
    }
    return cat(" <a href=\"#code-", entry->second, "\">code</a>");
  }
  [[nodiscard]] const std::string& html() const { return html_; }

 private:
  const Report& report_;
  std::map<std::string, std::size_t> first_kernels_;
  std::string html_;
};

// Such as "float32[128,384]". The text of an op ends with it.
std::string result_type(const KernelReport& kernel) {
  const std::string& text = kernel.ops.back().text;
  return text.substr(text.rfind(' ') + 1);
}

// Of a contraction, whose result does not tell how much work it is. Else nothing.
std::string operand_types(const Report& report, std::size_t kernel) {
  const ReportState& state = ReportState::of(report);
  const ir::Graph& graph = state.executable->plan().graph;
  const ir::Node& node =
      *std::ranges::find(graph.nodes, state.kernel_numbers[kernel], &ir::Node::kernel);
  if (!is_contraction(node.op)) return "";
  return cat(", of ", graph[node.inputs[0]].shape, " and ", graph[node.inputs[1]].shape);
}

// Kernels that do the same work in the same way, as those of a model's layers do.
struct Group {
  std::vector<std::size_t> kernels;
  double seconds = 0;  // Of all together.
};

// The slowest first. Without times, they are in the order that they run.
std::vector<Group> groups_of(const Report& report) {
  std::vector<Group> groups;
  std::map<std::string, std::size_t> numbers;
  for (std::size_t i = 0; i < report.kernels.size(); ++i) {
    const KernelReport& kernel = report.kernels[i];
    const std::string key =
        join(std::array{kernel.name, kernel.backend, kernel.implementation, result_type(kernel),
                        cat(kernel.ops.size(), ' ', kernel.bytes, ' ', kernel.flops)},
             "\n");
    const auto [entry, is_new] = numbers.try_emplace(key, groups.size());
    Group& group = is_new ? groups.emplace_back() : groups[entry->second];
    group.kernels.push_back(i);
    group.seconds += kernel.seconds.value_or(0);
  }
  std::ranges::stable_sort(groups, std::greater(), &Group::seconds);
  return groups;
}

std::string time_cells(const Report& report, const Group& group, double total) {
  KernelReport typical = report.kernels[group.kernels[0]];
  typical.seconds = group.seconds / static_cast<double>(group.kernels.size());
  const double percent = total > 0 ? 100 * group.seconds / total : 0;
  return cat("<td class=number>", format_seconds(group.seconds), " <span class=note>",
             std::lround(percent), "%</span><div class=bar style=\"width:", std::lround(percent),
             "%\"></div><td class=number>", format_seconds(*typical.seconds), "<div class=note>",
             describe_share(typical, *report.limits), "</div>");
}

// The reasons of the group's first kernel, and the ops of each. They take the table's whole width.
std::string details_row(const Report& report, const Group& group) {
  std::string ops;
  for (const std::size_t i : group.kernels) {
    const KernelReport& kernel = report.kernels[i];
    ops += cat(ops.empty() ? "" : "\n", "kernel ", i,
               kernel.seconds ? ", " + format_seconds(*kernel.seconds) : "", '\n');
    for (const KernelReport::Op& op : kernel.ops)
      ops += cat("  ", op.text, op.source.empty() ? "" : "  # ", op.source, '\n');
    ops += describe_kernels(kernel.body, report.limits, "  ", cat(i, '.'));
    if (i != group.kernels[0]) ops += kernel.boundary_reason + '\n';
  }
  const auto anchor = [](std::size_t i) {
    return cat("<span id=\"kernel-", i, "\">", i, "</span>");
  };
  return cat("<tr><td colspan=6><div class=reason>",
             escaped(report.kernels[group.kernels[0]].boundary_reason),
             "</div><details><summary class=note>The ops of ",
             group.kernels.size() == 1 ? "kernel " : "kernels ", join(group.kernels, ", ", anchor),
             "</summary><pre>", escaped(ops), "</pre></details></tr>");
}

std::string kernel_table(const Report& report, Listings& listings) {
  const std::vector<Group> groups = groups_of(report);
  double total = 0;
  for (const Group& group : groups) total += group.seconds;
  std::string out =
      cat("<p class=note>Equal kernels share a row. ",
          report.limits ? "The rows that take the most time come first."
                        : "The rows are in the order that they first run.",
          " A place such as model.onnx:157 counts the nodes of the model.</p><div "
          "class=scrolls><table><thead><tr><th class=number>Count",
          report.limits ? "<th class=number>All take<th class=number>Each takes" : "",
          "<th class=number>Each moves<th class=number>Each does<th>Backend</tr></thead>\n");
  for (const Group& group : groups) {
    const KernelReport& kernel = report.kernels[group.kernels[0]];
    out += cat("<tbody><tr><th colspan=6><b>", kernel.name, "</b> ", escaped(result_type(kernel)),
               escaped(operand_types(report, group.kernels[0])), " <span class=note>",
               escaped(kernel.ops.back().source), "</span></tr><tr><td class=number>",
               group.kernels.size(), report.limits ? time_cells(report, group, total) : "",
               "<td class=number>", format_bytes(kernel.bytes), "<td class=number>",
               format_count(static_cast<double>(kernel.flops)), "FLOP",
               "<td><span class=backend style=\"background:", ir::backend_colour(kernel.backend),
               "\">", kernel.backend, "</span>", listings.link(group.kernels[0]),
               "<div class=\"note implementation\">", escaped(kernel.implementation), "</div></tr>",
               details_row(report, group), "</tbody>\n");
  }
  return out + "</table></div>";
}

}  // namespace

std::string Report::html() const {
  std::string out = cat(kHead, "<main><h1>Plan for ", state_->device.name(), ": ", kernels.size(),
                        kernels.size() == 1 ? " kernel" : " kernels", "</h1><ul>");
  if (const std::vector<std::string> inputs = input_lines(*this); !inputs.empty())
    out += cat("<li>inputs: ", escaped(join(inputs, "; ")), '\n');
  for (const std::string& line : summary_lines(*this)) out += cat("<li>", escaped(line), '\n');
  Listings listings(*this);
  out += cat("</ul><h2>Memory over time</h2>", memory_chart(*this), "\n<h2>Kernels</h2>",
             kernel_table(*this, listings));
  return cat(out, "\n<h2>Graph</h2>", graph_picture(*this), "\n<h2>Generated code</h2>",
             listings.html(), "</main></body></html>\n");
}

}  // namespace lazuli
