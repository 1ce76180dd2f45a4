// All that lazuli::onnx, lazuli::mpi and the Python bindings take from the core library besides its
// public API: this header, and the three that it includes. It is exported for them alone, and may
// change in any release. Code that shares no state, such as arithmetic on shapes, is not here: each
// library links its own copy of `lazuli_common`.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <optional>
#include <span>
#include <vector>

#include "frontend/lazy/host_array.hpp"
#include "frontend/lazy/operation.hpp"
#include "frontend/lazy/overrides.hpp"

namespace lazuli::runtime {
class Communicator;
}

#pragma GCC visibility push(default)
namespace lazuli {
class Graph;
}

namespace lazuli::detail {

// As a model keeps it: in no ResourceScope, and in memory only until a backend has packed it.
NDArray as_weight(const NDArray& array);
// The low and the high half of each uint8, along a new axis that is counted from the end. Products
// read this form in place.
NDArray halves_of(const NDArray& bytes, std::int64_t axis);
// On another thread, compiles the code that all float32 products share, if the settings would use
// it. The future waits for that when it is destroyed.
std::future<void> prepare_products(bool with_depthwise);
// The ops of a graph, recorded and not run. Without inputs, they are on this device.
std::vector<NDArray> recorded(const Graph& graph, const std::vector<NDArray>& inputs,
                              Device device);
// Whether what this thread records belongs to a function that `compile` is tracing.
bool is_compiling();
// About how much memory goes with the graph, once it has a plan.
std::size_t own_bytes(const Graph& graph);
// See frontend/lazy/small_constants.hpp.
void evaluate_small_constants_below(std::span<const NDArray> outputs);

// Makes a graph for new sizes from its sketch, which is a smaller graph that has all of its numbers
// and constants that depend on the sizes. Copies share what they have learnt.
class Resizer {
 public:
  struct Resized {
    // It takes at least one input, and does not check their shapes.
    std::function<std::vector<NDArray>(const std::vector<NDArray>&)> call;
    std::size_t bytes = 0;

    [[nodiscard]] std::size_t cached_bytes() const { return bytes; }
  };

  Resizer();
  void learn(const Graph& sketch, const Graph& whole) const;
  // Nothing if the examples so far do not show how.
  [[nodiscard]] std::optional<Resized> resize(const Graph& sketch, Device device) const;

 private:
  class __attribute__((visibility("hidden"))) Lessons;
  std::shared_ptr<Lessons> lessons_;
};

// The row-major elements of an array that is evaluated on the CPU, and else null.
const std::byte* host_elements(const NDArray& x);
// The same, to be changed before the next call of the library. Null if anything else refers to
// them.
std::byte* unshared_elements(NDArray& x);

// Whether a short look shows that they are the same work on the same arrays.
bool is_same_work(const NDArray& a, const NDArray& b);

// Until the next call, this thread's work on the CPU throws soon after `flag` is set, if its
// operands are still intact. Null for no flag.
void interrupt_when(const std::atomic<bool>* flag);
// Tells profilers of a function that has just run in NumPy, for this long.
void note_numpy_call(std::string_view name, double seconds);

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
