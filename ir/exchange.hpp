// A collective: an op that every rank of a job runs at once, each on its own operand.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::ir {

// The operand and the result are row-major.
struct Exchange {
  Op op = Op::AllReduce;
  DType dtype = DType::Unknown;
  std::int64_t count = 0;   // The operand's elements.
  std::int64_t offset = 0;  // Of the operand in its buffer.
  std::int64_t ranks = 0;   // That the result of an all_gather has room for.
  std::int64_t root = 0;    // Of a broadcast_from.
  std::string summary;      // All that the ranks must agree on, in words.
  SourceLocation where = SourceLocation::unknown();
};

Exchange exchange_of(const Graph& graph, const Node& collective, std::int64_t offset);

// The shapes of the arrays that were joined into an all_reduce's operand, from its attribute: the
// rank of each, and then its sizes. Nothing if the list is not of that form.
std::optional<std::vector<Shape>> joined_shapes(const Dims& parts);

}  // namespace lazuli::ir
