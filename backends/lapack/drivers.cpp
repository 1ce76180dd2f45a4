// Each op of ir/library.hpp on one row-major matrix, through LAPACK's column-major routines.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/lapack/blocked.hpp"
#include "backends/lapack/job.hpp"
#include "backends/lapack/threads.hpp"

namespace lazuli::lapack {
namespace {

using ir::Op;
using Count = std::int64_t;

// Element j of line i becomes element i of line j.
template <class T>
void transpose(const T* from, Count lines, Count length, T* to, int threads) {
  constexpr Count kBlock = 16;
  const auto move_block = [&](Count first) {
    for (Count i = 0; i < lines; i += kBlock) {
      for (Count j = first; j < std::min(first + kBlock, length); ++j) {
        for (Count k = i; k < std::min(i + kBlock, lines); ++k)
          to[j * lines + k] = from[k * length + j];
      }
    }
  };
  if (threads == 1) {
    for (Count first = 0; first < length; first += kBlock) move_block(first);
    return;
  }
#pragma omp parallel for num_threads(threads)
  for (Count first = 0; first < length; first += kBlock) move_block(first);
}

// Each op first takes its parts of the scratch. If there is none, it only adds up their sizes.
template <class T>
class Driver {
 public:
  explicit Driver(MatrixJob& job)
      : job_(job), m_(job.rows), n_(job.columns), k_(std::min(m_, n_)), a_(buffer(0)) {}

  bool run() {
    const bool is_taken = run_op();
    if (is_dry()) job_.scratch_bytes = used_;
    return is_taken;
  }

 private:
  using R = Real<T>;
  using Complex = std::complex<R>;

  bool run_op() {
    switch (job_.op) {
      case Op::Cholesky: return is_dry() || cholesky();
      case Op::SolveTriangular: return is_dry() || solve_triangular();
      case Op::Solve: return solve();
      case Op::Lu: lu(); break;
      case Op::Qr: qr(); break;
      case Op::Eigh: eigh(); break;
      case Op::Svd: svd(); break;
      default: eig(); break;
    }
    return true;
  }

  [[nodiscard]] bool is_dry() const { return job_.scratch == nullptr; }

  template <class Element = T>
  [[nodiscard]] Element* buffer(int number) const {
    return reinterpret_cast<Element*>(job_.buffers[number]);
  }

  template <class Element = T>
  Element* take(Count rows, Count columns = 1) {
    constexpr std::size_t kLine = 64;
    const std::size_t start =
        std::exchange(used_, used_ + (rows * columns * sizeof(Element) / kLine + 1) * kLine);
    return reinterpret_cast<Element*>(is_dry() ? answers_.data() : job_.scratch + start);
  }

  // Calls routine(work, length) with the rest of the scratch, or asks how much it wants.
  bool with_workspace(const auto& routine) {
    if (!is_dry()) {
      const Threads threads(job_.threads);
      return routine(reinterpret_cast<T*>(job_.scratch + used_),
                     static_cast<int>((job_.scratch_bytes - used_) / sizeof(T))) == 0;
    }
    T wanted = 0;
    routine(&wanted, -1);
    take(static_cast<Count>(std::real(wanted) * 1.001));  // A float may have been rounded down.
    return true;
  }

  template <class Element>
  void turn(const Element* from, Count lines, Count length, Element* to) const {
    transpose(from, lines, length, to, job_.threads);
  }

  // The iterations may not end on other numbers.
  static bool are_finite(const T* first, Count count) {
    const auto* parts = reinterpret_cast<const R*>(first);
    int others = 0;
#pragma omp simd reduction(| : others)
    for (Count i = 0; i < count * (kIsComplex<T> ? 2 : 1); ++i)
      others |= !(std::abs(parts[i]) <= std::numeric_limits<R>::max());
    return others == 0;
  }

  template <class Element>
  void fill_with_nan(int number, Count count) const {
    std::fill_n(buffer<R>(number), count * sizeof(Element) / sizeof(R), NAN);
  }

  // Its lower triangle is the upper one of the conjugate, in column-major order.
  bool cholesky() {
    T* l = buffer(1);
    for (Count i = 0; i < n_; ++i)
      std::fill_n(std::copy_n(a_ + i * n_, i + 1, l + i * n_), n_ - i - 1, T());
    const Threads threads(job_.threads);
    return LAZULI_LAPACK(potrf, 'U', n_, l, n_) == 0;
  }

