// `x[index]`, and the other views.
#pragma once

#include "python/bindings/convert.hpp"

namespace lazuli::python {

nb::object get_item(const Array& x, nb::handle index);
void set_item(Object& target, nb::handle index, nb::handle value);
// `x.at(index)` with "add", "min" or "max", in place.
void combine_at(const Array& x, nb::handle index, const Operand& value, const std::string& how);

// With the same elements now, but a cell of its own.
Array snapshot(const Array& x);

// Of an array of integers with no axes, which it evaluates.
nb::object as_index(const Array& x);

// `order` is a permutation.
Array transposed(const Array& x, const Shape& order);
// A view if that is possible, and else nothing. One size may be -1.
std::optional<Array> reshaped(const Array& x, Shape shape);
Array broadcast_view(const Array& x, const Shape& shape);

}  // namespace lazuli::python
