#include "frontend/evaluate.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>

#include "frontend/capture.hpp"
#include "frontend/devices.hpp"
#include "frontend/planner.hpp"
#include "frontend/record.hpp"
#include "lazuli/error.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/settings.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Binding;
using runtime::Executable;

// Early evaluation needs some memory itself, so it starts before the limit is reached.
constexpr double kPressure = 0.75;

bool would_exceed(std::size_t bytes, double share) {
  const runtime::Scope* scope = runtime::Scope::innermost();
  return scope != nullptr && scope->account()->would_exceed(bytes, share);
}

// The bytes that are left under this thread's limits.
std::size_t room() {
  const runtime::Scope* scope = runtime::Scope::innermost();
  return scope != nullptr ? scope->account()->room() : SIZE_MAX;
}

// Adds the user's call to an error from the runtime, or else the line that recorded the array.
template <class Action>
auto blaming_caller(SourceLocation recorded, Action action) {
  try {
    return action();
  } catch (const OutOfMemory& error) {
    Site site = Operation::site();
    if (site.where.line() == 0) site.where = recorded;
    throw OutOfMemory(site.message(error.what()), error.bytes_needed());
  }
}

// Until `deliver` has returned, an input that the run overwrote still passes for its old value.
template <class Deliver>
auto run_and_deliver(const Executable& executable, std::span<const Binding> inputs,
                     std::span<const ir::Bits> scalars, SourceLocation recorded, Deliver deliver) {
  runtime::Results results =
      blaming_caller(recorded, [&] { return executable.run(inputs, scalars); });
  try {
    return deliver(std::move(results));
  } catch (...) {
    executable.mark_donors_as_lost(inputs, executable.plan().steps.size());
    throw;
  }
}

// In a loop that keeps a history, every state that it ever had is live. So only as much is stored
// unasked as a step of such a loop could need, and that nearest to the roots.
void limit_unasked_outputs(Capture& capture, std::size_t asked) {
  constexpr std::size_t kAlwaysAllowed = std::size_t{16} << 20;
  const auto bytes = [&](ir::ValueId id) { return capture.entries()[id].node->bytes(); };
  std::vector<ir::ValueId>& outputs = capture.outputs;
  if (outputs.size() == asked) return;
  std::size_t budget = kAlwaysAllowed + bytes(outputs.back());
  for (const ir::ValueId id : capture.buffers) budget += 3 * bytes(id);
  auto first = outputs.end();
  while (first != outputs.begin() + asked && bytes(first[-1]) <= budget) budget -= bytes(*--first);
  outputs.erase(outputs.begin() + asked, first);
}

// Storing every value that a variable still holds would defeat fusion, and storing none would make
// a loop that updates x and reads sum(x) quadratic. So a live value is kept if it is stored anyway,
// and is stored for the purpose if it is being computed for the second time.
void keep_live_values(Capture& capture) {
  const auto& entries = capture.entries();
  const std::size_t asked = capture.outputs.size();
  std::vector<char> is_root(entries.size());
  for (const ir::ValueId root : capture.outputs) is_root[root] = 1;
  std::vector<char> repeats_work(entries.size());
  for (ir::ValueId id = 0; id < std::ssize(entries); ++id) {
    const Capture::Entry& entry = entries[id];
    if (entry.is_buffer || is_leaf(entry.node->op) || is_root[id] != 0) continue;
    const bool repeats = entry.is_recomputed ||
                         std::ranges::any_of(capture.inputs_of(entry),
                                             [&](auto input) { return repeats_work[input] != 0; });
    const bool is_live = entry.outside_references > 0;
    if (is_live && repeats && is_storable(*entry.node)) {
      capture.outputs.push_back(id);
      continue;
    }
    repeats_work[id] = static_cast<char>(repeats);
    if (is_live) capture.wanted.push_back(id);
  }
  limit_unasked_outputs(capture, asked);
}

