#include "frontend/lazy/capture.hpp"

#include <condition_variable>
#include <mutex>

#include "ir/control.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

constexpr std::size_t kTypicalNodes = 16;

// Held to walk or to change the recorded graph, but never while a plan is built or run.
struct GraphLock {
  std::mutex mutex;
  std::condition_variable released;
  std::uint64_t walks = 0;
};

GraphLock& graph_lock() {
  static runtime::Immortal<GraphLock> lock;
  return lock.value;
}

// All that a plan knows of a recorded node. Both its key and its graph are made from these fields.
struct PlannedNode {
  ir::Op op;
  DType dtype;
  const Shape& shape;
  std::span<const ir::ValueId> inputs;
  const ir::Attributes& attributes;
  const SourceLocation& where;
};

// The result may refer to `moved`.
PlannedNode planned(const Capture& capture, const Capture::Entry& entry, ir::Attributes& moved) {
  const Node& node = *entry.node;
  const std::span<const ir::ValueId> inputs = capture.inputs_of(entry);
  const auto origin = inputs.empty() ? capture.origins.end() : capture.origins.find(inputs[0]);
  if (origin != capture.origins.end()) {
    ir::Window window = node.attributes.window();
    for (std::size_t i = 0; i < window.start.size(); ++i) window.start[i] -= origin->second[i];
    moved = ir::Attributes::of_window(window);
  }
  return {entry.is_buffer ? ir::Op::Input : node.op,
          node.dtype,
          node.shape,
          inputs,
          origin != capture.origins.end() ? moved : node.attributes,
          node.where};
}

}  // namespace

Capture::Capture(std::span<const NodePtr> roots, Siblings siblings) {
  entries_.reserve(kTypicalNodes);
  edges_.reserve(2 * kTypicalNodes);
  std::unique_lock lock(graph_lock().mutex);
  while (!try_walk(roots)) graph_lock().released.wait(lock);
  if (siblings == Siblings::Take) add_siblings();
  // Claimed all at once, so that two threads can never wait for each other.
  for (const Entry& entry : entries_) entry.node->is_claimed = !entry.is_buffer;
}

Capture::~Capture() {
  if (entries_.empty()) return;
  const std::scoped_lock lock(graph_lock().mutex);
  release_claims();
}

void Capture::release_claims() {
  for (const Entry& entry : entries_) entry.node->is_claimed = false;
  entries_.clear();
  graph_lock().released.notify_all();
}

bool Capture::try_walk(std::span<const NodePtr> roots) {
  entries_.clear();
  edges_.clear();
  outputs.clear();
  buffers.clear();
  scalars.clear();
  const std::uint64_t walk = ++graph_lock().walks;
  // Each node with the number of its inputs that have been visited.
  std::vector<std::pair<const NodePtr*, std::size_t>> stack;
  stack.reserve(kTypicalNodes);
  for (const NodePtr& root : roots) {
    if (root->visit != walk) stack.emplace_back(&root, 0);
    while (!stack.empty()) {
      const NodePtr& owner = *stack.back().first;
      if (owner->is_claimed) return false;
      const std::size_t next = stack.back().second++;
      if (next == owner->inputs.size()) {
        owner->visit = walk;
        add_entry(owner);
        stack.pop_back();
      } else if (owner->inputs[next]->visit != walk) {
        stack.emplace_back(&owner->inputs[next], 0);
      }
    }
    outputs.push_back(root->position);
  }
  return true;
}

void Capture::add_entry(const NodePtr& owner) {
  Node& node = *owner;
  node.position = static_cast<ir::ValueId>(entries_.size());
  const bool is_buffer = node.is_evaluated();
  entries_.push_back({&owner, &node, is_buffer, !is_buffer && node.computed_before,
                      owner.use_count(), edges_.size(), node.inputs.size()});
  for (const NodePtr& input : node.inputs) {
    edges_.push_back(input->position);
    --entries_[input->position].outside_references;
  }
  if (is_buffer || node.op == ir::Op::Input) {
    buffers.push_back(node.position);
  } else if (node.op == ir::Op::Scalar) {
    scalars.push_back(node.position);
  }
}

