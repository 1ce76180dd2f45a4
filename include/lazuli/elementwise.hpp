// Ops that work element by element. Operands broadcast and promote as docs/numerics.md describes.
#pragma once

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

// Arithmetic. Integers wrap.

/// The sum; of two bools, their `or`.
[[nodiscard]] NDArray operator+(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The difference.
[[nodiscard]] NDArray operator-(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The product; of two bools, their `and`.
[[nodiscard]] NDArray operator*(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// True division: integers give float32.
[[nodiscard]] NDArray operator/(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The remainder of `floor_divide`, with the sign of `b`. An integer zero divisor gives 0.
[[nodiscard]] NDArray operator%(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The quotient, rounded down. An integer zero divisor gives 0.
[[nodiscard]] NDArray floor_divide(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The remainder with the sign of `a`, as in C. An integer zero divisor gives 0.
[[nodiscard]] NDArray fmod(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// `a` to the power `b`. A negative integer power truncates, so it is 0 unless `a` is 1 or -1.
[[nodiscard]] NDArray power(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The larger; NaN if either is NaN.
[[nodiscard]] NDArray maximum(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The smaller; NaN if either is NaN.
[[nodiscard]] NDArray minimum(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The magnitude of `a` with the sign of `b`.
[[nodiscard]] NDArray copysign(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// `sqrt(a*a + b*b)`, without overflow on the way.
[[nodiscard]] NDArray hypot(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// `log(exp(a) + exp(b))`, without overflow on the way.
[[nodiscard]] NDArray logaddexp(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The angle of the point (x, y), in [-pi, pi].
[[nodiscard]] NDArray arctan2(const NDArrayOrScalar& y, const NDArrayOrScalar& x);
/// The float that follows `a` in the direction of `b`.
[[nodiscard]] NDArray nextafter(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// The same values.
[[nodiscard]] NDArray operator+(const NDArrayOrScalar& x);
/// The negation.
[[nodiscard]] NDArray operator-(const NDArrayOrScalar& x);
/// The absolute value, which is real.
[[nodiscard]] NDArray abs(const NDArrayOrScalar& x);
/// -1, 0 or 1; NaN for NaN. Of a complex number that is not 0, `x / abs(x)`.
[[nodiscard]] NDArray sign(const NDArrayOrScalar& x);
/// `x * x`.
[[nodiscard]] NDArray square(const NDArrayOrScalar& x);
/// `1 / x`.
[[nodiscard]] NDArray reciprocal(const NDArrayOrScalar& x);
/// Rounds down.
[[nodiscard]] NDArray floor(const NDArrayOrScalar& x);
/// Rounds up.
[[nodiscard]] NDArray ceil(const NDArrayOrScalar& x);
/// Rounds to the nearest whole number, and halves to the even one.
[[nodiscard]] NDArray round(const NDArrayOrScalar& x);
/// Rounds towards zero.
[[nodiscard]] NDArray trunc(const NDArrayOrScalar& x);

// Functions. Integers and bools give float32. All but `cbrt` and the last five also take complex
// numbers, with the branch cuts and special values of C99.

/// The square root.
[[nodiscard]] NDArray sqrt(const NDArrayOrScalar& x);
/// `1 / sqrt(x)`.
[[nodiscard]] NDArray rsqrt(const NDArrayOrScalar& x);
/// The cube root.
[[nodiscard]] NDArray cbrt(const NDArrayOrScalar& x);
/// e to the power `x`.
[[nodiscard]] NDArray exp(const NDArrayOrScalar& x);
/// 2 to the power `x`.
[[nodiscard]] NDArray exp2(const NDArrayOrScalar& x);
/// `exp(x) - 1`, accurate near 0.
[[nodiscard]] NDArray expm1(const NDArrayOrScalar& x);
/// The natural logarithm.
[[nodiscard]] NDArray log(const NDArrayOrScalar& x);
/// The logarithm to base 2.
[[nodiscard]] NDArray log2(const NDArrayOrScalar& x);
/// The logarithm to base 10.
[[nodiscard]] NDArray log10(const NDArrayOrScalar& x);
/// `log(1 + x)`, accurate near 0.
[[nodiscard]] NDArray log1p(const NDArrayOrScalar& x);
/// The sine of an angle in radians.
[[nodiscard]] NDArray sin(const NDArrayOrScalar& x);
/// The cosine of an angle in radians.
[[nodiscard]] NDArray cos(const NDArrayOrScalar& x);
/// The tangent of an angle in radians.
[[nodiscard]] NDArray tan(const NDArrayOrScalar& x);
/// The inverse sine.
[[nodiscard]] NDArray arcsin(const NDArrayOrScalar& x);
/// The inverse cosine.
[[nodiscard]] NDArray arccos(const NDArrayOrScalar& x);
/// The inverse tangent.
[[nodiscard]] NDArray arctan(const NDArrayOrScalar& x);
/// The hyperbolic sine.
[[nodiscard]] NDArray sinh(const NDArrayOrScalar& x);
/// The hyperbolic cosine.
[[nodiscard]] NDArray cosh(const NDArrayOrScalar& x);
/// The hyperbolic tangent.
[[nodiscard]] NDArray tanh(const NDArrayOrScalar& x);
/// The inverse hyperbolic sine.
[[nodiscard]] NDArray arcsinh(const NDArrayOrScalar& x);
/// The inverse hyperbolic cosine.
[[nodiscard]] NDArray arccosh(const NDArrayOrScalar& x);
/// The inverse hyperbolic tangent.
[[nodiscard]] NDArray arctanh(const NDArrayOrScalar& x);
/// The error function.
[[nodiscard]] NDArray erf(const NDArrayOrScalar& x);
/// `1 - erf(x)`, accurate for large `x`.
[[nodiscard]] NDArray erfc(const NDArrayOrScalar& x);
/// The inverse of `erf`.
[[nodiscard]] NDArray erfinv(const NDArrayOrScalar& x);
/// The logarithm of the gamma function's absolute value.
[[nodiscard]] NDArray lgamma(const NDArrayOrScalar& x);
/// The derivative of `lgamma`.
[[nodiscard]] NDArray digamma(const NDArrayOrScalar& x);

// The parts of complex numbers.

/// The numbers with these real and imaginary parts: complex128 if either is float64, and else
/// complex64.
[[nodiscard]] NDArray complex(const NDArrayOrScalar& real, const NDArrayOrScalar& imag);
/// The real part. Of a real number, itself.
[[nodiscard]] NDArray real(const NDArrayOrScalar& x);
/// The imaginary part. Of a real number, 0.
[[nodiscard]] NDArray imag(const NDArrayOrScalar& x);
/// The complex conjugate. Of a real number, itself.
[[nodiscard]] NDArray conj(const NDArrayOrScalar& x);
/// `arctan2(imag(x), real(x))`.
[[nodiscard]] NDArray angle(const NDArrayOrScalar& x);

// Comparisons and logic. Each gives bools.

/// Equal. NaN equals nothing.
[[nodiscard]] NDArray operator==(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Not equal.
[[nodiscard]] NDArray operator!=(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Less.
[[nodiscard]] NDArray operator<(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Less or equal.
[[nodiscard]] NDArray operator<=(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Greater.
[[nodiscard]] NDArray operator>(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Greater or equal.
[[nodiscard]] NDArray operator>=(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Whether both are non-zero.
[[nodiscard]] NDArray logical_and(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Whether either is non-zero.
[[nodiscard]] NDArray logical_or(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Whether exactly one is non-zero.
[[nodiscard]] NDArray logical_xor(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// `logical_and`.
[[nodiscard]] NDArray operator&&(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// `logical_or`.
[[nodiscard]] NDArray operator||(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Whether it is zero.
[[nodiscard]] NDArray logical_not(const NDArrayOrScalar& x);
/// `logical_not`.
[[nodiscard]] NDArray operator!(const NDArrayOrScalar& x);
/// Whether it is NaN.
[[nodiscard]] NDArray isnan(const NDArrayOrScalar& x);
/// Whether it is an infinity.
[[nodiscard]] NDArray isinf(const NDArrayOrScalar& x);
/// Whether it is neither NaN nor an infinity.
[[nodiscard]] NDArray isfinite(const NDArrayOrScalar& x);
/// Whether its sign bit is set, as it is in -0.0.
[[nodiscard]] NDArray signbit(const NDArrayOrScalar& x);
/// Whether `a == b`, or `b` is finite and `abs(a - b) <= atol + rtol * abs(b)`.
[[nodiscard]] NDArray isclose(const NDArrayOrScalar& a, const NDArrayOrScalar& b,
                              double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false);
/// Evaluates whether `isclose` holds everywhere.
bool allclose(const NDArrayOrScalar& a, const NDArrayOrScalar& b, double rtol = 1e-5,
              double atol = 1e-8, bool equal_nan = false);
/// Evaluates whether the shapes and all elements are equal.
bool array_equal(const NDArray& a, const NDArray& b, SourceLocation where = {});

// Bits of integers and bools.

/// Bitwise and.
[[nodiscard]] NDArray operator&(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Bitwise or.
[[nodiscard]] NDArray operator|(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Bitwise exclusive or.
[[nodiscard]] NDArray operator^(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Shifts left. A count that is negative, or at least the type's width, shifts every bit out.
[[nodiscard]] NDArray operator<<(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Shifts right, keeping the sign. Counts out of range act as for `<<`.
[[nodiscard]] NDArray operator>>(const NDArrayOrScalar& a, const NDArrayOrScalar& b);
/// Inverts every bit; of a bool, its `not`.
[[nodiscard]] NDArray operator~(const NDArrayOrScalar& x);

// Selection.

/// `a` where `condition` is non-zero, and `b` elsewhere.
[[nodiscard]] NDArray where(const NDArrayOrScalar& condition, const NDArrayOrScalar& a,
                            const NDArrayOrScalar& b);
/// `minimum(maximum(x, low), high)`.
[[nodiscard]] NDArray clip(const NDArrayOrScalar& x, const NDArrayOrScalar& low,
                           const NDArrayOrScalar& high);

// Compound assignment. `a += b` is `a = a + b`: it rebinds `a`, whose shape and type may change.

/// `a = a + b`.
inline NDArray& operator+=(NDArray& a, const NDArrayOrScalar& b) { return a = a + b; }
/// `a = a - b`.
inline NDArray& operator-=(NDArray& a, const NDArrayOrScalar& b) { return a = a - b; }
/// `a = a * b`.
inline NDArray& operator*=(NDArray& a, const NDArrayOrScalar& b) { return a = a * b; }
/// `a = a / b`.
inline NDArray& operator/=(NDArray& a, const NDArrayOrScalar& b) { return a = a / b; }
/// `a = a % b`.
inline NDArray& operator%=(NDArray& a, const NDArrayOrScalar& b) { return a = a % b; }
/// `a = a & b`.
inline NDArray& operator&=(NDArray& a, const NDArrayOrScalar& b) { return a = a & b; }
/// `a = a | b`.
inline NDArray& operator|=(NDArray& a, const NDArrayOrScalar& b) { return a = a | b; }
/// `a = a ^ b`.
inline NDArray& operator^=(NDArray& a, const NDArrayOrScalar& b) { return a = a ^ b; }
/// `a = a << b`.
inline NDArray& operator<<=(NDArray& a, const NDArrayOrScalar& b) { return a = a << b; }
/// `a = a >> b`.
inline NDArray& operator>>=(NDArray& a, const NDArrayOrScalar& b) { return a = a >> b; }

}  // namespace lazuli
#pragma GCC visibility pop
