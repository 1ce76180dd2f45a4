#include "frontend/lazy/checks.hpp"

#include <algorithm>

namespace lazuli::frontend {

void check_shape(const Shape& shape) {
  if (ir::is_valid_shape(shape)) return;
  if (shape.size() > ir::kMaxRank) {
    fail("the result would have ", shape.size(), " axes, and the limit is ", ir::kMaxRank);
  }
  if (std::ranges::min(shape) < 0) fail("the shape ", shape, " has a negative size");
  fail("the shape ", shape, " has more than 2^56 elements");
}

void check_matrices(const Shape& shape) {
  if (shape.size() < 2)
    fail(Fault::Matrix, "the shape ", shape, " has no matrix; it needs two axes or more");
}

Shape common_shape(const Shape& a, const Shape& b) {
  if (std::optional<Shape> both = ir::broadcast_shapes(a, b)) return std::move(*both);
  fail("the shapes ", a, " and ", b,
       " do not broadcast: counted from the last axis, sizes must be the same or 1");
}

void check_dtype(DType dtype) {
  if (itemsize(dtype) == 0) fail("no array has the type unknown; choose one of all_dtypes()");
}

void check_conversion(DType from, DType to) {
  if (is_complex(from) && !is_complex(to) && to != DType::Bool)
    fail(Fault::Type, "complex numbers do not convert to ", to,
         "; take real(), imag() or abs() first");
}

void check_bytes(std::size_t bytes, const Shape& shape, DType dtype) {
  check_shape(shape);
  check_dtype(dtype);
  if (bytes == ir::byte_count(shape, dtype)) return;
  fail("the shape ", shape, " takes ", ir::element_count(shape), " elements of ", dtype, ", but ",
       static_cast<double>(bytes) / static_cast<double>(itemsize(dtype)), " were given");
}

std::int64_t normalize_axis(std::int64_t axis, std::size_t rank, const Shape& shape) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis >= -count && axis < count) return axis < 0 ? axis + count : axis;
  fail(Fault::Axis, "axis ", axis, " is out of range for the shape ", shape,
       rank == 0 ? ", which has no axes" : cat("; valid axes are ", -count, " to ", count - 1));
}

ir::Dims normalize_axes(const Axes& axes, std::size_t rank, const Shape& shape) {
  ir::Dims list;
  while (axes.is_all() && list.size() < rank) list.push_back(std::ssize(list));
  for (const std::int64_t given : axes.list()) {
    const std::int64_t axis = normalize_axis(given, rank, shape);
    if (ir::contains(list, axis)) fail("axis ", axis, " is given twice in ", axes.list());
    list.push_back(axis);
  }
  return list;
}

}  // namespace lazuli::frontend
