#include "lazuli/random.hpp"

#include <cmath>
#include <numbers>

#include "backends/registry.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/ops/gamma_derivatives.hpp"
#include "ir/requirement.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::random {

using namespace frontend;
using ir::Requirement;

namespace {

// Each use of a key draws from a stream of its own, which the counter's top bits select.
enum class Stream : std::uint8_t { Uniform, NormalRadius, NormalAngle, Integer, Acceptance, Boost };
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
        key.is_scalar() && std::holds_alternative<std::uint64_t>(Internals::scalar(key));
    key_ = record_cast(
        record_operand(key, is_unsigned ? DType::UInt64 : key_type.dtype, common_.device),
        DType::UInt64);
  }

  [[nodiscard]] DType dtype() const { return common_.dtype; }
  [[nodiscard]] DType wide() const { return ir::widen_half(common_.dtype); }

  // Rounded to the result's type, and then widened.
  [[nodiscard]] NDArray parameter(const NDArrayOrScalar& x) const {
    const NodePtr node = record_operand(x, common_.dtype, common_.device);
    return Internals::wrap(record_cast(record_broadcast(node, shape_), wide()));
  }

  [[nodiscard]] NDArray bits(Stream stream) const {
    NDArray position = positions(shape_, common_.device).astype(DType::UInt64);
    if (chosen_)
      position =
          position * literal(chosen_->tries, position) + chosen_->which.astype(DType::UInt64);
    const NDArray counter =
        position | literal(std::ldexp(static_cast<int>(stream), kStreamShift), position);
    return Internals::wrap(
        record(ir::Op::Threefry, DType::UInt64, shape_, {key_, Internals::node(counter)}));
  }

  // The top `count` bits as a fraction in [0, 1), moved up by `nudge` of its last place.
  [[nodiscard]] NDArray fraction(const NDArray& bits, int count, double nudge = 0) const {
    const NDArray top = bits >> literal(64 - count, bits);
    NDArray real = top.astype(count < 32 ? DType::Int32 : DType::Int64).astype(wide());
    if (nudge != 0) real = real + literal(nudge, real);
    return real * literal(std::ldexp(1.0, -count), real);
  }

  [[nodiscard]] NDArray unit(Stream stream) const {
    return fraction(bits(stream), significant_bits(wide()));
  }
  // Above 0, so that it has a logarithm, and finest there.
  [[nodiscard]] NDArray positive_fraction(const NDArray& drawn) const {
    return fraction(drawn, wide() == DType::Float64 ? 53 : 31, 0.5);
  }
  [[nodiscard]] NDArray positive_unit(Stream stream) const {
    return positive_fraction(bits(stream));
  }

  // Box and Muller's method. Below float64, one draw of 64 bits is enough for both of its inputs.
  [[nodiscard]] NDArray standard_normal() const {
    const NDArray radius = bits(Stream::NormalRadius);
    const NDArray tail = positive_fraction(radius);
    const NDArray turn = fraction(
        wide() == DType::Float64 ? bits(Stream::NormalAngle) : radius << literal(32, radius),
        significant_bits(wide()));
    return sqrt(log(tail) * literal(-2, tail)) * cos(turn * literal(2 * std::numbers::pi, turn));
  }

  // The same with a last axis of candidates for each element.
  [[nodiscard]] Draw with_tries(std::int64_t count) const {
    Draw tries = *this;
    tries.shape_.push_back(count);
    return tries;
  }

  // The draws of just one of those candidates for each element.
  [[nodiscard]] Draw one_of(std::int64_t tries, const NDArray& which) const {
    Draw one = *this;
    one.chosen_ = {static_cast<double>(tries), which};
    return one;
  }

  [[nodiscard]] Device device() const { return common_.device; }
  // For results that are not floats.
  void work_in(DType dtype) { common_.dtype = dtype; }

 private:
  struct Chosen {
    double tries;
    NDArray which;
  };

  std::optional<Chosen> chosen_;
  Shape shape_;
  Common common_;
  NodePtr key_;
};

struct Candidate {
  NDArray value;
  NDArray is_accepted;
};

// Each element has so many candidates that all are refused for fewer than one in 10^9. Such an
// element gets `otherwise`. A search for the first that is accepted stops there, on the CPU, and
// that one is then drawn again. `propose` takes a draw, and `parameter` in a shape to match.
template <class Propose>
NDArray first_accepted(const Draw& draw, std::int64_t count, const NDArray& parameter,
                       const NDArray& otherwise, Propose propose) {
  const NDArray is_accepted =
      propose(draw.with_tries(count), expand_dims(parameter, -1)).is_accepted;
  const NDArray tries = positions({count}, draw.device()), none = literal(HUGE_VAL, tries);
  const NDArray first = min(where(is_accepted, tries, none), -1);
  return where(first == none, otherwise, propose(draw.one_of(count, first), parameter).value);
}

constexpr double kLargeRate = 10;

