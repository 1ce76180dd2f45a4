// The random choices from which a program is made, and the values that it has so far.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <random>

#include "tests/support/random_program.hpp"

namespace lazuli::testing {

class ProgramBuilder {
 protected:
  using Id = std::size_t;
  using Values = std::vector<NDArray>;

  explicit ProgramBuilder(std::uint64_t seed)
      : random_(seed), data_(seed), max_size_(chance(0.03) ? 200000 : 6000) {}

  int between(std::int64_t low, std::int64_t high) {
    if (high < low) throw Error("an axis is too short");
    return static_cast<int>(low + static_cast<std::int64_t>(random_() % (high - low + 1)));
  }
  bool chance(double probability) { return between(0, 9999) < probability * 10000; }
  template <class T>
  T any_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  DType random_dtype() { return chance(0.55) ? DType::Float32 : any_of(real_dtypes()); }

  std::int64_t random_extent() {
    if (chance(0.015)) return 0;
    if (max_size_ > 6000 && chance(0.5)) return any_of<int>({130, 300, 1100, 9000, 70000});
    return any_of<int>({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12, 16, 17, 37, 64, 130});
  }

  Shape random_shape() {
    Shape shape;
    std::int64_t size = 1;
    for (int rank = any_of<int>({0, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5}); rank > 0; --rank) {
      std::int64_t extent = random_extent();
      if (size * extent > max_size_) extent = 1;
      size *= std::max<std::int64_t>(extent, 1);
      shape.push_back(extent);
    }
    return shape;
  }

  Shape broadcastable_to(const Shape& shape) {
    Shape result(shape.begin() + (chance(0.7) ? 0 : between(0, std::ssize(shape))), shape.end());
    for (std::int64_t& size : result) {
      if (chance(0.2)) size = size == 1 ? random_extent() : 1;
    }
    return result;
  }

  Id append(Function compute, const NDArray& expected, Tolerance tolerance) {
    program_.values.push_back({std::move(compute), expected, tolerance});
    arrays_.push_back(expected);
    used_.push_back(false);
    return arrays_.size() - 1;
  }

  // NaN, the infinities, -0, and very large and very small numbers.
  enum class Specials : std::uint8_t { None, Sometimes };

  Id add_input(Shape shape, DType dtype, Specials specials = Specials::Sometimes) {
    std::ranges::replace(shape, stretched_.first, stretched_.second);
    const NDArray zeros = lz::zeros(shape);
    if (zeros.size() > 4 * max_size_) throw Error("too large");
    Doubles values(zeros.size());
    const bool has_specials = specials == Specials::Sometimes && chance(0.2);
    const double unit = is_floating(dtype) ? 0.25 : 1;
    for (double& value : values) {
      constexpr std::array kSpecials{kNan, kInf, -kInf, -0.0, 1e30, 1e-40};
      value = (static_cast<double>(data_() % 25) - 12) * unit;
      if (has_specials && data_() % 25 == 0) value = kSpecials[data_() % kSpecials.size()];
    }
    return append(nullptr, evaluated(array(values, shape).astype(dtype)), {});
  }

  Id add(Function compute, const std::vector<Id>& operands, bool loses_sign_of_zero = false) {
    const NDArray result = compute(arrays_);
    if (result.size() > 4 * max_size_) throw Error("too large");
    eval(result);
    for (const Id id : operands) {
      used_[id] = true;
      loses_sign_of_zero = loses_sign_of_zero || program_.values[id].tolerance.ignores_sign_of_zero;
    }
    return append(std::move(compute), result, {.ignores_sign_of_zero = loses_sign_of_zero});
  }

  void add_inexact(Function compute, const std::vector<Id>& operands) {
    const Id id = add(std::move(compute), operands, true);
    const DType dtype = arrays_[id].dtype();
    if (!is_floating(dtype)) return;
    const double bound = itemsize(dtype) == 2 ? 2e-2 : itemsize(dtype) == 4 ? 2e-5 : 1e-12;
    program_.values[id].tolerance = {bound, bound, true};
    const bool is_safe = all_elements(id, [](double x) {
      return !std::isfinite(x) ||
             (std::abs(x) < 50 && std::abs(x * 4 - std::floor(x * 4) - 0.5) > 0.01);
    });
    if (itemsize(dtype) > 2 && is_safe)
      add([id](const Values& v) { return round(v[id] * 4) / 4; }, {id});
  }

  template <class Predicate>
  bool all_elements(Id id, Predicate predicate) {
    return std::ranges::all_of(arrays_[id].to_vector<double>(), predicate);
  }

  // An exact real value; more often a recent one, so that chains form.
  Id pick() {
    while (true) {
      const std::int64_t last = std::ssize(arrays_) - 1;
      const Id id = chance(0.6) ? last : between(0, last);
      if (program_.values[id].tolerance.relative == 0 && !is_complex(arrays_[id].dtype()))
        return id;
    }
  }

  Id partner(Id x) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      const Id y = pick();
      const Shape a = arrays_[x].shape();
      const Shape b = arrays_[y].shape();
      const auto fits = [](auto i, auto j) { return i == j || i == 1 || j == 1; };
      const std::int64_t common = std::min(std::ssize(a), std::ssize(b));
      if ((y != x || chance(0.1)) && std::equal(a.end() - common, a.end(), b.end() - common, fits))
        return y;
    }
    return add_input(broadcastable_to(arrays_[x].shape()),
                     chance(0.7) ? arrays_[x].dtype() : random_dtype());
  }

  Id summable(Id x) {
    const auto is_simple = [](double v) {
      return !std::isfinite(v) || (std::abs(v) <= 16 && v * 4 == std::round(v * 4));
    };
    if (all_elements(x, is_simple)) return x;
    return add([x](const Values& v) { return minimum(abs(round(v[x].astype(DType::Float32))), 8); },
               {x});
  }

  // With no -0, and no NaN of either sign, for the ops that could tell.
  Id with_plain_signs(Id x) {
    if (!is_floating(arrays_[x].dtype())) return x;
    return add([x](const Values& v) { return where(isnan(v[x]), 1, v[x] + 0.0); }, {x});
  }

  std::vector<int> random_axes(Id x) {
    const int rank = arrays_[x].ndim();
    if (rank > 0 && chance(0.45)) return {-1};
    std::vector<int> axes;
    for (int axis = 0; axis < rank; ++axis) {
      if (chance(0.5)) axes.push_back(axis);
    }
    return axes;
  }

  std::vector<Index> random_index(const Shape& shape) {
    std::vector<Index> index;
    for (const std::int64_t size : shape) {
      if (chance(0.06)) index.emplace_back(newaxis);
      const auto bound = [&] {
        return chance(0.6) ? std::nullopt
                           : std::optional<std::int64_t>(between(-size - 1, size + 1));
      };
      if (size > 0 && chance(0.12)) {
        index.emplace_back(between(-size, size - 1));
      } else if (chance(0.5)) {
        index.emplace_back(Slice{.start = chance(0.3) ? 1 : 0});
      } else {
        index.emplace_back(Slice{bound(), bound(), any_of<int>({1, 1, 2, 3, -1, -1, -2})});
      }
    }
    return index;
  }

  std::mt19937_64 random_;
  std::mt19937_64 data_;  // Apart, so that no choice depends on how many elements came before it.
  std::pair<std::int64_t, std::int64_t> stretched_{-1, -1};  // An extent, and what it becomes.
  std::int64_t max_size_;
  RandomProgram program_;
  Values arrays_;
  std::vector<bool> used_;
};

}  // namespace lazuli::testing
