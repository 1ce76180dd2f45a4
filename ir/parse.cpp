#include "ir/parse.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "ir/control.hpp"
#include "ir/scanner.hpp"
#include "ir/verify.hpp"

namespace lazuli::ir {
namespace {

constexpr std::string_view kTensor = "tensor";

std::string op_names() {
  std::vector<std::string_view> names;
  for (const OpInfo& op : op_table) names.push_back(op.name);
  std::erase(names, info(Op::Scalar).name);
  return join(names, ", ");
}

// Brackets inside a list may group its elements in any way.
template <class Visit>
void for_each_element(Scanner& scanner, const Visit& visit) {
  for (std::size_t depth = 0;;) {
    while (scanner.accept('[')) ++depth;
    if (scanner.peek() != ']') visit(scanner.number_token());
    while (scanner.accept(']')) {
      if (--depth == 0) return;
    }
    scanner.expect(',', "or ']' in a list");
  }
}

class Parser {
 public:
  // It reads a body that lies inside `nesting` control ops, or else the whole text.
  Parser(Scanner& scanner, const ParseOptions& options, int nesting)
      : options_(options), scanner_(scanner), nesting_(nesting), graph_(module_.graph) {}

  Module run() {
    read_version();
    read_graph();
    if (scanner_.next_line()) scanner_.fail(scanner_.here(), "nothing may follow the return");
    return std::move(module_);
  }

 private:
  // An operand that is a number gets its type, and its node, once the whole line is read.
  struct Literal {
    std::size_t operand;
    std::string_view token;
  };
  struct Name {
    std::string_view token;
    std::string text;
    std::string key;  // %0 and %"0" are different values, but %x and %"x" are the same.
  };

  void read_version() {
    constexpr std::string_view kExpected = "\"lazuli 1\", with which IR text starts";
    scanner_.next_line();
    const std::string_view magic = scanner_.word(kExpected);
    if (magic != "lazuli") scanner_.fail(magic, "expected ", kExpected);
    const std::string_view place = scanner_.here();
    if (const std::int64_t version = scanner_.integer(); version != kTextVersion) {
      scanner_.fail(place, "this text has version ", version, ", and this lazuli reads version ",
                    kTextVersion);
    }
    scanner_.expect_end("the end of the line");
  }

  void read_graph() {
    for (bool more = scanner_.next_line();; more = scanner_.next_line()) {
      if (!more) scanner_.fail(scanner_.here(), "the text ends without a return");
      if (scanner_.peek() != '%') break;
      read_definition();
    }
    read_return();
  }

  void read_bodies(Node& node) {
    if (nesting_ == kMaxNesting)
      scanner_.fail(scanner_.here(), "loops and branches nest at most ", kMaxNesting, " deep");
    std::vector<Graph> bodies;
    while (true) {
      scanner_.expect('{', "before the body");
      scanner_.expect_end("the end of the line, since a body starts on the next");
      Parser body(scanner_, options_, nesting_ + 1);
      body.read_graph();
      bodies.push_back(std::move(body.graph_));
      scanner_.next_line();
      scanner_.expect('}', "after the body's return");
      if (node.op != Op::Cond || bodies.size() == 2) break;
      constexpr std::string_view kElse = "else, and the other branch";
      if (const std::string_view word = scanner_.word(kElse); word != "else")
        scanner_.fail(word, "expected ", kElse);
    }
    scanner_.expect_end("the end of the line");
    node.attributes = node.attributes.with_bodies(make_bodies(std::move(bodies)));
  }

  void read_return() {
    const std::string_view keyword = scanner_.word("%name = op, or return");
    if (keyword != "return") scanner_.fail(keyword, "expected %name = op, or return");
    if (scanner_.peek() != 0) {
      do {
        const std::string_view place = scanner_.here();
        graph_.outputs.push_back(read_value());
        if (has_results(graph_[graph_.outputs.back()].op))
          scanner_.fail(place, "this op has no elements; return its results");
      } while (scanner_.accept(','));
    }
    scanner_.expect_end("',' or the end of the line");
    if (const auto fault = check_kernels(graph_)) scanner_.fail(keyword, *fault);
    for (const Parameter& parameter : module_.parameters) {
      if (parameter.lost_rules.empty() || parameter.lost_rules.back() < std::ssize(graph_.outputs))
        continue;
      scanner_.fail(keyword, "an input's lost_rules names output ", parameter.lost_rules.back(),
                    ", but there are ", graph_.outputs.size(), ", counted from 0");
    }
  }

