// Arrays as NumPy's `print` shows them.
#include "lazuli/detail/print.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ostream>

#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"

namespace lazuli {
namespace {

constexpr std::int64_t kMostInFull = 1000;
constexpr std::int64_t kEdgeItems = 3;
constexpr std::size_t kLineWidth = 75;
constexpr int kPrecision = 8;
constexpr std::int64_t kGap = -1;

using Words = std::vector<std::string>;
using detail::PrintStyle;

// A finite number as "whole.fraction" and an exponent, with no more digits than it needs.
struct Digits {
  std::string whole;
  std::string fraction;
  std::string exponent;

  Digits(double value, bool scientific, int most_digits) {
    const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
    char text[400];
    split({text, std::to_chars(text, text + sizeof(text), value, format).ptr});
    if (std::ssize(fraction) <= most_digits) return;
    split({text, std::to_chars(text, text + sizeof(text), value, format, most_digits).ptr});
    fraction.erase(fraction.find_last_not_of('0') + 1);
  }

 private:
  void split(std::string_view text) {
    const std::size_t e = std::min(text.find('e'), text.size());
    const std::size_t point = std::min(text.find('.'), e);
    whole = text.substr(0, point);
    fraction = point < e ? text.substr(point + 1, e - point - 1) : "";
    exponent = text.substr(e);
  }
};

// The double whose shortest digits are those of the element in its own type.
double shortest(ir::Bits bits, DType dtype) {
  const std::string text = ir::format_number(bits, dtype);
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::string special(double value) { return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf"; }

// With exactly the digits that were asked for.
std::string in_notation(double value, bool scientific, int digits) {
  constexpr std::size_t kLongestWhole = 320;
  std::string text(kLongestWhole + digits, ' ');
  const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
  text.resize(std::to_chars(text.data(), text.data() + text.size(), value, format, digits).ptr -
              text.data());
  return text;
}

Words format_reals(const std::vector<double>& values, const PrintStyle& style) {
  const int precision = style.digits.value_or(kPrecision);
  double largest = 0;
  double smallest = HUGE_VAL;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    largest = std::max(largest, std::abs(value));
    smallest = std::min(smallest, std::abs(value));
  }
  const bool scientific = largest >= 1e8 || smallest < 1e-4 || largest > 1000 * smallest;
  std::size_t places = 0;
  std::size_t exponent_length = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const Digits digits(value, scientific, precision);
    places = std::max(places, digits.fraction.size());
    exponent_length = std::max(exponent_length, digits.exponent.size());
  }
  Words words;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      words.push_back(special(value));
      continue;
    }
    if (style.is_scientific) {
      words.push_back(in_notation(value, *style.is_scientific, precision));
      continue;
    }
    Digits digits(value, scientific, precision);
    digits.fraction.resize(places, scientific ? '0' : ' ');
    if (scientific) digits.exponent.insert(2, exponent_length - digits.exponent.size(), '0');
    words.push_back(cat(digits.whole, '.', digits.fraction, digits.exponent));
  }
  return words;
}

std::string format_alone(double value, const PrintStyle& style) {
  if (!std::isfinite(value)) return special(value);
  if (style.is_scientific)
    return in_notation(value, *style.is_scientific, style.digits.value_or(kPrecision));
  const bool scientific = value != 0 && (std::abs(value) >= 1e16 || std::abs(value) < 1e-4);
  const Digits digits(value, scientific, style.digits.value_or(32));
  if (digits.fraction.empty()) return digits.whole + (scientific ? digits.exponent : ".0");
  return cat(digits.whole, '.', digits.fraction, digits.exponent);
}

