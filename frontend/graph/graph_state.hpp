// What a lazuli::Graph holds.
#pragma once

#include <memory>
#include <vector>

#include "frontend/driver/compiler.hpp"
#include "frontend/graph/graph_rules.hpp"
#include "ir/module.hpp"
#include "lazuli/graph.hpp"

namespace lazuli::detail {

struct GraphState {
  // Constant arrays up to this size stand in the text.
  static constexpr std::int64_t kMaxInline = 64;

  // For each parameter; null for an input.
  using Constants = std::vector<std::shared_ptr<runtime::Storage>>;

  static const std::shared_ptr<const GraphState>& of(const Graph& graph) { return graph.state_; }
  static Graph wrap(std::shared_ptr<const GraphState> state) { return Graph(std::move(state)); }
  static Graph wrap(ir::Module module, Constants constants);

  // The evaluated buffers of a call, for every parameter.
  struct Arguments {
    Device device;
    std::vector<runtime::Binding> bindings;
  };
  // Each throws if the inputs do not fit the signature.
  [[nodiscard]] std::vector<frontend::NodePtr> checked(const std::vector<NDArray>& inputs) const;
  [[nodiscard]] Arguments bind(const std::vector<NDArray>& inputs) const;

  static std::vector<runtime::Binding> bindings(const Constants& constants,
                                                const std::vector<frontend::NodePtr>& inputs);

  // Tables of indices keep their range, so that no run waits to check them.
  static void move_to(Constants& constants, const ir::Graph& graph, Device device);
  // A graph belongs to no device, so its constants are copied to each that it runs on, once.
  [[nodiscard]] std::shared_ptr<const Constants> constants_on(Device device) const;

  [[nodiscard]] const ir::Parameter& parameter(const ir::Node& node) const {
    return module.parameters[node.attributes.parameter()];
  }

  ir::Module module;
  Constants constants;  // Wherever they were made.
  std::vector<ir::ValueId> inputs;
  // The same function with all of its rules for derivatives, if `module` may lack some. A call that
  // records its ops takes them from there.
  std::shared_ptr<const GraphState> with_rules;
  frontend::Markers markers;                              // Only such a graph has any.
  mutable runtime::Cache<Constants> copies{8, SIZE_MAX};  // By device.
  // By device and settings.
  mutable runtime::Cache<runtime::Executable> plans{8, SIZE_MAX};
};

}  // namespace lazuli::detail
