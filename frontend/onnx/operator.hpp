// The table of operators, and what each is given: one node, with its inputs and attributes.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "frontend/onnx/interpreter.hpp"
#include "frontend/ops/compose.hpp"
#include "ir/numeric.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {

using frontend::along;
using frontend::widened;

// Every accessor throws for an input or attribute that is missing or has another form.
class Call {
 public:
  Call(const Node& node, Values inputs, Frame& frame);

  [[nodiscard]] int opset() const { return node_.opset; }
  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] int output_count() const { return static_cast<int>(node_.outputs.size()); }
  [[nodiscard]] bool has(int input) const;
  [[nodiscard]] bool wants(int output) const;
  // When its results are known.
  [[nodiscard]] Stage stage() const { return stage_; }

  // An input, to record ops on.
  NDArray operator[](int input) const;
  [[nodiscard]] NDArrayOrScalar input_or(int input, int number) const;
  [[nodiscard]] Arrays all_inputs() const;
  [[nodiscard]] Arrays sequence(int input) const;
  // An input as it is, to look at or to pass on.
  [[nodiscard]] const Value& value(int input) const;
  [[nodiscard]] Shape shape(int input) const { return value(input).tensor().shape(); }
  [[nodiscard]] DType dtype(int input) const { return value(input).tensor().dtype(); }

  // An input's elements. If they come from the model's inputs, the plan is specialised to those.
  [[nodiscard]] NDArray evaluated(int input) const;
  [[nodiscard]] Shape integers(int input) const { return list(input).to_vector<std::int64_t>(); }
  [[nodiscard]] Reals reals(int input) const { return list(input).to_vector<double>(); }
  [[nodiscard]] std::int64_t integer(int input) const { return one(input).item<std::int64_t>(); }
  [[nodiscard]] double real(int input) const { return one(input).item<double>(); }
  [[nodiscard]] bool is_true(const Value& condition) const;

  [[nodiscard]] bool has(std::string_view name) const { return node_.attributes.contains(name); }
  template <class T>
  [[nodiscard]] const T& attribute(std::string_view name) const {
    const auto found = node_.attributes.find(name);
    const T* given = found != node_.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
    if (given == nullptr) fail("it needs the attribute ", name);
    return *given;
  }
  [[nodiscard]] std::int64_t integer(std::string_view name) const { return first<Shape>(name); }
  [[nodiscard]] std::int64_t integer_or(std::string_view name, std::int64_t fallback) const {
    return has(name) ? integer(name) : fallback;
  }
  [[nodiscard]] bool flag(std::string_view name) const { return integer_or(name, 0) != 0; }
  [[nodiscard]] double real(std::string_view name) const { return first<Reals>(name); }
  [[nodiscard]] std::string text(std::string_view name) const { return first<Names>(name); }
  // A list of this length, which by default repeats `fallback`.
  [[nodiscard]] Shape integers(std::string_view name, std::size_t count,
                               std::int64_t fallback) const;
  // A list that older opsets have as an attribute, and newer ones as an input.
  [[nodiscard]] std::optional<Shape> integers(std::string_view name, int input) const;
  // From 0 to the rank of the first input.
  [[nodiscard]] std::int64_t axis(std::int64_t given) const;
  [[nodiscard]] std::int64_t axis() const { return axis(integer("axis")); }
  // What the attribute's text stands for. In an opset without the attribute, the first.
  template <class T>
  [[nodiscard]] T choice(std::string_view name,
                         std::initializer_list<std::pair<std::string_view, T>> choices) const {
    for (const auto& [word, meaning] : choices) {
      if (!has(name) || text(name) == word) return meaning;
    }
    fail("the ", name, " \"", text(name), "\" is not supported, only ",
         join(choices, ", ", &std::pair<std::string_view, T>::first));
  }

  [[nodiscard]] const Body& body(std::string_view name) const {
    return *attribute<std::shared_ptr<const Body>>(name);
  }
  // Runs a subgraph, whose nodes then answer for their own errors.
  Values run(const Body& body, Values inputs);
  // Runs an operator of the standard on these inputs, with this call's attributes and outputs.
  [[nodiscard]] Arrays run_as(std::string_view op, const Arrays& inputs) const;
  // A value that the operator has made, or been given by a subgraph, as an array to record ops on.
  [[nodiscard]] NDArray array_of(const Value& value) const;

 private:
  template <class List>
  [[nodiscard]] typename List::value_type first(std::string_view name) const {
    const List& list = attribute<List>(name);
    if (list.empty()) fail("the attribute ", name, " is empty");
    return list[0];
  }
  [[nodiscard]] NDArray one(int input) const;
  [[nodiscard]] NDArray list(int input) const;

  const Node& node_;
  Values inputs_;
  Frame& frame_;
  Stage stage_ = Stage::Load;
  std::optional<frontend::Operation> operation_;
};

// Whether there is an input whose elements an operator ignores.
enum class Reads : std::uint8_t { Everything, ShapeOfFirst, TypeOfSecond };

struct Operator {
  using Function =
      std::variant<std::nullptr_t, NDArray (*)(Call&), Arrays (*)(Call&), Values (*)(Call&)>;

  std::string_view name;
  Function run;                      // Null refuses an operator that has a function body.
  std::string_view attributes = {};  // Those that it implements, with spaces between.
  Reads reads = Reads::Everything;

  [[nodiscard]] bool is_supported() const { return run.index() != 0; }
  [[nodiscard]] bool knows(std::string_view attribute) const;
};

// The name of one that is not the standard's starts with its domain, as "com.microsoft.Gelu" does.
// Null if it is not in the table. Its function body, if it has one, then defines it.
const Operator* find_operator(std::string_view name);

// The families, each in its file under operators/.
using Family = std::vector<Operator>;
Family activation_operators();
Family attention_operators();
Family block_weight_operators();
Family classical_operators();
Family control_operators();
Family detection_operators();
Family elementwise_operators();
Family fused_attention_operators();
Family fused_layer_operators();
Family indexing_operators();
Family layout_operators();
Family linear_operators();
Family normalization_operators();
Family quantization_operators();
Family quantized_layer_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family region_operators();
Family sampling_operators();
Family sequence_operators();
Family signal_operators();
Family source_operators();
Family tree_operators();
Family window_operators();

// What several families share.

// Of what is unrolled: a loop, a sequence, or the way down a tree.
inline constexpr std::int64_t kMaxSteps = 10000;
inline constexpr std::string_view kConvAttributes =
    "auto_pad dilations group kernel_shape pads strides";

// With the call's attributes.
NDArray convolved(const Call& call, const NDArray& x, const NDArray& weights);
// Throws unless the sizes add up to the axis.
Arrays split_into(const NDArray& x, const Shape& sizes, std::int64_t axis);

// A 1-D array, shaped to broadcast along one axis of an array of this rank.
inline NDArray on_axis(const NDArray& values, std::int64_t axis, int rank) {
  return reshape(values, ir::joined({{values.size()}, Shape(rank - 1 - axis, 1)}));
}

}  // namespace lazuli::onnx
