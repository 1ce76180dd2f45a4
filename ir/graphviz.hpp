// Graphs in Graphviz's dot language.
#pragma once

#include <span>
#include <string>

#include "ir/module.hpp"

namespace lazuli::ir {

// A node for each op. Each kernel is a cluster in the colour of `backends[kernel]`, and an op that
// several kernels compute is drawn in each. Constants and weights only appear in labels.
std::string ops_as_dot(const Graph& graph, std::span<const Parameter> parameters,
                       std::span<const std::string> backends);

// A node for each kernel, which links to the anchor "kernel-N". It stays readable for a whole
// model.
std::string kernels_as_dot(const Graph& graph, std::span<const Parameter> parameters,
                           std::span<const std::string> backends);

// As "#rrggbb".
std::string_view backend_colour(std::string_view backend);

}  // namespace lazuli::ir