  bool solve_triangular() {
    for (Count i = 0; !job_.is_unit && i < n_; ++i) {
      if (a_[i * n_ + i] == T()) return false;
    }
    const int sides = job_.right_sides;
    std::copy_n(buffer(1), Count{n_} * sides, buffer(2));
    const auto triangle = job_.is_upper ? CblasUpper : CblasLower;
    const auto diagonal = job_.is_unit ? CblasUnit : CblasNonUnit;
    const Threads threads(job_.threads);
    if (sides == 1) {
      LAZULI_BLAS(trsv, CblasRowMajor, triangle, CblasNoTrans, diagonal, n_, a_, n_, buffer(2), 1);
    } else {
      LAZULI_BLAS(trsm, CblasRowMajor, CblasLeft, triangle, CblasNoTrans, diagonal, n_, sides,
                  blas_number<T, 1>(), a_, n_, buffer(2), sides);
    }
    return true;
  }

  bool eliminate(T* factors, int* pivots) const {
    turn(a_, m_, n_, factors);
    const Threads threads(1);
    return factor_lu<T>({factors, m_, n_}, pivots, job_.threads);
  }

  bool solve() {
    const int sides = job_.right_sides;
    T *factors = take(n_, n_), *x = take(n_, sides);
    int* pivots = take<int>(n_);
    if (is_dry()) return true;
    if (!eliminate(factors, pivots)) return false;
    turn(buffer(1), n_, sides, x);
    {
      const Threads threads(job_.threads);
      LAZULI_LAPACK(getrs, 'N', n_, sides, factors, n_, pivots, x, n_);
    }
    turn(x, sides, n_, buffer(2));
    return true;
  }

  void lu() {
    T* factors = take(m_, n_);
    int* pivots = take<int>(k_);
    if (is_dry()) return;
    eliminate(factors, pivots);
    turn(factors, n_, m_, buffer(1));
    auto* order = buffer<std::int64_t>(2);
    R& parity = *buffer<R>(3) = 1;
    std::iota(order, order + m_, 0);
    for (int i = 0; i < k_; ++i) {
      if (pivots[i] != i + 1) parity = -parity;
      std::swap(order[i], order[pivots[i] - 1]);
    }
  }

  void qr() {
    const int vectors = job_.is_complete ? m_ : k_;
    T *q = take(m_, std::max(n_, vectors)), *scales = take(k_);
    if (!is_dry()) turn(a_, m_, n_, q);
    with_workspace([&](T* work, int length) {
      return LAZULI_LAPACK(geqrf, m_, n_, q, m_, scales, work, length);
    });
    for (Count i = 0; !is_dry() && i < vectors; ++i) {
      for (Count j = 0; j < n_; ++j) buffer(1)[i * n_ + j] = j < i ? T() : q[j * m_ + i];
    }
    with_workspace([&](T* work, int length) {
      return LAZULI_LAPACK_AS(orgqr, ungqr, m_, vectors, k_, q, m_, scales, work, length);
    });
    if (!is_dry()) turn(q, vectors, m_, buffer(2));
  }

  void eigh() {
    const bool has_vectors = job_.has_vectors;
    const int integers = 3 + 5 * n_,
              reals = kIsComplex<T> ? 1 + 5 * n_ + (has_vectors ? 2 * n_ * n_ : 0) : 0;
    T* v = take(n_, n_);
    int* integer_work = take<int>(integers);
    [[maybe_unused]] R* real_work = take<R>(reals);
    bool is_found = true;
    if (!is_dry()) turn(a_, n_, n_, v);
    for (Count i = 0; !is_dry() && i < n_; ++i)
      is_found = is_found && are_finite(a_ + i * n_, i + 1);
    is_found = is_found && with_workspace([&](T* work, int length) {
                 const char mode = has_vectors ? 'V' : 'N';
                 if constexpr (kIsComplex<T>) {
                   return LAZULI_LAPACK_AS(syevd, heevd, mode, 'L', n_, v, n_, buffer<R>(1), work,
                                           length, real_work, reals, integer_work, integers);
                 } else {
                   return LAZULI_LAPACK_AS(syevd, heevd, mode, 'L', n_, v, n_, buffer<R>(1), work,
                                           length, integer_work, integers);
                 }
               });
    if (is_dry()) return;
    if (is_found && has_vectors) turn(v, n_, n_, buffer(2));
    if (!is_found) fill_with_nan<R>(1, n_);
    if (!is_found && has_vectors) fill_with_nan<T>(2, Count{n_} * n_);
  }

