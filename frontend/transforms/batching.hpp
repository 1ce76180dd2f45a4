// The batching rule of each class of op, for vmap. A rule records a step of a tape once more, with
// the batch as a new first axis.
#pragma once

#include "frontend/transforms/tape.hpp"

namespace lazuli::frontend {

// What stands for each value of the tape.
struct Batches {
  std::int64_t size = 0;
  Substitution mapped = {};  // Values that differ across the batch. They have its axis.
  Substitution shared = {};  // Values that are the same for the whole batch.

  [[nodiscard]] bool has(const NodePtr& traced) const { return mapped.has(traced); }
  [[nodiscard]] Shape with_batch(const Shape& shape) const { return ir::joined({{size}, shape}); }
  [[nodiscard]] NDArray as_it_is(const NodePtr& traced) const;
  // With the batch's axis, which repeats a shared value.
  [[nodiscard]] NDArray whole(const NodePtr& traced) const;
  // Reshaped so that it broadcasts against a batch of values that have this rank.
  [[nodiscard]] NDArray aligned(const NodePtr& traced, std::size_t rank) const;
};

// At least one operand of `step` is mapped.
using BatchingRule = NDArray(const Batches& batches, const Node& step);
BatchingRule batch_broadcasting;
// For an op that stays the same, with its axes moved up by one.
BatchingRule batch_axes;
BatchingRule batch_view;
BatchingRule batch_gather;
BatchingRule batch_contraction;
BatchingRule batch_collective;
BatchingRule batch_segments;
BatchingRule batch_library;

NDArray move_axis(const NDArray& x, std::int64_t from, std::int64_t to);

}  // namespace lazuli::frontend
