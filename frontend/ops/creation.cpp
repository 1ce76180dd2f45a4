#include "lazuli/creation.hpp"

#include <algorithm>
#include <cmath>

#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/host_array.hpp"
#include "frontend/lazy/weak.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/settings.hpp"

namespace lazuli {

using namespace frontend;

namespace {

NDArray filled(const Shape& shape, const NDArrayOrScalar& value, DType dtype, Device device) {
  check_dtype(dtype);
  return Internals::wrap(record_broadcast(record_operand(value, dtype, device), shape));
}

template <class T>
T number(const NDArrayOrScalar& x) {
  return std::visit([](auto value) { return static_cast<T>(value); }, x.scalar());
}

// With no type given, floats that were worked out in float64 are weak.
NDArray in_type(const NDArray& values, DType dtype) {
  if (dtype != DType::Unknown) return values.astype(dtype);
  return values.dtype() == DType::Float64 ? weak(values.astype(DType::Float32), values) : values;
}

void check_count(long double count) {
  if (!(count <= ir::kMaxElements))
    fail("the range has more than 2^56 elements, or is not a number");
}

NDArray integer_range(__int128_t start, __int128_t stop, __int128_t step, DType dtype) {
  const __int128_t count =
      std::max<__int128_t>((stop - start + step + (step > 0 ? -1 : 1)) / step, 0);
  check_count(static_cast<long double>(count));
  if (count > 0 && is_integer(dtype)) {
    for (const __int128_t end : {start, start + (count - 1) * step}) {
      const auto as_signed = NDArrayOrScalar::Scalar(static_cast<std::int64_t>(end));
      scalar_bits(Operation::site(), end < 0 ? as_signed : static_cast<std::uint64_t>(end), dtype);
    }
  }
  const NDArray steps = positions({static_cast<std::int64_t>(count)}, default_device());
  if (start == 0 && step == 1) return steps.astype(dtype);
  const NDArray values = steps.astype(DType::Int64) * static_cast<std::int64_t>(step) +
                         static_cast<std::int64_t>(start);
  return values.astype(dtype);
}

}  // namespace

void detail::throw_ragged_rows(std::size_t expected, std::size_t found, SourceLocation where) {
  const Operation operation("array", where);
  fail("the rows have different lengths, ", expected, " and ", found);
}

NDArray from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                   SourceLocation where) {
  const Operation operation("array", where);
  check_bytes(bytes.size(), shape, dtype);
  return make_array(shape, dtype,
                    [&](std::span<std::byte> buffer) { std::ranges::copy(bytes, buffer.begin()); });
}

NDArray copy(const NDArray& x, SourceLocation where) {
  const Operation operation("copy", where);
  NDArray own = on_each_form(x, [](const NodePtr& node) {
    return record(ir::Op::Copy, node->dtype, node->shape, {node});
  });
  if (!Internals::node(own)->is_symbolic()) evaluated_node(own);
  return own;
}

NDArray full(const Shape& shape, const NDArrayOrScalar& value, DType dtype) {
  const Operation operation("full", value);
  const Common common = common_type({&value});
  return filled(shape, value, dtype == DType::Unknown ? common.dtype : dtype, common.device);
}

NDArray zeros(const Shape& shape, DType dtype, SourceLocation where) {
  const Operation operation("zeros", where);
  return full(shape, 0.0, dtype);
}

NDArray ones(const Shape& shape, DType dtype, SourceLocation where) {
  const Operation operation("ones", where);
  return full(shape, 1.0, dtype);
}

NDArray empty(const Shape& shape, DType dtype, SourceLocation where) {
  const Operation operation("empty", where);
  return zeros(shape, dtype);
}

NDArray full_like(const NDArray& x, const NDArrayOrScalar& value) {
  const Operation operation("full_like", value);
  return filled(x.shape(), value, x.dtype(), x.device());
}

NDArray zeros_like(const NDArray& x, SourceLocation where) {
  const Operation operation("zeros_like", where);
  return full_like(x, 0);
}

