// The numbers that an op has besides its operands, such as the axes of a sum.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "ir/dims.hpp"
#include "ir/numeric.hpp"

namespace lazuli::ir {

// An op's row in the op table says which of these it has.
enum class AttributeKind : std::uint8_t {
  None,
  Parameter,  // The number of a parameter.
  Value,      // The bits of a number.
  Axes,       // Ascending, except in a transpose, where they are the new order.
  Window,
  Sliding,
  Convolution,  // See ir/convolution.hpp.
  Root,         // The rank that sends.
  Parts,        // See ir/exchange.hpp. It may be empty.
  Loop,
  Index,  // Of a result.
  // Those of library calls, which all end with `Pairs`. See ir/library.hpp.
  Pairs,
  Fourier,
  Triangle,
  Factors,
};

// The part of an array that a slice reads or an update writes. Both lists cover every axis.
struct Window {
  Sizes start;
  Dims step;
};

// The windows of an unfold. All three lists cover the axes along which it slides.
struct Sliding {
  Dims axes;
  Dims step;
  Dims dilation;
};

// How a loop uses its operands. See ir/control.hpp.
struct LoopForm {
  std::size_t states = 0;
  std::size_t slices = 0;
  bool is_reversed = false;  // The counter falls to 0.
  std::int64_t limit = 0;    // The most steps that it takes, unless this is 0.

  // Among the operands.
  [[nodiscard]] bool is_state(std::size_t k) const { return k >= 1 && k < first_slice(); }
  [[nodiscard]] bool is_slice(std::size_t k) const {
    return k >= first_slice() && k < first_captured();
  }
  [[nodiscard]] std::size_t first_slice() const { return 1 + states; }
  [[nodiscard]] std::size_t first_captured() const { return 1 + states + slices; }
};

// Which complex values of a library call are real arrays with one more axis, of size 2.
enum class Pairs : std::uint8_t { None, Results, All };

struct Bodies;

// Every kind is stored as lists of one length, one after the other. So graphs are hashed, compared
// and printed without regard to the kind, and all other code uses the names below.
class Attributes {
 public:
  Attributes() = default;

  static Attributes of_parameter(std::int64_t number) { return of_words({number}); }
  static Attributes of_bits(Bits bits) { return of_words({static_cast<std::int64_t>(bits)}); }
  static Attributes of_axis(std::int64_t axis) { return of_words({axis}); }
  static Attributes of_axes(Dims axes) { return of_words(std::move(axes)); }
  static Attributes of_window(const Window& window) {
    Dims start;
    for (const Size size : window.start) start.push_back(size.word());
    return of_words(joined({start, window.step}));
  }
  // For a Scalar that stands for a constant, while that is a size which varies.
  static Attributes of_count(Size count) { return of_words({kCount, count.word()}); }
  static Attributes of_sliding(const Sliding& sliding) {
    return of_words(joined({sliding.axes, sliding.step, sliding.dilation}));
  }
  static Attributes of_root(std::int64_t rank) { return of_words({rank}); }
  static Attributes of_parts(Dims parts) { return of_words(std::move(parts)); }
  static Attributes of_loop(const LoopForm& form) {
    return of_words({static_cast<std::int64_t>(form.states), static_cast<std::int64_t>(form.slices),
                     form.is_reversed ? 1 : 0, form.limit});
  }
  static Attributes of_index(std::size_t index) {
    return of_words({static_cast<std::int64_t>(index)});
  }
  static Attributes of_matrix() { return of_words({0}); }
  static Attributes of_fourier(std::int64_t axis, bool is_odd = false) {
    return of_words({axis, is_odd ? 1 : 0, 0});
  }
  static Attributes of_triangle(bool is_upper, bool is_unit) {
    return of_words({is_upper ? 1 : 0, is_unit ? 1 : 0, 0});
  }
  static Attributes of_factors(bool has_vectors, bool is_complete = false) {
    return of_words({has_vectors ? 1 : 0, is_complete ? 1 : 0, 0});
  }
  [[nodiscard]] Attributes with_pairs(Pairs pairs) const {
    Attributes changed(words_);
    changed.words_.back() = static_cast<std::int64_t>(pairs);
    return changed;
  }
  [[nodiscard]] Attributes with_bodies(std::shared_ptr<const Bodies> bodies) const {
    Attributes both(words_);
    both.bodies_ = std::move(bodies);
    return both;
  }

  [[nodiscard]] std::int64_t parameter() const { return words_[0]; }
  [[nodiscard]] bool is_count() const { return words_[0] == kCount; }
  [[nodiscard]] Size count() const { return words_[1]; }
  [[nodiscard]] Bits bits() const { return static_cast<Bits>(words_[0]); }
  // Of an op that has exactly one.
  [[nodiscard]] std::int64_t axis() const { return words_[0]; }
  [[nodiscard]] const Dims& axes() const { return words_; }
  [[nodiscard]] Window window() const { return {list(0, 2), list(1, 2)}; }
  [[nodiscard]] Sliding sliding() const { return {list(0, 3), list(1, 3), list(2, 3)}; }
  [[nodiscard]] std::int64_t root() const { return words_[0]; }
  [[nodiscard]] const Dims& parts() const { return words_; }
  // A branch has no states and no slices.
  [[nodiscard]] LoopForm loop() const {
    if (words_.empty()) return {};
    return {static_cast<std::size_t>(words_[0]), static_cast<std::size_t>(words_[1]),
            words_[2] != 0, words_[3]};
  }
  [[nodiscard]] std::size_t index() const { return static_cast<std::size_t>(words_[0]); }
  [[nodiscard]] Pairs pairs() const { return static_cast<Pairs>(words_.back()); }
  [[nodiscard]] bool is_odd() const { return words_[1] != 0; }
  [[nodiscard]] bool is_upper() const { return words_[0] != 0; }
  [[nodiscard]] bool is_unit() const { return words_[1] != 0; }
  [[nodiscard]] bool has_vectors() const { return words_[0] != 0; }
  [[nodiscard]] bool is_complete() const { return words_[1] != 0; }
  // Null for all but control ops.
  [[nodiscard]] const Bodies* bodies() const { return bodies_.get(); }

  // The stored form.
  static Attributes of_words(Dims words) { return Attributes(std::move(words)); }
  [[nodiscard]] const Dims& words() const { return words_; }
  // Where the words of its Sizes start, and how many there are.
  [[nodiscard]] std::pair<std::size_t, std::size_t> size_words(AttributeKind kind) const {
    if (kind == AttributeKind::Parameter) return {1, is_count() ? 1 : 0};
    return {0, kind == AttributeKind::Window ? words_.size() / 2 : 0};
  }
  void set_word(std::size_t number, std::int64_t word) { words_[number] = word; }
  // List `number` out of `count`.
  [[nodiscard]] Dims list(std::size_t number, std::size_t count) const {
    const std::size_t length = words_.size() / count;
    return part(words_, number * length, (number + 1) * length);
  }

  friend bool operator==(const Attributes&, const Attributes&) = default;

 private:
  static constexpr std::int64_t kCount = -1;

  explicit Attributes(Dims words) : words_(std::move(words)) {}

  Dims words_;
  std::shared_ptr<const Bodies> bodies_;
};

// In IR text each list has a key. All but the first may be left out if they hold only the fallback.
struct AttributeList {
  std::string_view key;
  std::int64_t fallback = 0;
};
std::span<const AttributeList> lists_of(AttributeKind kind);

}  // namespace lazuli::ir
