// A graph with names for its parameters: what a .lz file holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::ir {

inline constexpr int kTextVersion = 1;
inline constexpr std::size_t kMaxNameBytes = 1024;

struct Parameter {
  enum class Kind : std::uint8_t {
    Input,   // The caller passes it.
    Inline,  // A constant array whose elements are `bytes`.
    Stored,  // A constant array that is kept apart from the text, under its name.
  };

  Kind kind = Kind::Input;
  std::string name;
  std::vector<std::byte> bytes = {};
  // Of an input: the positions of the outputs whose derivative by it needs a rule that the graph
  // does not have, such as a custom_vjp. They ascend.
  Dims lost_rules = {};
};

struct Module {
  Graph graph;                        // It has no Scalar.
  std::vector<Parameter> parameters;  // By the attribute of each Input node.
};

}  // namespace lazuli::ir