NDArray ones_like(const NDArray& x, SourceLocation where) {
  const Operation operation("ones_like", where);
  return full_like(x, 1);
}

NDArray empty_like(const NDArray& x, SourceLocation where) {
  const Operation operation("empty_like", where);
  return zeros_like(x);
}

NDArray arange(const NDArrayOrScalar& start, const NDArrayOrScalar& stop,
               const NDArrayOrScalar& step, DType dtype) {
  const Operation operation("arange", stop);
  if (number<double>(step) == 0) fail("the step must not be 0");
  const bool is_real = is_floating(common_type({&start, &stop, &step}).dtype);
  if (!is_real) {
    return integer_range(number<__int128_t>(start), number<__int128_t>(stop),
                         number<__int128_t>(step), dtype == DType::Unknown ? DType::Int64 : dtype);
  }
  const double count =
      std::ceil((number<double>(stop) - number<double>(start)) / number<double>(step));
  check_count(count);
  const NDArray steps =
      positions({static_cast<std::int64_t>(std::max(count, 0.0))}, default_device());
  return in_type(steps.astype(backends::widest_float(steps.device())) * step + start, dtype);
}

NDArray arange(const NDArrayOrScalar& start, const NDArrayOrScalar& stop, DType dtype) {
  return arange(start, stop, 1, dtype);
}

NDArray arange(const NDArrayOrScalar& stop, DType dtype) { return arange(0, stop, 1, dtype); }

NDArray linspace(double start, double stop, std::int64_t count, DType dtype, SourceLocation where) {
  return linspace(start, stop, count, Endpoint::Included, dtype, where);
}

NDArray linspace(double start, double stop, std::int64_t count, Endpoint endpoint, DType dtype,
                 SourceLocation where) {
  const Operation operation("linspace", where);
  const NDArray steps = positions({count}, default_device());
  const std::int64_t last =
      std::max<std::int64_t>(endpoint == Endpoint::Included ? count - 1 : count, 1);
  const DType wide = is_integer(dtype) ? DType::Float64 : backends::widest_float(steps.device());
  const NDArray values = steps.astype(wide) * ((stop - start) / static_cast<double>(last)) + start;
  const NDArray exact_end = lazuli::where(steps == last, stop, values);
  return in_type(is_integer(dtype) ? floor(exact_end) : exact_end, dtype);
}

NDArray linspace(std::complex<double> start, std::complex<double> stop, std::int64_t count,
                 Endpoint endpoint, DType dtype, SourceLocation where) {
  const Operation operation("linspace", where);
  const NDArray line = complex(linspace(start.real(), stop.real(), count, endpoint),
                               linspace(start.imag(), stop.imag(), count, endpoint));
  return dtype == DType::Unknown ? line : line.astype(dtype);
}

NDArray eye(std::int64_t size, DType dtype, SourceLocation where) {
  return eye(size, size, 0, dtype, where);
}

NDArray eye(std::int64_t rows, std::int64_t columns, std::int64_t diagonal, DType dtype,
            SourceLocation where) {
  const Operation operation("eye", where);
  const NDArray down = positions({rows, 1}, default_device()),
                across = positions({columns}, default_device());
  return (diagonal == 0 ? down == across : across - down == std::clamp(diagonal, -rows, columns))
      .astype(dtype);
}

std::vector<NDArray> meshgrid(const std::vector<NDArray>& arrays, GridOrder order,
                              SourceLocation where) {
  const Operation operation("meshgrid", where);
  std::vector<NDArray> lines;
  for (const NDArray& x : arrays) {
    if (x.ndim() != 1) fail("each array must be 1-D, not ", x.shape());
    const std::size_t k = lines.size();
    Shape shape(arrays.size(), 1);
    shape[order == GridOrder::XY && k < 2 && arrays.size() > 1 ? 1 - k : k] = x.size();
    lines.push_back(reshape(x, shape));
  }
  return broadcast_arrays(lines);
}

}  // namespace lazuli
