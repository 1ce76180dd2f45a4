#include "backends/numerical/fft_tables.hpp"

#include <bit>
#include <numbers>

namespace lazuli::numerical {
namespace {

// Quarter turns are exact.
std::complex<long double> root(std::int64_t power, std::int64_t n) {
  const long double rest = static_cast<long double>(4 * power % n) / static_cast<long double>(n);
  std::complex<long double> z = std::polar(1.0L, -rest * std::numbers::pi_v<long double> / 2);
  for (std::int64_t quarters = 4 * power / n; quarters > 0; --quarters) z = {z.imag(), -z.real()};
  return z;
}

// Eights, unless that would leave a two.
std::int64_t next_radix(std::int64_t span) {
  const int twos = std::countr_zero(static_cast<std::uint64_t>(span));
  if (twos > 0) return twos == 1 ? 2 : twos == 2 || twos == 4 ? 4 : 8;
  std::int64_t radix = 3;
  while (span % radix != 0) radix += 2;
  return radix;
}

}  // namespace

bool is_smooth(std::int64_t length) {
  for (std::int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

std::int64_t next_fast_length(std::int64_t length) {
  std::int64_t best = 2 * length;
  for (std::int64_t fives = 1; fives < best; fives *= 5) {
    for (std::int64_t odd = fives; odd < best; odd *= 3) {
      std::int64_t candidate = odd;
      while (candidate < length) candidate *= 2;
      best = std::min(best, candidate);
    }
  }
  return best;
}

Roots::Roots(std::int64_t n)
    : n_(n), shift_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n))) / 2) {
  for (std::int64_t i = 0; i << shift_ < n; ++i) coarse_.push_back(root(i << shift_, n));
  for (std::int64_t i = 0; i >> shift_ == 0; ++i) fine_.push_back(root(i, n));
}

template <class T>
Turns<T> Roots::turns(std::int64_t length, std::int64_t lanes) const {
  Turns<T> turns{shift_,
                 {coarse_.begin(), coarse_.end()},
                 {fine_.begin(), fine_.end()},
                 std::vector<T>(2 * lanes * length)};
  for (std::int64_t k = 0; k < length; ++k) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::complex<T> factor = at<T>(k * lane % n_);
      turns.in_lanes[2 * lanes * k + lane] = factor.real();
      turns.in_lanes[2 * lanes * k + lanes + lane] = factor.imag();
    }
  }
  return turns;
}

template <class T>
Stages<T> make_stages(std::int64_t length) {
  const Roots roots(length);
  Stages<T> plan{length, {}, {0}};
  for (std::int64_t span = length; span > 1;) {
    const std::int64_t radix = next_radix(span), stride = span / radix;
    std::vector<std::complex<T>> twiddles;
    for (std::int64_t j = 0; j < stride; ++j) {
      for (std::int64_t q = 1; q < radix; ++q)
        twiddles.push_back(roots.at<T>(j * q * (length / span)));
    }
    for (std::int64_t q = 0; q < radix; ++q) twiddles.push_back(roots.at<T>(q * (length / radix)));
    plan.stages.push_back({radix, span, std::move(twiddles)});
    const std::int64_t known = std::ssize(plan.places);
    for (std::int64_t k = known; k < known * radix; ++k)
      plan.places.push_back(plan.places[k - known] + stride);
    span = stride;
  }
  return plan;
}

template Turns<float> Roots::turns(std::int64_t length, std::int64_t lanes) const;
template Turns<double> Roots::turns(std::int64_t length, std::int64_t lanes) const;
template Stages<float> make_stages(std::int64_t length);
template Stages<double> make_stages(std::int64_t length);

}  // namespace lazuli::numerical
