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

// The bytes of an element, in a form that stays in registers.
struct Words {
  std::uint64_t low = 0, high = 0;

  template <Element T>
  static Words of(T value) {
    Words words;
    std::memcpy(static_cast<void*>(&words), &value, sizeof(T));
    return words;
  }

  template <Element T>
  [[nodiscard]] T get() const {
    T value{};
    std::memcpy(static_cast<void*>(&value), this, sizeof(T));
    return value;
  }
};

// Of a type that C++ has.
struct Number {
  DType dtype = DType::Unknown;
  bool is_piecewise = false;  // It comes from such an array. See array.hpp.
  Words words{};

  template <Element T>
  static Number of(T value) {
    return {dtype_of<T>, false, Words::of(value)};
  }

  static Words words_at(const std::byte* elements, std::int64_t position, DType dtype) {
    return with_type(dtype, Words{}, [&]<class T>(T) {
      return Words::of(reinterpret_cast<const T*>(elements)[position]);
    });
  }

  void put(std::byte* elements, std::int64_t position) const {
    with_type(dtype, false, [&]<class T>(T) {
      return reinterpret_cast<T*>(elements)[position] = get<T>(), true;
    });
  }

  template <Element T>
  [[nodiscard]] T get() const {
    return words.get<T>();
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
