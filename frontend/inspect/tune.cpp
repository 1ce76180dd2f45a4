// Has the device time the ways to run each product of a graph.
#include <map>

#include "frontend/graph/graph_state.hpp"
#include "frontend/lazy/plan_cache.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/explain.hpp"
#include "lazuli/settings.hpp"

namespace lazuli {
namespace {

struct Product {
  const ir::Plan* plan;
  const ir::Step* step;
};

// One for each name.
void find_products(const ir::Plan& plan, const runtime::Backend& backend,
                   std::map<std::string, Product>& found) {
  for (const ir::Step& step : plan.steps) {
    if (const ir::Control* control = ir::control_in(step.work)) {
      for (const auto& body : control->parts->plans) find_products(*body, backend, found);
    } else if (std::string name = backend.tuning_name(plan, step); !name.empty()) {
      found.try_emplace(std::move(name), &plan, &step);
    }
  }
}

}  // namespace

void tune(const Graph& graph, const std::function<void(const TunedProduct&)>& report,
          SourceLocation where) {
  const frontend::Operation operation("tune", where);
  const Device device = default_device();
  if (backends::place_of(device) == nullptr)
    Site{"tune", where}.fail("it is for OpenCL, and the default device is ", device.name());
  const auto settings = frontend::PlanSettings::current();
  const ir::Plan plan =
      frontend::plan_graph(detail::GraphState::of(graph)->module.graph, device, settings);
  const auto backend = backends::backend_of(device, 1);
  std::map<std::string, Product> products;
  find_products(plan, *backend, products);
  std::size_t left = products.size();
  for (const auto& [name, product] : products) {
    const auto [usual, chosen] = backend->tune(*product.plan, *product.step);
    frontend::clear_plans();
    if (report) report({name, chosen.implementation, chosen.seconds, usual.seconds, --left});
  }
}

}  // namespace lazuli
