// Arrays as NumPy's `print` shows them.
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

Words format_reals(const std::vector<double>& values) {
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
    const Digits digits(value, scientific, kPrecision);
    places = std::max(places, digits.fraction.size());
    exponent_length = std::max(exponent_length, digits.exponent.size());
  }
  Words words;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      words.push_back(special(value));
      continue;
    }
    Digits digits(value, scientific, kPrecision);
    digits.fraction.resize(places, scientific ? '0' : ' ');
    if (scientific) digits.exponent.insert(2, exponent_length - digits.exponent.size(), '0');
    words.push_back(cat(digits.whole, '.', digits.fraction, digits.exponent));
  }
  return words;
}

std::string format_alone(double value) {
  if (!std::isfinite(value)) return special(value);
  const bool scientific = value != 0 && (std::abs(value) >= 1e16 || std::abs(value) < 1e-4);
  const Digits digits(value, scientific, 32);
  if (digits.fraction.empty()) return digits.whole + (scientific ? digits.exponent : ".0");
  return cat(digits.whole, '.', digits.fraction, digits.exponent);
}

class Printer {
 public:
  explicit Printer(const frontend::Node& node) : node_(node) {}

  std::string print() {
    if (ir::element_count(node_.shape) == 0) return "[]";
    collect(0, 0);
    if (node_.shape.empty()) return reals_.empty() ? words_[0] : format_alone(reals_[0]);
    if (!reals_.empty()) words_ = format_reals(reals_);
    std::size_t width = node_.dtype == DType::Bool ? std::strlen("False") : 0;
    for (const std::string& word : words_) width = std::max(width, word.size());
    for (std::string& word : words_) word.insert(0, width - word.size(), ' ');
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
    ir::Bits bits = 0;
    node_.storage->block().read(
        position * itemsize(node_.dtype),
        std::as_writable_bytes(std::span(&bits, 1)).first(itemsize(node_.dtype)));
    if (is_floating(node_.dtype)) {
      reals_.push_back(shortest(bits, node_.dtype));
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
  std::vector<double> reals_;
  Words words_;
  std::size_t next_ = 0;
  std::string out_;
};

}  // namespace

std::string to_string(const NDArray& array, SourceLocation where) {
  const frontend::Operation operation("to_string", where);
  return Printer(*frontend::evaluated_node(array)).print();
}

std::ostream& operator<<(std::ostream& out, const NDArray& array) {
  return out << to_string(array, SourceLocation::unknown());
}

std::ostream& detail::operator<<(std::ostream& out, const Shape& shape) {
  return out << cat(shape);
}

}  // namespace lazuli
