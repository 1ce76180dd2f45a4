#include "ir/numeric.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace lazuli::ir {
namespace {

static_assert(std::endian::native == std::endian::little, "Bits and the file formats assume this.");

constexpr int kSignBit = 0x8000;

int exponent_bias(int fraction_bits) { return (1 << (14 - fraction_bits)) - 1; }
int infinity_bits(int fraction_bits) { return (kSignBit - 1) >> fraction_bits << fraction_bits; }

void convert_by_parts(const std::byte* in, DType from, std::byte* out, DType to,
                      std::size_t count) {
  for (; count > 0; --count, in += itemsize(from), out += itemsize(to)) {
    if (is_complex(to)) {
      std::memset(out, 0, itemsize(to));
      convert_elements(in, from, out, part_type(to), 1);
    } else {
      std::array<std::byte, 2> parts{};
      convert_elements(in, part_type(from), parts.data(), DType::Bool, 2);
      *out = parts[0] | parts[1];
    }
  }
}

}  // namespace

std::uint16_t round_to_half(double value, int fraction_bits) {
  const int bias = exponent_bias(fraction_bits);
  const double size = std::abs(value);
  int bits = infinity_bits(fraction_bits);
  if (std::isnan(value)) {
    bits |= 1 << (fraction_bits - 1);
  } else if (size < std::ldexp(1.0, bias + 1)) {
    const int exponent = std::max(std::ilogb(size), 1 - bias);
    const auto units = static_cast<int>(std::nearbyint(std::ldexp(size, fraction_bits - exponent)));
    // The leading one of `units` carries into the exponent field, as does rounding up.
    bits = ((exponent + bias - 1) << fraction_bits) + units;
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? kSignBit : 0));
}

double half_to_double(std::uint16_t bits, int fraction_bits) {
  const int magnitude = bits & (kSignBit - 1);
  const int exponent = std::max(magnitude >> fraction_bits, 1);
  const int units = magnitude - ((exponent - 1) << fraction_bits);
  double size = std::ldexp(units, exponent - exponent_bias(fraction_bits) - fraction_bits);
  if (magnitude == infinity_bits(fraction_bits)) size = std::numeric_limits<double>::infinity();
  if (magnitude > infinity_bits(fraction_bits)) size = std::numeric_limits<double>::quiet_NaN();
  return (bits & kSignBit) != 0 ? -size : size;
}

void convert_elements(const void* source, DType from, void* destination, DType to,
                      std::size_t count) {
  if (is_complex(from) && is_complex(to))
    return convert_elements(source, part_type(from), destination, part_type(to), 2 * count);
  if (is_complex(from) || is_complex(to))
    return convert_by_parts(static_cast<const std::byte*>(source), from,
                            static_cast<std::byte*>(destination), to, count);
  dispatch(from, [&]<class From>(From) {
    dispatch(to, [&]<class To>(To) {
      const auto* in = static_cast<const std::byte*>(source);
      auto* out = static_cast<std::byte*>(destination);
      for (std::size_t i = 0; i < count; ++i) {
        From value;
        std::memcpy(static_cast<void*>(&value), in + i * sizeof(From), sizeof(From));
        const To converted = convert<To>(value);
        std::memcpy(out + i * sizeof(To), &converted, sizeof(To));
      }
    });
  });
}

Bits convert_bits(Bits bits, DType from, DType to) {
  Bits converted = 0;
  convert_elements(&bits, from, &converted, to, 1);
  return converted;
}

std::string format_number(Bits bits, DType dtype) {
  return dispatch(dtype, [&]<class T>(T) {
    const T value = from_bits<T>(bits);
    if constexpr (std::is_class_v<T>) {
      const auto exact = static_cast<double>(value);
      for (int digits = 1; std::isfinite(exact); ++digits) {
        char text[32];
        const char* end =
            std::to_chars(text, text + sizeof(text), exact, std::chars_format::general, digits).ptr;
        double rounded = 0;
        std::from_chars(text, end, rounded);
        if (T(rounded).bits == value.bits) return cat(rounded);
      }
      return cat(exact);
    } else {
      return cat(value);
    }
  });
}

}  // namespace lazuli::ir
