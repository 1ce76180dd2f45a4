// The derivatives and the batching rule of loops and branches.
#pragma once

#include "frontend/transforms/control_call.hpp"

namespace lazuli::frontend {

// Nothing stands for zero.
using Cotangents = std::vector<std::optional<NDArray>>;

class ControlDerivative {
 public:
  // The flagged operands depend on what is being differentiated.
  ControlDerivative(ControlCall call, Flags varying);

  [[nodiscard]] bool varies(std::size_t result) const { return result_varies_[result]; }

  // Records the op, and gives its results. If it `saves`, `backward` may follow.
  Arrays forward(bool saves);
  // From those of the results to those of the operands.
  [[nodiscard]] Cotangents backward(const Cotangents& given) const;
  // The same for `jvp`, which only pulls back through it, and never asks for its value. That is
  // then a loop that carries tangents along with the states, and saves nothing.
  [[nodiscard]] Cotangents transposed_tangents(const Cotangents& given) const;

 private:
  class Reverse;

  ControlCall call_;
  Flags varies_;  // Of the operands.
  Flags result_varies_;
  std::optional<Loop> saving_;  // The loop as it ran, if it saved every state.
  Arrays saved_;
  NDArray steps_;  // Otherwise, how many it took.
};

// One of the results of a batch of control ops.
struct BatchedResult {
  NDArray value;
  bool has_batch = false;
};

// The flagged operands have the batch as their first axis.
std::vector<BatchedResult> batch_control(const ControlCall& call, Flags batched, std::int64_t size);

}  // namespace lazuli::frontend
