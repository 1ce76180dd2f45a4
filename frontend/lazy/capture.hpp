// One walk over the pending nodes below some roots. While it lives, they are this thread's: another
// thread that needs any of them waits, and then usually finds it evaluated.
#pragma once

#include <list>
#include <map>
#include <span>
#include <vector>

#include "frontend/lazy/node.hpp"
#include "ir/graph.hpp"
#include "runtime/cache.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

class Capture {
 public:
  // A node, at the position that it also has in `graph()`.
  struct Entry {
    const NodePtr* owner = nullptr;
    Node* node = nullptr;
    bool is_buffer = false;       // It was evaluated already.
    bool is_recomputed = false;   // An earlier evaluation computed it, and did not store it.
    long outside_references = 0;  // From handles, and from nodes that are not in this walk.
    std::size_t first_edge = 0;
    std::size_t edge_count = 0;
  };

  // Whether it also takes in the other living results of each control op.
  enum class Siblings : std::uint8_t { Leave, Take };

  // `roots` must outlive it.
  explicit Capture(std::span<const NodePtr> roots, Siblings siblings = Siblings::Leave);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::span<const ir::ValueId> inputs_of(const Entry& entry) const {
    return {edges_.data() + entry.first_edge, entry.edge_count};
  }

  // Appends all that `graph()` depends on, other than source lines that no error could name.
  void append_key(runtime::Key& key) const;
  // Its inputs are numbered as `buffers` lists them, and its scalars as `scalars` does.
  [[nodiscard]] ir::Graph graph() const;

  // Gives the outputs, and then the wanted values, their buffers. That ends the claim, and nodes
  // may die with it, so nothing else may be called afterwards.
  void publish(runtime::Results results);

  std::vector<ir::ValueId> outputs;  // At first, the roots.
  std::vector<ir::ValueId> wanted;
  std::vector<ir::ValueId> buffers;
  std::vector<ir::ValueId> scalars;
  // The slices of these buffers count from these coordinates. See origins.hpp.
  std::map<ir::ValueId, ir::Dims> origins;

 private:
  bool try_walk(std::span<const NodePtr> roots);
  void add_entry(const NodePtr& owner);
  void add_siblings();
  void release_claims();

  std::list<NodePtr> siblings_;
  std::vector<Entry> entries_;
  std::vector<ir::ValueId> edges_;
};

// Null, and empty, if the node has been evaluated, or never had an input.
NodePtr first_input(const Node& node);
NodeList pending_inputs(const Node& node);

// Tells a control op of one of its results.
void note_result(const NodePtr& result);

}  // namespace lazuli::frontend
