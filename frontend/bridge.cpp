#include "frontend/bridge.hpp"

#include "frontend/evaluate.hpp"
#include "frontend/record.hpp"
#include "frontend/small_constants.hpp"
#include "lazuli/graph.hpp"
#include "lazuli/settings.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::detail {
namespace {

thread_local const Site* outermost_site = nullptr;

}  // namespace

Operation::Operation(std::string_view name, SourceLocation where) : site_{name, where} {
  if (outermost_site == nullptr) outermost_site = &site_;
}

Operation::Operation(std::string_view name, const NDArrayOrScalar& a, const NDArrayOrScalar& b)
    : Operation(name, Access::where(a.is_scalar() ? b : a)) {}

Operation::Operation(std::string_view name, const NDArrayOrScalar& a)
    : Operation(name, Access::where(a)) {}

Operation::~Operation() {
  if (outermost_site == &site_) outermost_site = nullptr;
}

const Site& Operation::site() {
  static constexpr Site kNowhere{"NDArray"};
  return outermost_site != nullptr ? *outermost_site : kNowhere;
}

NDArray make_array(const Shape& shape, DType dtype,
                   const std::function<void(std::span<std::byte>)>& fill) {
  using namespace frontend;
  check_shape(shape);
  check_dtype(dtype);
  const std::size_t bytes = ir::byte_count(shape, dtype);
  const Device device = default_device();
  auto storage = allocate(bytes, device);
  storage->block().write(0, bytes, [&](std::span<std::byte> buffer) {
    fill(buffer);
    if (dtype != DType::Bool) return;
    for (std::byte& value : buffer)
      value = std::min(value, std::byte{1});  // As a C++ bool must be.
  });
  return Access::wrap(record_buffer(std::move(storage), dtype, shape, device));
}

NDArray as_weight(const NDArray& array) {
  NDArray own = array.to(array.device());
  Access::handle(own)->scope = runtime::kNoScope;
  if (own.is_evaluated()) Access::node(own)->storage->mark_as_weight();
  return own;
}

std::vector<NDArray> recorded(const Graph& graph, const std::vector<NDArray>& inputs,
                              Device device) {
  const DefaultDevice place(device);
  const frontend::Tracing tracing(frontend::Tracing::Kind::Transform);
  return graph(inputs);
}

void evaluate_small_constants_below(std::span<const NDArray> outputs) {
  frontend::evaluate_small_constants(frontend::nodes_of(outputs));
}

void use_communicator(runtime::Communicator& communicator) {
  runtime::install_communicator(communicator);
}

}  // namespace lazuli::detail
