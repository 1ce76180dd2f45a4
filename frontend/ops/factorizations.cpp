// Solves, factorisations, and the functions of a matrix that are made of those.
#include <cmath>

#include "frontend/ops/complex.hpp"
#include "frontend/ops/composed.hpp"
#include "frontend/ops/library.hpp"
#include "lazuli/control.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli::linalg {

using namespace frontend;
using ir::Attributes;
using ir::Op;

namespace {

NDArray matrices(const NDArray& a) {
  check_matrices(a.shape());
  return a.astype(library_type(a.dtype()));
}

NDArray squares(const NDArray& a) {
  check_matrices(a.shape());
  if (a.shape(-1) != a.shape(-2))
    fail(Fault::Matrix, "the matrices of the shape ", a.shape(), " are not square");
  return matrices(a);
}

// Both in one type, and `b` as matrices.
std::pair<NDArray, NDArray> system_of(const NDArray& a, const NDArray& b) {
  check_matrices(a.shape());
  if (b.ndim() == 0 || b.shape(b.ndim() == 1 ? 0 : -2) != a.shape(-2))
    fail("the right side ", b.shape(), " does not have the rows of ", a.shape(),
         "; give a batch of vectors a last axis of size 1");
  const DType dtype = library_type(ir::promote(Operation::site(), a.dtype(), b.dtype()));
  return {a.astype(dtype), (b.ndim() == 1 ? expand_dims(b, 1) : b).astype(dtype)};
}

NDArray solution(Op op, const Attributes& attributes, const NDArray& a, const NDArray& b) {
  const auto [left, right] = system_of(a, b);
  const NDArray x = solve_by(op, attributes, squares(left), right);
  return b.ndim() == 1 ? squeeze(x, -1) : x;
}

// Which of the singular values of `a` count.
NDArray is_kept(const NDArray& a, const NDArray& s, const std::optional<NDArrayOrScalar>& rtol) {
  const NDArrayOrScalar share =
      rtol.value_or(finfo(s.dtype()).eps * static_cast<double>(std::max(a.shape(-1), a.shape(-2))));
  return !(s <=
           s(ellipsis, Slice{0, 1}) * expand_dims(as_array(share, {s.dtype(), s.device()}), -1));
}

NDArray inverted(const NDArray& s, const NDArray& kept) {
  return where(kept, 1 / where(kept, s, 1), 0);
}

// The cotangent of `a`, given that of its pseudo-inverse. That of the SVD would be infinite
// wherever two singular values are equal, as they are in an orthogonal matrix.
NDArray pull_back_pinv(const NDArray& a, const NDArray& p, const NDArray& g) {
  const NDArray ph = adjoint(p), gh = adjoint(g);
  const NDArray left = matmul(gh, matmul(p, ph)), right = matmul(ph, matmul(p, gh));
  return left - matmul(a, matmul(p, left)) + right - matmul(right, matmul(p, a)) -
         matmul(ph, matmul(g, ph));
}

NDArray pseudo_inverse(const NDArray& a, const Svd& factors, const NDArray& inverses) {
  const auto multiply = [](const std::vector<NDArray>& x) {
    return matmul(adjoint(x[3]) * expand_dims(x[2], -2), adjoint(x[1]));
  };
  const auto rule = [](const std::vector<NDArray>& x, const NDArray& p, const NDArray& g) {
    return std::vector{pull_back_pinv(x[0], p, g), zeros_like(x[1]), zeros_like(x[2]),
                       zeros_like(x[3])};
  };
  return custom_vjp(multiply, rule,
                    Operation::site().where)(std::vector{a, factors.u, inverses, factors.vh});
}

// The derivatives of a determinant. Those of its factors do not exist for a singular matrix.
NDArray cofactors(const NDArray& a, const NDArray& determinant) {
  const std::int64_t n = a.shape(-1);
  NDArray identity = identity_like(a);
  const auto turned = [&](int rows, int columns) { return roll(a, {-rows, -columns}, {-2, -1}); };
  if (n == 1) return identity;
  if (n == 2) return where(identity == 0, -turned(1, 1), turned(1, 1));
  if (n == 3) return turned(1, 1) * turned(2, 2) - turned(1, 2) * turned(2, 1);
  const NDArray scale = expand_dims(determinant, {-2, -1}),
                is_regular = scale != 0 && isfinite(scale);
  const NDArray by_inverse = scale * matrix_transpose(inv(where(is_regular, a, identity)));
  const auto by_singular_values = [&] {
    // Distinct values keep the derivatives of the unused results finite.
    const NDArray stand_in = identity * (positions({n}, a.device()) + 1).astype(a.dtype());
    const auto [u, s, vh] = svd(where(is_regular, stand_in, a), Factors::Reduced);
    const NDArray others = prod(where(identity == 0, expand_dims(s, -2), 1), -1);
    return where(
        is_regular, by_inverse,
        expand_dims(det(u) * det(vh), {-2, -1}) * conj(matmul(u * expand_dims(others, -2), vh)));
  };
  return cond(all(is_regular), [&] { return NDArray(by_inverse); }, by_singular_values);
}

}  // namespace

