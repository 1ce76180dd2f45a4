#include "frontend/lazy/evaluate.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "backends/registry.hpp"
#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/origins.hpp"
#include "frontend/lazy/plan_cache.hpp"
#include "frontend/lazy/pressure.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/error.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/settings.hpp"
#include "runtime/interruption.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Binding;
using runtime::Executable;

enum class Purpose : std::uint8_t { Result, FreeingMemory };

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
void limit_unasked_outputs(Capture& capture, std::size_t asked, Purpose purpose) {
  const auto bytes = [&](ir::ValueId id) { return capture.entries()[id].node->bytes(); };
  std::vector<ir::ValueId>& outputs = capture.outputs;
  if (outputs.size() == asked) return;
  std::size_t budget = kAlwaysStored + (purpose == Purpose::Result ? bytes(outputs.back()) : 0);
  for (const ir::ValueId id : capture.buffers) budget += 3 * bytes(id);
  auto first = outputs.end();
  while (first != outputs.begin() + asked && bytes(first[-1]) <= budget) budget -= bytes(*--first);
  outputs.erase(outputs.begin() + asked, first);
}

// A loop stores its results in any case. So all are kept that anything could still ask for.
void keep_results(Capture& capture) {
  const auto& entries = capture.entries();
  const auto is_result = [](const Capture::Entry& entry) {
    return !entry.is_buffer && entry.node->op == ir::Op::Result;
  };
  if (std::ranges::none_of(entries, is_result)) return;
  std::vector<char> is_root(entries.size()), is_reachable(entries.size());
  for (const ir::ValueId root : capture.outputs) is_root[root] = 1;
  for (auto id = static_cast<ir::ValueId>(entries.size()); id-- > 0;) {
    if (is_root[id] != 0 || (is_reachable[id] == 0 && entries[id].outside_references == 0))
      continue;
    if (is_result(entries[id])) {
      capture.outputs.push_back(id);
    } else {
      for (const ir::ValueId input : capture.inputs_of(entries[id])) is_reachable[input] = 1;
    }
  }
}

// Storing every value that a variable still holds would defeat fusion, and storing none would make
// a loop that updates x and reads sum(x) quadratic. So a live value is kept if it is stored anyway,
// and is stored for the purpose if it is being computed for the second time.
void keep_live_values(Capture& capture, Purpose purpose) {
  const auto& entries = capture.entries();
  const std::size_t asked = capture.outputs.size();
  std::vector<char> is_root(entries.size());
  for (const ir::ValueId root : capture.outputs) is_root[root] = 1;
  std::vector<char> repeats_work(entries.size());
  for (ir::ValueId id = 0; id < std::ssize(entries); ++id) {
    const Capture::Entry& entry = entries[id];
    if (entry.is_buffer || is_leaf(entry.node->op) || has_results(entry.node->op) ||
        is_root[id] != 0)
      continue;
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
  limit_unasked_outputs(capture, asked, purpose);
}

// A buffer is donated if nothing can reach it once the outputs are evaluated.
std::vector<Binding> bind_buffers(const Capture& capture, const Executable* executable) {
  const auto& entries = capture.entries();
  std::vector<Binding> bindings;
  bindings.reserve(capture.buffers.size());
  for (const ir::ValueId id : capture.buffers) bindings.push_back({entries[id].node->storage});
  std::vector<char> is_stored(entries.size());
  for (const ir::ValueId output : capture.outputs) is_stored[output] = 1;
  for (std::size_t i = 0; executable != nullptr && i < capture.wanted.size(); ++i) {
    if (executable->delivers(i, bindings)) is_stored[capture.wanted[i]] = 1;
  }
  std::vector<char> is_reachable(entries.size());
  for (std::size_t id = entries.size(); id-- > 0;) {
    if (entries[id].outside_references > 0) is_reachable[id] = 1;
    if (is_reachable[id] == 0 || is_stored[id] != 0) continue;
    for (const ir::ValueId input : capture.inputs_of(entries[id])) is_reachable[input] = 1;
  }
  // A loop that is interrupted must find its operands intact when it starts again.
  const bool may_stop =
      runtime::Interruption::is_watched() && executable != nullptr && executable->has_control();
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    // The storage's owners are its node and the binding.
    bindings[i].donated =
        !may_stop && is_reachable[capture.buffers[i]] == 0 && bindings[i].storage.use_count() == 2;
    const auto origin = capture.origins.find(capture.buffers[i]);
    if (origin == capture.origins.end()) continue;
    bindings[i].donated = false;
    bindings[i].offset = bytes_before(origin->second, *entries[origin->first].node);
  }
  std::atomic_thread_fence(
      std::memory_order_acquire);  // The last other owner has finished reading.
  return bindings;
}

