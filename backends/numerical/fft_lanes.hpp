// The vector code of the FFT. Each lane transforms a fiber of its own, with the real and the
// imaginary parts in separate vectors, so a butterfly needs no shuffle and every length runs at the
// full width.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace lazuli::numerical {

inline constexpr std::int64_t kLargestRadix = 127;

// Decimation in frequency, in place.
template <class T>
struct Stages {
  struct Stage {
    std::int64_t radix = 1;
    std::int64_t span = 1;  // It splits each run of this length into `radix` shorter ones.
    // `radix - 1` for each butterfly of a run, and then the roots of unity of the radix.
    std::vector<std::complex<T>> twiddles;
  };

  std::int64_t length = 1;
  std::vector<Stage> stages;
  std::vector<std::int64_t> places;  // Where they leave each term.
};

// Element k of fiber f is at `data[k * step + f * gap]`.
template <class T>
struct Fibers {
  std::complex<T>* data = nullptr;
  std::int64_t step = 1;
  std::int64_t gap = 0;

  [[nodiscard]] Fibers from(std::int64_t fiber) const { return {data + fiber * gap, step, gap}; }
};

// The factors w^(k * f) between the two passes of a long transform, for term k of fiber f.
template <class T>
struct Turns {
  int shift = 0;
  std::vector<std::complex<double>> coarse;  // w^(i << shift).
  std::vector<std::complex<double>> fine;    // w^i.
  std::vector<T> in_lanes;  // For each k: the real parts of w^(k * lane), and the imaginary ones.
};

template <class T>
struct LaneJob {
  const Stages<T>* stages = nullptr;
  Fibers<T> from;
  Fibers<T> to;            // It may be the same.
  std::int64_t count = 1;  // Of fibers. No more than there are lanes.
  bool is_inverse = false;
  std::byte* buffer = nullptr;  // Aligned, with two vectors for each element of a fiber.
  const Turns<T>* turns = nullptr;
  std::int64_t first = 0;  // The number of its first fiber, for those.
};

// The step between the transform of 2h real numbers, and that of the h complex ones that have their
// bytes. It works on the terms k and h - k together, for each k from `first` up to `last`.
template <class T>
struct Tangle {
  const std::complex<T>* from = nullptr;
  std::complex<T>* to = nullptr;
  const std::complex<T>* factors = nullptr;  // -i w^k.
  std::int64_t half = 0;
  std::int64_t first = 1;
  std::int64_t last = 1;
  bool is_inverse = false;
};

template <class T>
struct LaneCode {
  std::int64_t lanes = 0;
  void (*transform)(const LaneJob<T>&) = nullptr;
  void (*tangle)(const Tangle<T>&) = nullptr;
};

// For vectors of 16, 32 or 64 bytes, which the processor must have.
template <class T>
LaneCode<T> lane_code(int vector_bytes);

int widest_vector_bytes();

}  // namespace lazuli::numerical
