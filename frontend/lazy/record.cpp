#include "frontend/lazy/record.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/chains.hpp"
#include "frontend/lazy/deferral.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/index_checks.hpp"
#include "frontend/lazy/pressure.hpp"
#include "frontend/lazy/ranges.hpp"
#include "ir/control.hpp"
#include "ir/shape_rules.hpp"
#include "lazuli/settings.hpp"

namespace lazuli::frontend {
namespace {

thread_local Tracing* innermost_tracing = nullptr;

NodePtr new_node(ir::Op op, DType dtype, const Shape& shape, Device device) {
  check_shape(shape);
  if (is_complex(dtype)) check_shape(ir::joined({shape, {2}}));  // As the passes will see it.
  auto node = std::make_shared<Node>(op, dtype, shape, device);
  node->where = Operation::site().where;
  node->trace = Tracing::current();
  node->body = Tracing::body();
  return node;
}

NodePtr new_node(ir::Op op, DType dtype, const Shape& shape, Device device,
                 ir::Attributes&& attributes) {
  NodePtr node = new_node(op, dtype, shape, device);
  node->attributes = std::move(attributes);
  return node;
}

// The type that a number has when no array decides it.
DType default_type(const NDArrayOrScalar& number) {
  const NDArrayOrScalar::Scalar& scalar = Internals::scalar(number);
  if (Internals::imaginary(number)) return DType::Complex64;
  if (std::holds_alternative<bool>(scalar)) return DType::Bool;
  if (std::holds_alternative<double>(scalar)) return DType::Float32;
  const auto* whole = std::get_if<std::uint64_t>(&scalar);
  return whole != nullptr && !std::in_range<std::int64_t>(*whole) ? DType::UInt64 : DType::Int64;
}

// bool < integer < float < complex.
int kind_rank(DType dtype) {
  return is_complex(dtype) ? 3 : is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

// Its error then comes from the user's call, and no pending array depends on it.
void run_if_it_may_fail(const Node& op, std::span<const NodePtr> results) {
  if (ir::may_fail(op.op, op.attributes) && !op.is_symbolic() && !defers_index_checks() &&
      !Tracing::is_compiling() && !Deferral::postpones_evaluation())
    evaluate(results);
}

NodePtr record_number(ir::Op op, ir::Bits bits, DType dtype, Device device) {
  return record_source(op, dtype, {}, device, ir::Attributes::of_bits(bits));
}

NodePtr record_zero(DType dtype, Device device) {
  return record_number(ir::Op::Constant, 0, dtype, device);
}

// A cast in the IR is between real types.
NodePtr cast_by_parts(const NodePtr& x, DType dtype) {
  check_conversion(x->dtype, dtype);
  const DType part = ir::part_type(dtype);
  if (!is_complex(x->dtype))
    return record_complex(record_cast(x, part), record_zero(part, x->device));
  NodePtr real = record_cast(record_part(ir::Op::Real, x), part),
          imag = record_cast(record_part(ir::Op::Imag, x), part);
  return dtype == DType::Bool ? record(ir::Op::Or, dtype, x->shape, {real, imag})
                              : record_complex(real, imag);
}

// Checks a new node that has its inputs, and takes it into the graph.
void enter(const NodePtr& node) {
  const ir::Op op = node->op;
  const NodeList& inputs = node->inputs;
  if ((is_complex(node->dtype) || is_complex(inputs[0]->dtype)) && !takes_complex(op))
    fail(Fault::Type, "it cannot take complex numbers; use real(), imag() or abs()");
  if (!Tracing::is_compiling()) free_pinned_memory();
  bool is_symbolic = is_collective(op) && node->trace != kNoTrace;
  if (is_symbolic && node->body != 0)
    fail("the body of a loop, a branch or a checkpoint cannot have a collective; use a C++ loop");
  if (is_symbolic) Tracing::innermost()->add_collective(node);
  for (const NodePtr& input : inputs) {
    if (input->device != node->device) {
      fail("the operands are on different devices, ", node->device.name(), " and ",
           input->device.name(), "; move one with to()");
    }
    is_symbolic = is_symbolic || input->is_symbolic();
  }
  extend_chains(*node, inputs, !is_symbolic && node->trace == kNoTrace);
  if (is_symbolic) node->serial = next_serial();
  if (op == ir::Op::Result && !is_symbolic) note_result(node);
  if (takes_indices(op)) check_indices(*node);
  if (!is_symbolic) node->range.set(range_by_construction(*node));
  if (tests_operands(op) && node->body == 0) run_if_it_may_fail(*node, {&node, 1});
}

}  // namespace

Tracing::Tracing(Kind kind)
    : outer_(innermost_tracing),
      id_(kind != Kind::Compile && outer_ != nullptr ? outer_->id_ : next_serial()),
      is_compiling_(kind == Kind::Compile || is_compiling()),
      is_differentiating_(kind == Kind::Derivative || is_differentiating()),
      body_(kind == Kind::Body ? next_serial() : body()) {
  innermost_tracing = this;
}

Tracing::~Tracing() { innermost_tracing = outer_; }
Tracing* Tracing::innermost() { return innermost_tracing; }
TraceId Tracing::current() {
  return innermost_tracing != nullptr ? innermost_tracing->id_ : kNoTrace;
}

bool Tracing::is_compiling() {
  return innermost_tracing != nullptr && innermost_tracing->is_compiling_;
}

bool Tracing::is_differentiating() {
  return innermost_tracing != nullptr && innermost_tracing->is_differentiating_;
}

std::uint64_t Tracing::body() {
  return innermost_tracing != nullptr ? innermost_tracing->body_ : 0;
}

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

NodePtr record(ir::Op op, DType dtype, const Shape& shape, NodeList inputs,
               ir::Attributes attributes) {
  NodePtr node = new_node(op, dtype, shape, inputs[0]->device, std::move(attributes));
  node->inputs = std::move(inputs);
  enter(node);
  return node;
}

NodeList record_with_results(const ir::Node& op, NodeList inputs) {
  const NodePtr call = record(op.op, op.dtype, op.shape, std::move(inputs), op.attributes);
  NodeList results;
  for (std::size_t index = 0; index < ir::result_count(op); ++index) {
    const ir::Node result = ir::result_of(op, 0, index);
    results.push_back(
        record(ir::Op::Result, result.dtype, result.shape, {call}, result.attributes));
  }
  run_if_it_may_fail(*call, results);
  return results;
}

NodePtr record_by_rule(ir::Op op, DType dtype, NodeList inputs, ir::Attributes attributes) {
  detail::SmallVector<const Shape*, 3> shapes;
  for (const NodePtr& input : inputs) shapes.push_back(&input->shape);
  ir::RuledShape result = ir::result_shape(op, shapes, attributes);
  if (!result.fault.empty()) fail(result.fault);
  return record(op, dtype, result.shape, std::move(inputs), std::move(attributes));
}

NodePtr record_elementwise(ir::Op op, DType dtype, std::span<NodePtr> operands) {
  const Node* widest = operands[0].get();
  for (const NodePtr& x : operands) {
    if (widest->shape.empty()) widest = x.get();
    if (!x->shape.empty() && x->shape != widest->shape)
      return record_by_rule(op, dtype, {operands.begin(), operands.end()});
  }
  NodePtr node = new_node(op, dtype, widest->shape, operands[0]->device);
  for (NodePtr& x : operands) node->inputs.push_back(std::move(x));
  enter(node);
  return node;
}

NodePtr record_source(ir::Op op, DType dtype, const Shape& shape, Device device,
                      ir::Attributes attributes) {
  return new_node(op, dtype, shape, device, std::move(attributes));
}

NodePtr record_buffer(std::shared_ptr<runtime::Storage> storage, DType dtype, const Shape& shape,
                      Device device) {
  NodePtr node = new_node(ir::Op::Input, dtype, shape, device);
  node->storage = std::move(storage);
  node->evaluated.store(true, std::memory_order_release);
  return node;
}

NodePtr record_again(const ir::Node& node, std::span<const NodePtr> recorded, Device device) {
  if (node.inputs.empty())
    return record_source(node.op, node.dtype, node.shape, device, node.attributes);
  NodeList inputs;
  for (const ir::ValueId input : node.inputs) inputs.push_back(recorded[input]);
  return record(node.op, node.dtype, node.shape, std::move(inputs), node.attributes);
}

NodePtr record_parameter(ir::Op op, DType dtype, const Shape& shape, Device device,
                         std::int64_t argument) {
  NodePtr node = new_node(op, dtype, shape, device, ir::Attributes::of_parameter(argument));
  node->serial = next_serial();
  return node;
}

NodePtr record_complex(NodePtr real, NodePtr imag) {
  const DType dtype = ir::complex_type(real->dtype);
  return record_by_rule(ir::Op::Complex, dtype, {std::move(real), std::move(imag)});
}

NodePtr record_part(ir::Op op, const NodePtr& complex) {
  return record(op, ir::part_type(complex->dtype), complex->shape, {complex});
}

NodePtr record_cast(NodePtr x, DType dtype) {
  if (x->dtype == dtype) return x;
  if (is_complex(x->dtype) || is_complex(dtype)) return cast_by_parts(x, dtype);
  const Shape& shape = x->shape;
  return record(ir::Op::Cast, dtype, shape, {std::move(x)});
}

NodePtr record_cast(const NDArray& x, DType dtype) {
  NodePtr wide = is_wide(dtype) ? Internals::wide(x) : nullptr;
  return record_cast(wide ? wide : Internals::node(x), dtype);
}

NodePtr record_reshape(NodePtr x, const Shape& shape) {
  if (x->shape == shape) return x;
  const DType dtype = x->dtype;
  return record(ir::Op::Reshape, dtype, shape, {std::move(x)});
}

NodePtr record_broadcast(NodePtr x, const Shape& shape) {
  if (x->shape == shape) return x;
  check_shape(shape);
  if (ir::broadcast_shapes(x->shape, shape) != shape) {
    fail(x->shape, " does not broadcast to ", shape,
         ": counted from the last axis, each size must be the same or 1");
  }
  const DType dtype = x->dtype;
  return record(ir::Op::Broadcast, dtype, shape, {std::move(x)});
}

ir::Bits scalar_bits(const Site& site, const NDArrayOrScalar::Scalar& scalar, DType dtype) {
  const auto convert = [&]<class From>(From value) {
    return ir::dispatch(dtype, [&]<class To>(To) {
      if constexpr (detail::Integer<From> && detail::Integer<To>) {
        if (!std::in_range<To>(value)) {
          fail_at(site, Fault::Overflow, "the number ", value, " does not fit ", dtype,
                  ", which holds ", std::numeric_limits<To>::min(), " to ",
                  std::numeric_limits<To>::max(), "; convert the array with astype first");
        }
      }
      return ir::to_bits(ir::convert<To>(value));
    });
  };
  return std::visit(convert, scalar);
}

NodePtr record_operand(const NDArrayOrScalar& x, DType dtype, Device device) {
  if (!x.is_scalar()) {
    NodePtr node = Internals::node(x.array());
    if (!node->is_number)
      return is_wide(dtype) ? record_cast(x.array(), dtype) : record_cast(std::move(node), dtype);
    if (NodePtr wide = Internals::wide(x.array())) node = std::move(wide);
    if (node->device == device) return record_cast(std::move(node), dtype);
    // Like a number, it goes to any device.
    const bool is_real = !is_complex(node->dtype) && !is_complex(dtype);
    node = is_real ? record(ir::Op::Cast, dtype, {}, {node})
                   : record(ir::Op::Reshape, dtype, {}, {record_cast(node, dtype)});
    node->device = device;
    return node;
  }
  const std::optional<double> imaginary = Internals::imaginary(x);
  if (imaginary) {
    check_conversion(DType::Complex128, dtype);
    const DType part = ir::part_type(dtype);
    const auto number = [&](double value) {
      return record_number(ir::Op::Scalar, ir::encode(value, part), part, device);
    };
    const double real = std::get<double>(Internals::scalar(x));
    return is_complex(dtype) ? record_complex(number(real), number(*imaginary))
                             : number(real != 0 || *imaginary != 0);
  }
  if (is_complex(dtype)) return record_cast(record_operand(x, ir::part_type(dtype), device), dtype);
  // A traced number is converted at each call, just as it would be here.
  if (const NodePtr parameter = Internals::parameter(x)) {
    NodePtr node =
        record_parameter(ir::Op::Scalar, dtype, {}, device, parameter->attributes.parameter());
    node->trace = parameter->trace;
    return node;
  }
  const ir::Bits bits = scalar_bits(Operation::site(), Internals::scalar(x), dtype);
  return record_number(ir::Op::Scalar, bits, dtype, device);
}

NDArray literal(double value, DType dtype, Device device) {
  const DType part = ir::part_type(dtype);
  return Internals::wrap(
      record_cast(record_number(ir::Op::Constant, ir::encode(value, part), part, device), dtype));
}

NDArray literal(double value, const NDArray& like) {
  return literal(value, like.dtype(), like.device());
}

NDArray positions(const Shape& shape, Device device) {
  check_shape(shape);
  const bool is_small = std::in_range<std::int32_t>(ir::element_count(shape));
  return Internals::wrap(
      record_source(ir::Op::Iota, is_small ? DType::Int32 : DType::Int64, shape, device));
}

Common common_type(std::initializer_list<const NDArrayOrScalar*> operands) {
  std::optional<Common> arrays;
  DType numbers = DType::Bool;
  std::optional<Device> traced;
  bool is_weak = true;
  const auto type_of = [](const Node& x) { return Common{x.dtype, x.device, x.is_number}; };
  for (const NDArrayOrScalar* x : operands) {
    const Common own = x->is_scalar() ? Common{default_type(*x), Device::cpu()}
                                      : Internals::peek(x->array(), type_of);
    const DType dtype = own.dtype;
    if (x->is_scalar() || own.is_traced_number) {
      if (own.is_traced_number) traced = own.device;
      if (const NodePtr number = Internals::parameter(*x)) traced = number->device;
      if (kind_rank(dtype) > kind_rank(numbers) ||
          (dtype == DType::UInt64 && is_integer(numbers))) {
        numbers = dtype;
      }
      continue;
    }
    is_weak = is_weak && (!ir::is_inexact(dtype) || Internals::wide(x->array()));
    const bool differs = arrays && arrays->dtype != dtype;
    arrays = {differs ? ir::promote(Operation::site(), arrays->dtype, dtype) : dtype, own.device};
  }
  if (!arrays) return {numbers, traced ? *traced : default_device(), traced.has_value(), true};
  if (is_complex(numbers)) numbers = ir::complex_type(arrays->dtype);
  return {kind_rank(numbers) > kind_rank(arrays->dtype) ? numbers : arrays->dtype, arrays->device,
          false, is_weak};
}

}  // namespace lazuli::frontend
