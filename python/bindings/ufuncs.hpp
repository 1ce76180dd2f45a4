// Elementwise ops and matmul, with NumPy's promotion.
#pragma once

#include <span>
#include <string_view>

#include "python/bindings/convert.hpp"
#include "python/bindings/immediate.hpp"

namespace lazuli::python {

struct Ufunc {
  // How the operands' common type gives the one that it computes in.
  enum class Rule : std::uint8_t {
    Same,
    Number,   // Bools become int8.
    Float,    // The least float type that holds it.
    Divide,   // Integers become float64.
    Compare,  // The same, but any two integers compare exactly.
    Logical,  // Bool.
  };
  using Unary = NDArray (*)(const NDArrayOrScalar&);
  using Binary = NDArray (*)(const NDArrayOrScalar&, const NDArrayOrScalar&);

  std::string_view name;
  Rule rule = Rule::Same;
  Unary unary = nullptr;
  Binary binary = nullptr;
  Simple simple = Simple::None;
};

std::span<const Ufunc> all_ufuncs();
const Ufunc& ufunc_named(std::string_view name);

DType promote(DType a, DType b);
DType common_type(const Operand& a, const Operand& b);

Array apply(const Ufunc& ufunc, const Operand& x);
Array apply(const Ufunc& ufunc, const Operand& a, const Operand& b);
// Either of those, on objects or arrays. An op of one operand ignores `b`.
Array apply_to(const Ufunc& ufunc, const auto& a, const auto& b) {
  return ufunc.unary != nullptr ? apply(ufunc, Operand(a)) : apply(ufunc, Operand(a), Operand(b));
}
Array select(const Operand& condition, const Operand& a, const Operand& b);
Array multiply_matrices(const Operand& a, const Operand& b);

// For `out=` and the in-place operators, which broadcast no further, and convert only within a
// kind.
void store_result(const Array& out, const Array& result);

}  // namespace lazuli::python
