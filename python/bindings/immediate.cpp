#include "python/bindings/immediate.hpp"

#include <algorithm>
#include <cmath>

namespace lazuli::python {
namespace {

bool is_finite(const Number& x) {
  const auto z = x.as(DType::Complex128).value_or(x).get<std::complex<double>>();
  return std::isfinite(z.real()) && std::isfinite(z.imag());
}

// Where an operand's elements are.
struct Piece {
  const std::byte* data = nullptr;
  const View* layout = nullptr;
  std::int64_t element_bytes = 0;

  // Along an axis that is counted from the last, with broadcasting.
  [[nodiscard]] std::int64_t stride(std::size_t from_last) const {
    const std::size_t rank = layout->shape.size();
    if (from_last >= rank || layout->shape[rank - 1 - from_last] == 1) return 0;
    return layout->strides[rank - 1 - from_last];
  }
  [[nodiscard]] Lines lines() const { return {data, stride(0), stride(1)}; }
  [[nodiscard]] Piece moved(std::size_t from_last, std::int64_t steps) const {
    return {data + steps * stride(from_last) * element_bytes, layout, element_bytes};
  }
};

Piece piece_at(const std::byte* elements, const Array& x) {
  const auto bytes = bytes_of(x.dtype());
  return {elements == nullptr ? nullptr : elements + x.layout().offset * bytes, &x.layout(), bytes};
}

// Its data is null if another thread has written to the array since it was settled.
Piece piece_of(const Array& x) {
  return piece_at(x.cell ? x.cell->elements() : reinterpret_cast<const std::byte*>(&x.number.words),
                  x);
}

void run(const Routine& routine, std::size_t axes, const Piece& out, const Piece& a,
         const Piece& b) {
  const Shape& shape = out.layout->shape;
  const auto size = [&](std::size_t from_last) {
    return from_last < axes ? shape[shape.size() - 1 - from_last] : 1;
  };
  if (axes <= 2) return routine.on_lines(out.lines(), a.lines(), b.lines(), size(1), size(0));
  for (std::int64_t i = 0; i < size(axes - 1); ++i)
    run(routine, axes - 1, out.moved(axes - 1, i), a.moved(axes - 1, i), b.moved(axes - 1, i));
}

// Neighbouring axes along which all three are evenly spaced become one, so that lines are long.
void run(const Routine& routine, std::array<Piece, 3> pieces) {
  const Shape& shape = pieces[0].layout->shape;
  if (shape.size() <= 1) return run(routine, shape.size(), pieces[0], pieces[1], pieces[2]);
  std::array<View, 3> joined;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t size = shape[axis];
    const auto stride = [&](int i) { return pieces[i].stride(shape.size() - 1 - axis); };
    const auto goes_on = [&](int i) { return joined[i].strides.back() == size * stride(i); };
    const bool joins = !joined[0].shape.empty() && goes_on(0) && goes_on(1) && goes_on(2);
    for (int i = 0; i < 3 && size != 1; ++i) {
      if (!joins) joined[i].add_axis(1, 0);
      joined[i].shape.back() *= size;
      joined[i].strides.back() = stride(i);
    }
  }
  for (int i = 0; i < 3; ++i) pieces[i].layout = &joined[i];
  run(routine, joined[0].shape.size(), pieces[0], pieces[1], pieces[2]);
}

bool is_piecewise(const Array& x) { return x.cell && x.cell->is_piecewise(); }
// A number of a loop over elements must not start a chain of pending ones.
bool pulls(const Array& number, const Array& x) {
  return !number.cell && number.number.is_piecewise && x.shape().empty();
}
bool settle(const Array& x) { return !x.cell || x.cell->settle(); }

// Of a result that it is an operand of.
std::int64_t largest_piece(const Array& x) {
  return is_piecewise(x) && x.is_piece() ? std::max(x.size(), kLargestPiece) : kLargestPiece;
}

// An array that is not piecewise is evaluated only if little of it goes unused.
bool can_join(const Array& x) {
  return !x.cell || x.cell->is_piecewise() || count_of(x.cell->shape()) <= kLargestPiece ||
         x.cell->elements() != nullptr;
}

bool asks_for_piecewise_work(const Array& a, const Array& b) {
  return is_piecewise(a) || is_piecewise(b) || pulls(a, b) || pulls(b, a);
}

bool settle_for_piecewise_work(const Array& a, const Array& b) {
  return asks_for_piecewise_work(a, b) && Trace::current() == 0 && can_join(a) && can_join(b) &&
         settle(a) && settle(b);
}

// For a result that is yet to be written.
Array make_result(const Shape& shape, DType dtype) {
  return shape.empty() ? Array(Number{dtype, true})
                       : Array(std::make_shared<Cell>(shape, dtype), dtype);
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape both = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    std::int64_t& size = both[a.size() - b.size() + i];
    if (size == 1) size = b[i];
    if (b[i] != 1 && b[i] != size) return std::nullopt;
  }
  return both;
}