// The states of a loop are all live while their sums are pending, and a plan would store every one
// for those. It is better for the sums to join it. Returns the size of such a value, or else 0.
std::size_t size_of_hoarded_values(const Capture& capture) {
  const auto bytes = [&](ir::ValueId id) { return capture.entries()[id].node->bytes(); };
  std::size_t total = 0, largest = 0;
  for (const ir::ValueId id : capture.wanted) {
    total += bytes(id);
    largest = std::max(largest, bytes(id));
  }
  return total > kAlwaysStored && total > 16 * largest ? largest : 0;
}

// What should be done before an evaluation is tried again.
struct Advice {
  std::size_t room = 0;     // Make room for this many bytes.
  std::size_t hoarded = 0;  // Add the pending arrays that sum up values of this size.
};

struct Terms {
  bool may_wait = false;  // For room.
  bool may_grow = false;  // By more roots.
  Purpose purpose = Purpose::Result;
};

// Gives advice of the kinds that the terms allow, or else runs.
Advice try_evaluate(std::span<const NodePtr> roots, Terms terms) {
  Capture capture(roots, Capture::Siblings::Take);
  keep_results(capture);
  keep_live_values(capture, terms.purpose);
  if (const std::size_t size = terms.may_grow ? size_of_hoarded_values(capture) : 0)
    return {.hoarded = size};
  const Device device = roots[0]->device;
  capture.origins = find_origins(capture, device);
  std::shared_ptr<const Executable> executable = find_executable(capture, device);
  std::vector<Binding> bindings = bind_buffers(capture, executable.get());

  const std::size_t bytes = executable->bytes_needed(bindings);
  if (terms.may_wait && bytes > 0 && is_near_limit(bytes)) return {.room = bytes};
  detail::SmallVector<ir::Bits, 8> scalars;
  for (const ir::ValueId id : capture.scalars) {
    scalars.push_back(capture.entries()[id].node->attributes.bits());
  }
  const auto run = [&] {
    run_and_deliver(*executable, bindings, scalars, roots[0]->where,
                    [&](runtime::Results results) { capture.publish(std::move(results)); });
  };
  const bool has_extras = capture.outputs.size() > roots.size() || !capture.wanted.empty();
  if (has_extras && bytes <= room_under_limits() / 2) {
    try {
      run();
      return {};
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
  return {};
}

// The wide form of a weak float is seldom needed. So it stays pending, unless it would then hold
// more memory than it takes, or a growing chain of ops, or memory that may change.
bool can_stay_pending(const NodePtr& narrow, const NodePtr& wide) {
  if (wide->is_evaluated() || wide->is_symbolic()) return true;
  const std::array forms{wide, narrow};
  const Capture capture(forms);
  // The walk reaches all that the wide form needs before it turns to the other.
  return is_cheap_to_hold(capture, capture.outputs[0] + 1, wide->bytes());
}

}  // namespace

bool is_cheap_to_hold(const Capture& capture, std::size_t count, std::size_t most_bytes) {
  constexpr std::size_t kMostNodes = 64, kSmall = 256;
  std::size_t bytes = 0;
  for (const Capture::Entry& entry : std::span(capture.entries()).first(count)) {
    if (!entry.is_buffer && entry.node->op != ir::Op::Input) continue;
    if (entry.is_buffer && entry.node->storage->may_change()) return false;
    // Such as a data set of which this is a batch. A float that is held may soon be overwritten.
    const bool is_held_anyway =
        entry.is_buffer && entry.outside_references > 0 && is_integer(entry.node->dtype);
    if (!is_held_anyway) bytes += entry.node->bytes();
  }
  return count <= kMostNodes && bytes <= std::max(most_bytes, kSmall);
}

bool is_storable(const Node& node) {
  static const auto memory =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return node.op != ir::Op::Broadcast && !has_results(node.op) &&
         node.bytes() <= std::min(memory / 8, room_under_limits());
}

void evaluate(std::span<const NodePtr> nodes) {
  for (const NodePtr& first : nodes) {
    if (first->is_evaluated()) continue;
    NodeList roots;
    for (const NodePtr& node : nodes) {
      if (node->is_symbolic()) {
        fail(Fault::Type,
             "the array depends on a placeholder, or on an argument or a collective of a function "
             "that is being traced, so it has no value; read it from the result of a call, and "
             "choose with where() or cond() in place of if");
      }
      if (!node->is_evaluated() && node->device == first->device) roots.push_back(node);
    }
    if (roots.empty()) continue;
    Advice advice = try_evaluate(roots, {.may_wait = true, .may_grow = true});
    if (advice.hoarded > 0) {
      const std::vector<NodePtr> more = with_small_dependents(roots, advice.hoarded / 16);
      try {
        if (more.size() > roots.size() && try_evaluate(more, {.may_wait = true}).room == 0)
          continue;
      } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch)
        // What was asked for may still fit.
      }
      advice = try_evaluate(roots, {.may_wait = true});
    }
    if (advice.room > 0) {
      make_room(advice.room);
      try_evaluate(roots, {});
    }
  }
}

