#include "frontend/api/bridge.hpp"

#include "backends/registry.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/lazy/small_constants.hpp"
#include "lazuli/settings.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::detail {

NDArray as_weight(const NDArray& array) {
  NDArray own = array.to(array.device());
  Internals::handle(own)->scope = runtime::kNoScope;
  if (own.is_evaluated()) Internals::node(own)->storage->mark_as_weight();
  return own;
}

std::future<void> prepare_products(bool with_depthwise) {
  if (thread_count() == 1 || default_device() != Device::cpu() || product_backend() == "onednn")
    return {};
  // If there is no thread, or this fails, the first plan compiles it and reports any error.
  return std::async(std::launch::async | std::launch::deferred, backends::compile_blocks,
                    with_depthwise);
}

void evaluate_small_constants_below(std::span<const NDArray> outputs) {
  frontend::evaluate_small_constants(frontend::nodes_of(outputs));
}

void use_communicator(runtime::Communicator& communicator) {
  runtime::install_communicator(communicator);
}

}  // namespace lazuli::detail
