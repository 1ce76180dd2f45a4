// LAPACK and BLAS, with each routine chosen by its element type.
#pragma once

#include <complex>
#include <tuple>

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>
#include <lapacke.h>

namespace lazuli::lapack {

template <class T>
using Real = decltype(std::abs(T()));
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

// From those for float, double, and their complex types.
template <class T>
auto for_type(auto... routines) {
  return std::get<2 * kIsComplex<T> + std::is_same_v<Real<T>, double>>(std::tuple(routines...));
}

// Calls one on column-major matrices, and gives its status.
#define LAZULI_LAPACK_AS(real, complex, ...)                                             \
  for_type<T>(LAPACKE_s##real##_work, LAPACKE_d##real##_work, LAPACKE_c##complex##_work, \
              LAPACKE_z##complex##_work)(LAPACK_COL_MAJOR, __VA_ARGS__)
#define LAZULI_LAPACK(name, ...) LAZULI_LAPACK_AS(name, name, __VA_ARGS__)
#define LAZULI_BLAS(name, ...) \
  for_type<T>(cblas_s##name, cblas_d##name, cblas_c##name, cblas_z##name)(__VA_ARGS__)

// BLAS takes a complex number by its address.
template <class T, int Value>
auto blas_number() {
  static constexpr T kNumber = Value;
  if constexpr (kIsComplex<T>) {
    return &kNumber;
  } else {
    return kNumber;
  }
}

}  // namespace lazuli::lapack