NDArray solve(const NDArray& a, const NDArray& b, SourceLocation where) {
  const Operation operation("solve", where);
  return solution(Op::Solve, Attributes::of_matrix(), a, b);
}

NDArray solve_triangular(const NDArray& a, const NDArray& b, Triangle triangle, Diagonal diagonal,
                         SourceLocation where) {
  const Operation operation("solve_triangular", where);
  return solution(Op::SolveTriangular,
                  Attributes::of_triangle(triangle == Triangle::Upper, diagonal == Diagonal::Unit),
                  a, b);
}

NDArray inv(const NDArray& a, SourceLocation where) {
  const Operation operation("inv", where);
  return solve(a, identity_like(squares(a)));
}

NDArray cholesky(const NDArray& a, Triangle triangle, SourceLocation where) {
  const Operation operation("cholesky", where);
  if (triangle == Triangle::Upper) return adjoint(cholesky(adjoint(a)));
  return call_library(Op::Cholesky, Attributes::of_matrix(), squares(a));
}

NDArray det(const NDArray& a, SourceLocation where) {
  const Operation operation("det", where);
  const auto by_pivots = [](const NDArray& x) {
    const std::vector<NDArray> factors = factorize(Op::Lu, Attributes::of_matrix(), x);
    return factors[2] * prod(diagonal(factors[0]), -1) + 0.0;  // Never -0.0.
  };
  const NDArray x = squares(a);
  if (!Internals::node(x)->is_symbolic() || x.size() == 0) return by_pivots(x);
  const auto rule = [](const NDArray& own, const NDArray& determinant, const NDArray& g) {
    return expand_dims(g, {-2, -1}) * conj(cofactors(own, determinant));
  };
  return custom_vjp(by_pivots, rule, Operation::site().where)(x);
}

SignedLog slogdet(const NDArray& a, SourceLocation where) {
  const Operation operation("slogdet", where);
  const std::vector<NDArray> factors = factorize(Op::Lu, Attributes::of_matrix(), squares(a));
  const NDArray pivots = diagonal(factors[0]);
  return {factors[2] * prod(sign(pivots), -1), sum(log(abs(pivots)), -1)};
}

Lu lu(const NDArray& a, SourceLocation where) {
  const Operation operation("lu", where);
  const std::vector<NDArray> factors = factorize(Op::Lu, Attributes::of_matrix(), matrices(a));
  const Slice side{0, std::min(a.shape(-1), a.shape(-2))};
  const NDArray left = factors[0](ellipsis, side);
  return {(positions({a.shape(-2), 1}, a.device()) == expand_dims(factors[1], -2))
              .astype(ir::part_type(left.dtype())),
          tril(left, -1) + identity_like(left), triu(factors[0](ellipsis, side, Slice{}))};
}

Qr qr(const NDArray& a, Factors factors, SourceLocation where) {
  const Operation operation("qr", where);
  const std::vector<NDArray> found =
      factorize(Op::Qr, Attributes::of_factors(true, factors == Factors::Complete), matrices(a));
  return {found[1], found[0]};
}

Svd svd(const NDArray& a, Factors factors, SourceLocation where) {
  const Operation operation("svd", where);
  const std::vector<NDArray> found =
      factorize(Op::Svd, Attributes::of_factors(true, factors == Factors::Complete), matrices(a));
  return {found[1], found[0], found[2]};
}

NDArray svdvals(const NDArray& a, SourceLocation where) {
  const Operation operation("svdvals", where);
  return factorize(Op::Svd, Attributes::of_factors(false), matrices(a))[0];
}

Eigenpairs eigh(const NDArray& a, SourceLocation where) {
  const Operation operation("eigh", where);
  const std::vector<NDArray> found = factorize(Op::Eigh, Attributes::of_factors(true), squares(a));
  return {found[0], found[1]};
}

NDArray eigvalsh(const NDArray& a, SourceLocation where) {
  const Operation operation("eigvalsh", where);
  return factorize(Op::Eigh, Attributes::of_factors(false), squares(a))[0];
}