// A number is converted into `spare`. Null if the operand cannot have that type.
const Array* in_type(const Array& x, DType dtype, std::optional<Array>& spare) {
  if (x.dtype() == dtype) return &x;
  const std::optional<Number> converted = x.cell ? std::nullopt : x.number.as(dtype);
  return converted ? &spare.emplace(*converted) : nullptr;
}

std::optional<Array> apply_to_numbers(Simple op, DType dtype, const Number& a, const Number& b) {
  const std::optional<Number> x = a.as(dtype), y = b.as(dtype);
  if (!x || !y) return std::nullopt;
  // A real operand meets each part of a complex one, which only shows beside an infinity.
  if (kind_of(dtype) == Kind::Complex && a.dtype != b.dtype && !(is_finite(*x) && is_finite(*y)))
    return std::nullopt;
  return Array(result_type(op, dtype), a.is_piecewise || b.is_piecewise,
               routine_for(op, dtype).on_numbers(x->words, y->words));
}

template <class T>
void for_each_element(const Piece& x, std::size_t axes, const auto& visit) {
  if (axes == 0) return visit(*reinterpret_cast<const T*>(x.data));
  const std::int64_t count = x.layout->shape[x.layout->shape.size() - axes], stride = x.stride(0);
  for (std::int64_t i = 0; i < count; ++i) {
    axes == 1 ? visit(reinterpret_cast<const T*>(x.data)[i * stride])
              : for_each_element<T>(x.moved(axes - 1, i), axes - 1, visit);
  }
}

template <class T>
Number sum_of(const Piece& x) {
  std::conditional_t<std::is_integral_v<T>, std::uint64_t, double> total = 0;
  for_each_element<T>(x, x.layout->shape.size(), [&](T element) { total += element; });
  using Whole = std::conditional_t<std::is_signed_v<T> || std::is_same_v<T, bool>, std::int64_t,
                                   std::uint64_t>;
  return Number::of(static_cast<std::conditional_t<std::is_integral_v<T>, Whole, T>>(total));
}

// The first of the largest or the smallest elements, or the first NaN.
template <class T>
Number extreme_of(const Piece& x, Fold fold) {
  const bool is_largest = fold == Fold::Max || fold == Fold::ArgMax;
  T best = *reinterpret_cast<const T*>(x.data);
  std::int64_t position = 0, seen = 0;
  for_each_element<T>(x, x.layout->shape.size(), [&](T element) {
    if (!(is_largest ? element <= best : element >= best) && !std::isnan(best)) {
      best = element;
      position = seen;
    }
    ++seen;
  });
  return fold >= Fold::ArgMax ? Number::of(position) : Number::of(best);
}

}  // namespace

std::optional<Array> reduce_at_once(Fold fold, const Array& x) {
  constexpr std::int64_t kMostElements = 1024;  // A kernel is quicker for more.
  if (!is_piecewise(x) || x.size() == 0 || x.size() > kMostElements ||
      !settle_for_piecewise_work(x, x))
    return std::nullopt;
  const Piece piece = piece_of(x);
  return with_type<std::optional<Array>>(x.dtype(), {}, [&]<class T>(T) -> std::optional<Array> {
    if constexpr (!detail::Complex<T>) {
      if (piece.data != nullptr) {
        const Number result = fold == Fold::Sum ? sum_of<T>(piece) : extreme_of<T>(piece, fold);
        return Array(result.dtype, true, result.words);
      }
    }
    return std::nullopt;
  });
}

std::optional<Array> apply_at_once(Simple op, DType dtype, const Array& a, const Array& b) {
  const Routine& routine = routine_for(op, dtype);
  if (routine.on_lines == nullptr) return std::nullopt;
  if (!a.cell && !b.cell) return apply_to_numbers(op, dtype, a.number, b.number);
  if (!asks_for_piecewise_work(a, b) ||
      (kind_of(a.dtype()) == Kind::Complex) != (kind_of(b.dtype()) == Kind::Complex))
    return std::nullopt;
  std::optional<Array> spare_a, spare_b;
  const Array *x = in_type(a, dtype, spare_a), *y = in_type(b, dtype, spare_b);
  if (x == nullptr || y == nullptr) return std::nullopt;
  const std::optional<Shape> shape = broadcast(a.shape(), b.shape());
  if (!shape || count_of(*shape) > std::max(largest_piece(a), largest_piece(b)) ||
      !settle_for_piecewise_work(a, b))
    return std::nullopt;
  const Piece left = piece_of(*x), right = piece_of(*y);
  if (left.data == nullptr || right.data == nullptr) return std::nullopt;
  Array result = make_result(*shape, result_type(op, dtype));
  run(routine, {piece_of(result), left, right});
  return result;
}

