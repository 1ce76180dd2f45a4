// The roots of unity that transforms multiply by. They are worked out in extended precision.
#pragma once

#include "backends/numerical/fft_lanes.hpp"

namespace lazuli::numerical {

// Whether stages alone can transform it: no prime factor is above kLargestRadix.
bool is_smooth(std::int64_t length);
// The least length from this one on that has no factors but 2, 3 and 5.
std::int64_t next_fast_length(std::int64_t length);

// The powers of w = exp(-2 pi i / n).
class Roots {
 public:
  explicit Roots(std::int64_t n);

  // For a power from 0 up to n.
  template <class T>
  [[nodiscard]] std::complex<T> at(std::int64_t power) const {
    const auto &a = coarse_[power >> shift_], &b = fine_[power & ((std::int64_t{1} << shift_) - 1)];
    return {static_cast<T>(a.real() * b.real() - a.imag() * b.imag()),
            static_cast<T>(a.real() * b.imag() + a.imag() * b.real())};
  }

  // For fibers of this length.
  template <class T>
  [[nodiscard]] Turns<T> turns(std::int64_t length, std::int64_t lanes) const;

 private:
  std::int64_t n_;
  int shift_;
  std::vector<std::complex<long double>> coarse_;
  std::vector<std::complex<long double>> fine_;
};

template <class T>
Stages<T> make_stages(std::int64_t length);

}  // namespace lazuli::numerical
