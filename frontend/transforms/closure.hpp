// Turns the nodes that a function has recorded into a body: a graph that sees nothing but its
// parameters. Whatever else they read becomes an operand of the control op.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "frontend/transforms/markers.hpp"

namespace lazuli::frontend {

class Closure {
 public:
  // The op starts with these operands.
  explicit Closure(NodeList first) : operands(std::move(first)) {}

  // The node stands for that operand.
  void add_parameter(const NodePtr& node, std::size_t operand);
  // It stands for a row of `whole`, which becomes an operand only if the body reads it.
  void add_slice(const NodePtr& node, NodePtr whole);

  // How often a body runs.
  enum class Runs : std::uint8_t { AtMostOnce, AnyNumberOfTimes, AtLeastOnce };

  // `start` is the serial at which its trace began. Work that no parameter reaches is left outside
  // a loop, where it is done once. It stays inside a branch, which may not be taken.
  void add_body(const std::vector<NodePtr>& results, std::uint64_t start, Runs runs);
  [[nodiscard]] std::shared_ptr<const ir::Bodies> finish();

  NodeList operands;
  std::size_t slices = 0;

 private:
  class Walk;
  struct Parameter {
    std::size_t operand = 0;
    NodePtr whole = nullptr;
  };

  std::size_t capture(const NodePtr& node);

  std::unordered_map<NodePtr, Parameter> parameters_;
  std::unordered_map<NodePtr, std::size_t> captured_;
  std::map<std::pair<ir::Bits, DType>, std::size_t> numbers_;
  std::vector<ir::Graph> graphs_;
  std::vector<Markers> markers_;
};

// Those of one body. There may be none.
const Markers& markers_of(const ir::Bodies& bodies, std::size_t number);

}  // namespace lazuli::frontend
