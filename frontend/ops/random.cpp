#include "lazuli/random.hpp"

#include <cmath>
#include <numbers>

#include "frontend/record.hpp"
#include "lazuli/elementwise.hpp"

namespace lazuli::random {

using namespace frontend;

namespace {

// Each use of a key draws from a stream of its own, which the counter's top bits select.
enum class Stream : std::uint8_t { Uniform, NormalRadius, NormalAngle };
constexpr int kStreamShift = 56;

int significant_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    default: return 53;
  }
}

// One array of draws, with the two parameters of its distribution.
class Draw {
 public:
  Draw(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& first,
       const NDArrayOrScalar& second, DType dtype)
      : shape_(shape), common_(common_type({&first, &second})) {
    const Common key_type = common_type({&key});
    if (!is_integer(key_type.dtype) || (!key.is_scalar() && key.array().ndim() > 0)) {
      fail("the key must be an integer or a 0-d array of integers");
    }
    if (first.is_scalar() && second.is_scalar()) common_.device = key_type.device;
    common_.dtype = dtype == DType::Unknown ? float_type(common_.dtype) : dtype;
    if (!is_floating(common_.dtype)) fail("the result must have a float type, not ", dtype);
    const bool is_unsigned =
        key.is_scalar() && std::holds_alternative<std::uint64_t>(Access::scalar(key));
    key_ = record_cast(
        record_operand(key, is_unsigned ? DType::UInt64 : key_type.dtype, common_.device),
        DType::UInt64);
  }

  [[nodiscard]] DType dtype() const { return common_.dtype; }
  [[nodiscard]] DType wide() const { return ir::widen_half(common_.dtype); }

  // Rounded to the result's type, and then widened.
  [[nodiscard]] NDArray parameter(const NDArrayOrScalar& x) const {
    const NodePtr node = record_operand(x, common_.dtype, common_.device);
    return Access::wrap(record_cast(record_broadcast(node, shape_), wide()));
  }

  [[nodiscard]] NDArray bits(Stream stream) const {
    const NDArray position = positions(shape_, common_.device).astype(DType::UInt64);
    const NDArray counter =
        position | literal(std::ldexp(static_cast<int>(stream), kStreamShift), position);
    return Access::wrap(
        record(ir::Op::Threefry, DType::UInt64, shape_, {key_, Access::node(counter)}));
  }

  // The top `count` bits as a fraction in [0, 1), moved up by `nudge` of its last place.
  [[nodiscard]] NDArray fraction(const NDArray& bits, int count, double nudge = 0) const {
    const NDArray top = bits >> literal(64 - count, bits);
    NDArray real = top.astype(count < 32 ? DType::Int32 : DType::Int64).astype(wide());
    if (nudge != 0) real = real + literal(nudge, real);
    return real * literal(std::ldexp(1.0, -count), real);
  }

 private:
  const Shape& shape_;
  Common common_;
  NodePtr key_;
};

}  // namespace

NDArray uniform(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& low,
                const NDArrayOrScalar& high, DType dtype) {
  const Operation operation("random::uniform", key, low);
  const Draw draw(key, shape, low, high, dtype);
  const NDArray from = draw.parameter(low);
  const NDArray to = draw.parameter(high);
  const NDArray unit = draw.fraction(draw.bits(Stream::Uniform), significant_bits(draw.dtype()));
  const NDArray value = (from + (to - from) * unit).astype(draw.dtype());
  return where(value == to, from.astype(draw.dtype()), value);  // Rounding can reach the open end.
}

// Box and Muller's method. Below float64, one draw of 64 bits is enough for both of its inputs.
NDArray normal(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& loc,
               const NDArrayOrScalar& scale, DType dtype) {
  const Operation operation("random::normal", key, loc);
  const Draw draw(key, shape, loc, scale, dtype);
  const bool is_double = draw.dtype() == DType::Float64;
  const NDArray bits = draw.bits(Stream::NormalRadius);
  const NDArray tail = draw.fraction(bits, is_double ? 53 : 31, 0.5);
  const NDArray turn =
      draw.fraction(is_double ? draw.bits(Stream::NormalAngle) : bits << literal(32, bits),
                    significant_bits(draw.wide()));
  const NDArray standard =
      sqrt(log(tail) * literal(-2, tail)) * cos(turn * literal(2 * std::numbers::pi, turn));
  return (draw.parameter(loc) + draw.parameter(scale) * standard).astype(draw.dtype());
}

}  // namespace lazuli::random
