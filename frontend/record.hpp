// What every op uses to check its arguments and to add nodes to the recorded graph.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "frontend/node.hpp"
#include "ir/message.hpp"
#include "lazuli/creation.hpp"

namespace lazuli::frontend {

using detail::Access;

// Marks a call of the public API. When ops are built from other ops, the outermost call is the one
// that errors name, and whose line the nodes get.
class Operation {
 public:
  Operation(std::string_view name, SourceLocation where);
  // A number's position may be far from the op: it can be an argument of a compiled function.
  Operation(std::string_view name, const NDArrayOrScalar& a, const NDArrayOrScalar& b);
  Operation(std::string_view name, const NDArrayOrScalar& a) : Operation(name, Access::where(a)) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  static const Site& site();

 private:
  Site site_;
};

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  Operation::site().fail(parts...);
}

// Marks this thread as tracing while it lives.
class Tracing {
 public:
  // What a transform records belongs to the trace of `compile` around it, if there is one.
  enum class Kind : std::uint8_t { Compile, Transform };

  explicit Tracing(Kind kind);
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing();

  // Null, and kNoTrace, if this thread is not tracing.
  static Tracing* innermost();
  static TraceId current();

  // Those that were recorded while this was the innermost, in order.
  [[nodiscard]] const std::vector<NodePtr>& collectives() const { return collectives_; }
  void add_collective(NodePtr node) { collectives_.push_back(std::move(node)); }

 private:
  Tracing* outer_;
  TraceId id_;
  std::vector<NodePtr> collectives_;
};

// Larger than any before. Traces and symbolic nodes get one.
std::uint64_t next_serial();

// An op on at least one input. They must share a device.
NodePtr record(ir::Op op, DType dtype, Shape shape, NodeList inputs, ir::Dims attributes = {});
NodePtr record_source(ir::Op op, DType dtype, Shape shape, Device device, ir::Dims attributes = {});
NodePtr record_buffer(std::shared_ptr<runtime::Storage> storage, DType dtype, Shape shape,
                      Device device);
// Stands for argument number `argument` of the function being traced.
NodePtr record_parameter(ir::Op op, DType dtype, Shape shape, Device device, std::int64_t argument);

// These return their operand when there is nothing to do.
NodePtr record_cast(NodePtr x, DType dtype);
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

// While it lives, this thread's new arrays go to this device.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice();

 private:
  std::optional<Device> outer_;
};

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
};
Common common_type(std::initializer_list<const NDArrayOrScalar*> operands);
// Itself for a float type, and else float32.
inline DType float_type(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

void check_shape(const Shape& shape);
void check_dtype(DType dtype);
// Those two, and that such an array has this many bytes.
void check_bytes(std::size_t bytes, const Shape& shape, DType dtype);
// From 0 to rank - 1.
std::int64_t normalize_axis(std::int64_t axis, std::size_t rank, const Shape& shape);
inline std::int64_t normalize_axis(Axis axis, const NDArray& x) {
  return normalize_axis(axis.value, x.ndim(), x.shape());
}
// In the order given. None may be repeated.
ir::Dims normalize_axes(const Axes& axes, std::size_t rank, const Shape& shape);

}  // namespace lazuli::frontend
