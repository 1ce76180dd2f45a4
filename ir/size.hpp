// An extent, a stride or an offset.
//
// A Size is usually just its number. But while a plan is made for many sizes, one that differs
// between them stands for an instruction of a SizeProgram. Arithmetic on it adds an instruction,
// and a comparison adds a condition. Using it as a plain integer adds the condition that it has
// exactly this value. So a pass cannot rely on a size by accident: at worst its plan serves fewer
// sizes.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <numeric>
#include <type_traits>

#include "lazuli/shape.hpp"

namespace lazuli::ir {

enum class SizeOp : std::uint8_t {
  Given,
  Ask,
  Add,
  Sub,
  Mul,
  Div,
  Mod,
  Min,
  Max,
  Gcd,
  Less,
  Equal
};

class Size {
 public:
  constexpr Size() = default;
  // A limit that is too large for 64 signed bits stays above every size.
  template <std::integral T>
  constexpr Size(T value) : word_(detail::to_position(+value)) {}

  operator std::int64_t() const { return varies() ? fixed(word_) : word_; }
  // Its value in this planning, without any condition. Only for what no decision follows from.
  [[nodiscard]] std::int64_t sample() const { return varies() ? sample_of(word_) : word_; }

  // The words below all numbers name instructions.
  static constexpr std::int64_t kLeastNumber = -(std::int64_t{1} << 62);
  [[nodiscard]] constexpr bool varies() const { return word_ < kLeastNumber; }
  [[nodiscard]] constexpr std::int64_t word() const { return word_; }

  // A comparison gives 0 or 1.
  static constexpr std::int64_t compute(SizeOp op, std::int64_t a, std::int64_t b) {
    switch (op) {
      case SizeOp::Add: return a + b;
      case SizeOp::Sub: return a - b;
      case SizeOp::Mul: return a * b;
      case SizeOp::Div: return a / b;
      case SizeOp::Mod: return a % b;
      case SizeOp::Min: return std::min(a, b);
      case SizeOp::Max: return std::max(a, b);
      case SizeOp::Gcd: return std::gcd(a, b);
      case SizeOp::Less: return a < b ? 1 : 0;
      default: return a == b ? 1 : 0;
    }
  }
  template <SizeOp Op>
  [[gnu::always_inline]] static Size apply(Size a, Size b) {
    if (a.varies() || b.varies()) [[unlikely]]
      return recorded(Op, a.word_, b.word_);
    return compute(Op, a.word_, b.word_);
  }

  Size operator-() const { return apply<SizeOp::Sub>(0, *this); }
  Size& operator+=(Size other) { return *this = apply<SizeOp::Add>(*this, other); }
  Size& operator-=(Size other) { return *this = apply<SizeOp::Sub>(*this, other); }
  Size& operator*=(Size other) { return *this = apply<SizeOp::Mul>(*this, other); }
  Size& operator/=(Size other) { return *this = apply<SizeOp::Div>(*this, other); }
  Size& operator%=(Size other) { return *this = apply<SizeOp::Mod>(*this, other); }

 private:
  // These ask the thread's SizeRecorder. Without one, every word is a number.
  [[gnu::cold]] static std::int64_t recorded(SizeOp op, std::int64_t a, std::int64_t b);
  [[gnu::cold]] static std::int64_t fixed(std::int64_t word);
  [[gnu::cold]] static std::int64_t sample_of(std::int64_t word);

  std::int64_t word_ = 0;
};

// A Size, and another or an integer.
template <class A, class B>
concept SizePair = (std::same_as<A, Size> && (std::same_as<B, Size> || std::integral<B>)) ||
                   (std::integral<A> && std::same_as<B, Size>);

// clang-format off
template <class A, SizePair<A> B> Size operator+(A a, B b) { return Size::apply<SizeOp::Add>(a, b); }
template <class A, SizePair<A> B> Size operator-(A a, B b) { return Size::apply<SizeOp::Sub>(a, b); }
template <class A, SizePair<A> B> Size operator*(A a, B b) { return Size::apply<SizeOp::Mul>(a, b); }
template <class A, SizePair<A> B> Size operator/(A a, B b) { return Size::apply<SizeOp::Div>(a, b); }
template <class A, SizePair<A> B> Size operator%(A a, B b) { return Size::apply<SizeOp::Mod>(a, b); }
template <class A, SizePair<A> B> bool operator==(A a, B b) { return Size::apply<SizeOp::Equal>(a, b).word() != 0; }
template <class A, SizePair<A> B> bool operator<(A a, B b) { return Size::apply<SizeOp::Less>(a, b).word() != 0; }
template <class A, SizePair<A> B> bool operator>(A a, B b) { return b < a; }
template <class A, SizePair<A> B> bool operator<=(A a, B b) { return !(b < a); }
template <class A, SizePair<A> B> bool operator>=(A a, B b) { return !(a < b); }
// clang-format on

// Unlike those of the standard library, these add no condition.
inline Size least(Size a, Size b) { return Size::apply<SizeOp::Min>(a, b); }
inline Size greatest(Size a, Size b) { return Size::apply<SizeOp::Max>(a, b); }
inline Size magnitude(Size a) { return greatest(a, -a); }
inline Size common_factor(Size a, Size b) { return Size::apply<SizeOp::Gcd>(a, b); }

// A shape, or its strides.
class Sizes : public detail::SmallVector<Size, 5> {
 public:
  using SmallVector::SmallVector;
  Sizes(const Shape& numbers) : SmallVector(numbers.begin(), numbers.end()) {}
  operator Shape() const { return {begin(), end()}; }

  friend bool operator==(const Sizes& a, const Sizes& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator==(const Sizes& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
};

}  // namespace lazuli::ir

// So that the standard's algorithms compare the two kinds as sizes.
template <std::integral T>
struct std::common_type<lazuli::ir::Size, T> : std::type_identity<lazuli::ir::Size> {};
template <std::integral T>
struct std::common_type<T, lazuli::ir::Size> : std::type_identity<lazuli::ir::Size> {};
