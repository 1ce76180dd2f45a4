// All that lazuli::onnx and lazuli::mpi take from the core library besides its public API. It is
// exported for them alone, and may change in any release. Code that shares no state, such as
// arithmetic on shapes, is not here: each library links its own copy of `lazuli_common`.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/message.hpp"
#include "lazuli/ndarray.hpp"
#include "runtime/attempt.hpp"

namespace lazuli::runtime {
class Communicator;
}

#pragma GCC visibility push(default)
namespace lazuli {
class Graph;
}

namespace lazuli::detail {

// Marks a call of the public API. When ops are built from other ops, the outermost call is the one
// that errors name, and whose line the nodes get. It also gives the thread the default
// floating-point mode.
class Operation {
 public:
  Operation(std::string_view name, SourceLocation where);
  // A number's position may be far from the op: it can be an argument of a compiled function.
  Operation(std::string_view name, const NDArrayOrScalar& a, const NDArrayOrScalar& b);
  Operation(std::string_view name, const NDArrayOrScalar& a);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  static const Site& site();

 private:
  Site site_;
  std::optional<runtime::Attempt> attempt_;  // Of the outermost.
};

// One that reads or writes a file, whose failure need not be that of a rank's step.
class FileOperation {
 public:
  using enum runtime::Attempt::File;
  FileOperation(runtime::Attempt::File use, std::string_view name, SourceLocation where)
      : attempt_(use), operation_(name, where) {}

 private:
  runtime::Attempt attempt_;
  Operation operation_;
};

// While it lives, this thread's new arrays go to this device.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice();

 private:
  std::optional<Device> outer_;
};

// While it lives, this thread's gathers and scatters leave their indices to the kernels. It is for
// indices that lazuli has made itself, and for work that is evaluated before the user sees it.
class DeferredIndexChecks {
 public:
  DeferredIndexChecks();
  DeferredIndexChecks(const DeferredIndexChecks&) = delete;
  DeferredIndexChecks& operator=(const DeferredIndexChecks&) = delete;
  ~DeferredIndexChecks();
};

// An array on the default device, whose bytes `fill` writes.
NDArray make_array(const Shape& shape, DType dtype,
                   const std::function<void(std::span<std::byte>)>& fill);
// As a model keeps it: in no ResourceScope, and in memory only until a backend has packed it.
NDArray as_weight(const NDArray& array);
// The ops of a graph, recorded and not run. Without inputs, they are on this device.
std::vector<NDArray> recorded(const Graph& graph, const std::vector<NDArray>& inputs,
                              Device device);
// About how much memory goes with the graph, once it has a plan.
std::size_t own_bytes(const Graph& graph);
// See frontend/small_constants.hpp.
void evaluate_small_constants_below(std::span<const NDArray> outputs);

// It must live for as long as the process does.
void use_communicator(runtime::Communicator& communicator);
// The same arrays, after a collective that throws unless every rank has this digest of its keys.
std::vector<NDArray> with_keys_compared(std::vector<NDArray> arrays, std::int64_t digest);
// Those of small arrays share a message.
std::vector<NDArray> sum_over_ranks(std::span<const NDArray> arrays);
// Stacked along a new first axis.
NDArray gather_from_ranks(const NDArray& x);
NDArray broadcast_from_rank(const NDArray& x, int root);

}  // namespace lazuli::detail
#pragma GCC visibility pop

namespace lazuli::frontend {

using detail::DefaultDevice;
using detail::DeferredIndexChecks;
using detail::FileOperation;
using detail::make_array;
using detail::Operation;

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  Operation::site().fail(parts...);
}

}  // namespace lazuli::frontend
