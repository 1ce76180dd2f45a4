#include "python/bindings/lines.hpp"

#include <array>
#include <cmath>
#include <numeric>

namespace lazuli::python {
namespace {

// With steps that it knows, the compiler uses vectors.
constexpr std::integral_constant<int, 0> kStays;
constexpr std::integral_constant<int, 1> kNext;
constexpr std::integral_constant<int, -1> kBack;

template <class T, auto Function>
void on_lines(const Lines& out, const Lines& a, const Lines& b, std::int64_t lines,
              std::int64_t length) {
  auto* to = reinterpret_cast<decltype(Function(T(), T()))*>(const_cast<std::byte*>(out.data));
  const auto *x = reinterpret_cast<const T*>(a.data), *y = reinterpret_cast<const T*>(b.data);
  const auto run = [&](auto out_step, auto a_step, auto b_step) {
    for (; lines > 0; --lines, to += out.spacing, x += a.spacing, y += b.spacing) {
#pragma GCC ivdep
      for (std::int64_t i = 0; i < length; ++i)
        to[i * out_step] = Function(x[i * a_step], y[i * b_step]);
    }
  };
  if constexpr (std::is_floating_point_v<T>) {
    if (out.stride == 1 && a.stride == 1 && b.stride == 1) return run(kNext, kNext, kNext);
    if (out.stride == 1 && a.stride == 1 && b.stride == 0) return run(kNext, kNext, kStays);
    if (out.stride == 1 && a.stride == 0 && b.stride == 1) return run(kNext, kStays, kNext);
    if (out.stride == 1 && a.stride == 0 && b.stride == -1) return run(kNext, kStays, kBack);
  }
  run(out.stride, a.stride, b.stride);
}

template <class T, auto Function>
constexpr Routine kRoutine{on_lines<T, Function>, [](Words a, Words b) {
                             return Words::of(Function(a.get<T>(), b.get<T>()));
                           }};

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
constexpr Routine arithmetic(Simple op) {
  switch (op) {
    case Simple::Add: return kRoutine<T, [](T a, T b) { return T(Wide<T>(a) + Wide<T>(b)); }>;
    case Simple::Subtract: return kRoutine<T, [](T a, T b) { return T(Wide<T>(a) - Wide<T>(b)); }>;
    case Simple::Multiply: return kRoutine<T, [](T a, T b) { return T(times<Wide<T>>(a, b)); }>;
    case Simple::Square: return kRoutine<T, [](T a, T) { return T(times<Wide<T>>(a, a)); }>;
    case Simple::Negative: return kRoutine<T, [](T a, T) { return T(-Wide<T>(a)); }>;
    default: return {};
  }
}

template <class T>
constexpr Routine ordered(Simple op) {
  switch (op) {
    case Simple::Maximum:
      return kRoutine<T, [](T a, T b) { return b < a || std::isnan(a) ? a : b; }>;
    case Simple::Minimum:
      return kRoutine<T, [](T a, T b) { return a < b || std::isnan(a) ? a : b; }>;
    case Simple::Equal: return kRoutine<T, [](T a, T b) { return a == b; }>;
    case Simple::NotEqual: return kRoutine<T, [](T a, T b) { return a != b; }>;
    case Simple::Less: return kRoutine<T, [](T a, T b) { return a < b; }>;
    case Simple::LessEqual: return kRoutine<T, [](T a, T b) { return a <= b; }>;
    case Simple::Greater: return kRoutine<T, [](T a, T b) { return b < a; }>;
    case Simple::GreaterEqual: return kRoutine<T, [](T a, T b) { return b <= a; }>;
    default: return {};
  }
}

template <class T>
constexpr Routine of_floats(Simple op) {
  switch (op) {
    case Simple::Divide: return kRoutine<T, [](T a, T b) { return a / b; }>;
    case Simple::Absolute: return kRoutine<T, [](T a, T) { return std::abs(a); }>;
    case Simple::Sqrt: return kRoutine<T, [](T a, T) { return std::sqrt(a); }>;
    default: return {};
  }
}

template <class T>
constexpr Routine of_bits(Simple op) {
  switch (op) {
    case Simple::And: return kRoutine<T, [](T a, T b) { return T(a & b); }>;
    case Simple::Or: return kRoutine<T, [](T a, T b) { return T(a | b); }>;
    case Simple::Xor: return kRoutine<T, [](T a, T b) { return T(a ^ b); }>;
    case Simple::Invert: return kRoutine<T, [](T a, T) { return T(a ^ T(-1)); }>;
    default: return {};
  }
}

template <class T>
bool shifts_all_out(T count) {
  return std::cmp_less(count, 0) || std::cmp_greater_equal(count, 8 * sizeof(T));
}

// The quotient is rounded down. A divisor of 0 gives zeros.
template <class T>
std::pair<T, T> divided(T a, T b) {
  if (b == 0) return {};
  if (std::cmp_equal(b, -1)) return {T(-Wide<T>(a)), 0};
  const bool is_high = a % b != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0);
  return {T(a / b - (is_high ? 1 : 0)), T(a % b + (is_high ? b : 0))};
}

template <class T>
constexpr Routine of_integers(Simple op) {
  switch (op) {
    case Simple::FloorDivide: return kRoutine<T, [](T a, T b) { return divided(a, b).first; }>;
    case Simple::Remainder: return kRoutine<T, [](T a, T b) { return divided(a, b).second; }>;
    case Simple::Absolute:
      return kRoutine<T, [](T a, T) { return std::cmp_less(a, 0) ? T(-Wide<T>(a)) : a; }>;
    case Simple::LeftShift:
      return kRoutine<T, [](T a, T n) { return shifts_all_out(n) ? T(0) : T(Wide<T>(a) << n); }>;
    case Simple::RightShift:
      return kRoutine<T, [](T a, T n) {
        return shifts_all_out(n) ? T(std::cmp_less(a, 0) ? -1 : 0) : T(a >> n);
      }>;
    default: return {};
  }
}

template <class T>
constexpr Routine routine_of(Simple op) {
  if (op == Simple::Copy) return kRoutine<T, [](T a, T) { return a; }>;
  Routine found;
  const auto consider = [&](Routine other) { found = other.on_lines != nullptr ? other : found; };
  if constexpr (!std::is_same_v<T, bool>) consider(arithmetic<T>(op));
  if constexpr (!detail::Complex<T>) consider(ordered<T>(op));
  if constexpr (std::is_floating_point_v<T>) consider(of_floats<T>(op));
  if constexpr (std::is_integral_v<T>) consider(of_bits<T>(op));
  if constexpr (detail::Integer<T>) consider(of_integers<T>(op));
  return found;
}

constexpr auto kRoutines = [] {
  constexpr std::size_t kTypes = static_cast<std::size_t>(DType::Complex128) + 1;
  constexpr std::size_t kOps = static_cast<std::size_t>(Simple::GreaterEqual) + 1;
  std::array<std::array<Routine, kOps>, kTypes> all{};
  for (std::size_t id = 0; id < kTypes; ++id) {
    for (std::size_t op = 0; op < kOps; ++op)
      all[id][op] = with_type(static_cast<DType>(id), Routine{},
                              [&]<class T>(T) { return routine_of<T>(static_cast<Simple>(op)); });
  }
  return all;
}();

template <class T>
T sum_of_products(const T* a, auto a_step, const T* b, auto b_step, std::int64_t length) {
  constexpr int kChains = 8;
  T total{};
  std::int64_t k = 0;
  if (length >= kChains) {
    std::array<T, kChains> sums{};
    for (; k + kChains <= length; k += kChains) {
      for (int i = 0; i < kChains; ++i) sums[i] += times(a[(k + i) * a_step], b[(k + i) * b_step]);
    }
    total = std::reduce(sums.begin(), sums.end());
  }
  for (; k < length; ++k) total += times(a[k * a_step], b[k * b_step]);
  return total;
}

}  // namespace

const Routine& routine_for(Simple op, DType dtype) {
  return kRoutines[static_cast<std::size_t>(dtype)][static_cast<std::size_t>(op)];
}

Words dot(DType dtype, const Lines& a, const Lines& b, std::int64_t length) {
  return with_type(dtype, Words{}, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return Words{};
    } else {
      const auto *x = reinterpret_cast<const T*>(a.data), *y = reinterpret_cast<const T*>(b.data);
      return Words::of(a.stride == 1 && b.stride == 1
                           ? sum_of_products(x, kNext, y, kNext, length)
                           : sum_of_products(x, a.stride, y, b.stride, length));
    }
  });
}

}  // namespace lazuli::python
