#include "frontend/onnx/sketch.hpp"

#include <algorithm>
#include <set>

#include "frontend/onnx/operator.hpp"
#include "ir/key.hpp"

namespace lazuli::onnx {
namespace {

// Up to this size, constants are told apart by their elements. They may be axes, sizes or scales.
constexpr std::int64_t kSmallConstant = 16;

// Its constants are integers, scales and zero points, so not even a small one is a size.
bool is_quantized(const Node& node) {
  constexpr auto kParts = std::to_array<std::string_view>(
      {"Integer", "NBits", ".QGemm", "QLinear", "QuantizeMatMul", "uantizeLinear"});
  return node.op != nullptr && std::ranges::any_of(kParts, [&](std::string_view part) {
           return node.op->name.find(part) != std::string_view::npos;
         });
}

// Whether the operator never reads this input's elements, and computes nothing from it and a size
// together. Weights in that place then differ only in their shapes.
bool is_blind_to_weights(const Node& node, std::size_t input) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Add", "BatchNormalization", "Conv", "Div", "Gemm", "LayerNormalization", "MatMul", "Mul",
       "RMSNormalization", "Sub"});
  constexpr auto kFusedNames = std::to_array<std::string_view>(
      {"SimplifiedLayerNormalization", "com.microsoft.BiasGelu", "com.microsoft.FastGelu",
       "com.microsoft.FusedConv", "com.microsoft.FusedGemm", "com.microsoft.FusedMatMul",
       "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization",
       "com.microsoft.TransposeMatMul"});
  if (node.op == nullptr) return false;
  const std::string_view name = node.op->name;
  // The inputs after the bias are masks and lengths, which are compared with positions.
  if (name == "com.microsoft.Attention") return input <= 2;
  if (name == "com.microsoft.QAttention") return input != 5 && input != 8;
  if (name == "com.microsoft.MultiHeadAttention") return input <= 3;
  return std::ranges::count(kNames, name) > 0 || std::ranges::count(kFusedNames, name) > 0;
}

// A tensor that follows from the shapes alone, as the mask of a Dropout does, may be folded
// together with what uses it. No other tensor can stand for that.
bool has_kind(const Value& value) {
  return value.stage == Stage::Run && !value.items && detail::is_symbolic(value.array);
}

bool have_one_type(const NDArray& a, const NDArray& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

}  // namespace

// Gives each value a description. Values with the same one are interchangeable, and the first of
// them stands for the others.
class Sketch::Builder {
 public:
  explicit Builder(Sketch& sketch) : sketch_(sketch), body_(sketch.body_) {}

  void run() {
    for (const std::string& name : body_.inputs) {
      stand_in_[name] = first(cat("tensor ", sketch_.kinds_.at(name)), name);
      sketch_.like_input_.push_back(std::ranges::find(body_.inputs, stand_in_[name]) -
                                    body_.inputs.begin());
    }
    for (const Node& node : body_.nodes) add(node);
    std::set<std::string> outputs;
    for (const std::string& name : body_.outputs) {
      if (!sketch_.kinds_.contains(name)) outputs.insert(stand_in(name, false));
    }
    sketch_.outputs_.assign(outputs.begin(), outputs.end());
    for (const std::string& name : outputs) note_constant(name);
    sketch_.constants_.assign(constants_.begin(), constants_.end());
  }

 private:
  const std::string& first(const std::string& description, const std::string& name) {
    return firsts_.try_emplace(description, name).first->second;
  }

  void note_constant(const std::string& name) {
    if (body_.constants.contains(name)) constants_.insert(name);
  }

  std::string stand_in(const std::string& name, bool by_shape, bool even_if_small = false) {
    const auto constant = body_.constants.find(name);
    if (constant == body_.constants.end()) return stand_in_.at(name);
    const NDArray& x = constant->second;
    std::string description = cat("constant ", x.dtype(), x.shape());
    if (x.size() > kSmallConstant || (by_shape && even_if_small))
      return by_shape ? first(description, name) : name;
    for (const std::byte byte : x.to_bytes()) description += static_cast<char>(byte);
    return first(description, name);
  }

  // Tensors and subgraphs among the attributes are told apart by their addresses.
  std::vector<std::int64_t> key_of(const Node& node, bool has_data) {
    std::vector<std::int64_t> key{node.opset};
    ir::append_key(key, node.op);
    ir::append_key(key, node.definition);
    for (const auto& [name, attribute] : node.attributes) {
      ir::append_key(key, name);
      key.push_back(static_cast<std::int64_t>(attribute.index()));
      if (const auto* integers = std::get_if<Shape>(&attribute)) {
        ir::append_key(key, *integers);
      } else if (const auto* names = std::get_if<Names>(&attribute)) {
        ir::append_key(key, *names);
      } else if (const auto* reals = std::get_if<Reals>(&attribute)) {
        ir::append_key(key, join(*reals, " "));
      } else if (const auto* x = std::get_if<NDArray>(&attribute); x && x->size() == 1) {
        ir::append_key(key, cat(x->dtype(), x->shape()));
        ir::append_key(key, x->to_bytes());
      } else {
        ir::append_key(key, &attribute);
      }
    }
    key.push_back(std::ssize(node.inputs));
    const bool quantized = is_quantized(node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& name = node.inputs[i];
      const bool by_shape = has_data && (quantized || is_blind_to_weights(node, i));
      ir::append_key(key, name.empty() ? name : stand_in(name, by_shape, quantized));
    }
    for (const std::string& name : node.outputs) key.push_back(name.empty() ? 0 : 1);
    return key;
  }

