// Products, and `numpy.linalg`. The functions of `linalg` work on the last two axes, and the others
// are a batch. They compute in float64 or complex128 if an operand has that type, and else in
// single precision. docs/science.md says when they throw.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lazuli/manipulation.hpp"
#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// NumPy's `a @ b`: multiplies the last two axes and broadcasts the others. A 1-D operand counts as
/// a row on the left, and as a column on the right.
[[nodiscard]] NDArray matmul(const NDArray& a, const NDArray& b, SourceLocation where = {});

/// NumPy's `einsum`: `einsum("bij,bjk->bik", {a, b})`. It takes ellipses, repeated letters and an
/// implicit result, and contracts a pair at a time, as matmuls, in the order of least work.
[[nodiscard]] NDArray einsum(std::string_view subscripts, const std::vector<NDArray>& operands,
                             SourceLocation where = {});

/// Sums the products over the last `count` axes of `a` and the first of `b`.
[[nodiscard]] NDArray tensordot(const NDArray& a, const NDArray& b, std::int64_t count = 2,
                                SourceLocation where = {});
/// The same over these axes of each.
[[nodiscard]] NDArray tensordot(const NDArray& a, const NDArray& b, const Axes& a_axes,
                                const Axes& b_axes, SourceLocation where = {});
/// The sum of `conj(a) * b` along an axis. The others broadcast.
[[nodiscard]] NDArray vecdot(const NDArray& a, const NDArray& b, Axis axis = -1,
                             SourceLocation where = {});

