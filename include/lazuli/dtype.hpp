// Element types, and how they combine.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace lazuli {

/// An element type. The ids up to 12 are MXNet's. No array has the type `Unknown`; as an argument
/// it asks for the default.
enum class DType : std::int8_t {
  Unknown = -1,
  Float32 = 0,
  Float64 = 1,
  Float16 = 2,
  UInt8 = 3,
  Int32 = 4,
  Int8 = 5,
  Int64 = 6,
  Bool = 7,
  Int16 = 8,
  UInt16 = 9,
  UInt32 = 10,
  UInt64 = 11,
  BFloat16 = 12,
  Complex64 = 13,
  Complex128 = 14,
};

/// Every type that an array can have, in order of id.
std::span<const DType> all_dtypes();
/// The type with this id, or `Unknown`.
DType dtype_from_id(int id);
/// The type with this NumPy name, such as "float32", or `Unknown`.
DType dtype_from_name(std::string_view name);
/// The NumPy name, such as "float32".
std::string_view dtype_name(DType dtype);
/// The bytes of one element; 0 for `Unknown`.
std::size_t itemsize(DType dtype);
/// Whether it is one of the four real floating-point types.
bool is_floating(DType dtype);
/// Whether it is `Complex64` or `Complex128`.
bool is_complex(DType dtype);
/// Whether it is a signed or unsigned integer type. `Bool` is not.
bool is_integer(DType dtype);
/// The type of an op's result on arrays of these types. Throws for `UInt64` with a signed type.
DType promote_types(DType a, DType b);
/// Whether `from` promotes to `to`.
bool can_cast(DType from, DType to);
/// Writes the name.
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The limits of a floating-point type.
struct FloatInfo {
  int bits = 0;                  ///< Of one number.
  double eps = 0;                ///< The distance from 1 to the next number.
  double max = 0;                ///< The largest finite number.
  double min = 0;                ///< Its negation.
  double smallest_normal = 0;    ///< The least positive number that has full precision.
  DType dtype = DType::Unknown;  ///< The real type that these describe.
};
/// Those of a float type, or of the parts of a complex one. Throws for another.
FloatInfo finfo(DType dtype);

/// The limits of an integer type.
struct IntegerInfo {
  int bits = 0;           ///< Of one number.
  std::int64_t min = 0;   ///< The least value.
  std::uint64_t max = 0;  ///< The greatest value.
};
/// Those of this type. Throws unless it is an integer type.
IntegerInfo iinfo(DType dtype);

namespace detail {

template <class T>
concept Complex = std::is_same_v<std::remove_cv_t<T>, std::complex<float>> ||
                  std::is_same_v<std::remove_cv_t<T>, std::complex<double>>;

}  // namespace detail

/// A C++ type that matches a `DType`: bool, an integer, float, double, or `std::complex` of those
/// two.
template <class T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || detail::Complex<T>;

/// The `DType` of a C++ type.
template <Element T>
inline constexpr DType dtype_of = [] {
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return DType::Bool;
  if (detail::Complex<T>) return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  if (sizeof(T) == 1) return kSigned ? DType::Int8 : DType::UInt8;
  if (sizeof(T) == 2) return kSigned ? DType::Int16 : DType::UInt16;
  if (sizeof(T) == 4) return kSigned ? DType::Int32 : DType::UInt32;
  return kSigned ? DType::Int64 : DType::UInt64;
}();

}  // namespace lazuli
#pragma GCC visibility pop