  Name read_name() {
    const std::string_view token = scanner_.here();
    scanner_.expect('%', "before the name of a value");
    const char first = scanner_.peek();
    const std::string text = scanner_.name("a name");
    return {token, text, cat(first >= '0' && first <= '9' ? '#' : '%', text)};
  }

  ValueId read_value() {
    const Name name = read_name();
    const auto found = values_.find(name.key);
    if (found == values_.end()) scanner_.fail(name.token, "no line above defines this value");
    return found->second;
  }

  Op find_op(std::string_view token) const {
    const auto found = std::ranges::find(op_table, token, &OpInfo::name);
    if (found == op_table.end() || (found->op == Op::Scalar && nesting_ == 0)) {
      scanner_.fail(token, "unknown op \"", token, "\"; the ops are ", kTensor, ", ", op_names());
    }
    return found->op;
  }

  void read_definition() {
    const Name name = read_name();
    if (values_.contains(name.key)) scanner_.fail(name.token, "this value is defined twice");
    scanner_.expect('=', "after the name");
    const std::string_view op = scanner_.word("an op");
    Node node{op == kTensor ? Op::Input : find_op(op)};
    literals_.clear();
    if (is_parameter(node.op) && nesting_ > 0) {
      if (op == kTensor) scanner_.fail(op, "a body has no tensors; pass this one as an operand");
      node.attributes = Attributes::of_parameter(small_integer(0));
      read_type(node, true);
    } else if (node.op == Op::Input) {
      read_parameter(node, name, op == kTensor);
    } else if (node.op == Op::Constant) {
      const std::string_view token = scanner_.number_token();
      read_type(node, true);
      node.attributes = constant(token, node.dtype);
    } else {
      read_operands(node);
      read_attributes(node);
      read_post_ops(node);
      if (is_control(node.op) && scanner_.peek() != ':') {
        node.dtype = DType::Bool;
        node.shape = {0};
      } else {
        read_type(node, !can_infer_type(node.op));
      }
      add_literals(node);
    }
    read_annotations(node);
    // An error in the op is shown on its own line, and not on the last of its body.
    const Scanner start = scanner_;
    if (is_control(node.op)) read_bodies(node);

    const ValueId id = graph_.add(std::move(node));
    const auto fault =
        graph_[id].dtype == DType::Unknown ? infer_type(graph_, id) : check_node(graph_, id);
    if (fault) start.fail(op, op, ": ", *fault);
    values_.emplace(name.key, id);
  }

  // Reads a tensor's list of elements and its type. The type follows the list, so the list is
  // scanned twice.
  std::vector<std::byte> read_elements(Node& node) {
    const std::string_view start = scanner_.here();
    Scanner again = scanner_;
    std::int64_t count = 0;
    for_each_element(scanner_, [&](std::string_view /*token*/) { ++count; });
    read_type(node, true);
    const DType part = part_type(node.dtype);
    if (count != node.bytes() / itemsize(part))
      scanner_.fail(start, "the shape ", node.shape, " takes ", node.bytes() / itemsize(part),
                    part == node.dtype ? " elements" : " real and imaginary parts", ", not ",
                    count);
    std::vector<std::byte> bytes;
    for_each_element(again, [&](std::string_view token) {
      const Bits bits = again.number(token, part);
      const auto* first = reinterpret_cast<const std::byte*>(&bits);
      bytes.insert(bytes.end(), first, first + itemsize(part));
    });
    return bytes;
  }

  Dims read_output_positions() {
    const std::string_view place = scanner_.here();
    Dims positions = scanner_.integers();
    std::ranges::sort(positions);
    if (!positions.empty() && positions[0] < 0)
      scanner_.fail(place, "the outputs are counted from 0");
    return positions;
  }

