#include "frontend/lazy/node.hpp"

#include <thread>
#include <vector>

#include "frontend/lazy/ledger.hpp"
#include "frontend/lazy/record.hpp"

namespace lazuli {
namespace {

// Held for one copy of a pointer, so spinning is cheaper than a mutex.
class SpinLock {
 public:
  explicit SpinLock(std::atomic_flag& flag) : flag_(flag) {
    while (flag_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
  }
  SpinLock(const SpinLock&) = delete;
  SpinLock& operator=(const SpinLock&) = delete;
  ~SpinLock() { flag_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& flag_;
};

// The first few levels recurse, which needs no memory. Below them, nodes are handed up to the
// outermost call on this thread.
void release(frontend::NodeList& nodes) {
  constexpr int kMaxNesting = 32;
  thread_local int nesting = 0;
  thread_local std::vector<frontend::NodeList>* postponed = nullptr;
  if (nodes.empty()) return;
  if (nesting >= kMaxNesting) {
    try {
      postponed->push_back(std::move(nodes));
      return;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
      // The stack takes one more level.
    }
  }
  if (nesting > 0) {
    ++nesting;
    for (frontend::NodePtr& node : nodes) node.reset();
    --nesting;
    return;
  }
  std::vector<frontend::NodeList> work;
  postponed = &work;
  nesting = 1;
  for (frontend::NodePtr& node : nodes) node.reset();
  while (!work.empty()) {
    const frontend::NodeList next = std::move(work.back());
    work.pop_back();
  }
  nesting = 0;
  postponed = nullptr;
}

}  // namespace

frontend::Node::~Node() {
  release(inputs);
  if (marker) release(marker->values);
}

namespace detail {

frontend::NodePtr Handle::node() const {
  if (!is_in_scope_) return node_;
  const SpinLock lock(busy_);
  return node_;
}

frontend::NodePtr Handle::wide() const {
  const SpinLock lock(busy_);
  return wide_;
}

void Handle::close() noexcept {
  frontend::NodePtr released, released_wide;
  const SpinLock lock(busy_);
  released.swap(node_);
  released_wide.swap(wide_);
}

NDArray Internals::wrap(frontend::NodePtr node, frontend::NodePtr wide) {
  if (node->is_borrowed())
    node = frontend::record(ir::Op::Reshape, node->dtype, node->shape, {node});
  return wrap_as_it_is(std::move(node), std::move(wide));
}

NDArray Internals::wrap_as_it_is(frontend::NodePtr node, frontend::NodePtr wide) {
  const bool is_pending = !node->is_symbolic() && (wide || !node->is_evaluated());
  NDArray array;
  runtime::Scope* scope = runtime::Scope::innermost();
  array.handle_ = std::make_shared<Handle>(std::move(node), std::move(wide), scope != nullptr);
  if (scope != nullptr) scope->adopt(array.handle_);
  if (is_pending) frontend::note_pending(array.handle_);
  return array;
}

frontend::NodePtr Internals::node(const NDArray& array) {
  if (!array.handle_) {
    const runtime::Attempt attempt;
    frontend::Operation::site().fail(
        "this NDArray holds no array: it was never assigned, or it was moved from");
  }
  frontend::NodePtr node = array.handle_->node();
  if (!node) {
    const runtime::Attempt attempt;
    frontend::Operation::site().fail(
        "the array was closed with its ResourceScope. To keep it, return it from "
        "ResourceScope::use, pass it to scope.keep, or assign it to an NDArray that holds an array "
        "of an outer scope; replacing a whole container needs scope.keep");
  }
  return node;
}

frontend::NodePtr Internals::parameter(const NDArrayOrScalar& x) {
  return x.is_scalar_ && x.array_.handle_ ? node(x.array_) : nullptr;
}

NDArrayOrScalar Internals::traced_scalar(frontend::NodePtr parameter,
                                         NDArrayOrScalar::Scalar kind) {
  NDArrayOrScalar x(wrap(std::move(parameter)), SourceLocation::unknown());
  x.is_scalar_ = true;
  x.scalar_ = kind;
  return x;
}

}  // namespace detail
}  // namespace lazuli
