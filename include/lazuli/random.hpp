// Counter-based random numbers. An element depends only on the key and on its row-major position,
// so there is no state, and draws fuse like any other op. Use a new key for each independent array.
#pragma once

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::random {

/// Uniform in [low, high). `key` is an integer or a 0-d integer array. The bounds broadcast to
/// `shape`. By default the type is float32, or that of the bounds if they are float arrays.
[[nodiscard]] NDArray uniform(const NDArrayOrScalar& key, const Shape& shape,
                              const NDArrayOrScalar& low = 0, const NDArrayOrScalar& high = 1,
                              DType dtype = DType::Unknown);

/// Normal, with mean `loc` and standard deviation `scale`. The arguments are as for `uniform`.
[[nodiscard]] NDArray normal(const NDArrayOrScalar& key, const Shape& shape,
                             const NDArrayOrScalar& loc = 0, const NDArrayOrScalar& scale = 1,
                             DType dtype = DType::Unknown);

/// Integers in [low, high), each as likely as another to within (high - low) / 2^64. It throws
/// if such a range is empty or does not fit `dtype`. If the bounds are traced, the call of the
/// compiled function throws.
[[nodiscard]] NDArray randint(const NDArrayOrScalar& key, const Shape& shape,
                              const NDArrayOrScalar& low, const NDArrayOrScalar& high,
                              DType dtype = DType::Int64);

/// Bools that are true with this probability. A number outside [0, 1] throws. An array or a traced
/// number is compared with a uniform draw, so 1 or more is always true, and 0, less or NaN never.
[[nodiscard]] NDArray bernoulli(const NDArrayOrScalar& key, const Shape& shape,
                                const NDArrayOrScalar& probability = 0.5);

/// Exponential, with mean `scale`. A negative scale gives NaN.
[[nodiscard]] NDArray exponential(const NDArrayOrScalar& key, const Shape& shape,
                                  const NDArrayOrScalar& scale = 1, DType dtype = DType::Unknown);

/// Gamma, with the shape parameter `concentration` and the mean `concentration * scale`. A negative
/// concentration or scale gives NaN.
[[nodiscard]] NDArray gamma(const NDArrayOrScalar& key, const Shape& shape,
                            const NDArrayOrScalar& concentration, const NDArrayOrScalar& scale = 1,
                            DType dtype = DType::Unknown);

/// Poisson counts with mean `rate`. A rate that is negative or NaN gives 0.
[[nodiscard]] NDArray poisson(const NDArrayOrScalar& key, const Shape& shape,
                              const NDArrayOrScalar& rate = 1, DType dtype = DType::Int64);

}  // namespace lazuli::random
#pragma GCC visibility pop
