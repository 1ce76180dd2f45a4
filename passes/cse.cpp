// Common subexpressions: nodes that are equal in all but their source line become one.
//
//   %1 = exp %0; %2 = exp %0; %3 = add %1, %2   ->   %1 = exp %0; %2 = add %1, %1
#include <unordered_map>

#include "ir/hash.hpp"
#include "ir/key.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

std::uint64_t hash(const ir::Node& node) {
  detail::SmallVector<std::int64_t, 32> key;
  ir::append_key(key, node);
  return ir::hash_words(key);
}

}  // namespace

ir::Graph share_subexpressions(ir::Graph graph, const Context& /*context*/) {
  std::unordered_multimap<std::uint64_t, ir::ValueId> seen(graph.nodes.size());
  return rewrite(std::move(graph), [&](ir::Graph& result, ir::Node node, ir::ValueId /*id*/) {
    // On another rank, their operands may differ.
    if (is_collective(node.op)) return result.add(std::move(node));
    const std::uint64_t key = hash(node);
    for (auto [it, end] = seen.equal_range(key); it != end; ++it) {
      if (key_fields(result[it->second]) == key_fields(node)) return it->second;
    }
    return seen.emplace(key, result.add(std::move(node)))->second;
  });
}

}  // namespace lazuli::passes