// Inversion: counts the values whose cumulative probability lies below a uniform draw. In float32
// that total can stall just short of 1, so values that could not add to it are left out.
NDArray small_poisson(const Draw& draw, const NDArray& rate) {
  constexpr int kMost = 44;  // At the large rate, more is less likely than 10^-15.
  const NDArray unit = draw.unit(Stream::Uniform);
  NDArray chance = exp(-rate), total = chance;
  NDArray count = literal(0, rate);
  for (int k = 1; k <= kMost; ++k) {
    chance = chance * rate * literal(1.0 / k, rate);
    const NDArray next = total + chance;
    count = where(unit >= total && next > total, literal(k, rate), count);
    total = next;
  }
  return count;
}

// The logarithm of the probability of k, by Stirling's series for (k + 3)!, in a form that does not
// subtract large numbers.
NDArray log_poisson(const NDArray& k, const NDArray& rate) {
  const NDArray n = k + 3, excess = n - rate;
  const NDArray series = (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / (n * n)) / (n * n)) / n;
  return excess - n * log1p(excess / rate) - 0.5 * log(2 * std::numbers::pi * n) - series +
         log((k + 1) / rate * ((k + 2) / rate) * (n / rate));
}

// Hoermann's transformed rejection, which accepts three in four or more.
Candidate propose_poisson(const Draw& draw, const NDArray& rate) {
  const NDArray b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;
  const NDArray u = draw.unit(Stream::Integer) - 0.5, margin = 0.5 - abs(u);
  const NDArray k = floor((2 * a / margin + b) * u + rate + 0.43);
  const NDArray height = draw.positive_unit(Stream::Acceptance) * (1.1239 + 1.1328 / (b - 3.4)) /
                         (a / (margin * margin) + b);
  return {k, k >= 0 && log(height) <= log_poisson(k, rate)};
}

NDArray large_poisson(const Draw& draw, const NDArray& rates) {
  return first_accepted(draw, 16, rates, round(rates), propose_poisson);
}

// Marsaglia and Tsang's method, which accepts 95% or more. `d` is the concentration less a third.
Candidate propose_gamma(const Draw& draw, const NDArray& d) {
  const NDArray x = draw.standard_normal(), step = x / sqrt(9 * d);
  const NDArray growth = step * (3 + step * (3 + step));  // (1 + step)^3 - 1.
  return {d * (1 + step) * square(1 + step), log(draw.positive_unit(Stream::Acceptance)) <
                                                 0.5 * x * x + d * (3 * log1p(step) - growth)};
}

// Its value, if it is a number that has one already.
std::optional<double> known(const NDArrayOrScalar& x) {
  if (!x.is_scalar() || Internals::parameter(x)) return std::nullopt;
  return std::visit([](auto value) { return static_cast<double>(value); }, x.scalar());
}

// A negative scale gives NaN, where it would otherwise give samples outside the distribution.
NDArray checked_scale(const Draw& draw, const NDArrayOrScalar& scale) {
  const NDArray given = draw.parameter(scale);
  return where(given < 0, NAN, given);
}

// The least and the greatest value of an integer type.
std::pair<__int128_t, __int128_t> range_of(DType dtype) {
  const __int128_t count = __int128_t{1} << 8 * itemsize(dtype);
  if (ir::kind_of(dtype) == ir::TypeKind::Unsigned) return {0, count - 1};
  return {-count / 2, count / 2 - 1};
}

// Throws unless the range from `low` up to `high` has integers, and all of them fit `dtype`.
void check_bounds(const NDArrayOrScalar::Scalar& low, const NDArrayOrScalar::Scalar& high,
                  DType dtype) {
  const auto exact = [](auto number) { return static_cast<__int128_t>(number); };
  const __int128_t first = std::visit(exact, low), end = std::visit(exact, high);
  const auto [least, greatest] = range_of(dtype);
  if (first >= end) fail("the low bound must be below the high one, which is left out");
  if (first < least || end - 1 > greatest)
    fail("the bounds take in integers that do not fit ", dtype, "; choose a wider type");
}

// The same for arrays of int64 or uint64, and it returns `low`. Bounds that have values are checked
// now. For others the check becomes part of the result, and fails when that is computed.
NDArray checked_low_bound(const NDArray& low, const NDArray& high, DType dtype) {
  const auto [least, greatest] = range_of(dtype);
  NDArray fits = literal(1, DType::Bool, low.device());
  if (least > range_of(low.dtype()).first) fits = low >= static_cast<std::int64_t>(least);
  if (greatest < range_of(low.dtype()).second)
    fits = fits && high <= static_cast<std::uint64_t>(greatest + 1);
  const auto code = [](Requirement unmet) { return static_cast<std::int64_t>(unmet); };
  const NDArray fault = min(where(low < high, where(fits, 0, code(Requirement::BoundsFitType)),
                                  code(Requirement::BoundsInOrder)));
  if (Internals::node(fault)->is_symbolic())
    return low + take(broadcast_to(literal(0, low), {1}), fault);
  if (const auto unmet = fault.item<std::int64_t>(); unmet != 0)
    runtime::throw_bad_index(ir::Op::Gather, unmet, 1, Operation::site().where);
  return low;
}

}  // namespace

