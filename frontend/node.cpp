#include "frontend/node.hpp"

#include <thread>
#include <vector>

#include "frontend/record.hpp"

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

}  // namespace

// The first few levels recurse, which needs no memory. Below them, inputs are handed up to the
// outermost destructor on this thread.
frontend::Node::~Node() {
  constexpr int kMaxNesting = 32;
  thread_local int nesting = 0;
  thread_local std::vector<NodeList>* postponed = nullptr;
  if (inputs.empty()) return;
  if (marker) {
    for (NodePtr& value : marker->values) inputs.push_back(std::move(value));
  }
  if (nesting == kMaxNesting) {
    postponed->push_back(std::move(inputs));
    return;
  }
  if (nesting > 0) {
    ++nesting;
    inputs = {};
    --nesting;
    return;
  }
  std::vector<NodeList> work;
  postponed = &work;
  nesting = 1;
  inputs = {};
  while (!work.empty()) {
    const NodeList next = std::move(work.back());
    work.pop_back();
  }
  nesting = 0;
  postponed = nullptr;
}

namespace detail {

frontend::NodePtr Handle::node() const {
  const SpinLock lock(busy_);
  return node_;
}

void Handle::close() noexcept {
  frontend::NodePtr released;
  const SpinLock lock(busy_);
  released.swap(node_);
}

NDArray Access::wrap(frontend::NodePtr node) {
  NDArray array;
  array.handle_ = std::make_shared<Handle>(std::move(node));
  if (runtime::Scope* scope = runtime::Scope::innermost()) scope->adopt(array.handle_);
  return array;
}

frontend::NodePtr Access::node(const NDArray& array) {
  if (!array.handle_) {
    frontend::Operation::site().fail(
        "this NDArray holds no array: it was never assigned, or it was moved from");
  }
  frontend::NodePtr node = array.handle_->node();
  if (!node) {
    frontend::Operation::site().fail(
        "the array was closed with its ResourceScope. To keep it, return it from "
        "ResourceScope::use, pass it to scope.keep, or assign it to an NDArray that holds an array "
        "of an outer scope; replacing a whole container needs scope.keep");
  }
  return node;
}

frontend::NodePtr Access::parameter(const NDArrayOrScalar& x) {
  return x.is_scalar_ && x.array_.handle_ ? node(x.array_) : nullptr;
}

NDArrayOrScalar Access::traced_scalar(frontend::NodePtr parameter, NDArrayOrScalar::Scalar kind) {
  NDArrayOrScalar x(wrap(std::move(parameter)), SourceLocation::unknown());
  x.is_scalar_ = true;
  x.scalar_ = kind;
  return x;
}

}  // namespace detail
}  // namespace lazuli
