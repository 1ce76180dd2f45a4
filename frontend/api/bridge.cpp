#include "frontend/api/bridge.hpp"

#include "backends/registry.hpp"
#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/lazy/small_constants.hpp"
#include "lazuli/settings.hpp"
#include "runtime/communicator.hpp"
#include "runtime/interruption.hpp"
#include "runtime/profile.hpp"

namespace lazuli::detail {

NDArray as_weight(const NDArray& array) {
  NDArray own = array.to(array.device());
  Internals::handle(own)->scope = runtime::kNoScope;
  if (own.is_evaluated()) Internals::node(own)->storage->mark_as_weight();
  return own;
}

const std::byte* host_elements(const NDArray& x) {
  const frontend::NodePtr node = Internals::handle(x) ? Internals::handle(x)->node() : nullptr;
  if (!node || !node->is_evaluated() || node->device != Device::cpu() || node->storage->is_lost())
    return nullptr;
  return node->storage->data();
}

std::byte* unshared_elements(NDArray& x) {
  if (Internals::handle(x).use_count() != 1 || Internals::is_weak(x) || host_elements(x) == nullptr)
    return nullptr;
  const frontend::NodePtr node = Internals::node(x);  // Its owners are the handle and this.
  runtime::Storage& storage = *node->storage;
  if (node.use_count() != 2 || node->storage.use_count() != 1 || !storage.can_be_overwritten() ||
      storage.may_change())
    return nullptr;
  std::atomic_thread_fence(
      std::memory_order_acquire);  // The last other owner has finished reading.
  node->range.is_measured = false;
  node->range.set({});
  storage.contents_changed();
  return storage.data();
}

bool is_same_work(const NDArray& a, const NDArray& b) {
  constexpr int kMostPairs = 64;
  std::vector<std::pair<frontend::NodePtr, frontend::NodePtr>> pairs{
      {Internals::node(a), Internals::node(b)}};
  for (int seen = 0; !pairs.empty(); ++seen) {
    const auto [x, y] = std::move(pairs.back());
    pairs.pop_back();
    if (x == y) continue;
    const frontend::NodeList of_x = frontend::pending_inputs(*x),
                             of_y = frontend::pending_inputs(*y);
    if (seen > kMostPairs || x->op == ir::Op::Input || x->is_evaluated() || y->is_evaluated() ||
        class_of(x->op) > ir::OpClass::Reduce || of_x.size() != of_y.size() ||
        std::tie(x->op, x->dtype, x->shape, x->attributes, x->trace, x->device) !=
            std::tie(y->op, y->dtype, y->shape, y->attributes, y->trace, y->device) ||
        (of_x.empty() && (x->is_symbolic() != y->is_symbolic() || x->body != y->body)))
      return false;
    for (std::size_t i = 0; i < of_x.size(); ++i) pairs.emplace_back(of_x[i], of_y[i]);
  }
  return true;
}

void interrupt_when(const std::atomic<bool>* flag) { runtime::Interruption::watch(flag); }

void note_numpy_call(std::string_view name, double seconds) {
  using runtime::Clock;
  const auto time =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  if (runtime::Recording::any())
    runtime::Recording::add(runtime::kNumPyEvent, name, runtime::since(Clock::now() - time));
}

std::future<void> prepare_products(bool with_depthwise) {
  if (thread_count() == 1 || default_device() != Device::cpu() || product_backend() == "onednn")
    return {};
  // If there is no thread, or this fails, the first plan compiles it and reports any error.
  return std::async(std::launch::async | std::launch::deferred, backends::compile_blocks,
                    with_depthwise);
}

void evaluate_small_constants_below(std::span<const NDArray> outputs) {
  frontend::evaluate_small_constants(frontend::nodes_of(outputs));
}

void use_communicator(runtime::Communicator& communicator) {
  runtime::install_communicator(communicator);
}

}  // namespace lazuli::detail