void evaluate_as_it_is(std::span<const NodePtr> nodes) {
  try_evaluate(nodes, {.purpose = Purpose::FreeingMemory});
}

std::vector<Binding> buffers_after_evaluation(const Capture& capture) {
  return bind_buffers(capture, nullptr);
}

void evaluate(std::span<const NDArray> arrays) {
  std::vector<NodePtr> nodes = nodes_of(arrays);
  for (const NDArray& array : arrays) {
    NodePtr wide = Internals::wide(array);
    if (wide && !can_stay_pending(Internals::node(array), wide)) nodes.push_back(std::move(wide));
  }
  evaluate(nodes);
}

NodePtr evaluated_node(const NDArray& array) {
  NodePtr node = Internals::node(array);
  if (!node->is_evaluated() || Internals::wide(array)) evaluate(std::span(&array, 1));
  return node;
}

std::vector<NodePtr> nodes_of(std::span<const NDArray> arrays) {
  std::vector<NodePtr> nodes;
  nodes.reserve(arrays.size());
  for (const NDArray& array : arrays) nodes.push_back(Internals::node(array));
  return nodes;
}

std::vector<NDArray> run_to_arrays(const Executable& executable, std::span<const Binding> inputs,
                                   std::span<const ir::Bits> scalars, Device device,
                                   const ir::Dims& complex) {
  if (runtime::Scope::innermost() != nullptr) make_room(executable.bytes_needed(inputs));
  const ir::Graph& graph = executable.plan().graph;
  const SourceLocation recorded =
      graph.outputs.empty() ? SourceLocation::unknown() : graph[graph.outputs[0]].where;
  return run_and_deliver(executable, inputs, scalars, recorded, [&](runtime::Results results) {
    std::vector<NDArray> arrays;
    arrays.reserve(results.size());
    std::optional<ir::Node> pairs;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ir::Node& output = graph[graph.outputs[i]];
      const bool has_pairs =
          !is_complex(output.dtype) && ir::contains(complex, static_cast<std::int64_t>(i));
      const ir::Node& type = has_pairs ? pairs.emplace(ir::as_complex(output)) : output;
      arrays.push_back(
          Internals::wrap(record_buffer(std::move(results[i]), type.dtype, type.shape, device)));
    }
    return arrays;
  });
}

std::shared_ptr<runtime::Storage> allocate(std::size_t bytes, Device device) {
  make_room(bytes);
  return blaming_caller(SourceLocation::unknown(), [&] {
    return std::make_shared<runtime::Storage>(bytes, backends::place_of(device));
  });
}

}  // namespace lazuli::frontend

void lazuli::detail::eval_arrays(std::span<const NDArray> arrays) {
  const frontend::Operation operation("eval", SourceLocation::unknown());
  frontend::evaluate(arrays);
}
