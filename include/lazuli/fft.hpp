// Discrete Fourier transforms of any length, as in `numpy.fft`. float64 and complex128 are
// transformed in double precision, and all other types in single. An axis is first cut, or padded
// with zeros, to the length that `n` or `sizes` asks for.
#pragma once

#include <cstdint>
#include <optional>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::fft {

/// Which transform is divided by the length.
enum class Norm : std::uint8_t {
  Backward,  ///< The inverse one.
  Ortho,     ///< Each, by its square root.
  Forward,   ///< The forward one.
};

/// The transform along an axis.
[[nodiscard]] NDArray fft(const NDArray& x, std::optional<std::int64_t> n = std::nullopt,
                          Axis axis = -1, Norm norm = Norm::Backward, SourceLocation where = {});
/// Its inverse.
[[nodiscard]] NDArray ifft(const NDArray& x, std::optional<std::int64_t> n = std::nullopt,
                           Axis axis = -1, Norm norm = Norm::Backward, SourceLocation where = {});
/// The first `n / 2 + 1` terms of the transform of real numbers.
[[nodiscard]] NDArray rfft(const NDArray& x, std::optional<std::int64_t> n = std::nullopt,
                           Axis axis = -1, Norm norm = Norm::Backward, SourceLocation where = {});
/// Its inverse: `n` real numbers, by default twice the terms less two.
[[nodiscard]] NDArray irfft(const NDArray& x, std::optional<std::int64_t> n = std::nullopt,
                            Axis axis = -1, Norm norm = Norm::Backward, SourceLocation where = {});
/// The real transform of a signal with Hermitian symmetry, given its first half. `n` is as for
/// `irfft`.
[[nodiscard]] NDArray hfft(const NDArray& x, std::optional<std::int64_t> n = std::nullopt,
                           Axis axis = -1, Norm norm = Norm::Backward, SourceLocation where = {});
/// Its inverse.
[[nodiscard]] NDArray ihfft(const NDArray& x, std::optional<std::int64_t> n = std::nullopt,
                            Axis axis = -1, Norm norm = Norm::Backward, SourceLocation where = {});

/// `fft` along several axes: by default all, or the last as many as there are sizes.
[[nodiscard]] NDArray fftn(const NDArray& x, const Shape& sizes = {}, const Axes& axes = all_axes,
                           Norm norm = Norm::Backward, SourceLocation where = {});
/// Its inverse.
[[nodiscard]] NDArray ifftn(const NDArray& x, const Shape& sizes = {}, const Axes& axes = all_axes,
                            Norm norm = Norm::Backward, SourceLocation where = {});
/// `rfft` along the last of the axes, and then `fft` along the others.
[[nodiscard]] NDArray rfftn(const NDArray& x, const Shape& sizes = {}, const Axes& axes = all_axes,
                            Norm norm = Norm::Backward, SourceLocation where = {});
/// Its inverse.
[[nodiscard]] NDArray irfftn(const NDArray& x, const Shape& sizes = {}, const Axes& axes = all_axes,
                             Norm norm = Norm::Backward, SourceLocation where = {});
/// `fftn` of the last two axes.
[[nodiscard]] NDArray fft2(const NDArray& x, const Shape& sizes = {}, const Axes& axes = {-2, -1},
                           Norm norm = Norm::Backward, SourceLocation where = {});
/// `ifftn` of the last two axes.
[[nodiscard]] NDArray ifft2(const NDArray& x, const Shape& sizes = {}, const Axes& axes = {-2, -1},
                            Norm norm = Norm::Backward, SourceLocation where = {});
/// `rfftn` of the last two axes.
[[nodiscard]] NDArray rfft2(const NDArray& x, const Shape& sizes = {}, const Axes& axes = {-2, -1},
                            Norm norm = Norm::Backward, SourceLocation where = {});
/// `irfftn` of the last two axes.
[[nodiscard]] NDArray irfft2(const NDArray& x, const Shape& sizes = {}, const Axes& axes = {-2, -1},
                             Norm norm = Norm::Backward, SourceLocation where = {});

/// The frequency of each term of an `fft` of `n` samples that are `spacing` apart. By default they
/// are a weak float32.
[[nodiscard]] NDArray fftfreq(std::int64_t n, double spacing = 1, DType dtype = DType::Unknown,
                              SourceLocation where = {});
/// The same for an `rfft`.
[[nodiscard]] NDArray rfftfreq(std::int64_t n, double spacing = 1, DType dtype = DType::Unknown,
                               SourceLocation where = {});
/// Moves the zero frequency to the middle of these axes.
[[nodiscard]] NDArray fftshift(const NDArray& x, const Axes& axes = all_axes,
                               SourceLocation where = {});
/// Its inverse.
[[nodiscard]] NDArray ifftshift(const NDArray& x, const Axes& axes = all_axes,
                                SourceLocation where = {});

}  // namespace lazuli::fft
#pragma GCC visibility pop
