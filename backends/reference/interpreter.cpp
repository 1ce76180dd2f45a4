#include <optional>
#include <vector>

#include "backends/reference/reference.hpp"
#include "ir/control.hpp"

namespace lazuli::reference {
namespace {

using ir::ValueId;

// Runs every node in order. Its buffers are the graph's leaves and outputs.
class Interpreter final : public runtime::Kernel {
 public:
  Interpreter(ir::Graph graph, std::span<const ValueId> buffers)
      : graph_(std::move(graph)), buffers_(buffers.begin(), buffers.end()) {}

  void run(std::span<const runtime::Buffer> buffers,
           const runtime::Block& /*scratch*/) const override {
    std::vector<std::byte*> data(graph_.nodes.size());
    for (std::size_t i = 0; i < buffers.size(); ++i) data[buffers_[i]] = buffers[i].data;
    interpret(graph_, std::move(data));
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return 0; }
  [[nodiscard]] std::string implementation() const override { return "one op at a time"; }

 private:
  ir::Graph graph_;
  std::vector<ValueId> buffers_;
};

// A cached plan must not keep what a user's rule has captured.
ir::Graph without_rules(ir::Graph graph) {
  for (ir::Node& node : graph.nodes) {
    if (is_control(node.op) && node.attributes.bodies()->has_rules)
      ir::change_bodies(node, without_rules);
  }
  return graph;
}

}  // namespace

void interpret(const ir::Graph& graph, std::vector<std::byte*> data) {
  std::vector<std::unique_ptr<runtime::Storage>> temporaries(graph.nodes.size());
  std::vector<int> uses_left = ir::count_uses(graph);

  for (ValueId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (is_leaf(node.op)) continue;
    if (data[id] == nullptr) {
      temporaries[id] = std::make_unique<runtime::Storage>(bytes_for(node));
      data[id] = temporaries[id]->data();
    }
    std::vector<const std::byte*> operands;
    for (const ValueId input : node.inputs) operands.push_back(data[input]);
    evaluate(graph, node, operands, data[id]);
    for (const ValueId input : node.inputs) {
      if (--uses_left[input] == 0) temporaries[input].reset();
    }
  }
}

std::shared_ptr<const runtime::Executable> make_executable(ir::Graph graph) {
  ir::Plan plan;
  plan.graph = without_rules(std::move(graph));
  for (ir::Node& node : plan.graph.nodes) node.kernel = ir::kNotStored;
  plan.slots.resize(plan.graph.nodes.size());
  ir::Step step;
  step.choice.method = {"reference", "interpreter"};
  for (ValueId id = 0; id < plan.graph.size(); ++id) {
    if (!is_leaf(plan.graph[id].op)) continue;
    plan.slots[id] = plan.add_leaf(id);
    step.buffers.push_back(id);
  }
  step.first_written = step.buffers.size();
  for (const ValueId output : plan.graph.outputs) {
    if (plan.slots[output].kind != ir::Slot::Kind::None) continue;
    plan.slots[output] =
        plan.add_result({static_cast<std::size_t>(plan.graph[output].bytes()), std::nullopt});
    plan.graph[output].kernel = 0;
    plan.graph[output].boundary = ir::Boundary::Output;
    step.buffers.push_back(output);
  }
  runtime::Kernels kernels;
  if (step.buffers.size() > step.first_written ||
      std::ranges::any_of(plan.graph.nodes, ir::is_collective, &ir::Node::op)) {
    kernels.push_back(std::make_unique<Interpreter>(plan.graph, step.buffers));
    plan.set_steps({std::move(step)});
  }
  return std::make_shared<runtime::Executable>(std::move(plan), std::move(kernels));
}

}  // namespace lazuli::reference