  void read_parameter(Node& node, const Name& name, bool is_tensor) {
    using Kind = Parameter::Kind;
    Parameter parameter{!is_tensor               ? Kind::Input
                        : scanner_.peek() == '[' ? Kind::Inline
                                                 : Kind::Stored,
                        name.text};
    if (name.text.empty()) scanner_.fail(name.token, "a name must not be empty");
    if (!parameter_names_.insert(name.text).second)
      scanner_.fail(name.token, "this name is used twice");
    if (parameter.kind == Kind::Inline) {
      parameter.bytes = read_elements(node);
    } else {
      read_type(node, true);
    }
    if (parameter.kind == Kind::Input && scanner_.accept_key("lost_rules"))
      parameter.lost_rules = read_output_positions();
    if (parameter.kind == Kind::Stored && options_.find_tensor) {
      if (const auto fault = options_.find_tensor(name.text, node))
        scanner_.fail(name.token, *fault);
    }
    node.attributes = Attributes::of_parameter(std::ssize(module_.parameters));
    module_.parameters.push_back(std::move(parameter));
  }

  void read_operand(Node& node) {
    if (scanner_.peek() == '%') {
      node.inputs.push_back(read_value());
      return;
    }
    literals_.push_back({node.inputs.size(), scanner_.number_token()});
    const std::string_view token = literals_.back().token;
    if (token.find_first_of("0123456789+-.") != 0 && token != "inf" && token != "nan" &&
        token != "true" && token != "false") {
      scanner_.fail(token, "expected an operand: a number, or a name that starts with %");
    }
    node.inputs.push_back(kNoValue);
  }

  void read_operands(Node& node) {
    if (info(node.op).arity == 0) return;
    do {
      read_operand(node);
    } while (scanner_.accept(','));
  }

  void read_attributes(Node& node) {
    const AttributeKind kind = info(node.op).attributes;
    if (kind == AttributeKind::None) return;
    const std::span<const AttributeList> lists = lists_of(kind);
    if (!scanner_.accept_key(lists[0].key)) {
      if (kind == AttributeKind::Pairs) node.attributes = Attributes::of_matrix();
      if (kind == AttributeKind::Parts || kind == AttributeKind::Pairs) return;
      scanner_.fail(scanner_.here(), "expected ", lists[0].key, "=[...]");
    }
    Dims words = scanner_.integers();
    const std::size_t length = words.size();
    for (const auto& [key, fallback] : lists.subspan(1)) {
      const std::string_view place = scanner_.here();
      const Dims values = scanner_.accept_key(key) ? scanner_.integers() : Dims(length, fallback);
      if (values.size() != length) scanner_.fail(place, key, " must be as long as ", lists[0].key);
      words = joined({words, values});
    }
    if (lists[0].key == "axes") {
      const std::int64_t rank =
          node.inputs[0] == kNoValue ? 0 : std::ssize(graph_[node.inputs[0]].shape);
      for (std::int64_t& axis : std::span(words.data(), length)) {
        if (axis < 0 && axis >= -rank) axis += rank;
      }
      if (class_of(node.op) == OpClass::Reduce) std::ranges::sort(words);
    }
    node.attributes = Attributes::of_words(std::move(words));
  }

  void read_post_ops(Node& node) {
    while (scanner_.accept('|')) {
      const std::string_view token = scanner_.word("a post-op");
      if (node.post_ops.empty() && node.inputs.size() != 2)
        scanner_.fail(token, "a post-op follows a matmul or a convolution of two operands");
      const bool accumulates = token == "accumulate";
      node.post_ops.push_back({accumulates ? Op::Add : find_op(token), accumulates});
      if (node.post_ops.back().has_operand()) read_operand(node);
    }
  }

  void read_type(Node& node, bool is_required) {
    if (!is_required && scanner_.peek() != ':') return;
    scanner_.expect(':', "and a type, such as : float32[2,3]");
    const std::string_view token = scanner_.word("a type");
    node.dtype = dtype_from_name(token);
    if (node.dtype == DType::Unknown) {
      scanner_.fail(token, "unknown type \"", token, "\"; the types are ",
                    join(all_dtypes(), ", ", dtype_name));
    }
    const std::string_view place = scanner_.here();
    if (scanner_.peek() == '[') node.shape = scanner_.integers();
    if (!is_valid_shape(node.shape))
      scanner_.fail(place, "a size is negative, or there are over 2^56 elements");
  }

