#include "ir/print.hpp"

#include <span>

namespace lazuli::ir {
namespace {

std::string list(std::span<const std::int64_t> values) {
  std::string out = "[";
  for (const std::int64_t value : values) out += cat(out.size() > 1 ? "," : "", value);
  return out + ']';
}

std::string values(std::span<const ValueId> ids) {
  std::string out;
  for (const ValueId id : ids) out += cat(out.empty() ? " %" : ", %", id);
  return out;
}

std::string attributes(const Node& node) {
  const std::span<const std::int64_t> all(node.attributes);
  switch (info(node.op).attributes) {
    case Attributes::None: break;
    case Attributes::Index: return cat(' ', all[0]);
    case Attributes::Value: return cat(' ', format_number(static_cast<Bits>(all[0]), node.dtype));
    case Attributes::Axes: return cat(" axes=", list(all));
    case Attributes::Window:
      return cat(" start=", list(all.first(all.size() / 2)),
                 " step=", list(all.last(all.size() / 2)));
  }
  return "";
}

}  // namespace

std::string print_type(const Node& node) { return cat(node.dtype, list(node.shape)); }

std::string print_node(const Graph& graph, ValueId id) {
  const Node& node = graph[id];
  const std::span<const ValueId> inputs(node.inputs);
  std::size_t next = node.op == Op::Matmul ? 2 : inputs.size();
  std::string out =
      cat('%', id, " = ", info(node.op).name, values(inputs.first(next)), attributes(node));
  for (const PostOp& post_op : node.post_ops) {
    out += cat(" | ", post_op.accumulates ? "accumulate" : info(post_op.op).name);
    if (post_op.has_operand()) out += values(inputs.subspan(next++, 1));
  }
  return out + " : " + print_type(node);
}

std::string print_graph(const Graph& graph) {
  std::string out;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    out += print_node(graph, id);
    if (node.is_stored()) out += cat(" kernel=", node.kernel);
    if (node.boundary != Boundary::None) out += cat(" why=", info(node.boundary).name);
    out += '\n';
  }
  return out + "return" + values(graph.outputs) + '\n';
}

}  // namespace lazuli::ir