namespace linalg {

using lazuli::diagonal;
using lazuli::matmul;
using lazuli::matrix_transpose;
using lazuli::tensordot;
using lazuli::vecdot;

/// The product of each element of one 1-D array with each of another.
[[nodiscard]] NDArray outer(const NDArray& a, const NDArray& b, SourceLocation where = {});
/// The cross product along an axis of size 3. The others broadcast.
[[nodiscard]] NDArray cross(const NDArray& a, const NDArray& b, Axis axis = -1,
                            SourceLocation where = {});
/// The sum of a diagonal.
[[nodiscard]] NDArray trace(const NDArray& a, std::int64_t offset = 0, SourceLocation where = {});
/// The product of `n` factors `a`; of its inverse, if `n` is negative.
[[nodiscard]] NDArray matrix_power(const NDArray& a, std::int64_t n, SourceLocation where = {});
/// The matrix exponential.
[[nodiscard]] NDArray expm(const NDArray& a, SourceLocation where = {});

/// `sum(abs(x) ** order) ** (1 / order)`. An infinite order gives the largest or least magnitude,
/// and 0 counts the non-zero elements.
[[nodiscard]] NDArray vector_norm(const NDArray& x, const Axes& axes = all_axes,
                                  KeepDims keep = KeepDims::No, double order = 2,
                                  SourceLocation where = {});
/// A measure of a matrix.
enum class MatrixNorm : std::uint8_t {
  Frobenius,      ///< The root of the sum of squared magnitudes.
  Nuclear,        ///< The sum of the singular values.
  One,            ///< The largest sum of magnitudes in a column.
  MinusOne,       ///< The least.
  Two,            ///< The largest singular value.
  MinusTwo,       ///< The least.
  Infinity,       ///< The largest sum of magnitudes in a row.
  MinusInfinity,  ///< The least.
};
/// That measure of each matrix.
[[nodiscard]] NDArray matrix_norm(const NDArray& a, MatrixNorm order = MatrixNorm::Frobenius,
                                  KeepDims keep = KeepDims::No, SourceLocation where = {});

/// The half of a matrix that is read or made, with the diagonal.
enum class Triangle : bool { Lower, Upper };
/// Whether a triangular matrix's diagonal is read, or taken to be ones.
enum class Diagonal : bool { Given, Unit };

/// The `x` for which `a @ x` is `b`. A 1-D `b` is a vector, and any other holds matrices. Throws if
/// `a` is singular.
[[nodiscard]] NDArray solve(const NDArray& a, const NDArray& b, SourceLocation where = {});
/// The same for a triangle of `a`. Throws for a zero on its diagonal.
[[nodiscard]] NDArray solve_triangular(const NDArray& a, const NDArray& b, Triangle triangle,
                                       Diagonal diagonal = Diagonal::Given,
                                       SourceLocation where = {});
/// The inverse. Throws if `a` is singular.
[[nodiscard]] NDArray inv(const NDArray& a, SourceLocation where = {});
/// The triangle `l` for which `l @ adjoint(l)` is `a`, or its adjoint. It reads that triangle of
/// `a`, and throws unless `a` is positive definite.
[[nodiscard]] NDArray cholesky(const NDArray& a, Triangle triangle = Triangle::Lower,
                               SourceLocation where = {});
/// The determinant.
[[nodiscard]] NDArray det(const NDArray& a, SourceLocation where = {});
/// The result of `slogdet`.
struct SignedLog {
  NDArray sign;       ///< Of magnitude 1, or 0 for a singular matrix.
  NDArray logabsdet;  ///< The logarithm of the magnitude.
};
/// The determinant in a form that does not overflow.
[[nodiscard]] SignedLog slogdet(const NDArray& a, SourceLocation where = {});

/// The result of `lu`: `a` is `p @ l @ u`.
struct Lu {
  NDArray p;  ///< A permutation matrix.
  NDArray l;  ///< Lower triangular, with ones on its diagonal.
  NDArray u;  ///< Upper triangular.
};
/// Gaussian elimination with partial pivoting.
[[nodiscard]] Lu lu(const NDArray& a, SourceLocation where = {});

/// Whether the unitary factors of a matrix that is not square have only the vectors that it needs.
enum class Factors : bool { Reduced, Complete };
/// The result of `qr`: `a` is `q @ r`.
struct Qr {
  NDArray q;  ///< With orthonormal columns.
  NDArray r;  ///< Upper triangular.
};
/// The QR factorisation, by Householder's reflections.
[[nodiscard]] Qr qr(const NDArray& a, Factors factors = Factors::Reduced,
                    SourceLocation where = {});
/// The result of `svd`: `a` is `(u * s) @ vh`.
struct Svd {
  NDArray u;   ///< With orthonormal columns.
  NDArray s;   ///< Real and descending.
  NDArray vh;  ///< With orthonormal rows.
};
/// The singular value decomposition.
[[nodiscard]] Svd svd(const NDArray& a, Factors factors = Factors::Complete,
                      SourceLocation where = {});
/// The singular values alone.
[[nodiscard]] NDArray svdvals(const NDArray& a, SourceLocation where = {});

/// The result of `eigh` and `eig`.
struct Eigenpairs {
  NDArray eigenvalues;   ///< Along the last axis.
  NDArray eigenvectors;  ///< One of length 1 in each column.
};
/// Those of a symmetric or Hermitian matrix, of which it reads the lower triangle. The eigenvalues
/// are real and ascending.
[[nodiscard]] Eigenpairs eigh(const NDArray& a, SourceLocation where = {});
/// The eigenvalues alone.
[[nodiscard]] NDArray eigvalsh(const NDArray& a, SourceLocation where = {});
/// Those of any square matrix. They are complex, and in no particular order.
[[nodiscard]] Eigenpairs eig(const NDArray& a, SourceLocation where = {});
/// The eigenvalues alone.
[[nodiscard]] NDArray eigvals(const NDArray& a, SourceLocation where = {});

/// How many singular values exceed `rtol` times the largest, as int64. By default `rtol` is the
/// type's `eps` times the matrix's longer side.
[[nodiscard]] NDArray matrix_rank(const NDArray& a,
                                  const std::optional<NDArrayOrScalar>& rtol = std::nullopt,
                                  SourceLocation where = {});
/// The pseudo-inverse, for which the other singular values count as 0.
[[nodiscard]] NDArray pinv(const NDArray& a,
                           const std::optional<NDArrayOrScalar>& rtol = std::nullopt,
                           SourceLocation where = {});
/// The result of `lstsq`.
struct LeastSquares {
  NDArray x;          ///< The shortest of the best solutions.
  NDArray residuals;  ///< The squared length of `a @ x - b`, for each column.
  NDArray rank;       ///< As `matrix_rank` gives it.
  NDArray s;          ///< The singular values of `a`.
};
/// The `x` that brings `a @ x` nearest to `b`, which is as for `solve`.
[[nodiscard]] LeastSquares lstsq(const NDArray& a, const NDArray& b,
                                 const std::optional<NDArrayOrScalar>& rtol = std::nullopt,
                                 SourceLocation where = {});

}  // namespace linalg

/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<linalg::SignedLog> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.sign, all.logabsdet); }
};
/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<linalg::Lu> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.p, all.l, all.u); }
};
/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<linalg::Qr> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.q, all.r); }
};
/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<linalg::Svd> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.u, all.s, all.vh); }
};
/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<linalg::Eigenpairs> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.eigenvalues, all.eigenvectors); }
};
/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<linalg::LeastSquares> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.x, all.residuals, all.rank, all.s); }
};

}  // namespace lazuli
#pragma GCC visibility pop
