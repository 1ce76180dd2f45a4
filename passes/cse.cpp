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

// Sizes that are equal only by chance may go unnoticed, since they are hashed by their samples.
std::uint64_t hash(const ir::Node& node) {
  detail::SmallVector<std::int64_t, 32> key;
  ir::append_key(key, node);
  if (node.op != ir::Op::Constant) {
    for (std::int64_t& word : key) word = Size(word).sample();
  }
  return ir::hash_words(key);
}

bool are_equal(const ir::Node& a, const ir::Node& b) {
  if (info(a.op).attributes != ir::AttributeKind::Window || a.op != b.op)
    return key_fields(a) == key_fields(b);
  const ir::Window one = a.attributes.window(), other = b.attributes.window();
  return a.inputs == b.inputs && a.shape == b.shape && one.start == other.start &&
         one.step == other.step;
}

}  // namespace

ir::Graph share_subexpressions(ir::Graph graph, const Context& /*context*/) {
  std::unordered_multimap<std::uint64_t, ir::ValueId> seen(graph.nodes.size());
  return rewrite(std::move(graph), [&](ir::Graph& result, ir::Node node, ir::ValueId /*id*/) {
    // On another rank, their operands may differ.
    if (is_collective(node.op)) return result.add(std::move(node));
    const std::uint64_t key = hash(node);
    for (auto [it, end] = seen.equal_range(key); it != end; ++it) {
      if (are_equal(result[it->second], node)) return it->second;
    }
    return seen.emplace(key, result.add(std::move(node)))->second;
  });
}

}  // namespace lazuli::passes
