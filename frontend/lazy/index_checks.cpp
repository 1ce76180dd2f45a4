#include "frontend/lazy/index_checks.hpp"

#include <array>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/ranges.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/reductions.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;

// The array below ops that keep every value. With `through_windows`, below any view.
NodePtr source_of(NodePtr node, bool through_windows) {
  while (true) {
    const bool is_window = node->op == Op::Slice || node->op == Op::Unfold;
    const bool is_view = class_of(node->op) == ir::OpClass::View && (through_windows || !is_window);
    if (!is_view && !(node->op == Op::Cast && node->dtype == DType::Int64)) return node;
    NodePtr below = first_input(*node);
    if (!below || !is_integer(below->dtype) || (!is_view && below->dtype == DType::UInt64))
      return node;
    node = std::move(below);
  }
}

// By kernels, for elements that are on a device, or too many to store.
Range reduced_range(const NodePtr& node) {
  const NDArray x = Internals::wrap(node), low = min(x), high = max(x);
  evaluate(std::array{Internals::node(low), Internals::node(high)});
  const auto read = [](const NDArray& end) {
    return range_of_elements(end.to_bytes(), end.dtype());
  };
  return {read(low).low, read(high).high};
}

Range measured_range(const NodePtr& node) {
  if (node->range.is_measured.load(std::memory_order_acquire)) return node->range.get();
  if (is_storable(*node)) evaluate({&node, 1});
  const bool is_stored = node->is_evaluated();
  const Range range = is_stored && node->storage->place() == nullptr
                          ? range_of_elements(node->storage->contents(), node->dtype)
                          : reduced_range(node);
  if (is_stored && !node->storage->may_change()) {
    node->range.set(range);
    node->storage->note_range(range, node->dtype);
    node->range.is_measured.store(true, std::memory_order_release);
  }
  return range;
}

}  // namespace

void check_indices(const Node& op) {
  const NodePtr& indices = op.inputs[1];
  if (defers_index_checks() || Tracing::is_compiling() || op.is_symbolic() || op.bytes() == 0 ||
      indices->bytes() == 0)
    return;
  const std::int64_t extent = op.inputs[0]->shape[op.attributes.axis()];
  const auto fits = [&](Range range) { return range.indexes(extent); };
  if (fits(range_of(*indices))) return;

  // One look at a buffer serves all of its slices, such as the minibatches of an epoch.
  const NodePtr whole = source_of(indices, true);
  if (fits(range_of(*whole))) return;
  if (whole->is_evaluated() && !whole->storage->may_change() && fits(measured_range(whole))) return;
  const Range range = measured_range(source_of(indices, false));
  if (!fits(range))
    runtime::throw_bad_index(op.op, range.high >= extent ? range.high : range.low, extent,
                             op.where);
}

}  // namespace lazuli::frontend
