// ONNX's element types of 8, 4 and 2 bits that lazuli lacks. Inside a model, such a tensor is an
// array of a wider type, its *carrier*, which holds each of its values exactly.
#pragma once

#include <optional>

#include "frontend/onnx/program.hpp"

namespace lazuli::onnx {

struct NarrowType {
  enum class Kind : std::uint8_t {
    Unsigned,
    Signed,
    Float,         // With infinities and NaNs, as in IEEE 754.
    FiniteFloat,   // The greatest code is NaN.
    OneZeroFloat,  // The code of -0 is NaN.
    PlainFloat,    // Every code is a number.
    Power,         // It is all exponent, and the greatest code is NaN.
  };

  int onnx = 0;
  int bits = 0;
  Kind kind = Kind::Unsigned;
  int fraction_bits = 0;
  int bias = 0;

  [[nodiscard]] bool is_integer() const { return kind <= Kind::Signed; }
  [[nodiscard]] DType carrier() const;
  // The elements of an array of bytes, of which the low bits come first. Halves of bytes stay
  // pending, in the form that products read in place.
  [[nodiscard]] NDArray unpacked(const NDArray& bytes, const Shape& shape) const;
  // To the nearest value. One that is too large becomes the greatest, or for a float that does not
  // saturate an infinity or a NaN.
  [[nodiscard]] NDArray rounded(const NDArray& x, bool saturates) const;
};

// No type of ONNX's: int4, whose carrier holds 8 more than each value. The difference of two such
// tensors is the same, and a product reads it in place.
inline constexpr int kBiasedInt4 = -4;

// Null for any other type.
const NarrowType* find_narrow_type(std::int64_t onnx_type);

// The parts of each byte as unsigned numbers, from the lowest. The last axis grows.
NDArray split_bytes(const NDArray& bytes, int bits);

}  // namespace lazuli::onnx
