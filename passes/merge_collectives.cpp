// Small sums over the ranks share a message, for as long as nothing needs any of them. The new op
// keeps their shapes, so that ranks which disagree on one are still found out.
//
//   %2 = all_reduce %0            %2 = concat (reshape %0), (reshape %1)
//   %3 = all_reduce %1     ->     %3 = all_reduce %2 parts=[2,4,4, 1,4]
//                                 %4 = reshape (slice %3); %5 = reshape (slice %3)
#include <algorithm>
#include <map>

#include "passes/builder.hpp"
#include "passes/passes.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

class Merger {
 public:
  Merger(Graph& given, const ir::Thresholds& sizes)
      : given_(given), sizes_(sizes), renamed_(given.nodes.size(), ir::kNoValue) {}

  Graph run() {
    for (ValueId id = 0; id < given_.size(); ++id) {
      Node& node = given_[id];
      const auto waits = [&](ValueId input) { return renamed_[input] == ir::kNoValue; };
      if (std::ranges::any_of(node.inputs, waits) ||
          (is_collective(node.op) && node.op != Op::AllReduce) || bytes_ >= sizes_.message_bytes) {
        send();
      }
      rename(node.inputs);
      if (node.op == Op::AllReduce && (node.attributes.parts().empty() || node.size() == 0) &&
          node.bytes() <= sizes_.packed_part_bytes) {
        waiting_[node.dtype].push_back(id);
        bytes_ += node.bytes();
      } else {
        renamed_[id] = result_.add(node);
      }
    }
    send();
    rename(result_.outputs = given_.outputs);
    rename(result_.wanted = given_.wanted);
    return std::move(result_);
  }

 private:
  void rename(auto& ids) const {
    for (ValueId& id : ids) id = id == ir::kNoValue ? id : renamed_[id];
  }

  void send() {
    for (const auto& [dtype, members] : std::exchange(waiting_, {})) {
      if (members.size() == 1) {
        renamed_[members[0]] = result_.add(given_[members[0]]);
      } else {
        send_together(members);
      }
    }
    bytes_ = 0;
  }

  void send_together(const std::vector<ValueId>& members) {
    Builder builder(result_, given_[members[0]].where);
    ir::Operands pieces;
    ir::Dims parts;
    std::int64_t total = 0;
    for (const ValueId id : members) {
      const Node& member = given_[id];
      pieces.push_back(builder.reshape(member.inputs[0], {member.size()}));
      const ir::Dims own = member.attributes.parts().empty()
                               ? ir::joined<ir::Dims>({{std::ssize(member.shape)}, member.shape})
                               : member.attributes.parts();
      std::ranges::copy(own, std::back_inserter(parts));
      total += member.size();
    }
    const ValueId message = builder.add(Op::Concat, {total}, pieces, ir::Attributes::of_axis(0));
    const ValueId sums =
        builder.add(Op::AllReduce, {total}, {message}, ir::Attributes::of_parts(parts));
    for (std::int64_t start = 0; const ValueId id : members) {
      const std::int64_t size = given_[id].size();
      const auto window = ir::Attributes::of_window({{size > 0 ? start : 0}, {1}});
      renamed_[id] =
          builder.reshape(builder.add(Op::Slice, {size}, {sums}, window), given_[id].shape);
      start += size;
    }
  }

  Graph& given_;
  const ir::Thresholds& sizes_;
  Graph result_;
  std::vector<ValueId> renamed_;
  std::map<DType, std::vector<ValueId>> waiting_;
  std::size_t bytes_ = 0;
};

}  // namespace

Graph merge_collectives(Graph graph, const Context& context) {
  if (std::ranges::count(graph.nodes, Op::AllReduce, &Node::op) < 2) return graph;
  return Merger(graph, context.target.thresholds).run();
}

}  // namespace lazuli::passes
