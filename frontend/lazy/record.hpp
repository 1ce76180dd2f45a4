// What every op uses to add nodes to the recorded graph.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "frontend/lazy/checks.hpp"
#include "frontend/lazy/node.hpp"
#include "frontend/lazy/overrides.hpp"
#include "lazuli/creation.hpp"

namespace lazuli::ir {
struct Node;
}

namespace lazuli::frontend {

using detail::Internals;

// Marks this thread as tracing while it lives.
class Tracing {
 public:
  // What the others record belongs to the trace of `compile` around it, if there is one.
  enum class Kind : std::uint8_t { Compile, Transform, Derivative, Body };

  explicit Tracing(Kind kind);
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing();

  // Null, and kNoTrace, if this thread is not tracing.
  static Tracing* innermost();
  static TraceId current();
  // Whether what is recorded belongs to a function that `compile` is tracing.
  static bool is_compiling();
  // Whether it may be differentiated, by a transform that is tracing.
  static bool is_differentiating();
  // That, or a `Graph` of the node could be differentiated later.
  static bool may_differentiate(const Node& node) {
    return is_differentiating() || (node.is_symbolic() && !is_compiling());
  }
  // The serial at which the innermost body of a loop or a branch began; 0 if there is none.
  static std::uint64_t body();

  // Those that were recorded while this was the innermost, in order.
  [[nodiscard]] const std::vector<NodePtr>& collectives() const { return collectives_; }
  void add_collective(NodePtr node) { collectives_.push_back(std::move(node)); }

 private:
  Tracing* outer_;
  TraceId id_;
  bool is_compiling_;
  bool is_differentiating_;
  std::uint64_t body_;
  std::vector<NodePtr> collectives_;
};

// Larger than any before. Traces and symbolic nodes get one.
std::uint64_t next_serial();

// An op on at least one input. They must share a device. One that may refuse its operands runs at
// once, unless it is being traced.
NodePtr record(ir::Op op, DType dtype, const Shape& shape, NodeList inputs,
               ir::Attributes attributes = {});
// The same, with the shape that the op's rule gives. Throws if the inputs do not fit each other.
NodePtr record_by_rule(ir::Op op, DType dtype, NodeList inputs, ir::Attributes attributes = {});
// The same, but quicker for operands of one shape, and numbers. It takes them over.
NodePtr record_elementwise(ir::Op op, DType dtype, std::span<NodePtr> operands);
NodePtr record_source(ir::Op op, DType dtype, const Shape& shape, Device device,
                      ir::Attributes attributes = {});
NodePtr record_buffer(std::shared_ptr<runtime::Storage> storage, DType dtype, const Shape& shape,
                      Device device);
// A node of an ir::Graph that is no parameter, on what was `recorded` for the nodes before it.
NodePtr record_again(const ir::Node& node, std::span<const NodePtr> recorded, Device device);
// Stands for argument number `argument` of the function being traced.
NodePtr record_parameter(ir::Op op, DType dtype, const Shape& shape, Device device,
                         std::int64_t argument);

// An op that has results, and then each of those.
NodeList record_with_results(const ir::Node& op, NodeList inputs);

// Of two float32 or float64 parts.
NodePtr record_complex(NodePtr real, NodePtr imag);
// `op` is Real or Imag.
NodePtr record_part(ir::Op op, const NodePtr& complex);

// These return their operand when there is nothing to do.
NodePtr record_cast(NodePtr x, DType dtype);
// To float64, a weak float has all of that type's precision.
NodePtr record_cast(const NDArray& x, DType dtype);
NodePtr record_reshape(NodePtr x, const Shape& shape);
// Throws if the shapes do not match.
NodePtr record_broadcast(NodePtr x, const Shape& shape);

// An array or a number as a node of this type.
NodePtr record_operand(const NDArrayOrScalar& x, DType dtype, Device device);
// A number that is part of a composition, which passes and kernels may therefore depend on.
NDArray literal(double value, DType dtype, Device device);
NDArray literal(double value, const NDArray& like);
// 0, 1, 2 and so on over `shape`: as int32 if they fit, since that is faster, and else as int64.
NDArray positions(const Shape& shape, Device device);

// Numbers that an op has worked out on the host.
template <class T>
NDArray host_array(const std::vector<T>& values, const Shape& shape, Device device) {
  const DefaultDevice place(device);
  return array(values, shape);
}

// Throws if an integer does not fit an integer type.
ir::Bits scalar_bits(const Site& site, const NDArrayOrScalar::Scalar& scalar, DType dtype);

// The type and device of an op's result on these operands, with numbers being weak.
struct Common {
  DType dtype;
  Device device;
  bool is_traced_number = false;  // No operand is an array, and some number is traced.
  bool is_weak = false;           // No operand is an array of floats, other than weak ones.
};
Common common_type(std::initializer_list<const NDArrayOrScalar*> operands);

}  // namespace lazuli::frontend
