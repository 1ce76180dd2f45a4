// A Report as one page, with no script and nothing to fetch.
#include <algorithm>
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
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2433; margin: 0; display: flex; }
nav { position: sticky; top: 0; height: 100vh; overflow: auto; flex: 0 0 auto; max-width: 36vw;
      padding: 0 12px; border-right: 1px solid #d0d5dd; background: #fafbfc; }
nav svg { max-width: 100%; height: auto; }
main { padding: 0 24px 48px; min-width: 0; flex: 1; }
h1 { font-size: 22px; } h2 { font-size: 16px; margin-top: 24px; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: 5px 8px; border-top: 1px solid #e4e7ec; }
th { position: sticky; top: 0; background: white; }
tr { scroll-margin-top: 36px; } tr:target { background: #fffbe6; }
.number { text-align: right; white-space: nowrap; }
.backend { padding: 1px 6px; border-radius: 4px; }
.note { color: #5b6577; font-size: 12px; white-space: pre-line; }
.bar { height: 4px; background: #2f5fd0; margin: 2px 0 2px auto; }
summary { cursor: pointer; }
pre { font-size: 12px; background: #f5f6f8; padding: 8px; margin: 4px 0; overflow: auto; max-height: 480px; }
td pre { white-space: pre-wrap; overflow-wrap: anywhere; }
@media (max-width: 900px) { body { display: block; } nav { position: static; max-width: none; height: 50vh; } }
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
  // The picture numbers the kernels as the table does, which leaves out those with nothing to run.
  ir::Graph graph = state.executable->plan().graph;
  for (ir::Node& node : graph.nodes) {
    const auto found = std::ranges::lower_bound(state.kernel_numbers, node.kernel);
    const bool runs = found != state.kernel_numbers.end() && *found == node.kernel;
    node.kernel = runs ? static_cast<int>(found - state.kernel_numbers.begin()) : ir::kNotStored;
  }
  std::vector<std::string> backends;
  backends.reserve(report.kernels.size());
  for (const KernelReport& kernel : report.kernels) backends.push_back(kernel.backend);
  try {
    const std::string svg = draw_svg(ir::kernels_as_dot(graph, state.parameters, backends));
    return svg.substr(svg.find("<svg"));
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
          format_bytes(most), ". From left to right in ", report.limits ? "time" : "order",
          ".</p><svg role=img aria-label=\"Memory over time\" viewBox=\"0 0 ", kWidth, ' ', kHeight,
          "\" style=\"max-width:1100px\">");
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

std::string kernel_table(const Report& report, Listings& listings) {
  double slowest = 1e-9;
  for (const KernelReport& kernel : report.kernels)
    slowest = std::max(slowest, kernel.seconds.value_or(0));
  std::string out =
      cat("<table><tr><th>#<th>Ops, and why they end there<th>Backend<th class=number>Moves<th "
          "class=number>Work",
          report.limits ? "<th class=number>Time" : "", "</tr>\n");
  for (std::size_t i = 0; i < report.kernels.size(); ++i) {
    const KernelReport& kernel = report.kernels[i];
    std::string ops;
    for (const KernelReport::Op& op : kernel.ops)
      ops += cat(op.text, op.source.empty() ? "" : "  # ", op.source, '\n');
    out +=
        cat("<tr id=\"kernel-", i, "\"><td>", i, "<td><details><summary><b>", kernel.name, "</b> ",
            escaped(kernel.ops.back().source), "</summary><pre>", escaped(ops),
            "</pre></details><div class=note>", escaped(kernel.boundary_reason),
            "</div><td><span class=backend style=\"background:", ir::backend_colour(kernel.backend),
            "\">", kernel.backend, "</span>", listings.link(i), "<div class=note>",
            escaped(kernel.implementation), "</div><td class=number>", format_bytes(kernel.bytes),
            "<td class=number>", format_count(static_cast<double>(kernel.flops)), "FLOP");
    if (kernel.seconds && report.limits) {
      out += cat("<td class=number>", format_seconds(*kernel.seconds),
                 "<div class=bar style=\"width:", std::lround(100 * *kernel.seconds / slowest),
                 "%\"></div><div class=note style=\"white-space:nowrap\">",
                 describe_share(kernel, *report.limits), "</div>");
    }
    out += "</tr>\n";
  }
  return out + "</table>";
}

}  // namespace

std::string Report::html() const {
  std::string out = cat(kHead, "<nav><h2>Graph</h2>", graph_picture(*this),
                        "</nav>\n<main><h1>Plan for ", state_->device.name(), ": ", kernels.size(),
                        kernels.size() == 1 ? " kernel" : " kernels", "</h1><ul>");
  for (const std::string& line : summary_lines(*this)) out += cat("<li>", escaped(line), '\n');
  Listings listings(*this);
  out += cat("</ul><h2>Memory over time</h2>", memory_chart(*this), "\n<h2>Kernels</h2>",
             kernel_table(*this, listings));
  return cat(out, "\n<h2>Generated code</h2>", listings.html(), "</main></body></html>\n");
}

}  // namespace lazuli
