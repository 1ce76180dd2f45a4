#include "frontend/bridge.hpp"

#include "frontend/evaluate.hpp"
#include "frontend/inspect/graph_state.hpp"
#include "frontend/io/file.hpp"
#include "frontend/ranges.hpp"
#include "frontend/record.hpp"
#include "frontend/small_constants.hpp"
#include "lazuli/detail/file.hpp"
#include "lazuli/graph.hpp"
#include "lazuli/settings.hpp"
#include "runtime/communicator.hpp"
#include "runtime/float_mode.hpp"

namespace lazuli::detail {
namespace {

constinit thread_local const Site* outermost_site = nullptr;
constinit thread_local runtime::FloatMode callers_mode;

// A traced function's parameters have no position.
SourceLocation first_known(const NDArrayOrScalar& a, const NDArrayOrScalar& b) {
  return Access::where(Access::where(a).line() > 0 ? a : b);
}

}  // namespace

Operation::Operation(std::string_view name, SourceLocation where) : site_{name, where} {
  if (outermost_site != nullptr) return;
  outermost_site = &site_;
  attempt_.emplace();
  callers_mode = runtime::FloatMode::current();
  if (callers_mode != runtime::FloatMode{}) runtime::FloatMode{}.set();
}

Operation::Operation(std::string_view name, const NDArrayOrScalar& a, const NDArrayOrScalar& b)
    : Operation(name, a.is_scalar() ? first_known(b, a) : first_known(a, b)) {}

Operation::Operation(std::string_view name, const NDArrayOrScalar& a)
    : Operation(name, Access::where(a)) {}

Operation::~Operation() {
  if (outermost_site != &site_) return;
  outermost_site = nullptr;
  if (callers_mode != runtime::FloatMode{}) callers_mode.set();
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
  const NodePtr node = record_buffer(storage, dtype, shape, device);
  storage->block().write(0, bytes, [&](std::span<std::byte> buffer) {
    fill(buffer);
    if (storage->place() != nullptr) node->range.set(range_before_upload(buffer, dtype));
    if (dtype != DType::Bool) return;
    for (std::byte& value : buffer)
      value = std::min(value, std::byte{1});  // As a C++ bool must be.
  });
  return Access::wrap(node);
}

void save_text(std::string_view call, const std::filesystem::path& path, std::string_view text) {
  const FileOperation operation(FileOperation::Write, call, SourceLocation::unknown());
  frontend::replace_file(path, text);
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
  const DeferredIndexChecks deferred;
  const frontend::Tracing tracing(frontend::Tracing::Kind::Transform);
  return graph(inputs);
}

std::size_t own_bytes(const Graph& graph) {
  constexpr std::size_t kBytesPerNode = 1024;  // With its share of a plan.
  const GraphState& state = *GraphState::of(graph);
  std::size_t bytes = kBytesPerNode * graph.size();
  for (const auto& constant : state.constants) {
    if (constant.use_count() == 1) bytes += constant->bytes();
  }
  return bytes;
}

void evaluate_small_constants_below(std::span<const NDArray> outputs) {
  frontend::evaluate_small_constants(frontend::nodes_of(outputs));
}

void use_communicator(runtime::Communicator& communicator) {
  runtime::install_communicator(communicator);
}

}  // namespace lazuli::detail