void Capture::add_siblings() {
  const std::size_t walked = entries_.size();
  for (std::size_t id = 0; id < walked; ++id) {
    const Node& control = *entries_[id].node;
    if (!control.results) continue;
    for (const std::weak_ptr<Node>& weak : *control.results) {
      NodePtr result = weak.lock();
      if (!result || result->visit == control.visit || result->is_evaluated()) continue;
      add_entry(siblings_.emplace_back(std::move(result)));
      --entries_.back().outside_references;
    }
  }
}

void Capture::append_key(runtime::Key& key) const {
  key.reserve(key.size() + 4 * entries_.size() + edges_.size() + 16);
  const auto put_list = [&](const auto& list) {
    key.push_back(std::ssize(list));
    key.insert(key.end(), list.begin(), list.end());
  };
  put_list(outputs);
  put_list(wanted);
  ir::Attributes moved;
  for (const Entry& entry : entries_) {
    const auto [op, dtype, shape, inputs, attributes, where] = planned(*this, entry, moved);
    key.push_back(static_cast<std::int64_t>(inputs.size() << 24 | shape.size() << 16 |
                                            static_cast<std::size_t>(dtype) << 8 |
                                            static_cast<std::size_t>(op)));
    for (const std::int64_t size : shape) key.push_back(size);
    for (const ir::ValueId input : inputs) key.push_back(input);
    // A parameter's number follows from its place in the graph.
    const ir::AttributeKind kind = info(op).attributes;
    if (kind != ir::AttributeKind::None && kind != ir::AttributeKind::Parameter)
      put_list(attributes.words());
    if (is_control(op)) put_list(attributes.bodies()->key);
    // An error in a run names its source line. No other op's line changes what a plan does.
    if (can_throw(op)) {
      key.push_back(reinterpret_cast<std::intptr_t>(where.file()));
      key.push_back(where.line());
    }
  }
}

ir::Graph Capture::graph() const {
  ir::Graph graph{{}, outputs, wanted};
  graph.nodes.reserve(entries_.size());
  ir::Attributes moved;
  for (const Entry& entry : entries_) {
    const auto [op, dtype, shape, inputs, attributes, where] = planned(*this, entry, moved);
    graph.add({op, dtype, shape, {inputs.begin(), inputs.end()}, attributes, where});
  }
  for (const auto* parameters : {&buffers, &scalars}) {
    for (std::int64_t i = 0; i < std::ssize(*parameters); ++i)
      graph[(*parameters)[i]].attributes = ir::Attributes::of_parameter(i);
  }
  return graph;
}

void Capture::publish(runtime::Results results) {
  std::vector<NodeList> dropped;  // Destroyed after the lock is released.
  dropped.reserve(results.size());
  const std::scoped_lock lock(graph_lock().mutex);
  for (std::size_t i = 0; i < results.size(); ++i) {
    Node& node = *entries_[i < outputs.size() ? outputs[i] : wanted[i - outputs.size()]].node;
    if (!results[i] || node.is_evaluated()) continue;
    node.storage = std::move(results[i]);
    node.storage->note_range(node.range.get(), node.dtype);
    if (node.is_weight && node.storage.use_count() == 1) node.storage->mark_as_weight();
    node.evaluated.store(true, std::memory_order_release);
    dropped.push_back(std::move(node.inputs));
  }
  for (const Entry& entry : entries_) {
    const ir::OpClass kind = class_of(entry.node->op);
    entry.node->computed_before = kind != ir::OpClass::Source && kind != ir::OpClass::View;
  }
  release_claims();
}

NodePtr first_input(const Node& node) {
  const std::scoped_lock lock(graph_lock().mutex);
  return node.inputs.empty() ? nullptr : node.inputs[0];
}

NodeList pending_inputs(const Node& node) {
  const std::scoped_lock lock(graph_lock().mutex);
  return node.inputs;
}

void note_result(const NodePtr& result) {
  Node& control = *result->inputs[0];
  const std::scoped_lock lock(graph_lock().mutex);
  if (!control.results) control.results = std::make_unique<std::vector<std::weak_ptr<Node>>>();
  control.results->push_back(result);
}

}  // namespace lazuli::frontend
