#include "lazuli/dtype.hpp"

#include <array>
#include <ostream>
#include <utility>

#include "ir/numeric.hpp"

namespace lazuli {
namespace {

using ir::TypeKind;

struct TypeInfo {
  std::string_view name;
  std::size_t bytes;
  TypeKind kind;
};

// Indexed by id.
constexpr std::array<TypeInfo, 15> kTypes{{
    {"float32", 4, TypeKind::Float},
    {"float64", 8, TypeKind::Float},
    {"float16", 2, TypeKind::Float},
    {"uint8", 1, TypeKind::Unsigned},
    {"int32", 4, TypeKind::Signed},
    {"int8", 1, TypeKind::Signed},
    {"int64", 8, TypeKind::Signed},
    {"bool", 1, TypeKind::Bool},
    {"int16", 2, TypeKind::Signed},
    {"uint16", 2, TypeKind::Unsigned},
    {"uint32", 4, TypeKind::Unsigned},
    {"uint64", 8, TypeKind::Unsigned},
    {"bfloat16", 2, TypeKind::Float},
    {"complex64", 8, TypeKind::Complex},
    {"complex128", 16, TypeKind::Complex},
}};

const TypeInfo& type_info(DType dtype) {
  static constexpr TypeInfo kUnknown{"unknown", 0, TypeKind::Unknown};
  const auto id = static_cast<std::size_t>(dtype);
  return id < kTypes.size() ? kTypes[id] : kUnknown;
}

}  // namespace

std::span<const DType> all_dtypes() {
  static constexpr auto kAll = [] {
    std::array<DType, kTypes.size()> all{};
    for (std::size_t id = 0; id < all.size(); ++id) all[id] = static_cast<DType>(id);
    return all;
  }();
  return kAll;
}

DType dtype_from_id(int id) {
  return id >= 0 && id < std::ssize(kTypes) ? static_cast<DType>(id) : DType::Unknown;
}

DType dtype_from_name(std::string_view name) {
  for (const DType dtype : all_dtypes()) {
    if (type_info(dtype).name == name) return dtype;
  }
  return DType::Unknown;
}

std::string_view dtype_name(DType dtype) { return type_info(dtype).name; }
std::size_t itemsize(DType dtype) { return type_info(dtype).bytes; }
bool is_floating(DType dtype) { return type_info(dtype).kind == TypeKind::Float; }
bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

bool is_integer(DType dtype) {
  return type_info(dtype).kind == TypeKind::Signed || type_info(dtype).kind == TypeKind::Unsigned;
}

DType promote_types(DType a, DType b) {
  return ir::promote({"promote_types", SourceLocation::unknown()}, a, b);
}

bool can_cast(DType from, DType to) {
  const bool clash =
      from == DType::UInt64 ? ir::is_signed(to) : to == DType::UInt64 && ir::is_signed(from);
  return !clash && promote_types(from, to) == to;
}

FloatInfo finfo(DType dtype) {
  if (!ir::is_inexact(dtype))
    Site{"finfo", SourceLocation::unknown()}.fail(dtype, " is not a float or complex type");
  const DType part = ir::part_type(dtype);
  const auto bits = static_cast<int>(8 * itemsize(part));
  const int fraction = part == DType::BFloat16 ? 7 : bits == 16 ? 10 : bits == 32 ? 23 : 52;
  const int bias = (1 << (bits - fraction - 2)) - 1;
  const double eps = std::ldexp(1.0, -fraction), largest = std::ldexp(2 - eps, bias);
  return {bits, eps, largest, -largest, std::ldexp(1.0, 1 - bias), part};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype))
    Site{"iinfo", SourceLocation::unknown()}.fail(dtype, " is not an integer type");
  return {static_cast<int>(8 * itemsize(dtype)),
          ir::decode<std::int64_t>(ir::encode(-HUGE_VAL, dtype), dtype),
          ir::decode<std::uint64_t>(ir::encode(HUGE_VAL, dtype), dtype)};
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype_name(dtype); }

ir::TypeKind ir::kind_of(DType dtype) { return type_info(dtype).kind; }

DType ir::find_dtype(TypeKind kind, std::size_t bytes) {
  for (const DType dtype : all_dtypes()) {
    if (type_info(dtype).kind == kind && type_info(dtype).bytes == bytes) return dtype;
  }
  return DType::Unknown;
}

DType ir::promote(const Site& site, DType a, DType b) {
  if (kind_of(a) > kind_of(b)) std::swap(a, b);
  if (kind_of(a) == TypeKind::Unknown) site.fail("no array has the type unknown");
  if (a == b) return a;
  if (is_complex(b) && part_type(a) == DType::Float64) return DType::Complex128;
  if (kind_of(a) == kind_of(b)) {
    if (itemsize(a) == itemsize(b)) return DType::Float32;  // float16 with bfloat16.
    return itemsize(a) > itemsize(b) ? a : b;
  }
  if (kind_of(a) != TypeKind::Unsigned || kind_of(b) != TypeKind::Signed) return b;
  if (a == DType::UInt64) {
    site.fail("no type holds both ", a, " and ", b, "; convert one of them with astype");
  }
  return itemsize(b) > itemsize(a) ? b : find_dtype(TypeKind::Signed, 2 * itemsize(a));
}

}  // namespace lazuli