std::optional<Array> matmul_at_once(const Array& a, const Array& b) {
  const std::size_t a_rank = a.shape().size(), b_rank = b.shape().size();
  if (a_rank < 1 || a_rank > 2 || b_rank < 1 || b_rank > 2 || a.dtype() != b.dtype() ||
      a.shape().back() != b.shape()[0] || !has_cpp_type(a.dtype()) ||
      !(is_floating(a.dtype()) || is_complex(a.dtype())))
    return std::nullopt;
  const std::int64_t rows = a_rank == 2 ? a.shape()[0] : 1, depth = b.shape()[0],
                     columns = b_rank == 2 ? b.shape()[1] : 1;
  if (rows * columns * std::max<std::int64_t>(depth, 1) > 2 * kLargestPiece ||
      !settle_for_piecewise_work(a, b))
    return std::nullopt;
  const Piece left = piece_of(a), right = piece_of(b);
  if (left.data == nullptr || right.data == nullptr) return std::nullopt;
  Shape shape;
  if (a_rank == 2) shape.push_back(rows);
  if (b_rank == 2) shape.push_back(columns);
  Array result = make_result(shape, a.dtype());
  auto* out = const_cast<std::byte*>(piece_of(result).data);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) {
      const Words sum = dot(a.dtype(), {left.moved(1, i).data, left.stride(0)},
                            {right.moved(0, j).data, right.stride(b_rank - 1)}, depth);
      Number{a.dtype(), true, sum}.put(out, i * columns + j);
    }
  }
  return result;
}

std::optional<Array> take_at_once(const Array& x, const Array& indices) {
  if (x.shape().size() != 1 || indices.shape().size() != 1 || !is_integer(indices.dtype()) ||
      !has_cpp_type(x.dtype()) || indices.size() > kLargestPiece || !is_piecewise(indices) ||
      !settle_for_piecewise_work(x, indices))
    return std::nullopt;
  const Piece from = piece_of(x), places = piece_of(indices);
  if (from.data == nullptr || places.data == nullptr) return std::nullopt;
  Array result = make_result(indices.shape(), x.dtype());
  std::byte* out = result.cell->elements_to_write();
  const std::int64_t extent = x.size();
  const bool is_in_range = with_type(indices.dtype(), false, [&]<class T>(T) {
    if constexpr (detail::Integer<T>) {
      for (std::int64_t i = 0; i < indices.size(); ++i, out += from.element_bytes) {
        const T given = *reinterpret_cast<const T*>(places.moved(0, i).data);
        if (std::cmp_less(given, -extent) || std::cmp_greater_equal(given, extent)) return false;
        const std::int64_t place = given + (std::cmp_less(given, 0) ? extent : 0);
        std::memcpy(out, from.moved(0, place).data, from.element_bytes);
      }
    }
    return true;
  });
  return is_in_range ? std::optional(std::move(result)) : std::nullopt;
}

bool write_at_once(const Array& target, const Array& source) {
  const Routine& copy = routine_for(Simple::Copy, target.dtype());
  if (!is_piecewise(target) || !target.is_piece() || copy.on_lines == nullptr ||
      Trace::current() != 0 || source.is_symbolic())
    return false;
  std::optional<Array> spare;
  const Array* given = in_type(source, target.dtype(), spare);
  if (given != nullptr && given->cell == target.cell) {  // They may overlap.
    if (!settle(source) || piece_of(source).data == nullptr) return false;
    given = &spare.emplace(make_result(source.shape(), source.dtype()));
    run(copy, {piece_of(*given), piece_of(source), piece_of(source)});
  } else if (given == nullptr || !can_join(*given)) {
    const SourceLocation where = caller();
    given = &spare.emplace(source.value(where).astype(target.dtype(), where));
  }
  if (!settle(*given)) return false;
  const Piece to = piece_at(target.cell->make_writable(), target), from = piece_of(*given);
  if (to.data == nullptr || from.data == nullptr) return false;
  run(copy, {to, from, from});
  return true;
}

}  // namespace lazuli::python
