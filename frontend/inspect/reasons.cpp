#include "frontend/inspect/reasons.hpp"

#include <algorithm>
#include <map>

namespace lazuli::frontend {
namespace {

using ir::ValueId;

// For each stored value, the first op of another kernel that needs it: the neighbour that it did
// not merge with.
std::vector<ValueId> first_readers(const ir::Graph& graph,
                                   const std::vector<ir::KernelValues>& kernels) {
  std::vector<ValueId> readers(graph.nodes.size(), ir::kNoValue);
  for (const ir::KernelValues& kernel : kernels) {
    std::map<ValueId, ValueId> seen_through;  // A view, and the value behind it.
    for (const ValueId read : kernel.read) seen_through[read] = read;
    for (const ValueId id : kernel.computed) {
      for (const ValueId input : graph[id].inputs) {
        const auto behind = seen_through.find(input);
        if (behind == seen_through.end()) continue;
        if (class_of(graph[id].op) == ir::OpClass::View && !graph[id].is_stored()) {
          seen_through[id] = behind->second;
        } else if (readers[behind->second] == ir::kNoValue) {
          readers[behind->second] = id;
        }
      }
    }
  }
  return readers;
}

}  // namespace

Reasons::Reasons(const ir::Plan& plan, const ir::Printer& printer,
                 const std::vector<ir::KernelValues>& kernels)
    : plan_(plan),
      printer_(printer),
      first_readers_(first_readers(plan.graph, kernels)),
      users_(plan.graph.nodes.size()) {
  const ir::Graph& graph = plan.graph;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (ir::strip_reshapes(graph, id) != id) continue;
    for (const ValueId input : graph[id].inputs)
      users_[ir::strip_reshapes(graph, input)].push_back(id);
  }
  for (const ValueId id : graph.outputs)
    users_[ir::strip_reshapes(graph, id)].push_back(ir::kNoValue);
}

std::string Reasons::why_stored(ValueId value) const {
  const ir::Graph& graph = plan_.graph;
  const bool is_private = plan_.slots[value].kind == ir::Slot::Kind::Private;
  std::string text = cat(printer_.name(value),
                         is_private ? " is kept in the cache, a tile at a time," : " is stored");
  if (const ValueId reader = first_readers_[value]; reader != ir::kNoValue) {
    text += cat(" for the ", info(graph[reader].op).name);
    if (graph[reader].where.line() > 0) text += cat(" at ", graph[reader].where);
  }
  const ir::Boundary boundary = graph[value].boundary;
  return cat(text, ": ", boundary == ir::Boundary::SeveralUses ? describe_uses(value) : "",
             info(boundary).reason);
}

// Such as "it is used twice (a.cpp:15, a.cpp:16), ".
std::string Reasons::describe_uses(ValueId value) const {
  constexpr std::size_t kMostPlaces = 4;
  const std::vector<ValueId>& users = users_[value];
  std::vector<std::string> places;
  for (const ValueId user : users) {
    if (user != ir::kNoValue && plan_.graph[user].where.line() == 0) continue;
    const std::string place = user == ir::kNoValue ? "as an output" : cat(plan_.graph[user].where);
    if (std::ranges::count(places, place) == 0) places.push_back(place);
    if (places.size() > kMostPlaces) {
      places.back() = "and elsewhere";
      break;
    }
  }
  return cat("it is used ", users.size() == 2 ? "twice" : cat(users.size(), " times"),
             places.empty() ? "" : cat(" (", join(places, ", "), ')'), ", ");
}

}  // namespace lazuli::frontend