void align_right(Words& words, std::size_t width = 0) {
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

std::string with_sign(const std::string& word) { return word.starts_with('-') ? word : '+' + word; }

// As Python writes one.
std::string format_alone(double real, double imag, const PrintStyle& style) {
  const auto part = [&](double value) {
    const std::string text = format_alone(value, style);
    return !style.is_scientific && text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
  };
  if (real == 0 && !std::signbit(real)) return part(imag) + 'j';
  return cat('(', part(real), with_sign(part(imag)), "j)");
}

Words format_complex(const std::vector<double>& reals, const std::vector<double>& imags,
                     const PrintStyle& style) {
  Words words = format_reals(reals, style), rest = format_reals(imags, style);
  for (std::string& word : rest) {
    word = with_sign(word);
    word.insert(word.find_last_not_of(' ') + 1, "j");
  }
  align_right(words);
  align_right(rest);
  for (std::size_t i = 0; i < words.size(); ++i) words[i] += rest[i];
  return words;
}

class Printer {
 public:
  Printer(const frontend::Node& node, const PrintStyle& style) : node_(node), style_(style) {}

  std::string print() {
    if (ir::element_count(node_.shape) == 0) return "[]";
    collect(0, 0);
    if (node_.shape.empty() && !imags_.empty()) return format_alone(reals_[0], imags_[0], style_);
    if (node_.shape.empty()) return reals_.empty() ? words_[0] : format_alone(reals_[0], style_);
    if (!reals_.empty())
      words_ =
          imags_.empty() ? format_reals(reals_, style_) : format_complex(reals_, imags_, style_);
    align_right(words_, node_.dtype == DType::Bool ? std::strlen("False") : 0);
    write(0);
    return out_;
  }

 private:
  // The positions that are shown along an axis.
  [[nodiscard]] std::vector<std::int64_t> shown(std::size_t axis) const {
    const std::int64_t size = node_.shape[axis];
    const bool shortens = ir::element_count(node_.shape) > kMostInFull && size > 2 * kEdgeItems;
    std::vector<std::int64_t> positions;
    for (std::int64_t i = 0; i < size; ++i) {
      if (shortens && i == kEdgeItems) {
        positions.push_back(kGap);
        i = size - kEdgeItems;
      }
      positions.push_back(i);
    }
    return positions;
  }

  void collect(std::size_t axis, std::int64_t position) {
    if (axis < node_.shape.size()) {
      for (const std::int64_t i : shown(axis)) {
        if (i != kGap) collect(axis + 1, position * node_.shape[axis] + i);
      }
      return;
    }
    const DType part = ir::part_type(node_.dtype);
    const auto read = [&](std::size_t number) {
      ir::Bits bits = 0;
      node_.storage->block().read(
          position * itemsize(node_.dtype) + number * itemsize(part),
          std::as_writable_bytes(std::span(&bits, 1)).first(itemsize(part)));
      return bits;
    };
    const auto real = [&](ir::Bits bits) {
      return style_.is_scientific ? ir::decode<double>(bits, part) : shortest(bits, part);
    };
    const ir::Bits bits = read(0);
    if (is_complex(node_.dtype)) imags_.push_back(real(read(1)));
    if (is_floating(part)) {
      reals_.push_back(real(bits));
    } else if (node_.dtype == DType::Bool) {
      words_.emplace_back(bits != 0 ? "True" : "False");
    } else {
      words_.push_back(ir::format_number(bits, node_.dtype));
    }
  }

  void break_line(std::size_t count, std::size_t indent) {
    out_.erase(out_.find_last_not_of(' ') + 1);
    out_.append(count, '\n').append(indent, ' ');
  }

  void write(std::size_t axis) {
    const std::size_t rank = node_.shape.size();
    out_ += '[';
    bool is_first = true;
    for (const std::int64_t i : shown(axis)) {
      const bool separate = !std::exchange(is_first, false);
      if (axis + 1 < rank) {
        if (separate) break_line(rank - axis - 1, axis + 1);
        if (i == kGap) {
          out_ += "...";
        } else {
          write(axis + 1);
        }
        continue;
      }
      const std::string word = i == kGap ? "..." : words_[next_++];
      if (separate) out_ += ' ';
      const std::size_t column = out_.size() - (out_.rfind('\n') + 1);
      if (separate && column + word.size() + rank > kLineWidth) break_line(1, rank);
      out_ += word;
    }
    out_ += ']';
  }

  const frontend::Node& node_;
  PrintStyle style_;
  std::vector<double> reals_;
  std::vector<double> imags_;
  Words words_;
  std::size_t next_ = 0;
  std::string out_;
};

}  // namespace

std::string to_string(const NDArray& array, SourceLocation where) {
  const frontend::Operation operation("to_string", where);
  return detail::to_string(array, PrintStyle());
}

std::string detail::to_string(const NDArray& array, const PrintStyle& style) {
  const frontend::Operation operation("to_string", SourceLocation::unknown());
  return Printer(*frontend::evaluated_node(array), style).print();
}

std::ostream& operator<<(std::ostream& out, const NDArray& array) {
  constexpr std::streamsize kUnset = 6, kMost = 1000;
  const std::ios::fmtflags notation = out.flags() & std::ios::floatfield;
  PrintStyle style;
  if (notation == std::ios::fixed || notation == std::ios::scientific)
    style.is_scientific = notation == std::ios::scientific;
  if (style.is_scientific || out.precision() != kUnset)
    style.digits = static_cast<int>(std::clamp<std::streamsize>(out.precision(), 0, kMost));
  return out << detail::to_string(array, style);
}

std::ostream& detail::operator<<(std::ostream& out, const Shape& shape) {
  return out << cat(shape);
}

}  // namespace lazuli
