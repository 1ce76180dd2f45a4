// The recorded graph: reference-counted nodes, and the handles through which arrays hold them.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "ir/dims.hpp"
#include "ir/known_range.hpp"
#include "ir/op.hpp"
#include "lazuli/detail/resource.hpp"
#include "lazuli/ndarray.hpp"
#include "runtime/scope.hpp"
#include "runtime/storage.hpp"

namespace lazuli::frontend {

using ir::Range;

struct Node;
using NodePtr = std::shared_ptr<Node>;
using NodeList = detail::SmallVector<NodePtr, 3>;

using TraceId = std::uint64_t;
inline constexpr TraceId kNoTrace = 0;

// A user's derivative for one call of a function.
struct CustomRule {
  using Arrays = std::vector<NDArray>;
  std::function<Arrays(const Arrays& arguments, const Arrays& results, const Arrays& cotangents)>
      pull_back;
  std::size_t argument_count = 0;
};

// Makes a reshape that changes nothing stand for a result of such a call; or, without a rule, for
// an argument as the function's body sees it, which has no derivative. Only transforms look at it.
struct Marker {
  std::shared_ptr<const CustomRule> rule = nullptr;
  NodeList values = {};  // The call's arguments, and then its results.
  std::size_t result = 0;
};

// The pending ops that lead to a node. See chains.hpp.
struct Chain {
  static constexpr std::uint16_t kNoLine = UINT16_MAX;

  int depth = 0;
  std::uint16_t line = kNoLine;      // The least that it has noted.
  std::uint16_t last_cut = kNoLine;  // Where the chain that it goes on from was cut.
};

struct Node {
  Node(ir::Op kind, DType type, const Shape& extents,
       Device place)  // NOLINT(modernize-pass-by-value)
      : op(kind), dtype(type), device(place), shape(extents) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  // Takes no stack, however deep the graph.
  ~Node();

  [[nodiscard]] bool is_evaluated() const { return evaluated.load(std::memory_order_acquire); }
  // Whether it depends on a placeholder, or on an argument of a traced function.
  [[nodiscard]] bool is_symbolic() const { return serial > 0; }
  [[nodiscard]] bool is_borrowed() const { return is_evaluated() && storage->is_borrowed(); }
  [[nodiscard]] std::size_t bytes() const { return ir::byte_count(shape, dtype); }

  // Fixed once it is recorded.
  ir::Op op;
  DType dtype;
  Device device;
  bool is_number = false;    // It is arithmetic on traced numbers alone, and promotes as they do.
  bool is_weight = false;    // Its storage will start as one. See Storage::mark_as_weight.
  std::uint64_t serial = 0;  // Symbolic nodes are numbered in the order of recording.
  Shape shape;
  ir::Attributes attributes;  // A Scalar's bits; for a traced argument, its number.
  SourceLocation where = SourceLocation::unknown();
  TraceId trace = kNoTrace;                 // The trace that was running when it was recorded.
  std::uint64_t body = 0;                   // And the serial at which the innermost body began.
  std::unique_ptr<const std::string> name;  // Of a placeholder.
  std::unique_ptr<Marker> marker;

  ir::KnownRange range;
  std::atomic<Chain> chain;

  // Set once, before `evaluated`.
  std::shared_ptr<runtime::Storage> storage;
  std::atomic<bool> evaluated{false};

  // Guarded by the lock in capture.cpp.
  bool is_claimed = false;       // A thread is evaluating a graph that includes it.
  bool computed_before = false;  // Inside a kernel, without being stored.
  std::int32_t position = 0;     // Its position in the last walk that reached it, and that walk.
  std::uint64_t visit = 0;
  NodeList inputs;  // Dropped once it is evaluated.
  // Of an op that has results. Those that live when it runs are stored, so that it need not run
  // again.
  std::unique_ptr<std::vector<std::weak_ptr<Node>>> results;
};

}  // namespace lazuli::frontend

namespace lazuli::detail {

// What the copies of one NDArray share, and what a scope closes.
class Handle final : public runtime::ScopeMember {
 public:
  Handle(frontend::NodePtr node, frontend::NodePtr wide, bool is_in_scope)
      : is_in_scope_(is_in_scope),
        is_weak_(wide != nullptr),
        node_(std::move(node)),
        wide_(std::move(wide)) {}

  // Null once it is closed, which another thread may do at any time.
  [[nodiscard]] frontend::NodePtr node() const;
  // Without counting a reference. Null if a scope may close it.
  [[nodiscard]] const frontend::Node* lasting_node() const {
    return is_in_scope_ ? nullptr : node_.get();
  }
  // The float64 form of a weak float (frontend/lazy/weak.hpp), and else null.
  [[nodiscard]] frontend::NodePtr wide() const;
  [[nodiscard]] bool is_weak() const { return is_weak_; }
  void close() noexcept override;

 private:
  mutable std::atomic_flag busy_;
  bool is_in_scope_;  // When it was made. Else nothing closes it, and a read needs no lock.
  bool is_weak_;
  frontend::NodePtr node_;
  frontend::NodePtr wide_;
};

// The library's way into the private parts of its public types.
struct Internals {
  // A new handle in this thread's innermost scope. Only `borrow` makes an array that is borrowed
  // memory; an op that passes such a node on gives a pending view, which evaluation copies.
  static NDArray wrap(frontend::NodePtr node, frontend::NodePtr wide = nullptr);
  static NDArray wrap_as_it_is(frontend::NodePtr node, frontend::NodePtr wide = nullptr);
  // Throws if the array is closed or empty.
  static frontend::NodePtr node(const NDArray& array);
  // `read(*node(array))`, but quicker.
  static auto peek(const NDArray& array, const auto& read) {
    const frontend::Node* lasting = array.handle_ ? array.handle_->lasting_node() : nullptr;
    if (lasting != nullptr) return std::invoke(read, *lasting);
    return std::invoke(read, *node(array));
  }
  static bool is_weak(const NDArray& array) { return array.handle_ && array.handle_->is_weak(); }
  static frontend::NodePtr wide(const NDArray& array) {
    return is_weak(array) ? array.handle_->wide() : nullptr;
  }
  static const std::shared_ptr<Handle>& handle(const NDArray& array) { return array.handle_; }

  // Throws if the resource is closed or empty. `kind` is for that message.
  static std::shared_ptr<void> object(const Resource& resource, std::string_view kind);
  static const std::shared_ptr<ResourceHandle>& handle(const Resource& x) { return x.handle_; }

  static SourceLocation where(const NDArrayOrScalar& x) { return x.where_; }
  // For a traced number, this is a zero of its kind.
  static const NDArrayOrScalar::Scalar& scalar(const NDArrayOrScalar& x) { return x.scalar_; }
  static std::optional<double> imaginary(const NDArrayOrScalar& x) { return x.imaginary_; }
  // The leaf that stands for a traced number; null for any other.
  static frontend::NodePtr parameter(const NDArrayOrScalar& x);
  static NDArrayOrScalar traced_scalar(frontend::NodePtr parameter, NDArrayOrScalar::Scalar kind);
};

}  // namespace lazuli::detail
