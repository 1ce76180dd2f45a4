// Graphs as values: build one, call it, walk it, print it, and see what each pass makes of it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

template <class Function>
class Compiled;

/// A named input of a `Graph`. Ops record on it as on any array, but it has no value to read.
[[nodiscard]] NDArray placeholder(const std::string& name, const Shape& shape,
                                  DType dtype = DType::Float32, SourceLocation where = {});

/// One op of a `Graph`. docs/ir.md describes the ops.
struct GraphNode {
  std::string op;                     ///< As in IR text: "input", "tensor", "add" and so on.
  std::string name;                   ///< Of an input or a tensor; otherwise empty.
  DType dtype = DType::Unknown;       ///< Of its result.
  Shape shape;                        ///< Of its result.
  std::vector<std::size_t> operands;  ///< The positions of earlier nodes.
  std::string text;                   ///< The op with its attributes and post-ops, for people.
  SourceLocation where = SourceLocation::unknown();  ///< The line that recorded it.
  std::optional<std::size_t> kernel;  ///< After fusion: the kernel that stores it, if one does.
};

/// An immutable function from input arrays to output arrays. Copies are cheap, and any thread may
/// use them. It belongs to no device and to no `ResourceScope`.
class Graph {
 public:
  /// The work that leads from these placeholders to `outputs`. Evaluated arrays that it uses, and
  /// all numbers, become constants.
  Graph(const std::vector<NDArray>& inputs, const std::vector<NDArray>& outputs,
        SourceLocation where = {});

  /// The pending work of these arrays. Any placeholders in it become the inputs, in order of use.
  static Graph of(const std::vector<NDArray>& outputs, SourceLocation where = {});
  /// The graph of a compiled function, for arguments like these. Its arrays become the inputs
  /// `input_0`, `input_1` and so on, and its numbers become constants.
  template <class Function, class... Args>
  static Graph of(const Compiled<Function>& function, const Args&... args) {
    return traced([&] { return function.record_on_placeholders(args...); });
  }

  /// Reads IR text. `tensors` has the large constants that it names. An error gives the line, the
  /// column and a caret.
  static Graph parse(std::string_view text, const std::map<std::string, NDArray>& tensors = {});
  /// Reads a `.lz` file, and its large constants from `path` + ".safetensors".
  static Graph load(const std::filesystem::path& path);
  /// Writes the files that `load` reads. If it fails, the old ones stay whole.
  void save(const std::filesystem::path& path) const;

  /// Runs at once, on the inputs' device or else the default one, and returns evaluated arrays.
  /// On placeholders, or inside `compile` or a transform, it records its ops instead, with every
  /// `custom_vjp` and `stop_gradient` that it was made with.
  std::vector<NDArray> operator()(const std::vector<NDArray>& inputs = {},
                                  SourceLocation where = {}) const;

  /// The number of nodes.
  [[nodiscard]] std::size_t size() const;
  /// The node at a position. Operands come before their uses.
  [[nodiscard]] GraphNode node(std::size_t position) const;
  /// The positions of the inputs, in the order that a call takes them.
  [[nodiscard]] std::vector<std::size_t> inputs() const;
  /// The positions of the outputs.
  [[nodiscard]] std::vector<std::size_t> outputs() const;
  /// The constants of over 64 elements, which `text` only names.
  [[nodiscard]] std::map<std::string, NDArray> tensors() const;

  /// The graph as it stands after one of `pass_names()`, or after "all", on the default device.
  [[nodiscard]] Graph after(std::string_view pass) const;

  /// IR text, which `parse` reads back exactly. It cannot hold a `custom_vjp`, or a
  /// `stop_gradient` that `after` removed, so in the parsed graph a derivative through one throws.
  [[nodiscard]] std::string text() const;
  /// Graphviz's dot language. After fusion, each kernel is a cluster in its backend's colour.
  [[nodiscard]] std::string dot() const;
  /// That, drawn. Throws if Graphviz's `dot` program cannot be found.
  [[nodiscard]] std::string svg() const;
  /// Writes the graph after each pass, the plan, and each kernel's code into a folder, as
  /// `LAZULI_DUMP_DIR` does.
  void dump(const std::filesystem::path& folder) const;

 private:
  friend struct detail::GraphState;
  using Ends = std::pair<std::vector<NDArray>, std::vector<NDArray>>;
  static Graph traced(const std::function<Ends()>& record);
  explicit Graph(std::shared_ptr<const detail::GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::GraphState> state_;
};

}  // namespace lazuli
#pragma GCC visibility pop
