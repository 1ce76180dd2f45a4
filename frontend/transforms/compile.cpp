// Traces a function into a plan, and calls that plan without recording anything.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <tuple>

#include "frontend/driver/reuse.hpp"
#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/lazy/small_constants.hpp"
#include "frontend/lazy/weak.hpp"
#include "lazuli/detail/call.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/members.hpp"
#include "lazuli/settings.hpp"
#include "runtime/attempt.hpp"

namespace lazuli::detail {
namespace {

using namespace frontend;

constexpr std::size_t kMaxSignatures = 256;
constexpr std::size_t kMaxTraceBytes = std::size_t{48} << 20;
constexpr std::int64_t kFrozen = -1;
constexpr std::string_view kCall = "compiled function";

// Where each parameter of a traced graph comes from. It holds no handle.
struct Sources {
  struct Buffer {
    // Past the arrays' own numbers come those of their wide forms.
    std::int64_t argument = kFrozen;
    std::shared_ptr<runtime::Storage> frozen;
  };
  struct Scalar {
    std::int64_t argument = kFrozen;
    ir::Bits frozen = 0;
    DType dtype = DType::Unknown;
    SourceLocation where = SourceLocation::unknown();
  };

  // Numbers the parameters in the order of these lists.
  ir::Graph graph_of(const Capture& capture) {
    ir::Graph graph = capture.graph();
    for (const ir::ValueId id : capture.buffers) {
      const Node& node = *capture.entries()[id].node;
      buffers.push_back({node.is_symbolic() ? node.attributes.parameter() : kFrozen, node.storage});
      if (node.storage && node.trace == Tracing::current() && node.storage.use_count() == 2)
        made_bytes += node.storage->freed_bytes();
    }
    // Scalars that are equal on every call share a parameter, so that their uses can be shared too.
    std::map<std::tuple<std::int64_t, ir::Bits, DType>, std::int64_t> numbers;
    for (const ir::ValueId id : capture.scalars) {
      const Node& node = *capture.entries()[id].node;
      const std::int64_t argument = node.is_symbolic() ? node.attributes.parameter() : kFrozen;
      const ir::Bits frozen = node.is_symbolic() ? 0 : node.attributes.bits();
      const auto [number, is_new] =
          numbers.try_emplace({argument, frozen, node.dtype}, std::ssize(numbers));
      graph[id].attributes = ir::Attributes::of_parameter(number->second);
      if (is_new) scalars.push_back({argument, frozen, node.dtype, node.where});
    }
    return graph;
  }

  [[nodiscard]] SmallVector<ir::Bits, 8> scalars_from(
      std::span<const NDArrayOrScalar::Scalar> given) const {
    SmallVector<ir::Bits, 8> bits;
    for (const Scalar& scalar : scalars) {
      bits.push_back(
          scalar.argument == kFrozen
              ? scalar.frozen
              : scalar_bits({kCall, scalar.where}, given[scalar.argument], scalar.dtype));
    }
    return bits;
  }

  std::vector<Buffer> buffers;
  std::vector<Scalar> scalars;
  std::size_t made_bytes = 0;  // Of the frozen buffers that the function made while it was traced.
};

// The wide forms of weak results, where they are cheap to leave pending. Each call records them.
struct PendingForms {
  // `argument` gives the node for a buffer that is not frozen.
  [[nodiscard]] std::vector<NDArray> record_on(const std::function<NodePtr(std::size_t)>& argument,
                                               std::span<const NDArrayOrScalar::Scalar> numbers,
                                               Device device) const {
    const SmallVector<ir::Bits, 8> bits = sources.scalars_from(numbers);
    std::vector<NodePtr> nodes;
    for (const ir::Node& node : graph.nodes) {
      if (node.op == ir::Op::Input) {
        const Sources::Buffer& buffer = sources.buffers[node.attributes.parameter()];
        nodes.push_back(buffer.frozen ? record_buffer(buffer.frozen, node.dtype, node.shape, device)
                                      : argument(buffer.argument));
      } else if (node.op == ir::Op::Scalar) {
        nodes.push_back(record_source(node.op, node.dtype, {}, device,
                                      ir::Attributes::of_bits(bits[node.attributes.parameter()])));
      } else {
        nodes.push_back(record_again(node, nodes, device));
      }
    }
    std::vector<NDArray> forms;
    forms.reserve(graph.outputs.size());
    for (const ir::ValueId id : graph.outputs) forms.push_back(Internals::wrap(nodes[id]));
    return forms;
  }

