#include "backends/numerical/fft_lanes.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>
#include <utility>

// The helpers pass wide vectors, but only after they are inlined into code that has them.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace lazuli::numerical {
namespace {

template <class V>
struct Split {
  V re, im;

  Split operator+(const Split& other) const { return {re + other.re, im + other.im}; }
  Split operator-(const Split& other) const { return {re - other.re, im - other.im}; }
  [[nodiscard]] Split times(const auto& x, const auto& y) const {
    return {re * x - im * y, re * y + im * x};
  }
  [[nodiscard]] Split scaled(auto factor) const { return {re * factor, im * factor}; }
  [[nodiscard]] Split times_minus_i() const { return {im, -re}; }
  [[nodiscard]] Split conjugate() const { return {re, -im}; }
};

// A class of its own, since the attribute would not survive as a template's argument.
template <class T, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = T;
};

template <class T, int Bytes>
class Lanes {
 public:
  // Exchanging the two parts on the way in and out makes a transform its own inverse.
  static void transform(const LaneJob<T>& job) {
    auto* buffer = reinterpret_cast<Pack*>(job.buffer);
    load(job, buffer);
    const Stages<T>& plan = *job.stages;
    // Depth first, so that all stages of a short run find it in the first-level cache.
    const auto small = std::ranges::find_if(
        plan.stages, [](const Stage& stage) { return stage.span * sizeof(Pack) <= kCachedBytes; });
    const std::int64_t leaf = small != plan.stages.end() ? small->span : 1;
    for (std::int64_t start = 0; start < plan.length; start += leaf) {
      for (const Stage& stage : plan.stages) {
        if (start % stage.span == 0) run(stage, buffer + start, std::max(stage.span, leaf));
      }
    }
    if (job.turns != nullptr) turn(job, buffer);
    store(job, buffer);
  }

  static void tangle(const Tangle<T>& job) {
    const T scale = job.is_inverse ? 1 : 0.5, sign = job.is_inverse ? -1 : 1;
    const auto mix = [&]<class V>(Split<V>& low, Split<V>& high, const Split<V>& factor) {
      const Split<V> even = low + high.conjugate();
      const Split<V> odd = (low - high.conjugate()).times(factor.re, factor.im * sign);
      low = (even + odd).scaled(scale);
      high = (even - odd).scaled(scale).conjugate();
    };
    std::int64_t k = job.first;
    for (; k + kLanes <= job.last; k += kLanes) {
      const std::int64_t mirror = job.half - k - (kLanes - 1);
      Pack low = read<false>(job.from + k), high = read<true>(job.from + mirror);
      mix(low, high, read<false>(job.factors + k));
      write<false>(job.to + k, low);
      write<true>(job.to + mirror, high);
    }
    for (; k < job.last; ++k) {
      const auto one = [](const Complex& z) { return Split<T>{z.real(), z.imag()}; };
      Split<T> low = one(job.from[k]), high = one(job.from[job.half - k]);
      mix(low, high, one(job.factors[k]));
      job.to[k] = {low.re, low.im};
      job.to[job.half - k] = {high.re, high.im};
    }
  }

 private:
  static constexpr int kLanes = Bytes / sizeof(T);
  static constexpr std::size_t kCachedBytes = 16 << 10;
  static constexpr std::int64_t kAhead = 12;  // Elements that are fetched early.
  using Vector = typename VectorOf<T, Bytes>::Type;
  using Pack = Split<Vector>;
  using Complex = std::complex<T>;
  using Stage = typename Stages<T>::Stage;