// A buffer is donated if nothing can reach it once the outputs are evaluated.
std::vector<Binding> bind_buffers(const Capture& capture, const Executable* executable) {
  const auto& entries = capture.entries();
  std::vector<char> is_stored(entries.size());
  for (const ir::ValueId output : capture.outputs) is_stored[output] = 1;
  for (std::size_t i = 0; executable != nullptr && i < capture.wanted.size(); ++i) {
    if (executable->delivers(i)) is_stored[capture.wanted[i]] = 1;
  }
  std::vector<char> is_reachable(entries.size());
  for (std::size_t id = entries.size(); id-- > 0;) {
    if (entries[id].outside_references > 0) is_reachable[id] = 1;
    if (is_reachable[id] == 0 || is_stored[id] != 0) continue;
    for (const ir::ValueId input : capture.inputs_of(entries[id])) is_reachable[input] = 1;
  }
  std::vector<Binding> bindings;
  bindings.reserve(capture.buffers.size());
  for (const ir::ValueId id : capture.buffers) {
    const std::shared_ptr<runtime::Storage>& storage = entries[id].node->storage;
    const bool donated = is_reachable[id] == 0 && storage.use_count() == 1;
    bindings.push_back({storage, donated});
  }
  std::atomic_thread_fence(
      std::memory_order_acquire);  // The last other owner has finished reading.
  return bindings;
}

// Returns 0 when it has run, or the bytes that it needs if it should wait for `make_room`.
std::size_t try_evaluate(std::span<const NodePtr> roots, bool may_wait) {
  Capture capture(roots);
  keep_live_values(capture);
  const Device device = roots[0]->device;
  std::shared_ptr<const Executable> executable = find_executable(capture, device);
  std::vector<Binding> bindings = bind_buffers(capture, executable.get());

  const std::size_t bytes = executable->bytes_needed(bindings);
  if (may_wait && bytes > 0 && would_exceed(bytes, kPressure)) return bytes;
  detail::SmallVector<ir::Bits, 8> scalars;
  for (const ir::ValueId id : capture.scalars) {
    scalars.push_back(static_cast<ir::Bits>(capture.entries()[id].node->attributes[0]));
  }
  const auto run = [&] {
    run_and_deliver(*executable, bindings, scalars, roots[0]->where,
                    [&](runtime::Results results) { capture.publish(std::move(results)); });
  };
  const bool has_extras = capture.outputs.size() > roots.size() || !capture.wanted.empty();
  if (has_extras && bytes <= room() / 2) {
    try {
      run();
      return 0;
    } catch (const OutOfMemory&) {  // What was asked for may still fit.
      if (std::ranges::any_of(bindings, &runtime::Storage::is_lost, &Binding::storage)) throw;
    }
  }
  if (has_extras) {
    capture.outputs.resize(roots.size());
    capture.wanted.clear();
    executable = find_executable(capture, device);
    bindings.clear();
    bindings = bind_buffers(capture, executable.get());
  }
  run();
  return 0;
}

// Groups the roots that share work, or buffers that only they hold, and returns the groups that
// hold more memory than their results would.
std::vector<NodeList> groups_that_free_memory(std::span<const NodePtr> roots) {
  const Capture capture(roots);
  const auto& entries = capture.entries();
  std::vector<std::size_t> freed(entries.size());
  const std::vector<Binding> bindings = bind_buffers(capture, nullptr);
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (bindings[i].donated) freed[capture.buffers[i]] = bindings[i].storage->bytes();
  }
  boost::disjoint_sets_with_storage<> sets(entries.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    for (const std::size_t input : capture.inputs_of(entries[id])) {
      if (entries[input].edge_count > 0 || freed[input] > 0) sets.union_set(id, input);
    }
  }
  std::map<std::size_t, std::pair<std::int64_t, NodeList>> gains;
  for (const std::size_t id : capture.buffers)
    gains[sets.find_set(id)].first += static_cast<std::int64_t>(freed[id]);
  for (std::size_t i = 0; i < roots.size(); ++i) {
    auto& [gain, group] = gains[sets.find_set(static_cast<std::size_t>(capture.outputs[i]))];
    gain -= static_cast<std::int64_t>(roots[i]->bytes());
    group.push_back(roots[i]);
  }
  std::vector<NodeList> groups;
  for (auto& [set, found] : gains) {
    if (found.first > 0) groups.push_back(std::move(found.second));
  }
  return groups;
}

}  // namespace