  ir::Graph graph;
  Sources sources;
};

std::optional<PendingForms> as_pending_forms(std::span<const NodePtr> wide) {
  const Capture capture(wide);
  std::size_t bytes = 0;
  for (const NodePtr& node : wide) bytes += node->bytes();
  const auto has_effect = [](const Capture::Entry& entry) {
    return !entry.is_buffer && (can_throw(entry.node->op) || is_collective(entry.node->op) ||
                                has_results(entry.node->op));
  };
  if (wide.empty() || !is_cheap_to_hold(capture, capture.entries().size(), bytes) ||
      std::ranges::any_of(capture.entries(), has_effect))
    return std::nullopt;
  PendingForms forms;
  forms.graph = forms.sources.graph_of(capture);
  return forms;
}

// One signature's plan.
struct Trace {
  std::shared_ptr<const runtime::Executable> executable;
  Device device = Device::cpu();
  Sources sources;
  std::shared_ptr<const void> skeleton;
  ir::Dims complex_outputs;
  // The results that are weak floats. Their wide forms stay pending, or are the plan's last
  // outputs.
  std::vector<std::size_t> weak_results;
  std::optional<PendingForms> pending_forms;

  [[nodiscard]] std::size_t cached_bytes() const {
    return executable->cached_bytes() + sources.made_bytes;
  }
};

// Pending work that the function only captured is done once, now, and not on every call.
void evaluate_captured(std::span<const NodePtr> outputs) {
  std::vector<NodePtr> captured;
  {
    const Capture capture(outputs);
    std::vector<bool> reached(capture.entries().size());
    for (const ir::ValueId output : capture.outputs) reached[output] = true;
    for (std::size_t id = reached.size(); id-- > 0;) {
      const Capture::Entry& entry = capture.entries()[id];
      if (!reached[id] || entry.is_buffer) continue;
      const Node& node = *entry.node;
      const bool is_ours = node.trace == Tracing::current();
      if (node.name || (node.is_symbolic() && !is_ours)) {
        Site{"compile"}.fail(
            "the function captures a placeholder, or a value that escaped from another trace; pass "
            "it as an argument");
      }
      if (is_ours || class_of(node.op) == ir::OpClass::View || entry.edge_count == 0) {
        for (const ir::ValueId input : capture.inputs_of(entry)) reached[input] = true;
      } else {
        captured.push_back(*entry.owner);
      }
    }
  }
  evaluate(captured);
}

std::shared_ptr<const Trace> build_trace(const TracedResult& traced, const PlanSettings& settings) {
  const Operation operation("compile", SourceLocation::unknown());
  std::vector<NodePtr> outputs = Tracing::innermost()->collectives();
  const std::int64_t collectives = std::ssize(outputs);
  const Forms forms(traced.outputs);
  for (const NDArray& output : forms.plain) outputs.push_back(Internals::node(output));
  auto trace = std::make_shared<Trace>();
  trace->skeleton = traced.skeleton;
  trace->weak_results = forms.weak;
  trace->device = outputs.empty() ? default_device() : outputs[0]->device;
  for (const NodePtr& output : outputs) {
    if (output->device != trace->device) fail("the function's results must be on one device");
  }
  evaluate_captured(outputs);
  evaluate_small_constants(outputs);

  trace->pending_forms = as_pending_forms(std::span(outputs).last(forms.weak.size()));
  if (trace->pending_forms) outputs.resize(outputs.size() - forms.weak.size());
  ir::Graph graph = trace->sources.graph_of(Capture(outputs));
  graph.outputs.erase(graph.outputs.begin(), graph.outputs.begin() + collectives);
  trace->complex_outputs = ir::complex_outputs(graph);
  trace->executable = build_executable(std::move(graph), trace->device, settings);
  return trace;
}

}  // namespace

class TraceCache : public runtime::Cache<Trace> {
 public:
  TraceCache() : Cache(kMaxSignatures, kMaxTraceBytes) {}
};

std::shared_ptr<TraceCache> make_trace_cache() { return std::make_shared<TraceCache>(); }

bool is_tracing() { return Tracing::current() != kNoTrace; }

bool is_symbolic(const NDArray& x) {
  const NodePtr node = Internals::handle(x) ? Internals::handle(x)->node() : nullptr;
  return node && node->is_symbolic();
}

void throw_borrowed_arrays() {
  Site{"compile"}.fail(
      "an argument only refers to its arrays, as a span or std::tie does; pass a "
      "container that holds them, such as a vector. The transforms need that too");
}

struct Call::Parameters {
  std::span<const NodePtr> arguments;
  std::int64_t next_array = 0;
  std::int64_t next_scalar = 0;
};

Call::Call(const void* types) : signature_{reinterpret_cast<std::intptr_t>(types)} {}

void Call::array(const NDArray& x, bool expiring) { arrays_.push_back({&x, expiring}); }

void Call::scalar(const NDArrayOrScalar& x) {
  signature_.push_back(x.is_scalar() ? static_cast<std::int64_t>(Internals::scalar(x).index())
                                     : -1);
  if (const std::optional<double> imaginary = Internals::imaginary(x)) {
    signature_.back() = -2;
    real_parts_.push_back(std::ssize(scalars_));
    scalars_.push_back(Internals::scalar(x));
    scalars_.push_back(*imaginary);
  } else if (x.is_scalar()) {
    scalars_.push_back(x.scalar());
  } else {
    array(x.array(), false);
  }
}

void Call::frozen(std::span<const std::byte> bytes) {
  size(bytes.size());
  for (std::size_t i = 0; i < bytes.size(); i += sizeof(std::int64_t)) {
    std::int64_t word = 0;
    std::memcpy(&word, bytes.data() + i, std::min(sizeof(word), bytes.size() - i));
    signature_.push_back(word);
  }
}

NDArray Call::next_array_parameter() {
  const std::int64_t number = parameters_->next_array++;
  const Node& like = *parameters_->arguments[number];
  NodePtr wide;
  if (Internals::wide(*arrays_[number].array)) {
    wide = record_parameter(ir::Op::Input, wide_type(like.dtype), like.shape, like.device,
                            std::ssize(arrays_) + number);
  }
  return Internals::wrap(
      record_parameter(ir::Op::Input, like.dtype, like.shape, like.device, number),
      std::move(wide));
}

NDArrayOrScalar Call::next_scalar_parameter() {
  const std::int64_t number = parameters_->next_scalar++;
  const auto zero =
      std::visit([]<class T>(T) { return NDArrayOrScalar::Scalar(T{}); }, scalars_[number]);
  const Device device =
      parameters_->arguments.empty() ? default_device() : parameters_->arguments[0]->device;
  NDArrayOrScalar parameter = Internals::traced_scalar(
      record_parameter(ir::Op::Scalar, DType::Unknown, {}, device, number), zero);
  if (std::ranges::count(real_parts_, number) == 0) return parameter;
  return {complex(parameter, next_scalar_parameter()), SourceLocation::unknown()};
}

TracedResult Call::run(TraceCache& cache, const std::function<TracedResult()>& trace_function) {
  std::optional<Operation> operation(std::in_place, kCall, SourceLocation::unknown());
  SmallVector<NodePtr, 8> arguments;
  bool has_weak = false;
  for (const Argument& argument : arrays_) {
    arguments.push_back(Internals::node(*argument.array));
    has_weak = has_weak || Internals::is_weak(*argument.array);
  }
  if (has_weak) {
    std::vector<NDArray> arrays;
    for (const Argument& argument : arrays_) arrays.push_back(*argument.array);
    evaluate(arrays);
  } else if (!std::ranges::all_of(arguments, &Node::is_evaluated)) {
    evaluate(arguments);
  }
  const PlanSettings settings = PlanSettings::current();
  append_plan_key(signature_, default_device(), settings);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const NodePtr& node = arguments[i];
    const std::int64_t is_weak = Internals::is_weak(*arrays_[i].array) ? 1 : 0;
    signature_.push_back(std::int64_t{backends::device_id(node->device)} << 17 | is_weak << 16 |
                         std::ssize(node->shape) << 8 | static_cast<std::int64_t>(node->dtype));
    for (const std::int64_t size : node->shape) signature_.push_back(size);
  }
  const std::shared_ptr<const Trace> trace = cache.find_or_make(signature_, [&] {
    operation.reset();  // The function's own ops name themselves.
    const runtime::Attempt attempt;
    const Tracing tracing(Tracing::Kind::Compile);
    Parameters parameters{arguments};
    parameters_ = &parameters;
    return build_trace(trace_function(), settings);
  });

