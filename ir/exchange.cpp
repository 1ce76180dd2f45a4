#include "ir/exchange.hpp"

#include <utility>

namespace lazuli::ir {

Exchange exchange_of(const Graph& graph, const Node& collective, std::int64_t offset) {
  const Node& operand = graph[collective.inputs[0]];
  Exchange exchange{collective.op,   operand.dtype, operand.size(), offset, 0, 0, "",
                    collective.where};
  exchange.summary = cat(info(collective.op).name, " of ", operand.dtype);
  const bool has_parts = collective.op == Op::AllReduce && !collective.attributes.parts().empty();
  if (has_parts) exchange.summary += describe_parts(collective.attributes.parts()).value_or("");
  // Text may have been edited, so the parts need not add up to the operand.
  exchange.summary +=
      has_parts ? cat(" with ", exchange.count, " elements") : cat(' ', operand.shape);
  if (collective.op == Op::AllGather) exchange.ranks = collective.shape[0];
  if (collective.op == Op::BroadcastFrom) {
    exchange.root = collective.attributes.root();
    exchange.summary += cat(" from rank ", exchange.root);
  }
  return exchange;
}

std::optional<std::string> describe_parts(const Dims& parts) {
  std::string text;
  for (std::size_t i = 0; i < parts.size();) {
    const bool is_keys = parts[i] == kKeysPart;
    const std::int64_t length = is_keys ? 1 : parts[i];
    if (length < 0 || std::cmp_greater_equal(length, parts.size() - i)) return std::nullopt;
    text += is_keys ? cat(" (keys with the digest ", hexadecimal(parts[i + 1]), ')')
                    : cat(' ', part(parts, i + 1, i + 1 + length));
    i += 1 + length;
  }
  return text;
}

}  // namespace lazuli::ir
