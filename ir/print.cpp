#include "ir/print.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "ir/control.hpp"

namespace lazuli::ir {
namespace {

std::string list(const Dims& values) {
  std::string out = "[";
  for (const std::int64_t value : values) out += cat(out.size() > 1 ? "," : "", value);
  return out + ']';
}

// A name that starts with a digit is quoted, so that it cannot clash with a value's number.
std::string quoted_if_need_be(std::string_view text) {
  const bool starts_well = !text.empty() && (text[0] < '0' || text[0] > '9');
  if (starts_well && std::ranges::all_of(text, is_word_character)) return std::string(text);
  std::string out = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code < ' ' || code == 0x7F) {
      out += cat(code < 16 ? "\\x0" : "\\x", hexadecimal(code));
    } else {
      out += cat(c == '"' || c == '\\' ? "\\" : "", c);
    }
  }
  return out + '"';
}

// Digits that read back as the same bits. Only an unusual NaN needs the bits themselves.
std::string literal(Bits bits, DType dtype) {
  const auto value = decode<double>(bits, dtype);
  if (std::isnan(value) && bits != encode(std::copysign(NAN, value), dtype)) {
    return "0x" + hexadecimal(bits);
  }
  return format_number(bits, dtype);
}

std::string elements(const Parameter& parameter, DType dtype) {
  std::string out = " [";
  for (std::size_t i = 0; i < parameter.bytes.size(); i += itemsize(dtype)) {
    Bits bits = 0;
    std::memcpy(&bits, parameter.bytes.data() + i, itemsize(dtype));
    out += cat(i > 0 ? ", " : "", literal(bits, dtype));
  }
  return out + ']';
}

std::string attributes(const Node& node) {
  const AttributeKind kind = info(node.op).attributes;
  if (kind == AttributeKind::Parameter) return cat(' ', node.attributes.parameter());
  if (kind == AttributeKind::Value) return cat(' ', literal(node.attributes.bits(), node.dtype));
  if (kind == AttributeKind::Parts && node.attributes.parts().empty()) return "";
  if (kind == AttributeKind::Pairs && node.attributes.pairs() == Pairs::None) return "";
  std::string text;
  for (std::size_t i = 0; const auto& [key, fallback] : lists_of(kind)) {
    const Dims values = node.attributes.list(i++, lists_of(kind).size());
    if (text.empty() || values != Dims(values.size(), fallback))
      text += cat(' ', key, '=', list(values));
  }
  return text;
}

// The node's source line, and then those of its post-ops unless they are all the same.
std::string locations(const Node& node) {
  if (is_leaf(node.op) || node.where.line() == 0) return "";
  const auto print = [](SourceLocation where) {
    const std::string_view path = where.file();
    return cat(" @", quoted_if_need_be(path.substr(path.rfind('/') + 1)), ':', where.line());
  };
  const std::string first = print(node.where);
  std::string rest;
  bool differ = false;
  for (const PostOp& post_op : node.post_ops) {
    const std::string next = post_op.where.line() > 0 ? print(post_op.where) : first;
    differ = differ || next != first;
    rest += next;
  }
  return differ ? first + rest : first;
}

}  // namespace

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.';
}

std::string print_type(const Node& node) { return cat(node.dtype, list(node.shape)); }

const Parameter* Printer::parameter(ValueId id) const {
  const Node& node = graph_[id];
  return node.op == Op::Input && !parameters_.empty() ? &parameters_[node.attributes.parameter()]
                                                      : nullptr;
}

std::string Printer::name(ValueId id) const {
  const Parameter* named = parameter(id);
  return named != nullptr ? cat('%', quoted_if_need_be(named->name)) : cat('%', id);
}

std::string Printer::operands(std::span<const ValueId> ids, bool shows_constants) const {
  std::string out;
  for (const ValueId id : ids) {
    const Node& value = graph_[shows_constants ? strip_reshapes(graph_, id) : id];
    if (!out.empty()) out += ',';
    out += shows_constants && value.op == Op::Constant ? attributes(value) : ' ' + name(id);
  }
  return out;
}