bool is_storable(const Node& node) {
  static const auto memory =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return node.op != ir::Op::Broadcast && node.bytes() <= std::min(memory / 8, room());
}

void evaluate(std::span<const NodePtr> nodes) {
  for (const NodePtr& first : nodes) {
    if (first->is_evaluated()) continue;
    NodeList roots;
    for (const NodePtr& node : nodes) {
      if (node->is_symbolic()) {
        fail(
            "the array depends on a placeholder, or on an argument or a collective of a function "
            "that is being traced, so it has no value; read it from the result of a call, and "
            "choose with where() in place of if");
      }
      if (!node->is_evaluated() && node->device == first->device) roots.push_back(node);
    }
    if (roots.empty()) continue;
    if (const std::size_t bytes = try_evaluate(roots, true)) {
      make_room(bytes);
      try_evaluate(roots, false);
    }
  }
}

NodePtr evaluated_node(const NDArray& array) {
  NodePtr node = Access::node(array);
  evaluate(std::span(&node, 1));
  return node;
}

std::vector<NodePtr> nodes_of(std::span<const NDArray> arrays) {
  std::vector<NodePtr> nodes;
  nodes.reserve(arrays.size());
  for (const NDArray& array : arrays) nodes.push_back(Access::node(array));
  return nodes;
}

void make_room(std::size_t bytes) {
  if (!would_exceed(bytes, kPressure)) return;
  runtime::Scope& scope = *runtime::Scope::innermost();
  // The search walks all pending work, so it is repeated only once the room has shrunk.
  if (bytes <= room() && room() - bytes > scope.room_after_search / 4 * 3) return;
  std::set<NodePtr> seen;
  std::vector<NodePtr> pending;
  for (const auto& member : scope.members_so_far()) {
    const auto* handle = dynamic_cast<const detail::Handle*>(member.get());
    NodePtr node = handle != nullptr ? handle->node() : nullptr;
    if (!node || node->is_evaluated() || node->is_symbolic() || !is_storable(*node)) continue;
    if (seen.insert(node).second) pending.push_back(std::move(node));
  }
  for (const NodeList& group : groups_that_free_memory(pending)) {
    try {
      try_evaluate(group, false);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Nobody asked for these arrays. They stay pending, and whoever reads them gets the error.
    }
  }
  scope.room_after_search = room();
}

std::vector<NDArray> run_to_arrays(const Executable& executable, std::span<const Binding> inputs,
                                   std::span<const ir::Bits> scalars, Device device) {
  if (runtime::Scope::innermost() != nullptr) make_room(executable.bytes_needed(inputs));
  const ir::Graph& graph = executable.plan().graph;
  const SourceLocation recorded =
      graph.outputs.empty() ? SourceLocation::unknown() : graph[graph.outputs[0]].where;
  return run_and_deliver(executable, inputs, scalars, recorded, [&](runtime::Results results) {
    std::vector<NDArray> arrays;
    arrays.reserve(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ir::Node& output = graph[graph.outputs[i]];
      arrays.push_back(
          Access::wrap(record_buffer(std::move(results[i]), output.dtype, output.shape, device)));
    }
    return arrays;
  });
}

std::shared_ptr<runtime::Storage> allocate(std::size_t bytes, Device device) {
  make_room(bytes);
  return blaming_caller(SourceLocation::unknown(), [&] {
    return std::make_shared<runtime::Storage>(bytes, place_of(device));
  });
}

}  // namespace lazuli::frontend

void lazuli::detail::eval_arrays(std::span<const NDArray> arrays) {
  const frontend::Operation operation("eval", SourceLocation::unknown());
  frontend::evaluate(frontend::nodes_of(arrays));
}
