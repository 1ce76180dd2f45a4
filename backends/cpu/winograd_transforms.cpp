// The maps evaluate polynomials at 0, +-a, +-b and infinity, and interpolate their product. The
// usual points are a = 1 and b = 2. These lie more evenly around 1, which makes the rounding error
// smaller.
#include "backends/cpu/winograd_transforms.hpp"

#include <algorithm>
#include <cstring>

// The helpers pass wide vectors, but only after they are inlined into code that has them.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace lazuli::cpu {
namespace {

constexpr float kA = 0.625F, kB = 1.5F;
constexpr float kAA = kA * kA, kBB = kB * kB;

using Vector16 = float __attribute__((vector_size(16)));
using Vector32 = float __attribute__((vector_size(32)));
using Vector64 = float __attribute__((vector_size(64)));

template <class Vector>
struct Maps {
  static constexpr std::int64_t kBytes = sizeof(Vector);

  template <std::size_t Count>
  struct Line {
    Vector at[Count];
  };

  [[gnu::always_inline]] static Line<6> spread_inputs(const Line<6>& line) {
    const auto& d = line.at;
    const Vector even_a = d[4] - kBB * d[2], odd_a = kA * (d[3] - kBB * d[1]);
    const Vector even_b = d[4] - kAA * d[2], odd_b = kB * (d[3] - kAA * d[1]);
    return {{kAA * kBB * d[0] - (kAA + kBB) * d[2] + d[4], even_a + odd_a, even_a - odd_a,
             even_b + odd_b, even_b - odd_b, kAA * kBB * d[1] - (kAA + kBB) * d[3] + d[5]}};
  }

  // Each point still lacks a constant factor, which `gather_results` applies.
  [[gnu::always_inline]] static Line<6> spread_weights(const Line<3>& line) {
    const auto& g = line.at;
    const Vector even_a = g[0] + kAA * g[2], odd_a = kA * g[1];
    const Vector even_b = g[0] + kBB * g[2], odd_b = kB * g[1];
    return {{g[0], even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g[2]}};
  }

  [[gnu::always_inline]] static Line<4> gather_results(const Line<6>& line) {
    constexpr float kAtZero = 1 / (kAA * kBB), kAtA = 1 / (2 * kAA * (kAA - kBB)),
                    kAtB = 1 / (2 * kBB * (kBB - kAA));
    const auto& m = line.at;
    const Vector even_a = kAtA * (m[1] + m[2]), odd_a = kAtA * kA * (m[1] - m[2]);
    const Vector even_b = kAtB * (m[3] + m[4]), odd_b = kAtB * kB * (m[3] - m[4]);
    return {{kAtZero * m[0] + even_a + even_b, odd_a + odd_b, kAA * even_a + kBB * even_b,
             kAA * odd_a + kBB * odd_b + m[5]}};
  }

  // Applies a map down the columns of a square, and then along its rows. The last vector of the
  // channels may overlap the one before it.
  template <std::size_t In, std::size_t Out, Line<Out> (*Map)(const Line<In>&), bool Checks,
            class From, class To>
  [[gnu::always_inline]] static bool apply(std::int64_t count, From from, To to) {
    Vector zeros{};  // Unless a result is not finite.
    const std::int64_t last = count * static_cast<std::int64_t>(sizeof(float)) - kBytes;
    for (std::int64_t next = 0; next < last + kBytes; next += kBytes) {
      const std::int64_t offset = std::min(next, last);
      Line<In> rows[Out];
#pragma GCC unroll 6
      for (std::size_t column = 0; column < In; ++column) {
        Line<In> line;
#pragma GCC unroll 6
        for (std::size_t row = 0; row < In; ++row)
          std::memcpy(&line.at[row], from(row, column) + offset, kBytes);
        const Line<Out> mapped = Map(line);
#pragma GCC unroll 6
        for (std::size_t row = 0; row < Out; ++row) rows[row].at[column] = mapped.at[row];
      }
#pragma GCC unroll 6
      for (std::size_t row = 0; row < Out; ++row) {
        const Line<Out> mapped = Map(rows[row]);
#pragma GCC unroll 6
        for (std::size_t column = 0; column < Out; ++column)
          std::memcpy(to(row, column) + offset, &mapped.at[column], kBytes);
        if constexpr (Checks)
          zeros += (mapped.at[0] + mapped.at[1] + (mapped.at[2] + mapped.at[3])) * 0;
      }
    }
    float total = 0;
    for (std::size_t lane = 0; Checks && lane < sizeof(Vector) / sizeof(float); ++lane)
      total += zeros[lane];
    return total == 0;
  }

  template <class Byte>
  static auto grid(Byte* start, std::int64_t row_stride, std::int64_t column_stride) {
    return [=](std::int64_t row, std::int64_t column) {
      return start + row * row_stride + column * column_stride;
    };
  }

  [[gnu::always_inline]] static void inputs(const WinogradTransforms::Pixels& pixels,
                                            std::int64_t count, std::byte* to,
                                            std::int64_t stride) {
    apply<6, 6, spread_inputs, false>(
        count, [&](std::size_t row, std::size_t column) { return pixels[6 * row + column]; },
        grid(to, 6 * stride, stride));
  }
  [[gnu::always_inline]] static void weights(const std::byte* from, std::int64_t tap_stride,
                                             std::int64_t count, std::byte* to,
                                             std::int64_t stride) {
    apply<3, 6, spread_weights, false>(count, grid(from, 3 * tap_stride, tap_stride),
                                       grid(to, 6 * stride, stride));
  }
  [[gnu::always_inline]] static bool results(const std::byte* from, std::int64_t stride,
                                             std::int64_t count, std::byte* to,
                                             std::int64_t row_stride, std::int64_t column_stride) {
    return apply<6, 4, gather_results, true>(count, grid(from, 6 * stride, stride),
                                             grid(to, row_stride, column_stride));
  }
};

#ifdef __x86_64__
template <auto Function, class... Arguments>
[[gnu::target("avx512f")]] auto with_avx512(Arguments... arguments)
    -> decltype(Function(arguments...)) {
  return Function(arguments...);
}

template <auto Function, class... Arguments>
[[gnu::target("avx2,fma")]] auto with_avx2(Arguments... arguments)
    -> decltype(Function(arguments...)) {
  return Function(arguments...);
}
#endif

}  // namespace

WinogradTransforms winograd_transforms([[maybe_unused]] int vector_bytes) {
#ifdef __x86_64__
  if (vector_bytes == 64)
    return {with_avx512<Maps<Vector64>::inputs>, with_avx512<Maps<Vector64>::weights>,
            with_avx512<Maps<Vector64>::results>};
  if (vector_bytes == 32)
    return {with_avx2<Maps<Vector32>::inputs>, with_avx2<Maps<Vector32>::weights>,
            with_avx2<Maps<Vector32>::results>};
#endif
  return {Maps<Vector16>::inputs, Maps<Vector16>::weights, Maps<Vector16>::results};
}

}  // namespace lazuli::cpu
