#include "python/bindings/immediate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lazuli::python {
namespace {

// Strides count elements.
struct Line {
  const std::byte* data = nullptr;
  std::int64_t stride = 0;
};
using LineFunction = void (*)(std::byte* out, std::int64_t stride, Line a, Line b,
                              std::int64_t count);

template <class T, auto Function>
void on_line(std::byte* out, std::int64_t stride, Line a, Line b, std::int64_t count) {
  auto* to = reinterpret_cast<decltype(Function(T(), T()))*>(out);
  const auto *x = reinterpret_cast<const T*>(a.data), *y = reinterpret_cast<const T*>(b.data);
  if (count == 1) {
    *to = Function(*x, *y);
    return;
  }
  const auto run = [&](auto out_step, auto a_step, auto b_step) {
#pragma GCC ivdep
    for (std::int64_t i = 0; i < count; ++i)
      to[i * out_step] = Function(x[i * a_step], y[i * b_step]);
  };
  // With steps that it knows, the compiler uses vectors.
  constexpr std::integral_constant<int, 0> kStays;
  constexpr std::integral_constant<int, 1> kNext;
  if constexpr (std::is_floating_point_v<T>) {
    if (stride == 1 && a.stride == 1 && b.stride == 1) return run(kNext, kNext, kNext);
    if (stride == 1 && a.stride == 1 && b.stride == 0) return run(kNext, kNext, kStays);
    if (stride == 1 && a.stride == 0 && b.stride == 1) return run(kNext, kStays, kNext);
  }
  run(stride, a.stride, b.stride);
}

template <class T>
T times(T a, T b) {
  if constexpr (detail::Complex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

// Integers wrap.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
constexpr LineFunction arithmetic(Simple op) {
  switch (op) {
    case Simple::Add: return on_line<T, [](T a, T b) { return T(Wide<T>(a) + Wide<T>(b)); }>;
    case Simple::Subtract: return on_line<T, [](T a, T b) { return T(Wide<T>(a) - Wide<T>(b)); }>;
    case Simple::Multiply: return on_line<T, [](T a, T b) { return T(times<Wide<T>>(a, b)); }>;
    case Simple::Negative: return on_line<T, [](T a, T) { return T(-Wide<T>(a)); }>;
    default: return nullptr;
  }
}

template <class T>
constexpr LineFunction ordered(Simple op) {
  switch (op) {
    case Simple::Maximum:
      return on_line<T, [](T a, T b) { return b < a || std::isnan(a) ? a : b; }>;
    case Simple::Minimum:
      return on_line<T, [](T a, T b) { return a < b || std::isnan(a) ? a : b; }>;
    case Simple::Equal: return on_line<T, [](T a, T b) { return a == b; }>;
    case Simple::NotEqual: return on_line<T, [](T a, T b) { return a != b; }>;
    case Simple::Less: return on_line<T, [](T a, T b) { return a < b; }>;
    case Simple::LessEqual: return on_line<T, [](T a, T b) { return a <= b; }>;
    case Simple::Greater: return on_line<T, [](T a, T b) { return b < a; }>;
    case Simple::GreaterEqual: return on_line<T, [](T a, T b) { return b <= a; }>;
    default: return nullptr;
  }
}

template <class T>
T shifted_right(T a, T count) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  return static_cast<std::uint64_t>(count) > kLast ? T(a >> kLast >> 1) : T(a >> count);
}

template <class T>
constexpr LineFunction line_function(Simple op) {
  if constexpr (std::is_floating_point_v<T>) {
    if (op == Simple::Divide) return on_line<T, [](T a, T b) { return a / b; }>;
    if (op == Simple::Sqrt) return on_line<T, [](T a, T) { return std::sqrt(a); }>;
  }
  if constexpr (std::is_integral_v<T>) {
    if (op == Simple::And) return on_line<T, [](T a, T b) { return T(a & b); }>;
    if (op == Simple::Or) return on_line<T, [](T a, T b) { return T(a | b); }>;
    if (op == Simple::Xor) return on_line<T, [](T a, T b) { return T(a ^ b); }>;
  }
  if constexpr (!std::is_same_v<T, bool>) {
    if constexpr (std::is_integral_v<T>) {
      if (op == Simple::RightShift) return on_line<T, shifted_right<T>>;
    }
    if (op <= Simple::Negative) return arithmetic<T>(op);
  }
  if constexpr (!detail::Complex<T>) return ordered<T>(op);
  return nullptr;
}

constexpr auto kLineFunctions = [] {
  constexpr std::size_t kTypes = static_cast<std::size_t>(DType::Complex128) + 1;
  constexpr std::size_t kOps = static_cast<std::size_t>(Simple::GreaterEqual) + 1;
  std::array<std::array<LineFunction, kOps>, kTypes> all{};
  for (std::size_t id = 0; id < kTypes; ++id) {
    for (std::size_t op = 0; op < kOps; ++op)
      all[id][op] = with_type<LineFunction>(static_cast<DType>(id), nullptr, [&]<class T>(T) {
        return line_function<T>(static_cast<Simple>(op));
      });
  }
  return all;
}();

LineFunction function_for(Simple op, DType dtype) {
  return kLineFunctions[static_cast<std::size_t>(dtype)][static_cast<std::size_t>(op)];
}

bool is_finite(const Number& x) {
  const auto z = x.as(DType::Complex128).value_or(x).get<std::complex<double>>();
  return std::isfinite(z.real()) && std::isfinite(z.imag());
}

LineFunction copy_function(DType dtype) {
  return with_type<LineFunction>(dtype, nullptr, []<class T>(T) -> LineFunction {
    return on_line<T, [](T a, T) { return a; }>;
  });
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
  return piece_at(x.cell ? x.cell->elements() : x.number.bytes.data(), x);
}

void on_lines(LineFunction function, std::size_t axes, Piece out, Piece a, Piece b) {
  const Shape& shape = out.layout->shape;
  const std::int64_t count = axes == 0 ? 1 : shape[shape.size() - axes];
  if (axes <= 1)
    return function(const_cast<std::byte*>(out.data), out.stride(0), {a.data, a.stride(0)},
                    {b.data, b.stride(0)}, count);
  for (std::int64_t i = 0; i < count; ++i)
    on_lines(function, axes - 1, out.moved(axes - 1, i), a.moved(axes - 1, i),
             b.moved(axes - 1, i));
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

template <class T>
T dot(const T* a, std::int64_t a_stride, const T* b, std::int64_t b_stride, std::int64_t count) {
  constexpr int kChains = 8;
  T total{};
  std::int64_t k = 0;
  const auto add_chains = [&](auto a_step, auto b_step) {
    std::array<T, kChains> sums{};
    for (; k + kChains <= count; k += kChains) {
      for (int i = 0; i < kChains; ++i) sums[i] += times(a[(k + i) * a_step], b[(k + i) * b_step]);
    }
    total = std::reduce(sums.begin(), sums.end());
  };
  constexpr std::integral_constant<int, 1> kNext;
  if (count >= kChains)
    a_stride == 1 && b_stride == 1 ? add_chains(kNext, kNext) : add_chains(a_stride, b_stride);
  for (; k < count; ++k) total += times(a[k * a_stride], b[k * b_stride]);
  return total;
}

}  // namespace

std::optional<Number> apply_to_numbers(Simple op, DType dtype, const Number& a, const Number& b) {
  const LineFunction function = function_for(op, dtype);
  if (function == nullptr) return std::nullopt;
  Number result{op >= Simple::Equal ? DType::Bool : dtype, a.is_piecewise || b.is_piecewise};
  if (a.dtype == dtype && b.dtype == dtype) {
    function(result.bytes.data(), 0, {a.bytes.data()}, {b.bytes.data()}, 1);
    return result;
  }
  const std::optional<Number> x = a.as(dtype), y = b.as(dtype);
  // A real operand meets each part of a complex one, which only shows beside an infinity.
  if (!x || !y || (kind_of(dtype) == Kind::Complex && !(is_finite(*x) && is_finite(*y))))
    return std::nullopt;
  function(result.bytes.data(), 0, {x->bytes.data()}, {y->bytes.data()}, 1);
  return result;
}

std::optional<Array> apply_at_once(Simple op, DType dtype, const Array& a, const Array& b) {
  if (!a.cell && !b.cell) {
    const std::optional<Number> result = apply_to_numbers(op, dtype, a.number, b.number);
    return result ? std::optional(Array(*result)) : std::nullopt;
  }
  if (!asks_for_piecewise_work(a, b) ||
      (kind_of(a.dtype()) == Kind::Complex) != (kind_of(b.dtype()) == Kind::Complex))
    return std::nullopt;
  const LineFunction function = function_for(op, dtype);
  std::optional<Array> spare_a, spare_b;
  const Array *x = in_type(a, dtype, spare_a), *y = in_type(b, dtype, spare_b);
  if (function == nullptr || x == nullptr || y == nullptr) return std::nullopt;
  const DType result_type = op >= Simple::Equal ? DType::Bool : dtype;
  const std::optional<Shape> shape = broadcast(a.shape(), b.shape());
  if (!shape || count_of(*shape) > std::max(largest_piece(a), largest_piece(b)) ||
      !settle_for_piecewise_work(a, b))
    return std::nullopt;
  const Piece left = piece_of(*x), right = piece_of(*y);
  if (left.data == nullptr || right.data == nullptr) return std::nullopt;
  Array result = make_result(*shape, result_type);
  on_lines(function, shape->size(), piece_of(result), left, right);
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
  with_type(a.dtype(), false, [&]<class T>(T) {
    if constexpr (!std::is_integral_v<T>) {
      T* out = reinterpret_cast<T*>(const_cast<std::byte*>(piece_of(result).data));
      for (std::int64_t i = 0; i < rows; ++i) {
        for (std::int64_t j = 0; j < columns; ++j)
          *out++ = dot(reinterpret_cast<const T*>(left.moved(1, i).data), left.stride(0),
                       reinterpret_cast<const T*>(right.moved(0, j).data), right.stride(b_rank - 1),
                       depth);
      }
    }
    return true;
  });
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
  const LineFunction function = copy_function(target.dtype());
  if (!is_piecewise(target) || !target.is_piece() || function == nullptr || Trace::current() != 0 ||
      source.is_symbolic())
    return false;
  std::optional<Array> spare;
  const Array* given = in_type(source, target.dtype(), spare);
  if (given != nullptr && given->cell == target.cell) {  // They may overlap.
    if (!settle(source) || piece_of(source).data == nullptr) return false;
    given = &spare.emplace(make_result(source.shape(), source.dtype()));
    on_lines(function, source.shape().size(), piece_of(*given), piece_of(source), piece_of(source));
  } else if (given == nullptr || !can_join(*given)) {
    const SourceLocation where = caller();
    given = &spare.emplace(source.value(where).astype(target.dtype(), where));
  }
  if (!settle(*given)) return false;
  const Piece to = piece_at(target.cell->make_writable(), target), from = piece_of(*given);
  if (to.data == nullptr || from.data == nullptr) return false;
  on_lines(function, target.shape().size(), to, from, from);
  return true;
}

}  // namespace lazuli::python
