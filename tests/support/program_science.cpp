#include "tests/support/program_science.hpp"

namespace lazuli::testing {
namespace {

using Unary = NDArray (*)(const NDArrayOrScalar&);
using linalg::Factors;

NDArray finite(const NDArray& x) { return where(isfinite(x), x, 1); }
NDArray adjoint(const NDArray& a) { return conj(matrix_transpose(a)); }

}  // namespace

void ScienceBuilder::science(Id x) {
  const int choice = between(0, 11);
  if (choice < 4) {
    Id z = complex_of(x);
    for (int steps = between(0, 3); steps > 0; --steps) z = exact_on_complex(z);
    if (chance(0.3)) return in_control(z);
    const Unary part = chance(0.5) ? real : imag;
    if (chance(0.5)) add([=](const Values& v) { return part(v[z]); }, {z});
  } else if (choice < 5) {
    function_of_complex(complex_of(x));
  } else if (choice < 7) {
    transform(x);
  } else if (choice < 9) {
    matrices();
  } else if (arrays_[x].ndim() > 0) {
    choice == 9 ? segments(x) : choice == 10 ? indexed(x) : statistic(x);
  }
}

// Its parts are small and exact, so that a few products and sums of them are too.
ScienceBuilder::Id ScienceBuilder::complex_of(Id x) {
  const Id a = summable(x), b = summable(partner(x));
  const DType part = chance(0.5) ? DType::Float32 : DType::Float64;
  const auto small = [=](const NDArray& y) { return clip(round(y.astype(part)), -3, 3); };
  const Id z =
      add([=](const Values& v) { return complex(small(v[a]), small(v[b])); }, {a, b}, true);
  return chance(0.3) ? append(nullptr, arrays_[z], {.ignores_sign_of_zero = true}) : z;
}

ScienceBuilder::Id ScienceBuilder::exact_on_complex(Id z) {
  const Shape shape = arrays_[z].shape();
  if (any(abs(arrays_[z]) > 20).item<bool>()) return z;
  const int choice = between(0, shape.empty() ? 3 : 13),
            axis = shape.empty() ? 0 : between(0, std::ssize(shape) - 1);
  const std::vector<Index> index = random_index(shape);
  const Id other =
      choice == 9 ? add_input({shape.back(), random_extent()}, arrays_[z].dtype(), Specials::None)
                  : z;
  return add(
      [=](const Values& v) {
        const NDArray &a = v[z], places = array({0, -1, 0});
        switch (choice) {
          case 0: return a * conj(a + 1) - 2;
          case 1: return where(a == conj(a), -a, a * std::complex(0.5, 2.0));
          case 2: return (3 - a) / 2 + a.astype(DType::Complex64);
          case 3: return stop_gradient(a) / std::complex(0.0, 2.0) * real(a);
          case 4: return transpose(a(index));
          case 5: return a.at(index).set(conj(a(index)));
          case 6: return concatenate({a, flip(a)}, axis);
          case 7: return sum(a, axis, keepdims) + a;
          case 8: return cumsum(a, axis);
          case 9: return matmul(a, v[other] * std::complex(1.0, -1.0));
          case 10: return scatter_add(a, places, take(a, places, axis), axis);
          case 11: return sliding_windows(a, 2, axis);
          case 12: return segment_sum(a, array({0, 0, 1}));
          default: return a.at(places).set(1);
        }
      },
      {z, other}, true);
}

void ScienceBuilder::add_rough(Function compute, const std::vector<Id>& operands, double size) {
  const Id id = add(std::move(compute), operands, true);
  const double bound = finfo(arrays_[id].dtype()).bits == 64 ? 1e-12 : 2e-5;
  program_.values[id].tolerance = {bound, bound * size, true};
}

void ScienceBuilder::function_of_complex(Id z) {
  const auto op = any_of<Unary>(
      {sqrt,    exp,        exp2,
       expm1,   log,        log2,
       log10,   log1p,      sin,
       cos,     tan,        arcsin,
       arccos,  arctan,     sinh,
       cosh,    tanh,       arcsinh,
       arccosh, arctanh,    abs,
       sign,    reciprocal, [](const NDArrayOrScalar& a) { return power(a, conj(a) / 4); }});
  // Off the branch cuts, on which the sign of a zero would matter.
  add_rough([=](const Values& v) { return op(finite(v[z]) + std::complex(0.25, 0.5)); }, {z}, 10);
}

void ScienceBuilder::transform(Id x) {
  if (arrays_[x].ndim() == 0 || arrays_[x].size() > 2000) return;
  const int form = between(0, 3), axis = between(0, arrays_[x].ndim() - 1);
  const std::optional<std::int64_t> n =
      chance(0.5) ? std::nullopt : std::optional(any_of<int>({1, 2, 9, 20, 131, 262, 300}));
  const Id z = complex_of(x);
  const auto size = static_cast<double>(std::max(n.value_or(0), arrays_[z].shape(axis)));
  add_rough(
      [=](const Values& v) {
        const auto function = std::array{fft::fft, fft::ifft, fft::rfft, fft::irfft}[form];
        return function(form == 2 ? finite(real(v[z])) : finite(v[z]), n, axis, fft::Norm::Backward,
                        {}) *
               2;
      },
      {z}, size);
}

// The matrices are far from singular. Factors are not unique, so they are multiplied again.
void ScienceBuilder::matrices() {
  Shape shape(between(0, 2), any_of<int>({1, 2, 5, 17}));
  const int side = any_of<int>({1, 2, 3, 4, 6, 11}), form = between(0, 8);
  for (int i = 0; i < 2; ++i) shape.push_back(side);
  const DType dtype = any_of<DType>(
      {DType::Float32, DType::Float64, DType::Float64, DType::Complex64, DType::Complex128});
  const Id x = add_input(shape, dtype, Specials::None);
  add_rough(
      [=](const Values& v) {
        const std::int64_t n = v[x].shape(-1);
        const NDArray b = v[x] *
                          (is_complex(dtype) ? std::complex(0.25, 0.125) : NDArrayOrScalar(1)),
                      a = b / (4 * n) + eye(n, dtype) * 2;
        const NDArray hermitian = a + adjoint(a);
        const auto times = [](const NDArray& left, const NDArray& scales, const NDArray& right) {
          return matmul(left * expand_dims(scales, -2), right);
        };
        switch (form) {
          case 0: return linalg::solve(flip(a, -2), b);
          case 1: return linalg::solve_triangular(a, b, static_cast<linalg::Triangle>(n % 2));
          case 2: return linalg::cholesky(hermitian);
          case 3: return linalg::det(roll(a, 1, -2) / 2);
          case 4: return abs(linalg::qr(a, Factors::Complete).r);
          case 5: {
            const auto [w, vectors] = linalg::eigh(hermitian);
            return times(vectors, w, adjoint(vectors));
          }
          case 6: {
            const auto [u, s, vh] = linalg::svd(b(ellipsis, Slice{0, 3}) / 4, Factors::Reduced);
            return times(u, s, vh);
          }
          case 7: return sum(linalg::eigvals(a), -1) / n;
          default: return linalg::expm(b / (2 * n));
        }
      },
      {x}, 4);
}

void ScienceBuilder::segments(Id x) {
  x = summable(x);
  const Id ends = add_input({between(1, 9)}, DType::Int32),
           columns = add_input({random_extent()}, DType::Int32);
  const bool is_product = arrays_[x].ndim() <= 2 && chance(0.5);
  add(
      [=](const Values& v) {
        const NDArray indices = v[columns] % v[x].shape(0);
        const NDArray offsets =
            sort(v[ends] * 7 % ((is_product ? indices.size() : v[x].shape(0)) + 1));
        return is_product ? matmul(CsrMatrix{v[columns] % 3, indices, offsets}, v[x])
                          : segment_sum(v[x] + v[x], offsets);
      },
      {x, ends, columns}, true);
}

void ScienceBuilder::indexed(Id x) {
  x = summable(x);
  const Id picks = add_input(Shape(between(1, 2), any_of<int>({1, 3, 9})), DType::Int32);
  const int form = between(0, 4);
  std::vector<int> kinds;
  while (std::ssize(kinds) < arrays_[x].ndim()) kinds.push_back(between(0, 3));
  add(
      [=](const Values& v) {
        std::vector<Index> index;
        for (const std::int64_t size : v[x].shape()) {
          const int kind = kinds[index.size()];
          if (kind < 2) {
            index.emplace_back((v[picks] + kind) % (2 * size) - size);
          } else {
            index.emplace_back(Slice{.step = kind == 2 ? 1 : -2});
          }
        }
        const Selection some = v[x].at(index);
        return form == 0   ? some.add(1)
               : form == 1 ? some.max(1)
               : form == 2 ? some.set(v[x](index))
               : form == 3 ? v[x].at(v[x] > 0).min(1)
                           : v[x](index);
      },
      {x, picks}, true);
}

void ScienceBuilder::statistic(Id x) {
  const int form = between(0, 7);
  const std::vector<int> axes = random_axes(x);
  x = summable(x);
  if (arrays_[x].size() > 6000) return;
  add(
      [=](const Values& v) {
        const NDArray y = v[x].astype(DType::Float32), line = reshape(finite(y), {-1});
        switch (form) {
          case 0: return nanmedian(y, axes);
          case 1: return quantile(finite(y), 0.25, axes);
          case 2: return histogram(y, 8, {{-4, 4}}).counts;
          case 3: return searchsorted(sort(line), y, Side::Right);
          case 4: return convolve(line, line(Slice{0, 5}), ConvolveMode::Same);
          case 5: return nansum(lz::gradient(y, 0.5), axes);
          case 6: return interp(y, array({-2.0F, 0.0F, 4.0F}), array({1.0F, 5.0F, -3.0F}));
          default: return nanargmax(y, axes);
        }
      },
      {x}, true);
}

}  // namespace lazuli::testing
