// Complex parts, indexing by arrays, statistics, FFTs and linear algebra.
#include "tests/numpy/ops.hpp"

namespace lazuli::testing {
namespace {

using namespace linalg;
using fft::Norm;

const Slice kAll;

NDArray some() { return array({2, -3, 2}); }
NDArray regular(const NDArray& a) { return a * 1.0 + 6 * eye(a.shape(-1), a.dtype()); }
NDArray hermitian(const NDArray& a) {
  return matmul(a * 1.0, conj(matrix_transpose(a))) + eye(a.shape(-1), a.dtype());
}
NDArray tall(const NDArray& a) { return regular(a)(ellipsis, Slice{0, 3}); }
NDArray flat(const NDArray& a) { return reshape(a, {a.size()}); }

std::vector<NumpyOp> on_edges() {
  return {UNARY(real),
          UNARY(imag),
          OP("np.conj(a).astype(a.dtype)", conj(a)),
          UNARY(angle),
          OP("special.erfc(a)", erfc(a)),
          OP("special.erfinv(a)", erfinv(a)),
          OP("special.gammaln(a)", lgamma(a)),
          OP("special.digamma(a)", digamma(a)),
          OP("np.nextafter(a, a * 0 + 1)", nextafter(a, a * 0 + 1)),
          OP("np.count_nonzero(a)", count_nonzero(a)),
          OP("np.diag(a, -2)", diag(a, -2)),
          OP("np.meshgrid(a, a[:3])[1]", meshgrid({a, a(Slice{0, 3})})[1]),
          OP("np.meshgrid(a, a[:3], a[:2], indexing='ij')[0]",
             meshgrid({a, a(Slice{0, 3}), a(Slice{0, 2})}, GridOrder::IJ)[0]),
          OP("np.eye(3, 5, -1, a.dtype)", eye(3, 5, -1, a.dtype())),
          OP("np.linspace(0, 9, 4, False, dtype=a.dtype)",
             linspace(0, 9, 4, Endpoint::Excluded, a.dtype())),
          OP("np.searchsorted(np.sort(a), a)", searchsorted(sort(a), a)),
          OP("np.searchsorted(np.sort(a), a, 'right')", searchsorted(sort(a), a, Side::Right))};
}

std::vector<NumpyOp> on_lines() {
  return {
      OP("a[:, some]", a(kAll, some())),
      OP("a[some, :, some]", a(some(), kAll, some())),
      OP("a[::-1, some[:, None], some]", a(Slice{.step = -1}, some()(kAll, newaxis), some())),
      OP("a[1, 1:, some]", a(1, Slice{.start = 1}, some())),
      OP("a[:, some, ..., some]", a(kAll, some(), ellipsis, some())),
      OP("a[None, some, None, -1]", a(newaxis, some(), newaxis, -1)),
      OP("a[..., b[0] != 0]", a(ellipsis, b(0) != 0)),
      OP("a[b[..., 0] != 0, 1:4]", a(b(ellipsis, 0) != 0, Slice{1, 4})),
      OP("a[[True, False, True], :, [4, 0]]", a(array({true, false, true}), kAll, array({4, 0}))),
      OP("a[1:, np.array(True)]", a(Slice{.start = 1}, array(true))),
      OP("assigned(a, b != 0, b[b != 0])", a.at(b != 0).set(b(b != 0))),
      OP("assigned(a, b[..., 0] != 0, a[0, 0])", a.at(b(ellipsis, 0) != 0).set(a(0, 0))),
      OP("assigned(a, np.s_[some, ::2, some], b[:, ::2, 0])",
         a.at(some(), Slice{.step = 2}, some()).set(b(kAll, Slice{.step = 2}, 0))),
      OP("at(np.minimum, a, np.s_[:, some, some], b[:, 0, :3])",
         a.at(kAll, some(), some()).min(b(kAll, 0, Slice{0, 3}))),
      OP("at(np.maximum, a, np.s_[1, ::2], b[0, 0])", a.at(1, Slice{.step = 2}).max(b(0, 0))),
      OP("np.moveaxis(a, (0, 2), (1, 0))", moveaxis(a, {0, 2}, {1, 0})),
      OP("np.unstack(a, axis=-1)[3]", unstack(a, -1)[3]),
      OP("np.broadcast_arrays(a[0, :, :1], b)[0]",
         broadcast_arrays({a(0, kAll, Slice{0, 1}), b})[0]),
      OP("np.roll(a, (1, -7), (0, 2))", roll(a, {1, -7}, {0, 2})),
      OP("np.roll(a, 2, (0, 2))", roll(a, 2, {0, 2})),
      OP("np.repeat(a, [2, 0, 3], 0)", repeat(a, array({2, 0, 3}), 0)),
      OP("np.linalg.diagonal(a, offset=2)", diagonal(a, 2)),
      OP("np.diag(a[0], -1)", diag(a(0), -1)),
      OP("np.fft.fftshift(a)", fft::fftshift(a)),
      OP("np.fft.ifftshift(a, -1)", fft::ifftshift(a, -1)),
      OP("np.nanmax(a, 1)", nanmax(a, 1)),
      OP("np.nanmin(a, (0, 2))", nanmin(a, {0, 2})),
      OP("np.nanargmax(a, -1)", nanargmax(a, -1))};
}

std::vector<NumpyOp> on_totals() {
  return {
      OP("at(np.add, a, np.s_[some, :, some], b[..., 0])",
         a.at(some(), kAll, some()).add(b(ellipsis, 0))),
      OP("np.diff(a, 2, 1)", diff(a, 2, 1)),
      OP("np.median(a, 1)", median(a, 1)),
      OP("np.nanmedian(a, (0, 2), keepdims=True)", nanmedian(a, {0, 2}, keepdims)),
      OP("np.nansum(a, 1)", nansum(a, 1)),
      OP("np.nanprod(a, 1)", nanprod(a, 1)),
      OP("np.nanmean(a, 1)", nanmean(a, 1)),
      OP("np.nanvar(a, -1, ddof=1)", nanvar(a, -1, KeepDims::No, 1)),
      OP("np.nanstd(a, 0)", nanstd(a, 0)),
      OP("np.nancumsum(a, 1)", nancumsum(a, 1)),
      OP("np.nancumprod(a, 1)", nancumprod(a, 1)),
      OP("np.convolve(a[0, 0], b[0, 0, :2])", convolve(a(0, 0), b(0, 0, Slice{0, 2}))),
      OP("np.convolve(a[0, 0, :4], b[0].ravel(), 'same')",
         convolve(a(0, 0, Slice{0, 4}), flat(b(0)), ConvolveMode::Same)),
      OP("np.convolve(a[0, 0], b[0, 0, :3], 'valid')",
         convolve(a(0, 0), b(0, 0, Slice{0, 3}), ConvolveMode::Valid)),
      OP("np.histogram(a, 6, (-1, 8))[0]", histogram(a, 6, {{-1, 8}}).counts),
      OP("np.histogram(a, [-3, 0, 0.5, 3])[0]", histogram(a, array({-3.0, 0.0, 0.5, 3.0})).counts),
      OP("np.bincount(a.ravel(), minlength=4)", bincount(flat(a), 4))};
}

std::vector<NumpyOp> on_rough() {
  return {
      OP("np.quantile(a, [0, 0.3, 1], 1)", quantile(a, array({0.0, 0.3, 1.0}), 1)),
      OP("np.nanquantile(np.where(b > 0, a, np.nan), 0.6, (0, 1))",
         nanquantile(where(b > 0, a, NAN), 0.6, {0, 1})),
      OP("np.histogram(a, 7)[0]", histogram(a, 7).counts),
      OP("np.histogram(a, 7)[1]", histogram(a, 7).edges),
      OP("np.histogram(a, 3, (-1, 1), weights=b)[0]", histogram(a, 3, {{-1, 1}}, b).counts),
      OP("np.cov(a[0])", cov(a(0))),
      OP("np.gradient(a, 0.5, axis=1)", gradient(a, 0.5, 1)),
      OP("np.gradient(a, [0, 1, 1.5, 4], axis=-1)", gradient(a, array({0.0F, 1.0F, 1.5F, 4.0F}))),
      OP("np.interp(a, [-1, 0, 0.5, 1.25], b[0, 0], right=7)",
         interp(a, array({-1.0F, 0.0F, 0.5F, 1.25F}), b(0, 0), {}, 7)),
      OP("np.fft.fft(a, 7, 0)", fft::fft(a, 7, 0)),
      OP("np.fft.ifft(a, norm='ortho')", fft::ifft(a, {}, -1, Norm::Ortho)),
      OP("np.fft.rfft(a, 3, 1, 'forward')", fft::rfft(a, 3, 1, Norm::Forward)),
      OP("np.fft.irfft(a, 9, 0)", fft::irfft(a, 9, 0)),
      OP("np.fft.hfft(a)", fft::hfft(a)),
      OP("np.fft.ihfft(a)", fft::ihfft(a)),
      OP("np.fft.fftn(a)", fft::fftn(a)),
      OP("np.fft.ifftn(a, (2, 5), (1, 2))", fft::ifftn(a, {2, 5})),
      OP("np.fft.rfftn(a, axes=(2, 0))", fft::rfftn(a, {}, {2, 0})),
      OP("np.fft.irfftn(a, (5, 3), (0, 1), 'ortho')", fft::irfftn(a, {5, 3}, {0, 1}, Norm::Ortho)),
      OP("np.fft.ifft2(np.fft.fft2(a) * 1j)", fft::ifft2(fft::fft2(a) * std::complex(0.0, 1.0))),
      OP("np.fft.irfft2(np.fft.rfft2(a) + 1j)",
         fft::irfft2(fft::rfft2(a) + std::complex(0.0, 1.0))),
      OP("np.fft.fftfreq(7, 0.1) + np.fft.rfftfreq(12, 2)",
         fft::fftfreq(7, 0.1, DType::Float64) + fft::rfftfreq(12, 2)),
      OP("np.linspace(1j, 3 - 1j, 4)",
         linspace({0, 1}, {3, -1}, 4, Endpoint::Included, DType::Complex128)),
      OP("np.tensordot(a, b, ((0, 2), (0, 1)))", tensordot(a, b, {0, 2}, {0, 1})),
      OP("np.tensordot(a, b[0])", tensordot(a, b(0))),
      OP("np.vecdot(a, b, axis=1)", vecdot(a, b, 1)),
      OP("np.outer(a[0, 0], b[0, 1])", outer(a(0, 0), b(0, 1))),
      OP("np.cross(a, b, axis=0)", cross(a, b, 0)),
      OP("np.linalg.trace(a, offset=-1)", trace(a, -1)),
      OP("np.linalg.vector_norm(a, axis=(0, 2))", vector_norm(a, {0, 2})),
      OP("np.linalg.vector_norm(a, axis=0, ord=3)", vector_norm(a, 0, KeepDims::No, 3)),
      OP("np.linalg.vector_norm(a, axis=0, ord=-np.inf)",
         vector_norm(a, 0, KeepDims::No, -HUGE_VAL)),
      OP("np.linalg.matrix_norm(a, keepdims=True)",
         matrix_norm(a, MatrixNorm::Frobenius, keepdims)),
      OP("np.linalg.matrix_norm(a, ord='nuc')", matrix_norm(a, MatrixNorm::Nuclear)),
      OP("np.linalg.matrix_norm(a, ord=1)", matrix_norm(a, MatrixNorm::One)),
      OP("np.linalg.matrix_norm(a, ord=-np.inf)", matrix_norm(a, MatrixNorm::MinusInfinity)),
      OP("np.linalg.matrix_norm(regular(a), ord=-2)",
         matrix_norm(regular(a), MatrixNorm::MinusTwo)),
      OP("np.linalg.matrix_power(a, 5)", matrix_power(a, 5)),
      OP("np.linalg.matrix_power(regular(a), -2)", matrix_power(regular(a), -2)),
      OP("np.linalg.solve(regular(a), b)", solve(regular(a), b)),
      OP("np.linalg.solve(regular(a)[0], b)", solve(regular(a)(0), b)),
      OP("np.linalg.solve(regular(a), b[0, 0])", solve(regular(a), b(0, 0))),
      OP("linalg.solve_triangular(regular(a)[0], b[0], lower=True)",
         solve_triangular(regular(a)(0), b(0), Triangle::Lower)),
      OP("linalg.solve_triangular(a[0], b[0, 0], unit_diagonal=True)",
         solve_triangular(a(0), b(0, 0), Triangle::Upper, Diagonal::Unit)),
      OP("np.linalg.inv(regular(a))", inv(regular(a))),
      OP("np.linalg.det(a)", det(a)),
      OP("np.linalg.slogdet(regular(a)[:, ::-1])[0]", slogdet(flip(regular(a), 1)).sign),
      OP("np.linalg.slogdet(regular(a))[1]", slogdet(regular(a)).logabsdet),
      OP("np.linalg.cholesky(np.tril(hermitian(a)))", cholesky(tril(hermitian(a)))),
      OP("np.linalg.cholesky(hermitian(a), upper=True)", cholesky(hermitian(a), Triangle::Upper)),
      OP("linalg.lu(tall(a)[:, ::-1])[0]", lu(flip(tall(a), 1)).p),
      OP("linalg.lu(tall(a))[1]", lu(tall(a)).l),
      OP("linalg.lu(tall(a).mT)[2]", lu(matrix_transpose(tall(a))).u),
      OP("np.linalg.qr(tall(a), 'complete')[0]", qr(tall(a), Factors::Complete).q),
      OP("np.linalg.qr(tall(a).mT)[1]", qr(matrix_transpose(tall(a))).r),
      OP("np.linalg.svdvals(tall(a))", svdvals(tall(a))),
      OP("abs(np.linalg.svd(tall(a))[0][..., 3:])",
         abs(svd(tall(a)).u(ellipsis, Slice{.start = 3}))),
      OP("np.linalg.eigvalsh(a)", eigvalsh(a)),
      OP("abs(np.linalg.eigh(hermitian(a))[1][..., -1:])",
         abs(eigh(hermitian(a)).eigenvectors(ellipsis, Slice{.start = -1}))),
      OP("np.sort(abs(np.linalg.eigvals(regular(a))))", sort(abs(eigvals(regular(a))))),
      OP("np.linalg.matrix_rank(a[..., [0, 1, 0]])", matrix_rank(a(ellipsis, array({0, 1, 0})))),
      OP("np.linalg.pinv(tall(a))", pinv(tall(a))),
      OP("np.linalg.pinv(regular(a)[..., [0, 1, 0]], rtol=1e-4)",
         pinv(regular(a)(ellipsis, array({0, 1, 0})), 1e-4)),
      OP("np.linalg.lstsq(tall(a)[0], b[0])[0]", lstsq(tall(a)(0), b(0)).x),
      OP("np.linalg.lstsq(tall(a)[0], b[0])[1]", lstsq(tall(a)(0), b(0)).residuals),
      OP("linalg.expm(a * 3.0)", expm(a * 3.0))};
}

}  // namespace

std::vector<std::pair<Operands, std::vector<NumpyOp>>> science_ops() {
  return {{Operands::Edges, on_edges()},
          {Operands::Lines, on_lines()},
          {Operands::Totals, on_totals()},
          {Operands::Rough, on_rough()}};
}

}  // namespace lazuli::testing