  if (!operation) operation.emplace(kCall, SourceLocation::unknown());
  for (const Sources::Buffer& buffer : trace->sources.buffers) {
    if (buffer.argument < std::ssize(arrays_)) continue;
    while (arguments.size() < 2 * arrays_.size()) arguments.push_back(nullptr);
    NodePtr& wide = arguments[buffer.argument];
    wide = Internals::wide(*arrays_[buffer.argument - arrays_.size()].array);
    evaluate({&wide, 1});
  }
  std::vector<NDArray> wide_results;
  if (trace->pending_forms) {
    const auto argument = [&](std::size_t number) {
      return number < arrays_.size() ? arguments[number]
                                     : Internals::wide(*arrays_[number - arrays_.size()].array);
    };
    wide_results = trace->pending_forms->record_on(argument, scalars_, trace->device);
    const auto may_change = [](const NodePtr& node) { return node && node->storage->may_change(); };
    if (std::ranges::any_of(arguments, may_change)) evaluate(wide_results);
  }
  const SmallVector<ir::Bits, 8> scalars = trace->sources.scalars_from(scalars_);
  SmallVector<runtime::Binding, 8> bindings;
  for (const Sources::Buffer& buffer : trace->sources.buffers) {
    if (buffer.argument == kFrozen) {
      bindings.push_back({.storage = buffer.frozen, .is_constant = true});
      continue;
    }
    // The node's only owners are its one handle, and `arguments`.
    const Argument& argument = arrays_[buffer.argument % arrays_.size()];
    const NodePtr& node = arguments[buffer.argument];
    const bool donated = argument.expiring && Internals::handle(*argument.array).use_count() == 1 &&
                         node.use_count() == 2 && node->storage.use_count() == 1;
    bindings.push_back({node->storage, donated});
  }
  std::atomic_thread_fence(
      std::memory_order_acquire);  // The last other owner has finished reading.
  TracedResult result{
      run_to_arrays(*trace->executable, bindings, scalars, trace->device, trace->complex_outputs),
      trace->skeleton};
  if (!trace->weak_results.empty()) {
    std::ranges::move(wide_results, std::back_inserter(result.outputs));
    result.outputs = joined_forms(std::move(result.outputs), trace->weak_results);
  }

  // Only now, so that a call that throws leaves the caller its arrays.
  for (const Argument& argument : arrays_) {
    if (argument.expiring) const NDArray spent = std::move(const_cast<NDArray&>(*argument.array));
  }
  return result;
}

}  // namespace lazuli::detail
