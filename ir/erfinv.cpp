// With w = -log(1 - x^2), erfinv(x) / x is smooth in w near 0, and in sqrt(w) in the tails (Giles,
// "Approximating the erfinv function", 2010). The polynomials are Chebyshev fits on each range.
#include "ir/erfinv.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace lazuli::ir {
namespace {

struct Fit {
  double from;  // The least w.
  double middle;
  std::span<const double> terms;  // The highest power first.
};

// clang-format off
constexpr std::array kWideCentre{
    3.240704459379902e-21, -1.113483769832702e-21, -3.4996044354754177e-19,
    1.150022252066253e-18, 1.557432024623325e-17, -1.3016928016796445e-16,
    -4.0282154327661744e-17, 6.596407712420834e-15, -4.001237735091896e-14,
    -8.118399443074353e-14, 2.6304834740560442e-12, -1.2976885526532075e-11,
    -5.414287198084716e-11, 1.0512181539804126e-09, -4.11266082002324e-09,
    -2.9070382262927266e-08, 4.234788173782339e-07, -1.3654691850603575e-06,
    -1.3882523394405316e-05, 0.00018673420802464837, -0.000740702534154477,
    -0.00603367087142785, 0.2401581824255883, 1.6536545626831027};
constexpr std::array kWideTail{
    -1.5102695423335065e-08, 6.969241977629694e-10, 1.3104351499972014e-07,
    -2.713451105439456e-07, -2.7004219280868947e-08, 1.4987130784186127e-06,
    -3.986084395214756e-06, 2.9257291901789823e-06, 1.2465167157087251e-05,
    -4.731898412011245e-05, 6.828708654753377e-05, 2.4031257015092525e-05,
    -0.00035503780975963814, 0.0009532893637435638, -0.0016882755357337071,
    0.0024914420969817607, -0.003751208508215561, 0.00537091455357168,
    1.0052589676941652, 3.0838856104922208};
constexpr std::array kWideFarTail{
    3.9631459246580885e-11, -2.27723944727613e-11, -4.2401917084661907e-10,
    1.4902433047498932e-09, -3.4946533688771756e-09, 7.64410733347763e-09,
    -1.523376897450945e-08, 2.9123821685986172e-08, -6.756725498741952e-08,
    2.2901618092413998e-07, -9.930261373154388e-07, 4.526059693479695e-06,
    -1.9681771203726043e-05, 7.599527739461002e-05, -0.00021503011979298579,
    -0.0001387193183536735, 1.0103004648645446, 4.849906401408584};
constexpr std::array kNarrowCentre{
    -8.93192597e-09, 2.33359672e-08, 4.68131348e-07, -3.46398527e-06, -4.97241969e-06,
    0.000218349386, -0.00125272639, -0.00417739288, 0.246640279, 1.50140936};
constexpr std::array kNarrowTail{
    0.000127476385, -0.00031884785, -7.34078972e-05, 0.00149596777, -0.00358918537,
    0.00568311856, -0.00763886613, 0.00944569745, 1.00167505, 2.8329768};
// clang-format on

// The first piece is in w and has the most terms. The others are in its root.
constexpr std::array<Fit, 3> kWide{
    {{0, 3.125, kWideCentre}, {6.25, 3.25, kWideTail}, {16, 5, kWideFarTail}}};
constexpr std::array<Fit, 2> kNarrow{{{0, 2.5, kNarrowCentre}, {5, 3, kNarrowTail}}};

}  // namespace

double erfinv(double x) {
  constexpr int kSteps = 8;
  const long double size = std::abs(x);
  if (!(size < 1)) return size == 1 ? std::copysign(HUGE_VAL, x) : NAN;
  long double y = std::sqrt(-std::log1p(-size * size));
  for (int step = 0; step < kSteps; ++step) {
    const long double slope = 2 * std::numbers::inv_sqrtpi_v<long double> * std::exp(-y * y);
    const long double rest = std::erfc(y);  // Its logarithm is nearly straight in the tail.
    y += (size < 0.5 ? size - std::erf(y) : std::log(rest / (1 - size)) * rest) / slope;
  }
  return std::copysign(static_cast<double>(y), x);
}

InstrId expand_erfinv(InstrBuilder& builder, DType dtype, std::span<const InstrId> operands) {
  const DType wide = widen_half(dtype);
  const auto apply = [&](Op op, auto... args) { return builder.apply(op, wide, {args...}); };
  const auto number = [&](double value) { return builder.constant(value, wide); };
  const InstrId x = apply(Op::Cast, operands[0]), one = number(1);
  const InstrId room = apply(Op::Mul, apply(Op::Sub, one, x), apply(Op::Add, one, x));
  const InstrId w = apply(Op::Neg, apply(Op::Log, room));

  const auto pieces = wide == DType::Float64 ? std::span<const Fit>(kWide) : kNarrow;
  std::array<InstrId, kWide.size()> is_in{};
  for (std::size_t i = 1; i < pieces.size(); ++i)
    is_in[i] = builder.apply(Op::Le, DType::Bool, {number(pieces[i].from), w});
  const auto chosen = [&](const auto& of_piece) {
    InstrId value = number(of_piece(pieces[0]));
    for (std::size_t i = 1; i < pieces.size(); ++i)
      value = apply(Op::Where, is_in[i], number(of_piece(pieces[i])), value);
    return value;
  };
  const InstrId t = apply(Op::Sub, apply(Op::Where, is_in[1], apply(Op::Sqrt, w), w),
                          chosen([](const Fit& piece) { return piece.middle; }));
  InstrId sum = number(0);
  for (std::size_t left = pieces[0].terms.size(); left > 0; --left) {
    sum = apply(Op::Add, apply(Op::Mul, sum, t), chosen([&](const Fit& piece) {
                  return left <= piece.terms.size() ? piece.terms[piece.terms.size() - left] : 0;
                }));
  }
  const InstrId is_end = builder.apply(Op::Eq, DType::Bool, {room, number(0)});
  return builder.apply(Op::Cast, dtype, {apply(Op::Mul, x, apply(Op::Where, is_end, w, sum))});
}

}  // namespace lazuli::ir
