// Runs a program, and keeps a graph for each set of shapes.
#pragma once

#include <atomic>
#include <mutex>

#include "frontend/onnx/sketch.hpp"
#include "runtime/cache.hpp"
#include "runtime/clearable.hpp"

namespace lazuli::onnx {

// Where a call with these inputs runs.
Device device_of(const Arrays& inputs);

// Any thread may use it. The inputs that it is given must fit the program's, and include the keys.
class Runner {
 public:
  explicit Runner(Program folded) : program(std::move(folded)), decides_(program.inputs.size()) {}

  // Calls `on_recording_draws` before it records random ops that it does not run.
  Arrays call(const Arrays& inputs, const std::function<void()>& on_recording_draws);
  // As `Model::graph` describes it.
  [[nodiscard]] Graph graph(const Arrays& inputs) const;

  const Program program;

 private:
  using Resized = detail::Resizer::Resized;
  struct Shortcut;
  struct CachedGraph {
    Graph graph;
    bool draws = false;

    [[nodiscard]] std::size_t cached_bytes() const { return detail::own_bytes(graph); }
  };

  static constexpr std::size_t kMaxGraphs = 256;
  static constexpr std::size_t kMaxGraphBytes = std::size_t{48} << 20;
  // These are quick to make again.
  static constexpr std::size_t kMaxResizedBytes = std::size_t{16} << 20;

  Arrays call_graph(const Arrays& inputs, bool records,
                    const std::function<void()>& on_recording_draws);
  void start_shortcut(Sketch::Kinds kinds, const Arrays& inputs, const Graph& whole);
  [[nodiscard]] runtime::Key key(const Arrays& inputs, const std::vector<bool>& decides) const;
  [[nodiscard]] const NDArray& deciding(const Arrays& inputs, std::size_t i) const;
  [[nodiscard]] Arrays placeholders(const Arrays& inputs) const;
  // Marks the inputs whose values it has had to read.
  Graph trace(const Arrays& inputs, std::vector<bool>& decides, bool may_run_much,
              Sketch::Survey* survey = nullptr) const;
  [[nodiscard]] Arrays record(const Arrays& inputs, const Data& data) const;

  std::mutex mutex_;
  std::vector<bool> decides_;  // For each input: whether some graph is specialised to its values.
  std::atomic<bool> depends_on_data_ = false;
  runtime::Cache<CachedGraph> graphs_{kMaxGraphs, kMaxGraphBytes};
  std::atomic<bool> has_traced_ = false;
  std::shared_ptr<const Shortcut> shortcut_;
  runtime::Cache<Resized> resized_{kMaxGraphs, kMaxResizedBytes};
  runtime::Clearable clearable_{[this] {
    graphs_.clear();
    resized_.clear();
    const std::scoped_lock lock(mutex_);
    shortcut_.reset();
  }};
};

}  // namespace lazuli::onnx
