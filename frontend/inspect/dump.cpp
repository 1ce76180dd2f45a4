// Draws a Graph, and writes every stage of a plan into a folder. The .lz files stand alone: each
// buffer and each scalar is an input.
#include <unistd.h>

#include <cstdlib>

#include "frontend/graph/graph_state.hpp"
#include "frontend/inspect/draw.hpp"
#include "frontend/inspect/report_state.hpp"
#include "frontend/io/file.hpp"
#include "ir/graphviz.hpp"
#include "ir/print.hpp"
#include "lazuli/error.hpp"
#include "lazuli/settings.hpp"

namespace lazuli::frontend {
namespace {

// IR text has no scalar parameters, and a 0-d input behaves as one does.
ir::Module with_only_inputs(ir::Graph graph, std::span<const ir::Parameter> given) {
  ir::Module module{std::move(graph), {}};
  module.graph.wanted.clear();
  std::map<std::string, std::int64_t> numbers;
  for (ir::Node& node : module.graph.nodes) {
    if (node.op != ir::Op::Input && node.op != ir::Op::Scalar) continue;
    const std::int64_t number = node.attributes.parameter();
    const std::string name =
        given.empty() ? cat(info(node.op).name, '_', number) : given[number].name;
    const auto [place, is_new] = numbers.try_emplace(name, std::ssize(numbers));
    const ir::Dims lost = given.empty() ? ir::Dims() : given[number].lost_rules;
    if (is_new) module.parameters.push_back({ir::Parameter::Kind::Input, name, {}, lost});
    node.op = ir::Op::Input;
    node.attributes = ir::Attributes::of_parameter(place->second);
  }
  return module;
}

class Dump final : public Observer {
 public:
  Dump(std::filesystem::path folder, const ir::Graph& graph,
       std::span<const ir::Parameter> parameters, Device device)
      : folder_(std::move(folder)),
        parameters_(parameters),
        device_(device),
        recorded_(with_only_inputs(graph, parameters)) {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error) fail_at(Operation::site(), error, folder_.native());
    write_stage("recorded", graph);
  }

  void after_pass(const passes::Pass& pass, const ir::Graph& graph) override {
    write_stage(pass.name, graph);
  }

  void after_build(const std::shared_ptr<const runtime::Executable>& executable) override {
    Report report = detail::ReportState::describe(
        executable, {parameters_.begin(), parameters_.end()}, device_);
    add_compile_stages(report, compiling_);
    replace_file(folder_ / "plan.txt", report.text());
    for (std::size_t i = 0; i < report.kernels.size(); ++i) {
      for (const auto& [ending, code] :
           {std::pair(".ll", report.llvm_ir(i)), std::pair(".s", report.assembly(i)),
            std::pair(".cl", report.opencl_source(i))}) {
        if (!code.empty()) replace_file(folder_ / cat("kernel", i, ending), code);
      }
    }
    try {
      if (recorded_.graph.nodes.size() <= kMaxDrawnUnasked)
        replace_file(folder_ / "plan.svg", draw_svg(last_picture_));
    } catch (const Error& missing) {
      replace_file(folder_ / "plan.svg.txt", cat(missing.what(), '\n'));
    }
  }

 private:
  void write_stage(std::string_view name, const ir::Graph& stage) {
    ir::Module module = with_only_inputs(stage, parameters_);
    note_lost_stops(recorded_, module);
    if (parameters_.empty() && had_markers(recorded_.graph)) note_all_lost(module);
    const std::string stem = cat(stages_ / 10, stages_ % 10, '-', name);
    ++stages_;
    last_picture_ =
        ir::ops_as_dot(module.graph, module.parameters, kernel_backends(module.graph, device_));
    replace_file(folder_ / (stem + ".lz"), ir::Printer(module.graph, module.parameters).text());
    replace_file(folder_ / (stem + ".dot"), last_picture_);
  }

  std::filesystem::path folder_;
  std::span<const ir::Parameter> parameters_;
  Device device_;
  ir::Module recorded_;
  runtime::Recording compiling_;
  int stages_ = 0;
  std::string last_picture_;
};

// Each plan gets a new folder under LAZULI_DUMP_DIR, if that is set.
std::unique_ptr<Observer> dump_if_asked(const ir::Graph& graph,
                                        std::span<const ir::Parameter> parameters, Device device) {
  static std::atomic<int> plans{0};
  const char* root = std::getenv("LAZULI_DUMP_DIR");
  if (root == nullptr || *root == '\0') return nullptr;
  return std::make_unique<Dump>(std::filesystem::path(root) / cat("plan-", getpid(), '-', plans++),
                                graph, parameters, device);
}

// When the library is loaded, so that the compiler need not know of dumps.
[[gnu::constructor]] void observe_plans() { exchange_observer_maker(dump_if_asked); }

}  // namespace
}  // namespace lazuli::frontend

namespace lazuli {

using namespace frontend;

std::string Graph::dot() const {
  const Operation operation("Graph::dot", SourceLocation::unknown());
  const ir::Module& module = state_->module;
  return ir::ops_as_dot(module.graph, module.parameters,
                        kernel_backends(module.graph, default_device()));
}

std::string Graph::svg() const { return draw_svg(dot()); }

void Graph::dump(const std::filesystem::path& folder) const {
  const FileOperation operation(FileOperation::Write, "Graph::dump", SourceLocation::unknown());
  const Device device = default_device();
  Dump dump(folder, state_->module.graph, state_->module.parameters, device);
  compile_graph(state_->module.graph, device, PlanSettings::current(), &dump);
}

}  // namespace lazuli