  void svd() {
    const bool has_vectors = job_.has_vectors;
    const int left = !has_vectors       ? 0
                     : job_.is_complete ? m_
                                        : k_,
              right = !has_vectors       ? 0
                      : job_.is_complete ? n_
                                         : k_;
    T *a = take(m_, n_), *u = take(m_, left), *vh = take(right, n_);
    int* integer_work = take<int>(8, k_);
    [[maybe_unused]] R* real_work =
        take<R>(kIsComplex<T> ? k_ : 0, has_vectors ? 5 * k_ + 2 * std::max(m_, n_) + 7 : 7);
    if (!is_dry()) turn(a_, m_, n_, a);
    const bool is_found =
        (is_dry() || are_finite(a_, Count{m_} * n_)) && with_workspace([&](T* work, int length) {
          const auto call = [&](auto... rest) {
            return LAZULI_LAPACK(gesdd,
                                 !has_vectors       ? 'N'
                                 : job_.is_complete ? 'A'
                                                    : 'S',
                                 m_, n_, a, m_, buffer<R>(1), u, m_, vh, std::max(right, 1), work,
                                 length, rest...);
          };
          if constexpr (kIsComplex<T>) {
            return call(real_work, integer_work);
          } else {
            return call(integer_work);
          }
        });
    if (is_dry()) return;
    if (!is_found) {
      fill_with_nan<R>(1, k_);
      fill_with_nan<T>(2, Count{m_} * left);
      fill_with_nan<T>(3, Count{n_} * right);
    } else if (has_vectors) {
      turn(u, left, m_, buffer(2));
      turn(vh, n_, right, buffer(3));
    }
  }

  void eig() {
    const int vectors = job_.has_vectors ? n_ : 0;
    T *a = take(n_, n_), *v = take(n_, vectors);
    R* parts = take<R>(2, n_);  // Of the eigenvalues. For a complex matrix, a workspace.
    if (!is_dry()) turn(a_, n_, n_, a);
    const bool is_found =
        (is_dry() || are_finite(a_, Count{n_} * n_)) && with_workspace([&](T* work, int length) {
          const char mode = job_.has_vectors ? 'V' : 'N';
          if constexpr (kIsComplex<T>) {
            return LAZULI_LAPACK(geev, 'N', mode, n_, a, n_, buffer(1), nullptr, 1, v, n_, work,
                                 length, parts);
          } else {
            return LAZULI_LAPACK(geev, 'N', mode, n_, a, n_, parts, is_dry() ? parts : parts + n_,
                                 nullptr, 1, v, n_, work, length);
          }
        });
    if (is_dry()) return;
    if (!is_found) {
      fill_with_nan<Complex>(1, n_);
      fill_with_nan<Complex>(2, Count{n_} * vectors);
    } else if constexpr (kIsComplex<T>) {
      turn(v, vectors, n_, buffer(2));
    } else {
      join_conjugates(parts, parts + n_, v);
    }
  }

  // Two conjugate vectors are given as their real part, and then the first one's imaginary part.
  void join_conjugates(const R* real, const R* imaginary, const R* v) const {
    for (Count j = 0; j < n_; ++j) {
      buffer<Complex>(1)[j] = {real[j], imaginary[j]};
      const R* x = v + (imaginary[j] < 0 ? j - 1 : j) * n_;
      for (Count i = 0; job_.has_vectors && i < n_; ++i)
        buffer<Complex>(2)[i * n_ + j] = {x[i], imaginary[j] == 0  ? 0
                                                : imaginary[j] < 0 ? -x[n_ + i]
                                                                   : x[n_ + i]};
    }
  }

  MatrixJob& job_;
  int m_, n_, k_;
  const T* a_;
  std::size_t used_ = 0;
  // A routine that is asked for its workspace writes to the start of each of its work arrays.
  alignas(Complex) std::array<std::byte, sizeof(Complex)> answers_{};
};

}  // namespace
}  // namespace lazuli::lapack

bool lazuli_run_matrix_job(lazuli::lapack::MatrixJob& job) {
  using lazuli::DType;
  using lazuli::lapack::Driver;
  switch (job.dtype) {
    case DType::Float32: return Driver<float>(job).run();
    case DType::Float64: return Driver<double>(job).run();
    case DType::Complex64: return Driver<std::complex<float>>(job).run();
    default: return Driver<std::complex<double>>(job).run();
  }
}
