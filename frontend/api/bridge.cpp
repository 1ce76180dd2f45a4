#include "frontend/api/bridge.hpp"

#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/lazy/small_constants.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::detail {

NDArray as_weight(const NDArray& array) {
  NDArray own = array.to(array.device());
  Internals::handle(own)->scope = runtime::kNoScope;
  if (own.is_evaluated()) Internals::node(own)->storage->mark_as_weight();
  return own;
}

void evaluate_small_constants_below(std::span<const NDArray> outputs) {
  frontend::evaluate_small_constants(frontend::nodes_of(outputs));
}

void use_communicator(runtime::Communicator& communicator) {
  runtime::install_communicator(communicator);
}

}  // namespace lazuli::detail
