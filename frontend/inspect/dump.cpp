#include "frontend/inspect/dump.hpp"

#include <unistd.h>

#include <cstdlib>

#include "frontend/inspect/graph_rules.hpp"
#include "frontend/inspect/graphviz.hpp"
#include "frontend/inspect/report_state.hpp"
#include "frontend/io/file.hpp"
#include "ir/dot.hpp"
#include "ir/print.hpp"
#include "lazuli/error.hpp"

namespace lazuli::frontend {
namespace {

// IR text has no scalar parameters, and a 0-d input behaves as one does.
ir::Module with_only_inputs(ir::Graph graph, std::span<const ir::Parameter> given) {
  ir::Module module{std::move(graph), {}};
  module.graph.wanted.clear();
  std::map<std::string, std::int64_t> numbers;
  for (ir::Node& node : module.graph.nodes) {
    if (node.op != ir::Op::Input && node.op != ir::Op::Scalar) continue;
    const std::int64_t number = node.attributes[0];
    const std::string name =
        given.empty() ? cat(info(node.op).name, '_', number) : given[number].name;
    const auto [place, is_new] = numbers.try_emplace(name, std::ssize(numbers));
    const ir::Dims lost = given.empty() ? ir::Dims() : given[number].lost_rules;
    if (is_new) module.parameters.push_back({ir::Parameter::Kind::Input, name, {}, lost});
    node.op = ir::Op::Input;
    node.attributes = {place->second};
  }
  return module;
}

}  // namespace

void dump_plan(const std::filesystem::path& folder, ir::Graph graph,
               std::span<const ir::Parameter> parameters, Device device,
               const PlanSettings& settings) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(folder.string(), ": ", error.message());

  const ir::Module recorded = with_only_inputs(graph, parameters);
  int stages = 0;
  std::string dot;
  const auto write_stage = [&](std::string_view name, const ir::Graph& stage) {
    ir::Module module = with_only_inputs(stage, parameters);
    note_lost_stops(recorded, module);
    if (parameters.empty() && had_markers(recorded.graph)) note_all_lost(module);
    const std::string stem = cat(stages / 10, stages % 10, '-', name);
    ++stages;
    dot = ir::ops_as_dot(module.graph, module.parameters, kernel_backends(module.graph, device));
    replace_file(folder / (stem + ".lz"), ir::Printer(module.graph, module.parameters).text());
    replace_file(folder / (stem + ".dot"), dot);
  };
  write_stage("recorded", graph);
  const bool is_small = graph.nodes.size() <= kMaxDrawnUnasked;
  const Report report = detail::ReportState::compile(
      std::move(graph), {parameters.begin(), parameters.end()}, device, settings,
      [&](const passes::Pass& pass, const ir::Graph& stage) { write_stage(pass.name, stage); });

  replace_file(folder / "plan.txt", report.text());
  for (std::size_t i = 0; i < report.kernels.size(); ++i) {
    for (const auto& [ending, code] :
         {std::pair(".ll", report.llvm_ir(i)), std::pair(".s", report.assembly(i)),
          std::pair(".cl", report.opencl_source(i))}) {
      if (!code.empty()) replace_file(folder / cat("kernel", i, ending), code);
    }
  }
  try {
    if (is_small) replace_file(folder / "plan.svg", draw_svg(dot));
  } catch (const Error& missing) {
    replace_file(folder / "plan.svg.txt", cat(missing.what(), '\n'));
  }
}

std::optional<std::filesystem::path> next_dump_folder() {
  static std::atomic<int> plans{0};
  const char* root = std::getenv("LAZULI_DUMP_DIR");
  if (root == nullptr || *root == '\0') return std::nullopt;
  return std::filesystem::path(root) / cat("plan-", getpid(), '-', plans++);
}

}  // namespace lazuli::frontend
