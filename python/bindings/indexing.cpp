#include "python/bindings/indexing.hpp"

#include <algorithm>
#include <ranges>

#include "lazuli/manipulation.hpp"
#include "python/bindings/errors.hpp"
#include "python/bindings/immediate.hpp"
#include "python/bindings/masked.hpp"
#include "python/bindings/masks.hpp"

namespace lazuli::python {
namespace {

constexpr std::size_t kMostAxes = 32;

// The parts of an index, which the caller keeps alive.
class Parts : public std::span<PyObject* const> {
 public:
  explicit Parts(nb::handle index) : lone_(index.ptr()) {
    span::operator=(PyTuple_Check(lone_)
                        ? span(PySequence_Fast_ITEMS(lone_), PyTuple_GET_SIZE(lone_))
                        : span(&lone_, 1));
  }
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() = default;

 private:
  PyObject* lone_;
};

// Whether it picks one position that is known now.
bool is_position(PyObject* part) {
  if (PyLong_CheckExact(part)) return true;
  if (const Array* x = array_in(part))
    return x->shape().empty() && is_integer(x->dtype()) && !x->is_symbolic();
  return PyIndex_Check(part) != 0 && !PyBool_Check(part) && PySequence_Check(part) == 0;
}

bool is_basic(PyObject* part) {
  return PySlice_Check(part) || part == Py_None || part == Py_Ellipsis || is_position(part);
}

std::int64_t position_in(PyObject* part) {
  int overflow = 1;
  const std::int64_t plain =
      PyLong_CheckExact(part) ? PyLong_AsLongLongAndOverflow(part, &overflow) : 0;
  if (overflow == 0) return plain;
  const Py_ssize_t position = PyNumber_AsSsize_t(part, PyExc_IndexError);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

[[noreturn, gnu::noinline]] void refuse_position(std::int64_t position, std::size_t axis,
                                                 std::int64_t size) {
  raise(PyExc_IndexError, "index ", position, " is out of bounds for axis ", axis, " with size ",
        size);
}

std::int64_t checked_position(PyObject* part, const Shape& shape, std::size_t axis) {
  const std::int64_t position = position_in(part), size = shape[axis];
  if (position < -size || position >= size) refuse_position(position, axis, size);
  return position < 0 ? position + size : position;
}

Slice slice_in(PyObject* part) {
  Py_ssize_t start = 0, stop = 0, step = 0;
  if (PySlice_Unpack(part, &start, &stop, &step) != 0) throw nb::python_error();
  const auto* given = reinterpret_cast<PySliceObject*>(part);
  return {given->start == Py_None ? std::nullopt : std::optional<std::int64_t>(start),
          given->stop == Py_None ? std::nullopt : std::optional<std::int64_t>(stop), step};
}

std::shared_ptr<const View> sliced(const View& from, const Parts& parts) {
  const std::size_t ellipses = std::ranges::count(parts, Py_Ellipsis), rank = from.shape.size();
  const std::size_t covered = parts.size() - ellipses - std::ranges::count(parts, Py_None);
  if (ellipses > 1) raise(PyExc_IndexError, "an index may have only one ellipsis");
  if (covered > rank)
    raise(PyExc_IndexError, covered, " indices are too many for the shape ", text_of(from.shape));
  const std::shared_ptr<View> view = from.without_axes();
  std::size_t axis = 0;
  const auto keep_whole = [&](std::size_t count) {
    for (; count > 0; --count, ++axis) view->add_axis(from.shape[axis], from.strides[axis]);
  };
  for (PyObject* part : parts) {
    if (part == Py_None) {
      view->add_axis(1, 0);
    } else if (part == Py_Ellipsis) {
      keep_whole(rank - covered);
    } else if (PySlice_Check(part)) {
      Py_ssize_t start = 0, stop = 0, step = 0;
      if (PySlice_Unpack(part, &start, &stop, &step) != 0) throw nb::python_error();
      const Py_ssize_t size = PySlice_AdjustIndices(from.shape[axis], &start, &stop, step);
      view->offset += size > 0 ? start * from.strides[axis] : 0;
      view->add_axis(size, from.strides[axis++] * (size > 1 ? step : 1));  // Or it might overflow.
    } else {
      view->offset += checked_position(part, from.shape, axis) * from.strides[axis];
      ++axis;
    }
  }
  keep_whole(rank - axis);
  if (view->shape.size() > kMostAxes) raise(PyExc_IndexError, "an array may have 32 axes");
  return view;
}

// Among the elements of the cell, if the index picks just one. Else negative.
std::int64_t element_offset(const View& from, const Parts& parts) {
  if (parts.size() != from.shape.size()) return -1;
  for (PyObject* part : parts) {
    if (!PyLong_CheckExact(part) && (PySlice_Check(part) || !is_position(part))) return -1;
  }
  std::int64_t offset = from.offset;
  for (std::size_t axis = 0; axis < parts.size(); ++axis)
    offset += checked_position(parts[axis], from.shape, axis) * from.strides[axis];
  return offset;
}

// NumPy takes an array with no axes for a position, but gives a copy.
bool is_array_index(PyObject* part) {
  const Array* x = array_in(part);
  return x != nullptr && x->access != Access::Value;
}

Array view_by(const Array& x, const Parts& parts) {
  Array part = x.viewed(sliced(x.layout(), parts));
  if (!part.cell->is_piecewise() && part.is_piece() && part.size() < count_of(part.cell->shape()))
    part.cell->note_piece();
  return part;
}

NDArray index_array(PyObject* part, const Array& x, SourceLocation where) {
  const Operand given(part);
  NDArray indices = given->value(where);
  if (array_in(part) == nullptr && given->size() == 0 && given->dtype() != DType::Bool)
    indices = indices.astype(DType::Int64, where);  // An empty list.
  if (!is_integer(indices.dtype()) && indices.dtype() != DType::Bool)
    raise(PyExc_IndexError,
          "an index has integers, slices, None, ..., and arrays of integers or "
          "bools, but no ",
          indices.dtype());
  return x.cell && indices.device() != x.cell->device() ? indices.to(x.cell->device(), where)
                                                        : indices;
}

std::vector<Index> general_index(const Array& x, const Parts& parts, SourceLocation where) {
  std::vector<Index> index;
  for (PyObject* part : parts) {
    if (PyUnicode_Check(part)) raise(PyExc_IndexError, "a string is no index");
    index.push_back(part == Py_None       ? Index(newaxis, where)
                    : part == Py_Ellipsis ? Index(ellipsis, where)
                    : PySlice_Check(part) ? Index(slice_in(part), where)
                    : is_position(part)   ? Index(position_in(part), where)
                                          : Index(index_array(part, x, where), where));
  }
  return index;
}

void update_by_arrays(const Array& x, const Parts& parts, const Operand& value,
                      NDArray (Selection::*update)(const NDArrayOrScalar&) const) {
  x.require_writable();
  const Writing writing(x);
  // Nothing may still refer to the old value when it is written to, or it would be copied.
  const auto updated = [&] {
    const SourceLocation where = caller();
    const Selection selection = x.value(where).at(general_index(x, parts, where));
    const NDArray given = value->value(where).astype(x.dtype(), where).to(x.cell->device(), where);
    return unlocked([&] { return (selection.*update)({given, where}); });
  };
  x.write(Array(updated()));
}

[[gnu::noinline]] Array read_by_arrays(const Array& x, const Parts& parts) {
  const SourceLocation where = caller();
  const NDArray value = x.value(where);
  const std::vector<Index> general = general_index(x, parts, where);
  Array picked(unlocked([&] { return value(general, where); }));
  // With positions that are known, NumPy would have given a view.
  if (std::ranges::all_of(parts, [](PyObject* part) {
        const Array* array = array_in(part);
        return is_basic(part) ||
               (array != nullptr && array->shape().empty() && is_integer(array->dtype()));
      }))
    picked.access = Access::Value;
  return picked;
}

[[gnu::noinline]] nb::object read_part(const Array& x, const Parts& parts) {
  if (std::ranges::all_of(parts, is_basic)) {
    Array part = view_by(x, parts);
    return to_python(std::ranges::any_of(parts, is_array_index) ? snapshot(part) : std::move(part));
  }
  if (const Array* indices = parts.size() == 1 ? array_in(parts[0]) : nullptr) {
    if (std::optional<Array> taken = take_at_once(x, *indices)) return to_python(std::move(*taken));
    if (nb::object picked = pick(x, *indices)) return picked;
  }
  return to_python(read_by_arrays(x, parts));
}

[[gnu::noinline]] nb::object record_element(const Array& x, const Parts& parts) {
  return to_python(Array(x.viewed(sliced(x.layout(), parts)).value(caller())));
}

[[gnu::noinline]] void write_part(Object& target, const Parts& parts, nb::handle given) {
  const Array& x = target.array;
  if (x.access == Access::Value && x.shape().empty()) target.become(snapshot(x));
  x.require_writable();
  const Writing writing(x);
  const Array* mask = parts.size() == 1 ? array_in(parts[0]) : nullptr;
  if (mask != nullptr && put_back(x, *mask, given)) return;
  const nb::object converted = assignable(given, x.dtype());
  const Operand value(converted);
  value.require_fit(x.dtype());
  if (std::ranges::all_of(parts, is_basic)) return view_by(x, parts).write(*value);
  if (mask == nullptr || !write_by_mask(x, *mask, *value))
    update_by_arrays(x, parts, value, &Selection::set);
}

}  // namespace

nb::object get_item(const Array& x, nb::handle index) {
  const Parts parts(index);
  const std::int64_t offset = element_offset(x.layout(), parts);
  if (offset < 0) return read_part(x, parts);
  if (!x.cell) return to_python(Array(x));
  Cell& cell = *x.cell;
  cell.note_piece();
  if (cell.elements() == nullptr && cell.is_piecewise() && Trace::current() == 0) cell.settle();
  const std::byte* elements = has_cpp_type(x.dtype()) ? cell.elements() : nullptr;
  if (elements == nullptr) return record_element(x, parts);
  return to_python(x.dtype(), cell.is_piecewise(), Number::words_at(elements, offset, x.dtype()));
}

void set_item(Object& target, nb::handle index, nb::handle value) {
  const Array& x = target.array;
  const Parts parts(index);
  const bool is_in_loop = x.access == Access::Writable && x.cell && x.cell->is_piecewise() &&
                          x.cell->trace == Trace::current();
  const auto write_element = [&]<class T>(T number) {
    const std::int64_t offset =
        read_number(value.ptr(), number) ? element_offset(x.layout(), parts) : -1;
    std::byte* elements =
        offset >= 0 && !x.cell->is_being_written() ? x.cell->elements_to_write() : nullptr;
    if (elements != nullptr) reinterpret_cast<T*>(elements)[offset] = number;
    return elements != nullptr;
  };
  if (!is_in_loop || !with_type(x.dtype(), false, write_element)) write_part(target, parts, value);
}

void combine_at(const Array& x, nb::handle index, const Operand& value, const std::string& how) {
  update_by_arrays(x, Parts(index), value,
                   how == "add"   ? &Selection::add
                   : how == "min" ? &Selection::min
                                  : &Selection::max);
}

Array snapshot(const Array& x) {
  const bool is_small =
      x.cell && x.cell->is_piecewise() && !x.shape().empty() && x.size() <= kLargestPiece;
  if (is_small && has_cpp_type(x.dtype()) && Trace::current() == 0) {
    const Array copied(std::make_shared<Cell>(x.shape(), x.dtype()), x.dtype());
    if (write_at_once(copied, x)) return copied;
  }
  const NDArray value = x.value(caller());
  Array copied(value.to(value.device()));  // A new handle, in the current scope.
  copied.access = Access::Writable;
  return copied;
}

nb::object as_index(const Array& x) {
  if (!x.shape().empty() || !is_integer(x.dtype()))
    raise(PyExc_TypeError, "only an array of integers with no axes can be used as an integer");
  return to_python(x.item());
}

Array transposed(const Array& x, const Shape& order) {
  const View& from = x.layout();
  if (!std::ranges::is_permutation(order,
                                   std::views::iota(std::int64_t{0}, std::ssize(from.shape))))
    raise(PyExc_ValueError, "the axes ", text_of(order), " do not match the shape ",
          text_of(from.shape));
  const std::shared_ptr<View> view = from.without_axes();
  for (const std::int64_t axis : order) view->add_axis(from.shape[axis], from.strides[axis]);
  return x.viewed(view);
}

std::optional<Array> reshaped(const Array& x, Shape shape) {
  const std::int64_t count = x.size();
  const std::string asked = text_of(shape);
  const auto unknown = std::ranges::find(shape, -1);
  const bool has_unknown = unknown != shape.end();
  if (has_unknown) *unknown = 1;
  long double known = 1;  // It cannot overflow.
  for (const std::int64_t size : shape) known *= size < 0 ? NAN : static_cast<long double>(size);
  if (has_unknown && known > 0) *unknown = static_cast<std::int64_t>(count / known);
  if (shape.size() > kMostAxes || (has_unknown && known == 0) ||
      known * (has_unknown ? *unknown : 1) != count)
    raise(PyExc_ValueError, "an array of the shape ", text_of(x.shape()), " cannot be reshaped to ",
          asked);
  std::shared_ptr<const View> view =
      x.layout().reshaped(x.cell ? x.cell->all() : x.layout(), shape);
  return view ? std::optional(x.viewed(std::move(view))) : std::nullopt;
}

Array broadcast_view(const Array& x, const Shape& shape) {
  // This checks the shapes.
  static_cast<void>(broadcast_to(x.value(caller()), shape, caller()));
  const View& from = x.layout();
  const std::shared_ptr<View> view = from.without_axes();
  const std::size_t added = shape.size() - from.shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis >= added && from.shape[axis - added] == shape[axis]) {
      view->add_axis(shape[axis], from.strides[axis - added]);
    } else {
      view->add_axis(shape[axis], 0);
    }
  }
  Array result = x.viewed(view);
  result.access = Access::ReadOnly;
  return result;
}

}  // namespace lazuli::python