  Attributes constant(std::string_view token, DType dtype) {
    if (is_complex(dtype))
      scanner_.fail(token, "a number is real; make a complex one with the op complex");
    return Attributes::of_bits(scanner_.number(token, dtype));
  }

  // A number has the type that the op needs in its place.
  void add_literals(Node& node) {
    const TypeRule rule = info(node.op).types;
    const auto fixed_type = [&](std::size_t operand) { return operand_type(rule, operand); };
    DType common = result_type(rule) != DType::Unknown ? DType::Unknown
                   : rule == TypeRule::Join            ? part_type(node.dtype)
                                                       : node.dtype;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoValue && fixed_type(i) == DType::Unknown)
        common = graph_[node.inputs[i]].dtype;
    }
    for (const auto& [operand, token] : literals_) {
      DType dtype = fixed_type(operand) != DType::Unknown ? fixed_type(operand) : common;
      if (is_control(node.op)) {
        if (operand > 0 || node.op == Op::Checkpoint)
          scanner_.fail(token, "nothing gives this number a type; define it as a constant");
        dtype = node.op == Op::Scan ? DType::Int64 : DType::Bool;
      }
      if (dtype == DType::Unknown)
        scanner_.fail(token, "nothing gives this number a type; state the result's");
      const Attributes value = constant(token, dtype);
      node.inputs[operand] = graph_.add({Op::Constant, dtype, {}, {}, value});
      if (is_contraction(node.op)) {  // A post-op's operand has the result's rank.
        const Shape ones(node.inputs[0] == kNoValue ? 0 : graph_[node.inputs[0]].shape.size(), 1);
        node.inputs[operand] = graph_.add({Op::Reshape, dtype, ones, {node.inputs[operand]}});
      }
    }
  }

  int small_integer(int lowest) {
    const std::string_view place = scanner_.here();
    const std::int64_t value = scanner_.integer();
    if (value < lowest || value > std::numeric_limits<int>::max())
      scanner_.fail(place, "this number is out of range");
    return static_cast<int>(value);
  }

  SourceLocation read_location() {
    const char* file = intern(scanner_.name("the name of a source file"));
    scanner_.expect(':', "and a line number");
    return SourceLocation::at(file, small_integer(1));
  }

  void read_annotations(Node& node) {
    if (scanner_.accept_key("kernel")) node.kernel = small_integer(0);
    if (scanner_.accept_key("why")) {
      const std::string_view token = scanner_.word("a reason");
      const auto* found = std::ranges::find(kBoundaryNames, token);
      if (found == kBoundaryNames.end()) {
        scanner_.fail(token, "unknown reason; the reasons are ", join(kBoundaryNames, ", "));
      }
      node.boundary = static_cast<Boundary>(found - kBoundaryNames.begin());
    }
    if (scanner_.accept('@')) {
      node.where = read_location();
    } else if (!options_.file.empty()) {
      node.where = SourceLocation::at(intern(options_.file), scanner_.line_number());
    }
    for (PostOp& post_op : node.post_ops)
      post_op.where = scanner_.accept('@') ? read_location() : node.where;
    if (is_control(node.op)) return;
    scanner_.expect_end(
        "the end of the line. Operands are separated by commas, and may be followed by "
        "attributes, | post-ops, : type, kernel=, why= and @file:line, in that order");
  }

  const ParseOptions& options_;
  Scanner& scanner_;
  int nesting_;
  Module module_;
  Graph& graph_;
  std::unordered_map<std::string, ValueId> values_;
  std::unordered_set<std::string> parameter_names_;
  std::vector<Literal> literals_;
};

}  // namespace

Module parse(std::string_view text, const ParseOptions& options) {
  Scanner scanner(text, options.file.empty() ? "<text>" : options.file);
  return Parser(scanner, options, 0).run();
}

}  // namespace lazuli::ir
