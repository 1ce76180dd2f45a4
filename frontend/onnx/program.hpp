// A checked ONNX model as plain structs, so that only the files that read one include protobuf.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/api/bridge.hpp"
#include "frontend/lazy/checks.hpp"
#include "lazuli/onnx.hpp"

namespace lazuli::onnx {

using detail::as_weight;
using detail::recorded;
using frontend::fail;

using Arrays = std::vector<NDArray>;
using Names = std::vector<std::string>;
using Reals = std::vector<double>;

struct Body;
struct Operator;

// A single number or text is a list of one.
using Attribute = std::variant<Shape, Reals, Names, NDArray, std::shared_ptr<const Body>>;

struct Node {
  std::string label;  // Such as `Conv "stem"`: what an error calls it.
  SourceLocation where = SourceLocation::unknown();  // The file, and the node's number in it.
  int opset = 0;
  Names inputs;  // An empty name leaves out an optional one, here and in the outputs.
  Names outputs;
  Names reads;       // The inputs, and every name that its subgraphs read.
  Names last_reads;  // Those that nothing needs afterwards.

  const Operator* op = nullptr;
  std::map<std::string, Attribute, std::less<>> attributes;  // With the defaults of its opset.
  std::string definition;  // Without an `op`: the serialised node, for `function_body`.
};

// An ONNX graph. Its arrays are on the reference device, and in no scope.
struct Body {
  Names inputs;
  Names outputs;
  std::vector<TensorInfo> declared_outputs;
  std::map<std::string, NDArray> constants;
  std::vector<Node> nodes;
  // Of the first branch of an If: the two could not be one cond.
  std::shared_ptr<std::atomic<bool>> has_misfit = std::make_shared<std::atomic<bool>>();
};

struct Program {
  Body body;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> optional_inputs;  // The weights that the file also lists as inputs.
  bool takes_keys = false;                  // Whether the last input is `kRandomKeys`.
};

// The input that the importer adds to a model with random operators, and to each of those as its
// last. See seeds.hpp.
inline constexpr std::string_view kRandomKeys = "lazuli.random_keys";

Program read_program(const std::filesystem::path& path);

// What the standard says the node computes from inputs like these. It reads and writes the node's
// own names. An input that is left out holds no array.
Body function_body(const Node& node, std::span<const NDArray> inputs);

// The same node as a call of that operator, whose defaults fill in its attributes.
Node as_standard_operator(Node node, std::string_view op);

// Throws for an element type that lazuli lacks.
DType dtype_from_onnx(std::int64_t type);

}  // namespace lazuli::onnx
