// Loads, stores, and the check of an index.
#include <vector>

#include "backends/opencl/vectors.hpp"

namespace lazuli::ocl {
namespace {

// OpenCL can convert half precision on any device, though only on its way to or from memory.
// That memory is the bytes of a union: otherwise a compiler may assume that a half and a ushort
// never share a place. A loop that copied bytes would make PoCL miscompile kernels with barriers.
constexpr std::string_view kFromFloat16 = R"($T $name($M bits) {
  union { $M bits; uchar bytes[sizeof($M)]; } both;
  both.bits = bits;
  return vload_half$N(0, (const half*)both.bytes);
})";

constexpr std::string_view kToFloat16 = R"($M $name($T x) {
  union { $M bits; uchar bytes[sizeof($M)]; } both;
  vstore_half$N_rte(x, 0, (half*)both.bytes);
  return both.bits;
})";

constexpr std::string_view kFromBFloat16 = R"($T $name($M bits) {
  return as_$T(convert_$U(bits) << 16);
})";

constexpr std::string_view kToBFloat16 = R"($M $name($T x) {
  const $U bits = as_$U(x);
  return convert_$M((isnan(x) ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
})";

constexpr std::string_view kLoadTail = R"($M $name(global const $E* from, int live) {
  if (live == $N) return vload$N(0, from);
  $E lanes[$N];
  for (int i = 0; i < $N; ++i) lanes[i] = from[min(i, live - 1)];
  return vload$N(0, lanes);
})";

constexpr std::string_view kStoreTail = R"(void $name(global $E* to, $M value, int live) {
  if (live == $N) {
    vstore$N(value, 0, to);
    return;
  }
  $E lanes[$N];
  vstore$N(value, 0, lanes);
  for (int i = 0; i < live; ++i) to[i] = lanes[i];
})";

// The first work-item to fail is the one that reports.
constexpr std::string_view kCheckIndex =
    R"($T $name($T given, long extent, global int* fault, int number) {
  const $T index = given < 0 ? given + extent : given;
  if (!$any(index < 0 || index >= extent)) return index;
  const $T bad = index < 0 || index >= extent ? given : ($T)(0);
  if (atomic_cmpxchg(fault, 0, number) == 0) {
    const long highest = $highest;
    ((global long*)fault)[1] = highest > 0 ? highest : $lowest;
  }
  return ($T)(0);
})";

}  // namespace

std::string Vectors::from_memory(DType dtype, const std::string& stored) const {
  if (dtype == DType::Float16 && has_half_)
    return convert(DType::Float32, cat("as_half", suffix(), '(', stored, ')'));
  if (ir::is_half(dtype)) {
    return cat(define("from", dtype, dtype == DType::Float16 ? kFromFloat16 : kFromBFloat16), '(',
               stored, ')');
  }
  return register_type(dtype) == dtype ? stored : convert(register_type(dtype), stored);
}

std::string Vectors::to_memory(DType dtype, const std::string& value) const {
  if (dtype == DType::Float16 && has_half_)
    return cat("as_ushort", suffix(), "(convert_half", suffix(), '(', value, "))");
  if (ir::is_half(dtype)) {
    return cat(define("to", dtype, dtype == DType::Float16 ? kToFloat16 : kToBFloat16), '(', value,
               ')');
  }
  return register_type(dtype) == dtype ? value : convert(dtype, value);
}

std::string Vectors::load(DType dtype, const std::string& address, const Run& run) const {
  if (width_ == 1) return from_memory(dtype, cat("*(", address, ')'));
  if (!run.live.empty())
    return from_memory(dtype,
                       cat(define("load", dtype, kLoadTail), '(', address, ", ", run.live, ')'));
  return from_memory(dtype, run.is_aligned ? cat("*(global const ", memory_type(dtype), width_,
                                                 "*)(", address, ')')
                                           : cat("vload", width_, "(0, ", address, ')'));
}

std::string Vectors::store(DType dtype, const std::string& address, const std::string& value,
                           const Run& run) const {
  const std::string stored = to_memory(dtype, value);
  if (width_ == 1) return cat("*(", address, ") = ", stored);
  if (!run.live.empty())
    return cat(define("store", dtype, kStoreTail), '(', address, ", ", stored, ", ", run.live, ')');
  return run.is_aligned
             ? cat("*(global ", memory_type(dtype), width_, "*)(", address, ") = ", stored)
             : cat("vstore", width_, '(', stored, ", 0, ", address, ')');
}

std::string Vectors::gather(DType dtype, const std::string& base, const std::string& positions,
                            DType index) const {
  if (width_ == 1) return load(dtype, cat(base, " + (", positions, ')'), {});
  std::vector<std::string> lanes;
  for (int i = 0; i < width_; ++i) lanes.push_back(cat("from[", lane("at", i), ']'));
  const std::string definition = cat("$M $name(global const $E* from, ", type(index),
                                     " at) {\n  return ($M)(", join(lanes, ", "), ");\n}");
  return from_memory(dtype, cat(define(cat("gather_by_", index), dtype, definition), '(', base,
                                ", ", positions, ')'));
}

std::string Vectors::scatter(DType dtype, const std::string& base, const std::string& positions,
                             DType index, const std::string& value) const {
  if (width_ == 1) return store(dtype, cat(base, " + (", positions, ')'), value, {});
  std::string definition = cat("void $name(global $E* to, ", type(index), " at, $M value) {\n");
  // Lanes past the end repeat the last position, but not always its value.
  for (int i = width_; i-- > 0;)
    definition += cat("  to[", lane("at", i), "] = ", lane("value", i), ";\n");
  return cat(define(cat("scatter_by_", index), dtype, definition + "}"), '(', base, ", ", positions,
             ", ", to_memory(dtype, value), ')');
}

std::string Vectors::checked_index(const std::string& index, const std::string& extent,
                                   const std::string& number) const {
  const std::string definition = substitute(
      std::string(kCheckIndex), {{"$highest", fold(ir::Op::Maximum, DType::Int64, "bad")},
                                 {"$lowest", fold(ir::Op::Minimum, DType::Int64, "bad")}});
  return cat(define("check_index", DType::Int64, definition), '(', index, ", ", extent, ", fault, ",
             number, ')');
}

}  // namespace lazuli::ocl
