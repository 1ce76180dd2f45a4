// A collective: an op that every rank of a job runs at once, each on its own operand.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

// An all_reduce's attribute lists the arrays that were joined into its operand: the rank of each,
// and then its sizes. This number in place of a rank is followed by a digest of a container's keys,
// which takes no elements.
inline constexpr std::int64_t kKeysPart = -1;

// Those parts in words. Nothing if the list is not of that form.
std::optional<std::string> describe_parts(const Dims& parts);

}  // namespace lazuli::ir
