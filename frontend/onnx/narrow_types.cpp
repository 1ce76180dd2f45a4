#include "frontend/onnx/narrow_types.hpp"

#include <algorithm>
#include <cmath>

#include "frontend/onnx/proto.hpp"
#include "ir/dims.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {
namespace {

using Tensor = proto::TensorProto;
using enum NarrowType::Kind;

constexpr NarrowType kNarrowTypes[] = {
    {Tensor::UINT2, 2, Unsigned},
    {Tensor::INT2, 2, Signed},
    {Tensor::UINT4, 4, Unsigned},
    {Tensor::INT4, 4, Signed},
    {kBiasedInt4, 4, Unsigned},
    {Tensor::FLOAT4E2M1, 4, PlainFloat, 1, 1},
    {Tensor::FLOAT8E4M3FN, 8, FiniteFloat, 3, 7},
    {Tensor::FLOAT8E4M3FNUZ, 8, OneZeroFloat, 3, 8},
    {Tensor::FLOAT8E5M2, 8, Float, 2, 15},
    {Tensor::FLOAT8E5M2FNUZ, 8, OneZeroFloat, 2, 16},
    {Tensor::FLOAT8E8M0, 8, Power, 0, 127},
};

float meaning(const NarrowType& type, int code) {
  if (type.kind == Power) return code == 255 ? NAN : std::ldexp(1.0F, code - type.bias);
  const int sign = 1 << (type.bits - 1), size = code % sign, one = 1 << type.fraction_bits;
  if ((type.kind == FiniteFloat && size == sign - 1) ||
      (type.kind == OneZeroFloat && code == sign) || (type.kind == Float && size > sign - one))
    return NAN;
  const float magnitude =
      type.kind == Float && size == sign - one
          ? HUGE_VALF
          : std::ldexp(static_cast<float>(size < one ? size : one + size % one),
                       std::max(size / one, 1) - type.bias - type.fraction_bits);
  return code >= sign ? -magnitude : magnitude;
}

std::vector<float> meanings(const NarrowType& type) {
  std::vector<float> all(std::size_t{1} << type.bits);
  for (std::size_t code = 0; code < all.size(); ++code)
    all[code] = meaning(type, static_cast<int>(code));
  return all;
}

// On the host at once, since the reference interpreter is slow on weights.
template <class T, class Function>
NDArray mapped(const NDArray& bytes, int parts, Function function) {
  std::vector<T> result;
  result.reserve(bytes.size() * parts);
  for (const std::byte byte : bytes.to_bytes()) {
    for (int part = 0; part < parts; ++part)
      result.push_back(
          function(static_cast<int>(byte) >> part * 8 / parts & 255 >> (8 - 8 / parts)));
  }
  return array(result);
}

}  // namespace

const NarrowType* find_narrow_type(std::int64_t onnx_type) {
  const auto* found = std::ranges::find(kNarrowTypes, onnx_type, &NarrowType::onnx);
  return found != std::end(kNarrowTypes) ? found : nullptr;
}

// int16 leaves room to take 8 off an unsigned number, which is how a product reads int4.
DType NarrowType::carrier() const {
  return kind == Unsigned ? DType::UInt8 : kind == Signed ? DType::Int16 : DType::Float32;
}

NDArray split_bytes(const NDArray& bytes, int bits) {
  if (bits == 8) return bytes;
  Shape shape = bytes.shape();
  shape.back() *= 8 / bits;
  if (bits == 4) return reshape(detail::halves_of(bytes, -1), shape);
  return reshape(expand_dims(bytes, -1) >> arange(0, 8, bits, DType::UInt8) & ((1 << bits) - 1),
                 shape);
}

NDArray NarrowType::unpacked(const NDArray& bytes, const Shape& shape) const {
  NDArray flat;
  if (!is_integer()) {
    const std::vector<float> table = meanings(*this);
    flat = mapped<float>(bytes, 8 / bits, [&](int code) { return table[code]; });
  } else if (kind == Unsigned && onnx != kBiasedInt4) {
    flat = split_bytes(bytes, bits);
  } else {
    const int signs = bits == 4 ? 0x88 : 0xAA;
    const NDArray biased = mapped<std::uint8_t>(bytes, 1, [&](int byte) { return byte ^ signs; });
    flat = split_bytes(as_weight(biased), bits);
    if (kind == Signed) flat = flat.astype(carrier()) - (1 << (bits - 1));
  }
  const std::int64_t count = ir::element_count(shape);
  return reshape(flat.size() == count ? flat : flat(Slice{0, count}), shape);
}

NDArray NarrowType::rounded(const NDArray& x, bool saturates) const {
  if (is_integer()) {
    const int least = kind == Signed ? -(1 << (bits - 1)) : 0;
    return clip(x.astype(DType::Float32), least, least + (1 << bits) - 1).astype(carrier());
  }
  if (kind == Power) fail("it cannot round to ", type_name(onnx));
  const NDArray real = x.astype(x.dtype() == DType::Float64 ? x.dtype() : DType::Float32);
  float greatest = 0;
  for (const float value : meanings(*this))
    greatest = std::isfinite(value) ? std::max(greatest, value) : greatest;
  // The distance between neighbours doubles at each power of two, from the least normal number on.
  NDArray spacing = full_like(real, std::ldexp(1.0, 1 - bias - fraction_bits));
  for (int exponent = 2 - bias; std::ldexp(1.0F, exponent) <= greatest; ++exponent) {
    spacing = where(abs(real) >= std::ldexp(1.0, exponent),
                    std::ldexp(1.0, exponent - fraction_bits), spacing);
  }
  NDArray nearest = round(real / spacing) * spacing;
  if (saturates || kind == PlainFloat) {
    nearest = clip(nearest, -greatest, greatest);
  } else {
    nearest = where(abs(nearest) > greatest, nearest * (kind == Float ? HUGE_VAL : NAN), nearest);
  }
  if (kind == PlainFloat) nearest = where(isnan(nearest), -0.0, nearest);
  return (kind == OneZeroFloat ? where(nearest == 0, 0, nearest) : nearest).astype(carrier());
}

}  // namespace lazuli::onnx
