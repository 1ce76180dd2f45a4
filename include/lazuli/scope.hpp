// A release point, an evaluation boundary and a memory bound for the arrays made inside it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// What a `ResourceScope` enforces.
struct ScopeOptions {
  /// The most bytes that buffers allocated inside the scope may hold at once. Pending work is
  /// evaluated early when that frees memory; work that cannot fit throws `OutOfMemory`.
  std::size_t memory_limit = SIZE_MAX;
};

/// Each array joins the innermost scope that is open on the thread that makes it. Closing the scope
/// closes those arrays: they release their memory, and throw on use. A scope owns no memory itself,
/// so temporaries are still freed, and fused away, as soon as nothing refers to them.
/// The queues, buffers, kernels and events of `lazuli::opencl` are closed and kept as arrays are.
class ResourceScope {
 public:
  /// Opens a scope on this thread.
  explicit ResourceScope(ScopeOptions options = {});
  /// Closes it. This never evaluates.
  ~ResourceScope();
  ResourceScope(const ResourceScope&) = delete;
  ResourceScope& operator=(const ResourceScope&) = delete;

  /// Runs `body` in a new scope. The arrays in its result move up one level, the others are closed,
  /// and then the result is evaluated. If `body` throws, all are closed.
  template <class Body>
  static auto use(Body&& body) {
    ResourceScope scope;
    return use(scope, std::forward<Body>(body));
  }
  /// The same in `scope`, which must be this thread's innermost, and is closed afterwards.
  template <class Body>
  static auto use(ResourceScope& scope, Body&& body) {
    scope.require_innermost();
    try {
      if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
        std::forward<Body>(body)();
        scope.close();
      } else {
        auto result = std::forward<Body>(body)();
        scope.close_and_evaluate(detail::Closables(result));
        return result;
      }
    } catch (...) {
      scope.close();
      throw;
    }
  }

  /// Moves the arrays in `value`, an array or a container of them, out of this scope to the one
  /// around it.
  template <class T>
    requires detail::MayHoldArrays<T> || std::is_base_of_v<detail::Resource, T>
  T keep(T value) {
    move_out(detail::Closables(value));
    return value;
  }

  /// Closes the scope before its destructor would. Closing it again does nothing.
  void close() noexcept;

  /// The bytes now held by buffers that were allocated inside this scope.
  [[nodiscard]] std::size_t live_bytes() const;
  /// The most that `live_bytes` has been.
  [[nodiscard]] std::size_t peak_bytes() const;

 private:
  void require_innermost() const;
  void move_out(const detail::Closables& kept);
  void close_and_evaluate(const detail::Closables& survivors);

  std::shared_ptr<runtime::Scope> scope_;
};

}  // namespace lazuli
#pragma GCC visibility pop
