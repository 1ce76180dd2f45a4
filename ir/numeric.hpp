// Single numbers on the host: the C++ type of each DType, and the one definition of a cast.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "ir/message.hpp"
#include "lazuli/dtype.hpp"

namespace lazuli::ir {

// In order of promotion.
enum class TypeKind : std::uint8_t { Unknown, Bool, Unsigned, Signed, Float, Complex };

TypeKind kind_of(DType dtype);
// The first type of this kind and size, or Unknown.
DType find_dtype(TypeKind kind, std::size_t bytes);
DType promote(const Site& site, DType a, DType b);

inline bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
inline bool is_signed(DType dtype) { return kind_of(dtype) == TypeKind::Signed; }
inline bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }
inline bool is_inexact(DType dtype) { return kind_of(dtype) >= TypeKind::Float; }
// That of a complex number's two parts. Any other type is its own.
inline DType part_type(DType dtype) {
  return dtype == DType::Complex64    ? DType::Float32
         : dtype == DType::Complex128 ? DType::Float64
                                      : dtype;
}
inline DType complex_type(DType dtype) {
  return part_type(dtype) == DType::Float64 ? DType::Complex128 : DType::Complex64;
}
// The type in which arithmetic on `dtype` is done.
inline DType widen_half(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

// One of 4 or 8 bytes that holds every value of `dtype`.
inline DType at_least_32_bits(DType dtype) {
  return itemsize(dtype) >= 4 ? dtype : is_floating(dtype) ? DType::Float32 : DType::Int32;
}

std::uint16_t round_to_half(double value, int fraction_bits);
double half_to_double(std::uint16_t bits, int fraction_bits);

// A 16-bit IEEE-style float.
template <int FractionBits>
struct Half {
  std::uint16_t bits = 0;

  Half() = default;
  explicit Half(double value) : bits(round_to_half(value, FractionBits)) {}
  explicit operator double() const { return half_to_double(bits, FractionBits); }
};
using Float16 = Half<10>;
using BFloat16 = Half<7>;

// Calls `function` with a zero of the C++ type for `dtype`, which is not complex.
template <class Function>
decltype(auto) dispatch(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::Float32: return function(float{});
    case DType::Float64: return function(double{});
    case DType::Float16: return function(Float16{});
    case DType::BFloat16: return function(BFloat16{});
    case DType::Bool: return function(bool{});
    case DType::Int8: return function(std::int8_t{});
    case DType::Int16: return function(std::int16_t{});
    case DType::Int32: return function(std::int32_t{});
    case DType::Int64: return function(std::int64_t{});
    case DType::UInt8: return function(std::uint8_t{});
    case DType::UInt16: return function(std::uint16_t{});
    case DType::UInt32: return function(std::uint32_t{});
    case DType::UInt64: return function(std::uint64_t{});
    case DType::Complex64:
    case DType::Complex128:
    case DType::Unknown: break;
  }
  internal_error("a value has no real type");
}

// What `astype` does to one element.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<double>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && detail::Integer<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// One element of any real type, in the low bytes: its address is also that of a one-element buffer.
using Bits = std::uint64_t;

template <class T>
Bits to_bits(T value) {
  Bits bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
T from_bits(Bits bits) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

template <class From>
Bits encode(From value, DType dtype) {
  return dispatch(dtype, [&]<class To>(To) { return to_bits(convert<To>(value)); });
}

template <class To>
To decode(Bits bits, DType dtype) {
  return dispatch(dtype, [&]<class From>(From) { return convert<To>(from_bits<From>(bits)); });
}

// From a complex type, only to another or to bool.
void convert_elements(const void* source, DType from, void* destination, DType to,
                      std::size_t count);
Bits convert_bits(Bits bits, DType from, DType to);

// The shortest text that reads back as the same number.
std::string format_number(Bits bits, DType dtype);

}  // namespace lazuli::ir