Eigenpairs eig(const NDArray& a, SourceLocation where) {
  const Operation operation("eig", where);
  const std::vector<NDArray> found = factorize(Op::Eig, Attributes::of_factors(true), squares(a));
  return {found[0], found[1]};
}

NDArray eigvals(const NDArray& a, SourceLocation where) {
  const Operation operation("eigvals", where);
  return factorize(Op::Eig, Attributes::of_factors(false), squares(a))[0];
}

NDArray matrix_rank(const NDArray& a, const std::optional<NDArrayOrScalar>& rtol,
                    SourceLocation where) {
  const Operation operation("matrix_rank", where);
  const NDArray s = svdvals(a);
  return count_nonzero(is_kept(a, s, rtol) && !isnan(s), -1);
}

NDArray pinv(const NDArray& a, const std::optional<NDArrayOrScalar>& rtol, SourceLocation where) {
  const Operation operation("pinv", where);
  const NDArray x = matrices(a);
  const Svd factors = svd(stop_gradient(x), Factors::Reduced);
  return pseudo_inverse(x, factors, inverted(factors.s, is_kept(x, factors.s, rtol)));
}

// Applying the factors to `b` one by one leaves a smaller residual than the pseudo-inverse would.
// That only gives the derivative.
LeastSquares lstsq(const NDArray& a, const NDArray& b, const std::optional<NDArrayOrScalar>& rtol,
                   SourceLocation where) {
  const Operation operation("lstsq", where);
  const auto [left, right] = system_of(a, b);
  const Svd whole = svd(left, Factors::Reduced), factors = stop_gradient(whole);
  const NDArray kept = is_kept(left, factors.s, rtol), inverses = inverted(factors.s, kept);
  NDArray x =
      matmul(adjoint(factors.vh), expand_dims(inverses, -1) * matmul(adjoint(factors.u), right));
  if (Internals::node(left)->is_symbolic()) {
    const NDArray varying = matmul(pseudo_inverse(left, factors, inverses), right);
    x = stop_gradient(x) + (varying - stop_gradient(varying));
  }
  const NDArray residuals = sum(squared_magnitude(matmul(left, x) - right), -2);
  const auto like_b = [&](const NDArray& y) { return b.ndim() == 1 ? squeeze(y, -1) : y; };
  return {like_b(x), like_b(residuals), count_nonzero(kept, -1), whole.s};
}

NDArray matrix_power(const NDArray& a, std::int64_t n, SourceLocation where) {
  const Operation operation("matrix_power", where);
  static_cast<void>(squares(a));
  std::optional<NDArray> product;
  NDArray factor = n < 0 ? inv(a) : a;
  for (; n != 0; n /= 2) {
    if (n % 2 != 0) product = product ? matmul(*product, factor) : factor;
    if (n / 2 != 0) factor = matmul(factor, factor);
  }
  return product ? *product : identity_like(a);
}

// A Padé approximant of the matrix over a power of two, which is then squared as often (Higham,
// "The scaling and squaring method for the matrix exponential revisited", 2005).
NDArray expm(const NDArray& a, SourceLocation where) {
  const Operation operation("expm", where);
  NDArray given = squares(a);
  if (given.size() == 0) return given;
  const bool is_precise = is_wide(given.dtype());
  const int degree = is_precise ? 13 : 7;
  const double largest_norm = is_precise ? 5.371920351148152 : 3.925724783138660;
  const NDArray norm = matrix_norm(stop_gradient(given), MatrixNorm::One, keepdims);
  const NDArray halvings =
      lazuli::where(isfinite(norm), maximum(ceil(log2(norm / largest_norm)), 0), 0);
  const NDArray x = given * exp2(-halvings), x2 = matmul(x, x), x4 = matmul(x2, x2),
                x6 = matmul(x4, x2);

  std::vector<double> c{1};
  for (int k = 1; k <= degree; ++k)
    c.push_back(c.back() * (degree - k + 1) / (k * (2 * degree - k + 1)));
  const auto every_other = [&](int k) {
    const NDArray low = c[k] * identity_like(x) + c[k + 2] * x2 + c[k + 4] * x4 + c[k + 6] * x6;
    return is_precise ? low + matmul(x6, c[k + 8] * x2 + c[k + 10] * x4 + c[k + 12] * x6) : low;
  };
  const NDArray even = every_other(0), odd = matmul(x, every_other(1)),
                counts = halvings.astype(DType::Int64);
  const auto square_once = [&](const NDArrayOrScalar& i, const NDArray& y) {
    const Operation inside("expm", where);
    return lazuli::where(i < counts, matmul(y, y), y);
  };
  return fori_loop(0, max(counts), square_once, solve(even - odd, even + odd));
}

}  // namespace lazuli::linalg