std::vector<std::string> Printer::post_ops(ValueId id, bool shows_constants) const {
  std::vector<std::string> texts;
  const ValueId* operand = graph_[id].inputs.begin();
  for (const PostOp& post_op : graph_[id].post_ops) {
    texts.emplace_back(post_op.accumulates ? "accumulate" : info(post_op.op).name);
    if (post_op.has_operand()) texts.back() += operands({2 + operand++, 1}, shows_constants);
  }
  return texts;
}

std::string Printer::definition(ValueId id, bool shows_constants) const {
  const Node& node = graph_[id];
  if (const Parameter* named = parameter(id)) {
    return cat(
        name(id), named->kind == Parameter::Kind::Input ? " = input" : " = tensor",
        named->kind == Parameter::Kind::Inline ? elements(*named, part_type(node.dtype)) : "");
  }
  const std::span<const ValueId> inputs(node.inputs.data(),
                                        is_contraction(node.op) ? 2 : node.inputs.size());
  std::string out =
      cat('%', id, " = ", info(node.op).name, operands(inputs, shows_constants), attributes(node));
  for (const std::string& post_op : post_ops(id, shows_constants)) out += " | " + post_op;
  return out;
}

std::string Printer::summary(ValueId id) const {
  return cat(definition(id, true), " : ", print_type(graph_[id]));
}

std::string Printer::text() const { return cat("lazuli ", kTextVersion, '\n', lines("")); }

std::string Printer::lines(const std::string& indent) const {
  std::string out;
  for (ValueId id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_[id];
    out += cat(indent, definition(id, false), " : ", print_type(node));
    if (const Parameter* named = parameter(id); named != nullptr && !named->lost_rules.empty())
      out += cat(" lost_rules=", list(named->lost_rules));
    if (node.is_stored()) out += cat(" kernel=", node.kernel);
    if (node.boundary != Boundary::None)
      out += cat(" why=", kBoundaryNames[static_cast<std::size_t>(node.boundary)]);
    out += locations(node);
    if (is_control(node.op)) {
      const auto body = [&](const Graph& graph) {
        return cat(" {\n", Printer(graph).lines(indent + "  "), indent, '}');
      };
      out += join(bodies_of(node), " else", body);
    }
    out += '\n';
  }
  return out + indent + "return" + operands(graph_.outputs, false) + '\n';
}

std::string name_after_ops(std::span<const Op> ops) {
  constexpr std::size_t kMostNamed = 6;
  std::vector<Op> named;
  for (const Op op : ops) {
    if (std::ranges::count(named, op) == 0) named.push_back(op);
  }
  if (named.empty()) return "copy";
  const std::string_view rest = named.size() > kMostNamed ? "_etc" : "";
  named.resize(std::min(named.size(), kMostNamed));
  return cat(join(named, "_", [](Op op) { return info(op).name; }), rest);
}

std::string kernel_name(const Graph& graph, const std::vector<ValueId>& roots) {
  const auto is_named = [](Op op) { return class_of(op) != OpClass::View && op != Op::Result; };
  std::vector<Op> ops;
  for (const ValueId id : kernel_values(graph, roots).computed) {
    if (graph[id].op == Op::Checkpoint && graph[id].boundary == Boundary::InRegisters) {
      for (const Node& node : bodies_of(graph[id])[0].nodes) {
        if (is_named(node.op) && !is_leaf(node.op)) ops.push_back(node.op);
      }
    } else if (is_named(graph[id].op)) {
      ops.push_back(graph[id].op);
    }
    for (const PostOp& post_op : graph[id].post_ops) ops.push_back(post_op.op);
  }
  return name_after_ops(ops);
}

}  // namespace lazuli::ir
