// Runs a model's nodes as calls of the public ops.
//
// What can be known before the data arrives, such as shape arithmetic, is recorded on the reference
// device. It is worked out there when an operator needs the numbers, so it compiles nothing and
// leaves no trace in the graph.
#pragma once

#include <functional>
#include <unordered_map>

#include "frontend/onnx/program.hpp"

namespace lazuli::onnx {

// When a value is known.
enum class Stage : std::uint8_t {
  Load,   // It follows from the file.
  Trace,  // It depends on the inputs' shapes too.
  Run,    // It depends on their elements.
};

struct Value;
using Values = std::vector<Value>;

// A tensor, a sequence of them, or an optional input that is left out.
struct Value {
  NDArray array;
  Stage stage = Stage::Load;
  std::shared_ptr<const Values> items = nullptr;

  static Value sequence_of(Values items);
  [[nodiscard]] bool exists() const { return items != nullptr || array.is_valid(); }
  // Each throws if it is the other.
  [[nodiscard]] const NDArray& tensor() const;
  [[nodiscard]] const Values& sequence() const;
};

// An array of one element as a number of the graph, which passes can match and kernels need not
// load.
NDArray as_number(const NDArray& x);

// Where the values of `Stage::Run` are recorded.
struct Data {
  Device device = Device::reference();
  // Evaluates one, if they depend on placeholders.
  std::function<NDArray(const NDArray&)> resolve = nullptr;
  // Told of each input of the model, and each output of its own nodes.
  std::function<void(const std::string& name, const Value& value)> watch = nullptr;
  // How often each random node has run, by its number in the file.
  mutable std::unordered_map<int, std::uint64_t> draws = {};

  // Any tensor, with elements that can be read.
  [[nodiscard]] NDArray contents(const Value& value) const;
  // Any tensor, in the form in which it joins them.
  [[nodiscard]] NDArray operand(const Value& value) const;
};

// The values of one run of one graph.
class Frame {
 public:
  Frame(const Data& data, const Frame* outer) : data_(data), outer_(outer) {}

  [[nodiscard]] const Data& data() const { return data_; }
  // Also in the graphs around this one. Null if none has it.
  [[nodiscard]] const Value* find(const std::string& name) const;
  [[nodiscard]] const Value& at(const std::string& name) const;
  void define(const std::string& name, Value value);
  void forget(const std::string& name) { values_.erase(name); }
  // Defines its outputs.
  void run(const Node& node);

 private:
  const Data& data_;
  const Frame* outer_;
  std::unordered_map<std::string, Value> values_;
};

Values run_body(const Body& body, Values inputs, const Data& data, const Frame* outer = nullptr);

// Replaces the nodes that depend on no input with their results.
void fold_constants(Body& body);

// Whether the reference interpreter would run it sooner than a kernel compiles. A loop or a branch
// may hide any amount of work.
bool is_light(const Graph& graph);

}  // namespace lazuli::onnx
