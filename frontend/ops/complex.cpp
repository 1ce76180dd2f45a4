#include "frontend/ops/complex.hpp"

#include <cmath>

#include "frontend/ops/compose.hpp"
#include "frontend/ops/composed.hpp"
#include "frontend/ops/primitives.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli {

using namespace frontend;
using ir::Op;
using Operand = const NDArrayOrScalar&;

namespace {

NDArray keeping_precision(const Common& common, DType dtype, const auto& record_in) {
  return common.is_traced_number ? as_number(record_in(precise_type(dtype, common.device)))
                                 : in_each_form(common, dtype, record_in);
}

NDArray part_of(Op op, Operand z) {
  const Common common = common_type({&z});
  return keeping_precision(common, common.dtype, [&](DType dtype) {
    return record_part(op, record_operand(z, dtype, common.device));
  });
}

}  // namespace

NDArray complex(Operand real, Operand imag) {
  const Operation operation("complex", real, imag);
  const Common common = common_type({&real, &imag});
  if (is_complex(common.dtype)) fail("both parts must be real");
  return keeping_precision(common, ir::part_type(ir::complex_type(common.dtype)), [&](DType dtype) {
    return record_complex(record_operand(real, dtype, common.device),
                          record_operand(imag, dtype, common.device));
  });
}

NDArray real(Operand x) {
  const Operation operation("real", x);
  return is_complex_operand(x) ? part_of(Op::Real, x) : as_array(x);
}

NDArray imag(Operand x) {
  const Operation operation("imag", x);
  return is_complex_operand(x) ? part_of(Op::Imag, x) : zeros_like(as_array(x));
}

NDArray conj(Operand x) {
  const Operation operation("conj", x);
  return is_complex_operand(x) ? complex(real(x), -imag(x)) : as_array(x);
}

NDArray angle(Operand x) {
  const Operation operation("angle", x);
  return is_complex_operand(x) ? arctan2(imag(x), real(x)) : arctan2(0, x);
}

NodePtr frontend::record_by_parts(Op op, Operand a, Operand b, DType dtype, Device device) {
  const DType part = ir::part_type(dtype);
  const auto apply = [&](Op kind, const NodePtr& x, const NodePtr& y) {
    return record_by_rule(kind, info(kind).types == ir::TypeRule::Compare ? DType::Bool : x->dtype,
                          {x, y});
  };
  const auto parts = [&](Operand x) {
    const NodePtr z = record_operand(x, dtype, device);
    return std::pair(record_part(Op::Real, z), record_part(Op::Imag, z));
  };
  if (op == Op::Eq || op == Op::Ne) {
    const auto [x, y] = parts(a);
    const auto [u, v] = parts(b);
    return apply(op == Op::Eq ? Op::And : Op::Or, apply(op, x, u), apply(op, y, v));
  }
  const bool starts_real = !is_complex_operand(a);
  const bool has_parts =
      op == Op::Add || op == Op::Sub || op == Op::Mul || (op == Op::Div && !starts_real);
  if (!has_parts || starts_real != is_complex_operand(b)) return nullptr;
  const NodePtr r = record_operand(starts_real ? a : b, part, device);
  auto [x, y] = parts(starts_real ? b : a);
  if (op == Op::Mul || op == Op::Div) y = apply(op, y, r);
  if (op == Op::Sub && starts_real) y = record(Op::Neg, part, y->shape, {y});
  return record_complex(starts_real ? apply(op, r, x) : apply(op, x, r), y);
}

// As in NumPy, a whole power is a product, so it is exact where that is.
NDArray frontend::complex_power(const NDArray& z, double exponent) {
  constexpr double kLongestProduct = 100;
  if (exponent == 0.5) return sqrt(z);
  if (exponent != std::trunc(exponent) || std::abs(exponent) > kLongestProduct || exponent == 0)
    return binary("power", Op::Pow, z, literal(exponent, z));
  std::optional<NDArray> product;
  NDArray factor = z;
  for (auto left = static_cast<int>(std::abs(exponent)); left > 0; left /= 2) {
    if (left % 2 == 1) product = product ? *product * factor : factor;
    if (left > 1) factor = factor * factor;
  }
  return exponent < 0 ? 1 / product.value() : product.value();
}

NDArray frontend::complex_product(NDArray z, std::int64_t axis) {
  Shape shape = z.shape();
  shape.erase(shape.begin() + axis);
  std::optional<NDArray> spare;
  for (std::int64_t count = z.shape(axis); count > 0; count /= 2) {
    if (count % 2 == 1)
      spare = spare ? *spare * z(along(axis, count - 1)) : z(along(axis, count - 1));
    if (count > 1)
      z = z(along(axis, Slice{0, count / 2})) * z(along(axis, Slice{count / 2, count / 2 * 2}));
  }
  return spare ? *spare : broadcast_to(literal(1, z), shape);
}

// Each round doubles the number of factors.
NDArray frontend::complex_running_product(NDArray z, std::int64_t axis) {
  for (std::int64_t reach = 1; reach < z.shape(axis); reach *= 2) {
    const NDArray later =
        z(along(axis, Slice{.stop = -reach})) * z(along(axis, Slice{.start = reach}));
    z = concatenate({z(along(axis, Slice{.stop = reach})), later}, axis);
  }
  return z;
}

NDArray frontend::squared_magnitude(const NDArray& x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

}  // namespace lazuli
