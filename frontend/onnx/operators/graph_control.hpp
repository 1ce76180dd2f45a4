// If, Loop and Scan as lazuli's own branches and loops. Each gives nothing if the node cannot be
// one: a shape depends on the step or on the branch, a value is a sequence, or a body draws random
// numbers. Any other fault in a body also gives nothing, and shows when that is unrolled.
#pragma once

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

std::optional<Values> as_cond(Call& call);
std::optional<Values> as_loop(Call& call);
// The steps are the first axis, of `xs` and of what is collected.
std::optional<Values> as_scan(Call& call, const Arrays& xs);

// A number that is known while the model is traced.
Value known(auto number) {
  const frontend::DefaultDevice host(Device::reference());
  return {array(number), Stage::Trace};
}

}  // namespace lazuli::onnx
