// How code above the compiler watches it work. Dumps do, and the random graphs count what they
// reach.
#pragma once

#include <memory>
#include <span>

#include "ir/module.hpp"
#include "lazuli/device.hpp"
#include "passes/pipeline.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

// Follows one graph through the compiler.
class Observer {
 public:
  virtual ~Observer() = default;

  // Also called for a pass that is switched off.
  virtual void after_pass(const passes::Pass& pass, const ir::Graph& graph) = 0;
  virtual void after_build(const std::shared_ptr<const runtime::Executable>& /*executable*/) {}
};

// Gives the observer for a graph that the user's program is about to run, or null. The parameters
// are empty unless the graph has names for its inputs.
using ObserverMaker = std::unique_ptr<Observer> (*)(const ir::Graph& graph,
                                                    std::span<const ir::Parameter> parameters,
                                                    Device device);

// The process has one maker, or none. Returns the one before.
ObserverMaker exchange_observer_maker(ObserverMaker maker);
// What that gives.
std::unique_ptr<Observer> observer_for(const ir::Graph& graph,
                                       std::span<const ir::Parameter> parameters, Device device);

}  // namespace lazuli::frontend
