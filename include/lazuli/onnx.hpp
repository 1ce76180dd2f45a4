// Models in the ONNX format. This header is not part of <lazuli/lazuli.hpp>: link `lazuli::onnx`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/graph.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::onnx {

/// One axis of an input or output.
struct Dimension {
  std::optional<std::int64_t> size;  ///< Nothing if each call may choose it.
  std::string name;                  ///< Such as "batch"; may be empty. It ties no axes together.
};

/// An input or output, as the model declares it.
struct TensorInfo {
  std::string name;                             ///< As in the file.
  DType dtype = DType::Unknown;                 ///< `Unknown` if an output declares none.
  std::optional<std::vector<Dimension>> shape;  ///< Nothing if not even the rank is declared.
};

/// A function from arrays to arrays. Copies are cheap and share their plans, and any thread may use
/// them. It belongs to no device and to no `ResourceScope`.
class Model {
 public:
  /// In the order that a call takes them. Weights are not among them.
  [[nodiscard]] const std::vector<TensorInfo>& inputs() const;
  /// The weights that the file also lists as inputs. `run` may replace any of them for one call.
  [[nodiscard]] const std::vector<TensorInfo>& optional_inputs() const;
  /// In the order that a call returns them.
  [[nodiscard]] const std::vector<TensorInfo>& outputs() const;

  /// Runs at once, on the inputs' device or else the default one, and returns evaluated arrays. The
  /// first call with new shapes builds their plan. On placeholders, or inside `compile`, it records
  /// its ops instead.
  std::vector<NDArray> operator()(const std::vector<NDArray>& inputs = {},
                                  SourceLocation where = {}) const;
  /// The same, with inputs and outputs by name. Any of `optional_inputs()` may be among them.
  [[nodiscard]] std::map<std::string, NDArray> run(const std::map<std::string, NDArray>& inputs,
                                                   SourceLocation where = {}) const;

  /// A model's random operators draw afresh on each call. This gives a model with the same weights
  /// and plans, whose calls draw the sequence that `seed` decides. Its copies share that sequence.
  /// The seed is an integer, or a 0-d array of one. Inside `compile`, call this on an argument of
  /// the function: a model that draws is refused there otherwise, since it would repeat itself.
  [[nodiscard]] Model with_seed(const NDArrayOrScalar& seed) const;

  /// The graph for inputs of these shapes, with the model's names for them. An input whose values
  /// decide a shape becomes a constant of the graph; the others may be placeholders.
  /// A model that draws random numbers has one more input, the last: a 0-d int64 named "seed". With
  /// it, the graph gives what the first call of `with_seed` does.
  [[nodiscard]] Graph graph(const std::vector<NDArray>& inputs = {},
                            SourceLocation where = {}) const;

 private:
  class State;
  friend Model load(const std::filesystem::path& path, SourceLocation where);
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Reads and checks a `.onnx` file, and any external data in its folder. One error lists all the
/// operators, attributes and types that lazuli lacks; docs/onnx.md has what it supports.
Model load(const std::filesystem::path& path, SourceLocation where = {});

}  // namespace lazuli::onnx
#pragma GCC visibility pop
