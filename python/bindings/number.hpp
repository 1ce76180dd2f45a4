// One element, outside any array.
#pragma once

#include <complex>
#include <cstring>
#include <optional>

#include "lazuli/ndarray.hpp"

namespace lazuli::python {

// Calls `visit(T())` with the C++ type of the elements. Half precision has none, and gives `other`.
template <class Result>
constexpr Result with_type(DType dtype, Result other, const auto& visit) {
  switch (dtype) {
    case DType::Bool: return visit(bool{});
    case DType::Int8: return visit(std::int8_t{});
    case DType::Int16: return visit(std::int16_t{});
    case DType::Int32: return visit(std::int32_t{});
    case DType::Int64: return visit(std::int64_t{});
    case DType::UInt8: return visit(std::uint8_t{});
    case DType::UInt16: return visit(std::uint16_t{});
    case DType::UInt32: return visit(std::uint32_t{});
    case DType::UInt64: return visit(std::uint64_t{});
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    case DType::Complex64: return visit(std::complex<float>{});
    case DType::Complex128: return visit(std::complex<double>{});
    default: return other;
  }
}

enum class Kind : std::uint8_t { Bool, Integer, Float, Complex };

// The library's functions for these two are not inlined.
inline Kind kind_of(DType dtype) {
  return with_type(dtype, Kind::Float, []<class T>(T) {
    return std::is_same_v<T, bool> ? Kind::Bool
           : std::is_integral_v<T> ? Kind::Integer
           : detail::Complex<T>    ? Kind::Complex
                                   : Kind::Float;
  });
}
inline std::int64_t bytes_of(DType dtype) {
  return with_type<std::int64_t>(dtype, 2, [](auto zero) { return sizeof(zero); });
}

inline bool has_cpp_type(DType dtype) {
  return dtype != DType::Float16 && dtype != DType::BFloat16;
}

// Of a type that C++ has.
struct Number {
  DType dtype = DType::Unknown;
  bool is_piecewise = false;  // It comes from such an array. See array.hpp.
  alignas(8) std::array<std::byte, 16> bytes{};

  template <Element T>
  static Number of(T value) {
    return at(reinterpret_cast<const std::byte*>(&value), dtype_of<T>);
  }

  static Number at(const std::byte* element, DType dtype) {
    Number number{dtype};
    with_type(dtype, number.bytes.data(), [&](auto zero) {
      return static_cast<std::byte*>(std::memcpy(number.bytes.data(), element, sizeof(zero)));
    });
    return number;
  }

  void put(std::byte* element) const {
    with_type<void*>(dtype, nullptr,
                     [&](auto zero) { return std::memcpy(element, bytes.data(), sizeof(zero)); });
  }

  template <Element T>
  [[nodiscard]] T get() const {
    T value{};
    std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof(T));
    return value;
  }

  // Nothing where C++ would not convert as lazuli does.
  [[nodiscard]] std::optional<Number> as(DType to) const {
    if (to == dtype) return *this;
    return with_type<std::optional<Number>>(dtype, {}, [&]<class From>(From) {
      return with_type<std::optional<Number>>(to, {}, [&]<class To>(To) -> std::optional<Number> {
        if constexpr (std::is_integral_v<From> || detail::Complex<To> ||
                      (std::is_floating_point_v<From> && std::is_floating_point_v<To>)) {
          return of(static_cast<To>(get<From>()));
        } else {
          return std::nullopt;
        }
      });
    });
  }

  [[nodiscard]] NDArrayOrScalar operand(SourceLocation where) const {
    return with_type<NDArrayOrScalar>(dtype, 0,
                                      [&]<class T>(T) { return NDArrayOrScalar(get<T>(), where); });
  }
};

}  // namespace lazuli::python