  // Lane i is lane `Source(i)` of the two vectors, taken as one.
  template <auto Source>
  static Vector shuffle(const Vector& a, const Vector& b) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_shufflevector(a, b, Source(Lane)...);
    }(std::make_integer_sequence<int, kLanes>());
  }
  template <int Part, bool IsReversed>
  static constexpr int splitting(int lane) {
    return 2 * (IsReversed ? kLanes - 1 - lane : lane) + Part;
  }
  template <int Half, bool IsReversed>
  static constexpr int joining(int lane) {
    const int number = (Half * kLanes + lane) / 2;
    return lane % 2 * kLanes + (IsReversed ? kLanes - 1 - number : number);
  }
  template <int Half, int Distance>
  static constexpr int exchanging(int lane) {
    return ((lane & Distance) != 0 ? kLanes + lane - Distance : lane) + Half * Distance;
  }

  static Vector vector_at(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, Bytes);
    return vector;
  }
  static void put(Complex* to, const Vector& vector) {
    std::memcpy(static_cast<void*>(to), &vector, Bytes);
  }
  template <bool IsReversed>
  static Pack read(const Complex* from) {
    const Vector a = vector_at(from), b = vector_at(from + kLanes / 2);
    return {shuffle<splitting<0, IsReversed>>(a, b), shuffle<splitting<1, IsReversed>>(a, b)};
  }
  template <bool IsReversed>
  static void write(Complex* to, const Pack& pack) {
    put(to, shuffle<joining<0, IsReversed>>(pack.re, pack.im));
    put(to + kLanes / 2, shuffle<joining<1, IsReversed>>(pack.re, pack.im));
  }

  template <int Distance = 1>
  static void transpose(Vector (&rows)[kLanes]) {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if ((i & Distance) != 0) continue;
      const Vector a = rows[i], b = rows[i + Distance];
      rows[i] = shuffle<exchanging<0, Distance>>(a, b);
      rows[i + Distance] = shuffle<exchanging<1, Distance>>(a, b);
    }
    if constexpr (2 * Distance < kLanes) transpose<2 * Distance>(rows);
  }

  // The vectors of a buffer alternate between the two parts.
  static Vector& part(Pack* buffer, std::int64_t element, int number) {
    return reinterpret_cast<Vector*>(buffer)[2 * element + number];
  }

  template <int Access>
  static void fetch(const Complex* lanes) {
    for (int part = 0; part <= 2; ++part)
      __builtin_prefetch(lanes + part * (kLanes - 1) / 2, Access);
  }

  static void load(const LaneJob<T>& job, Pack* buffer) {
    const auto [data, step, gap] = job.from;
    const std::int64_t length = job.stages->length, count = job.count;
    const int re = job.is_inverse ? 1 : 0, im = 1 - re;
    std::int64_t k = 0;
    for (; gap == 1 && count == kLanes && k < length; ++k) {
      if (k + kAhead < length) fetch<0>(data + (k + kAhead) * step);
      const Pack pack = read<false>(data + k * step);
      part(buffer, k, re) = pack.re;
      part(buffer, k, im) = pack.im;
    }
    for (; step == 1 && k + kLanes / 2 <= length; k += kLanes / 2) {
      Vector rows[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane)
        rows[lane] = vector_at(data + k + std::min<std::int64_t>(lane, count - 1) * gap);
      transpose(rows);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) part(buffer, k + i / 2, i % 2 == 0 ? re : im) = rows[i];
    }
    for (; k < length; ++k) {
      buffer[k] = Pack();
      for (int lane = 0; lane < count; ++lane) {
        part(buffer, k, re)[lane] = data[k * step + lane * gap].real();
        part(buffer, k, im)[lane] = data[k * step + lane * gap].imag();
      }
    }
  }

  static void store(const LaneJob<T>& job, Pack* buffer) {
    const auto [data, step, gap] = job.to;
    const std::int64_t length = job.stages->length, count = job.count;
    const std::int64_t* places = job.stages->places.data();
    const int re = job.is_inverse ? 1 : 0, im = 1 - re;
    std::int64_t k = 0;
    for (; gap == 1 && count == kLanes && k < length; ++k) {
      if (k + kAhead < length) fetch<1>(data + (k + kAhead) * step);
      write<false>(data + k * step, {part(buffer, places[k], re), part(buffer, places[k], im)});
    }
    for (; step == 1 && k + kLanes / 2 <= length; k += kLanes / 2) {
      Vector rows[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        rows[i] = part(buffer, places[k + i / 2], i % 2 == 0 ? re : im);
      transpose(rows);
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < count) put(data + k + lane * gap, rows[lane]);
      }
    }
    for (; k < length; ++k) {
      for (int lane = 0; lane < count; ++lane)
        data[k * step + lane * gap] = {part(buffer, places[k], re)[lane],
                                       part(buffer, places[k], im)[lane]};
    }
  }

  static void turn(const LaneJob<T>& job, Pack* buffer) {
    const Turns<T>& turns = *job.turns;
    const std::int64_t mask = (std::int64_t{1} << turns.shift) - 1;
    for (std::int64_t k = 1, power = job.first; k < job.stages->length; ++k, power += job.first) {
      const std::complex<double> coarse = turns.coarse[power >> turns.shift],
                                 fine = turns.fine[power & mask];
      const auto shared =
          Split<double>{coarse.real(), coarse.imag()}.times(fine.real(), fine.imag());
      const T* own = turns.in_lanes.data() + 2 * kLanes * k;
      const Pack factor = Pack{vector_at(own), vector_at(own + kLanes)}.times(
          static_cast<T>(shared.re), static_cast<T>(shared.im));
      Pack& term = buffer[job.stages->places[k]];
      term = term.times(factor.re, factor.im);
    }
  }

  static void butterfly(Pack& a, Pack& b) { b = std::exchange(a, a + b) - b; }

  // It leaves the terms in the order 0, 2, 1, 3.
  static void butterfly(Pack& a, Pack& b, Pack& c, Pack& d) {
    butterfly(a, c);
    butterfly(b, d);
    d = d.times_minus_i();
    butterfly(a, b);
    butterfly(c, d);
  }

  // Terms q and radix - q share the sums and the differences of the elements j and radix - j.
  static void odd_butterfly(Pack* x, std::int64_t radix, const Complex* roots, const auto& give) {
    Pack total = x[0];
#pragma GCC unroll 3
    for (std::int64_t j = 1; j <= radix / 2; ++j) {
      butterfly(x[j], x[radix - j]);
      total = total + x[j];
    }
    give(0, total);
#pragma GCC unroll 3
    for (std::int64_t q = 1; q <= radix / 2; ++q) {
      Pack even = x[0], odd{};
      std::int64_t power = 0;
#pragma GCC unroll 3
      for (std::int64_t j = 1; j <= radix / 2; ++j) {
        power += power + q < radix ? q : q - radix;
        even = even + x[j].scaled(roots[power].real());
        odd = odd + x[radix - j].scaled(roots[power].imag());
      }
      give(q, even - odd.times_minus_i());
      give(radix - q, even + odd.times_minus_i());
    }
  }

  // A radix of 0 is the stage's own, which is odd.
  template <int Radix, bool IsTurned>
  static void butterfly(Pack* first, std::int64_t stride, std::int64_t radix,
                        const Complex* twiddles, const Complex* roots) {
    Pack x[Radix > 0 ? Radix : kLargestRadix];
    x[0] = {first->re, first->im};
#pragma GCC unroll 8
    for (std::int64_t j = 1; j < radix; ++j) x[j] = {first[j * stride].re, first[j * stride].im};
    const auto give = [&](std::int64_t q, const Pack& term) {
      const Pack turned =
          IsTurned && q > 0 ? term.times(twiddles[q - 1].real(), twiddles[q - 1].imag()) : term;
      first[q * stride].re = turned.re;
      first[q * stride].im = turned.im;
    };
    if constexpr (Radix == 8) {
      constexpr T kRoot = std::numbers::sqrt2_v<T> / 2;
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) butterfly(x[j], x[j + 4]);
      x[5] = (x[5] + x[5].times_minus_i()).scaled(kRoot);
      x[6] = x[6].times_minus_i();
      x[7] = (x[7].times_minus_i() - x[7]).scaled(kRoot);
      butterfly(x[4], x[5], x[6], x[7]);
    }
    if constexpr (Radix == 2) butterfly(x[0], x[1]);
    if constexpr (Radix == 4 || Radix == 8) butterfly(x[0], x[1], x[2], x[3]);
    if constexpr (Radix > 0 && Radix % 2 == 0) {
      constexpr int kReversed[]{0, 4, 2, 6, 1, 5, 3, 7};
#pragma GCC unroll 8
      for (int j = 0; j < Radix; ++j) give(kReversed[j] * Radix / 8, x[j]);
    } else {
      odd_butterfly(x, radix, roots, give);
    }
  }

  template <int Radix>
  static void run(const Stage& stage, Pack* data, std::int64_t count) {
    const std::int64_t radix = Radix > 0 ? Radix : stage.radix, span = stage.span,
                       stride = span / radix;
    const Complex *twiddles = stage.twiddles.data(), *roots = twiddles + stride * (radix - 1);
    for (Pack* first = data; first < data + count; first += span) {
      butterfly<Radix, false>(first, stride, radix, nullptr, roots);
      for (std::int64_t j = 1; j < stride; ++j)
        butterfly<Radix, true>(first + j, stride, radix, twiddles + j * (radix - 1), roots);
    }
  }

  static void run(const Stage& stage, Pack* data, std::int64_t count) {
    switch (stage.radix) {
      case 2: return run<2>(stage, data, count);
      case 3: return run<3>(stage, data, count);
      case 4: return run<4>(stage, data, count);
      case 5: return run<5>(stage, data, count);
      case 7: return run<7>(stage, data, count);
      case 8: return run<8>(stage, data, count);
      default: return run<0>(stage, data, count);
    }
  }
};

#ifdef __x86_64__
template <auto Function, class Job>
[[gnu::target("avx512f"), gnu::flatten]] void with_avx512(const Job& job) {
  Function(job);
}

template <auto Function, class Job>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(const Job& job) {
  Function(job);
}
#endif

}  // namespace

template <class T>
LaneCode<T> lane_code([[maybe_unused]] int vector_bytes) {
#ifdef __x86_64__
  if (vector_bytes == 64)
    return {64 / sizeof(T), with_avx512<Lanes<T, 64>::transform>,
            with_avx512<Lanes<T, 64>::tangle>};
  if (vector_bytes == 32)
    return {32 / sizeof(T), with_avx2<Lanes<T, 32>::transform>, with_avx2<Lanes<T, 32>::tangle>};
#endif
  return {16 / sizeof(T), Lanes<T, 16>::transform, Lanes<T, 16>::tangle};
}

template LaneCode<float> lane_code(int vector_bytes);
template LaneCode<double> lane_code(int vector_bytes);

int widest_vector_bytes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return 64;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 32;
#endif
  return 16;
}

}  // namespace lazuli::numerical