NDArray uniform(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& low,
                const NDArrayOrScalar& high, DType dtype) {
  const Operation operation("random::uniform", key, low);
  const Draw draw(key, shape, low, high, dtype);
  const NDArray from = draw.parameter(low);
  const NDArray to = draw.parameter(high);
  const NDArray unit = draw.fraction(draw.bits(Stream::Uniform), significant_bits(draw.dtype()));
  NDArray value = from + (to - from) * unit;
  const bool is_narrow = known(low) && known(high) && std::abs(*known(high) - *known(low)) < 1e38;
  if (!is_narrow) value = where(isinf(to - from), from * (1 - unit) + to * unit, value);
  value = value.astype(draw.dtype());
  return where(value == to, from.astype(draw.dtype()), value);  // Rounding can reach the open end.
}

NDArray normal(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& loc,
               const NDArrayOrScalar& scale, DType dtype) {
  const Operation operation("random::normal", key, loc);
  const Draw draw(key, shape, loc, scale, dtype);
  return (draw.parameter(loc) + draw.parameter(scale) * draw.standard_normal())
      .astype(draw.dtype());
}

NDArray randint(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& low,
                const NDArrayOrScalar& high, DType dtype) {
  const Operation operation("random::randint", key, low);
  const DType bounds = common_type({&low, &high}).dtype;
  if (!is_integer(dtype) || !is_integer(bounds))
    fail("the bounds and the result must be integers, not ", bounds, " and ", dtype);
  const DType working = bounds == DType::UInt64 ? bounds : DType::Int64;
  Draw draw(key, shape, low, high, DType::Unknown);
  draw.work_in(working);
  NDArray first = draw.parameter(low);
  const NDArray bits = draw.bits(Stream::Integer), end = draw.parameter(high);
  if (bits.size() == 0) return bits.astype(dtype);
  if (known(low) && known(high)) {
    check_bounds(low.scalar(), high.scalar(), dtype);
  } else {
    first = checked_low_bound(Internals::wrap(record_operand(low, working, draw.device())),
                              Internals::wrap(record_operand(high, working, draw.device())), dtype);
  }
  first = first.astype(DType::UInt64);
  return (first + bits % (end.astype(DType::UInt64) - first)).astype(dtype);
}

NDArray bernoulli(const NDArrayOrScalar& key, const Shape& shape,
                  const NDArrayOrScalar& probability) {
  const Operation operation("random::bernoulli", key, probability);
  if (const std::optional<double> number = known(probability);
      number && !(*number >= 0 && *number <= 1))
    fail("the probability is ", *number, ", and must be from 0 to 1");
  const Draw draw(key, shape, probability, probability, DType::Unknown);
  return draw.unit(Stream::Uniform) < draw.parameter(probability);
}

NDArray exponential(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& scale,
                    DType dtype) {
  const Operation operation("random::exponential", key, scale);
  const Draw draw(key, shape, scale, scale, dtype);
  return (abs(log(draw.positive_unit(Stream::Uniform))) * checked_scale(draw, scale))
      .astype(draw.dtype());
}

// The method needs a concentration of at least 1, so a smaller one is raised by 1, and the result
// scaled by a power of a uniform draw.
NDArray gamma(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& concentration,
              const NDArrayOrScalar& scale, DType dtype) {
  const Operation operation("random::gamma", key, concentration);
  const Draw draw(key, shape, concentration, scale, dtype);
  const NDArray given = draw.parameter(concentration);
  const NDArray raised = where(given < 1, given + 1, given), centre = raised - 1.0 / 3;
  const NDArray value =
      with_implicit_derivatives(first_accepted(draw, 8, centre, centre, propose_gamma), raised);
  const NDArray factor = where(given < 0, NAN, checked_scale(draw, scale));
  if (known(concentration).value_or(0) >= 1) return (value * factor).astype(draw.dtype());
  const NDArray logarithm = log(value) + log(draw.positive_unit(Stream::Boost)) / given;
  // A sample that would underflow is raised to the smallest normal number, so that it has a
  // logarithm, and keeps that logarithm's derivative.
  const double least = value.dtype() == DType::Float64 ? -708.39 : -87.33;
  const NDArray kept = where(logarithm < least && isfinite(logarithm),
                             least + (logarithm - stop_gradient(logarithm)), logarithm);
  return (where(given < 1, exp(kept), value) * factor).astype(draw.dtype());
}

NDArray poisson(const NDArrayOrScalar& key, const Shape& shape, const NDArrayOrScalar& rate,
                DType dtype) {
  const Operation operation("random::poisson", key, rate);
  Draw draw(key, shape, rate, rate, DType::Unknown);
  // float32 resolves a count well only while the rate is small.
  const std::optional<double> number = known(rate);
  draw.work_in(number && *number < 1e4 ? DType::Float32 : backends::widest_float(draw.device()));
  const NDArray rates = where(draw.parameter(rate) > 0, draw.parameter(rate), 0);
  if (number)
    return (*number >= kLargeRate ? large_poisson(draw, rates) : small_poisson(draw, rates))
        .astype(dtype);
  return where(rates >= kLargeRate, large_poisson(draw, rates), small_poisson(draw, rates))
      .astype(dtype);
}

}  // namespace lazuli::random