  void add(const Node& node) {
    const auto depends_on_data = [&](const std::string& name) {
      return sketch_.kinds_.contains(name);
    };
    const bool has_data = std::ranges::any_of(node.inputs, depends_on_data);
    const auto [like, is_new] = nodes_.try_emplace(key_of(node, has_data), &node);
    if (is_new) {
      Kept& kept = sketch_.nodes_.emplace_back(&node);
      for (const std::string& name : node.reads) {
        if (!body_.constants.contains(name) && !stand_in_.contains(name))
          continue;  // A subgraph's own.
        // The first node of a kind has its own weights.
        const std::string other = body_.constants.contains(name) ? name : stand_in_.at(name);
        note_constant(other);
        if (other != name) kept.stand_ins.emplace_back(name, other);
      }
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      if (!is_new) {
        stand_in_[name] = stand_in_.at(like->second->outputs[i]);
      } else if (!depends_on_data(name)) {
        stand_in_[name] = name;
      } else {
        stand_in_[name] = first(cat("tensor ", sketch_.kinds_.at(name)), name);
        if (stand_in_[name] != name) sketch_.must_match_.emplace_back(name, stand_in_[name]);
      }
    }
  }

  Sketch& sketch_;
  const Body& body_;
  std::map<std::string, std::string> firsts_;
  std::unordered_map<std::string, std::string> stand_in_;
  std::map<std::vector<std::int64_t>, const Node*> nodes_;
  std::set<std::string> constants_;
};

void Sketch::Survey::see(const std::string& name, const Value& value) {
  if (!has_kind(value)) return;
  const bool was_seen = before_ != nullptr && before_->kinds_.contains(name);
  std::vector<std::int64_t> key{was_seen ? before_->kinds_.at(name) : -1};
  ir::append_key(key, value.array.dtype());
  ir::append_key(key, value.array.shape());
  kinds[name] = numbers_.try_emplace(key, static_cast<int>(numbers_.size())).first->second;
}

Sketch::Sketch(const Body& body, Kinds kinds) : body_(body), kinds_(std::move(kinds)) {
  Builder(*this).run();
}

std::optional<Graph> Sketch::trace(const Arrays& inputs) const {
  try {
    return trace_or_throw(inputs);
  } catch (const Error&) {
    return std::nullopt;  // The whole model will say which node it is.
  }
}

std::optional<Graph> Sketch::trace_or_throw(const Arrays& inputs) const {
  const frontend::DeferredIndexChecks deferred;
  const frontend::DefaultDevice host(Device::reference());
  const Data data;
  Frame frame(data, nullptr);
  Arrays parameters, outputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const NDArray& x = inputs[i];
    if (!have_one_type(x, inputs[like_input_[i]])) return std::nullopt;
    if (like_input_[i] != i) continue;
    parameters.push_back(placeholder(cat(i), x.shape(), x.dtype(), SourceLocation::unknown()));
    frame.define(body_.inputs[i], {parameters.back(), Stage::Run});
  }
  for (const std::string& name : constants_) frame.define(name, {body_.constants.at(name)});
  // What must match is taken as each node gives it, since its name may then stand for the other.
  auto match = must_match_.begin();
  for (const auto& [node, stand_ins] : nodes_) {
    for (const auto& [name, other] : stand_ins) frame.define(name, frame.at(other));
    frame.run(*node);
    for (const std::string& name : node->outputs) {
      if (name.empty()) continue;
      const Value& value = frame.at(name);
      if (kinds_.contains(name) && !has_kind(value)) return std::nullopt;
      if (value.stage != Stage::Run) continue;
      for (const Value& item : value.items ? *value.items : Values{value})
        outputs.push_back(data.operand(item));
      if (match == must_match_.end() || match->first != name) continue;
      if (!have_one_type(value.tensor(), frame.at(match++->second).tensor())) return std::nullopt;
    }
  }
  if (match != must_match_.end()) return std::nullopt;
  for (const std::string& name : outputs_) outputs.push_back(data.operand(frame.at(name)));
  detail::evaluate_small_constants_below(outputs);
  return Graph(parameters, outputs);
}

}  // namespace lazuli::onnx
