#include "backends/reference/scalar_ops.hpp"

#include <bit>
#include <cmath>

#include "ir/threefry.hpp"

namespace lazuli::reference {
namespace {

using ir::Bits;
using ir::Op;

[[noreturn]] void unknown(Op op) { internal_error(cat("no rule for ", info(op).name)); }

// NumPy's floor_divide and remainder, in the precision of T.
template <class T>
T floored(Op op, T a, T b) {
  T remainder = std::fmod(a, b);
  if (b == 0) return op == Op::Rem ? remainder : a / b;
  T quotient = (a - remainder) / b;
  if (remainder == 0) {
    remainder = std::copysign(T{0}, b);
  } else if ((b < 0) != (remainder < 0)) {
    remainder += b;
    quotient -= 1;
  }
  if (op == Op::Rem) return remainder;
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T whole = std::floor(quotient);
  return quotient - whole > T{0.5} ? whole + 1 : whole;
}

// A double has more than twice the bits of each narrower type, so rounding its + - * / and sqrt a
// second time gives the correctly rounded result.
double real_op(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Relu: return real_op(Op::Maximum, a, 0);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::FloorDiv:
    case Op::Rem: return floored(op, a, b);
    case Op::Fmod: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Maximum: return a > b || std::isnan(a) ? a : b;
    case Op::Minimum: return a < b || std::isnan(a) ? a : b;
    default: break;
  }
  const ir::OpInfo& row = info(op);
  if (row.unary_meaning != nullptr) return row.unary_meaning(a);
  if (row.binary_meaning != nullptr) return row.binary_meaning(a, b);
  unknown(op);
}

// Holds every integer type, and all results below, so that wrapping happens once, at the end.
using Wide = __int128_t;

Wide power(Wide base, Wide exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto factor = static_cast<std::uint64_t>(base);
  for (auto left = static_cast<std::uint64_t>(exponent); left != 0; left /= 2, factor *= factor) {
    if (left % 2 == 1) result *= factor;
  }
  return result;
}

Wide integer_op(Op op, Wide a, Wide b, int width) {
  const bool shifts_all_out = b < 0 || b >= width;
  const bool rounds_up = b != 0 && a % b != 0 && (a < 0) != (b < 0);
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Not: return width == 1 ? 1 - a : ~a;
    case Op::Relu: return a > 0 ? a : 0;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return Wide{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
    case Op::FloorDiv: return b == 0 ? 0 : a / b - (rounds_up ? 1 : 0);
    case Op::Rem: return b == 0 ? 0 : a % b + (rounds_up ? b : 0);
    case Op::Fmod: return b == 0 ? 0 : a % b;
    case Op::Pow: return power(a, b);
    case Op::Maximum: return a > b ? a : b;
    case Op::Minimum: return a < b ? a : b;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Shl: return shifts_all_out ? 0 : a << static_cast<int>(b);
    case Op::Shr: return a >> (shifts_all_out ? width : static_cast<int>(b));
    default: unknown(op);
  }
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    default: unknown(op);
  }
}

std::uint64_t threefry(std::uint64_t key, std::uint64_t counter) {
  const auto k0 = static_cast<std::uint32_t>(key);
  const auto k1 = static_cast<std::uint32_t>(key >> 32);
  const std::array<std::uint32_t, 3> keys{k0, k1, k0 ^ k1 ^ ir::kThreefryParity};
  std::uint32_t x0 = static_cast<std::uint32_t>(counter) + k0;
  std::uint32_t x1 = static_cast<std::uint32_t>(counter >> 32) + k1;
  for (std::uint32_t round = 1; round <= ir::kThreefryRounds; ++round) {
    x0 += x1;
    x1 = std::rotl(x1, ir::kThreefryRotations[(round - 1) % 8]) ^ x0;
    if (round % 4 == 0) {
      x0 += keys[round / 4 % 3];
      x1 += keys[(round / 4 + 1) % 3] + round / 4;
    }
  }
  return std::uint64_t{x1} << 32 | x0;
}

}  // namespace

Bits apply(Op op, DType type, DType operand_type, const std::array<Bits, 3>& operands) {
  const auto [a, b, c] = operands;
  if (op == Op::Copy || op == Op::StopGradient) return a;
  if (op == Op::Cast) return ir::convert_bits(a, operand_type, type);
  if (op == Op::Where) return a != 0 ? b : c;
  if (op == Op::Threefry) return threefry(a, b);

  const bool compares = info(op).types == ir::TypeRule::Compare;
  if (is_floating(operand_type)) {
    const auto x = ir::decode<double>(a, operand_type);
    const auto y = ir::decode<double>(b, operand_type);
    if (compares) return ir::to_bits(compare(op, x, y));
    if ((op == Op::FloorDiv || op == Op::Rem) && type != DType::Float64) {
      return ir::encode(floored(op, static_cast<float>(x), static_cast<float>(y)), type);
    }
    return ir::encode(real_op(op, x, y), type);
  }
  const auto widen = [&](Bits bits) {
    return ir::is_signed(operand_type) ? Wide{ir::decode<std::int64_t>(bits, operand_type)}
                                       : Wide{bits};
  };
  if (compares) return ir::to_bits(compare(op, widen(a), widen(b)));
  const int width = type == DType::Bool ? 1 : static_cast<int>(8 * itemsize(type));
  return ir::encode(static_cast<std::uint64_t>(integer_op(op, widen(a), widen(b), width)), type);
}

}  // namespace lazuli::reference
