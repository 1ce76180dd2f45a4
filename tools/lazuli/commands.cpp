#include "commands.hpp"

#include <lazuli/detail/file.hpp>

#include "ranges.hpp"

namespace cli {
namespace {

std::string generated_code(const lz::Graph& graph, const std::string& format) {
  const bool is_opencl = format == "opencl";
  if (is_opencl != lz::default_device().name().starts_with("opencl")) {
    lz::set_default_device(is_opencl ? lz::Device::opencl() : lz::Device::cpu());
  }
  const std::string comment = is_opencl ? "//" : format == "asm" ? "#" : ";";
  const lz::Report report = lz::explain(graph);
  std::string text;
  for (std::size_t i = 0; i < report.kernels.size(); ++i) {
    const lz::KernelReport& kernel = report.kernels[i];
    text += comment + " kernel " + std::to_string(i) + ": " + kernel.name + ", " + kernel.backend +
            " (" + kernel.implementation + ")\n" +
            (format == "asm" ? report.assembly(i) : report.llvm_ir(i) + report.opencl_source(i)) +
            "\n";
  }
  return text;
}

}  // namespace

Outcome run(const Options& options) {
  const Job job = open_job(options, MissingInput::IsAnError);
  const Arrays outputs = job.call(job.inputs);
  if (!options.output_dir.empty()) std::filesystem::create_directories(options.output_dir);
  std::string text;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = "output_" + std::to_string(i);
    const lz::NDArray& output = outputs[i];
    if (options.output_dir.empty()) {
      text += name + (output.ndim() > 1 ? " =\n" : " = ") + lz::to_string(output) + "\n";
    } else {
      const bool widens = output.dtype() == lz::DType::BFloat16;
      lz::save_npy(options.output_dir / (name + ".npy"),
                   widens ? output.astype(lz::DType::Float32) : output, kNowhere);
    }
  }
  return {text};
}

Outcome dump(const Options& options) {
  lz::Graph graph = open_job(options, MissingInput::IsAPlaceholder).graph().graph;
  if (!options.output_dir.empty()) {
    graph.dump(options.output_dir);
    return {};
  }
  const bool is_code =
      options.format == "llvm" || options.format == "asm" || options.format == "opencl";
  if (!is_code && (!options.after.empty() || options.format != "text")) {
    graph = graph.after(options.after.empty() ? "all" : options.after);
  }
  if (options.format == "text" && !options.output.empty()) {
    graph.save(options.output);
    return {};
  }
  const std::string text = is_code                   ? generated_code(graph, options.format)
                           : options.format == "dot" ? graph.dot()
                           : options.format == "svg" ? graph.svg()
                                                     : graph.text();
  if (options.output.empty()) return {text};
  lz::detail::save_text("dump", options.output, text);
  return {};
}

Outcome explain(const Options& options) {
  const MissingInput missing =
      options.no_run ? MissingInput::IsAPlaceholder : MissingInput::IsRandom;
  const Job job = open_job(options, missing);
  const auto [graph, inputs] = job.graph();
  lz::Report report = options.no_run ? lz::explain(graph) : lz::explain(graph, inputs, kNowhere);
  // The last step has the report's own sizes.
  for (const Options& step : steps_of(options))
    report.sizes = lz::explain(job.graph_for(job.other_inputs(step, missing)).graph).sizes;
  if (options.steps == 0 && !options.dimensions.empty())
    report.sizes += "; to try others, give --dim NAME=FIRST:LAST";
  if (!options.html.empty()) lz::detail::save_text("explain", options.html, report.html());
  return {options.json ? report.json() : options.html.empty() ? report.text() : ""};
}

Outcome check(const Options& options) {
  const auto [graph, inputs] = open_job(options, MissingInput::IsRandom).graph();
  const lz::CheckResult result = lz::check(graph, inputs, kNowhere);
  return {(result.passed ? "ok: " : "FAILED: ") + result.message + "\n", result.passed ? 0 : 1};
}

Outcome devices(const Options& /*options*/) {
  std::string text;
  for (const lz::Device device : lz::all_devices()) {
    std::string name = device.name() + (device == lz::default_device() ? " (default)" : "");
    name.resize(std::max<std::size_t>(name.size() + 1, 21), ' ');
    text += name + device.description() + "\n";
  }
  return {text};
}

}  // namespace cli
