#include "tests/support/random_program.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <random>

namespace lazuli::testing {
namespace {

using Values = std::vector<NDArray>;
using Operand = const NDArrayOrScalar&;
using Unary = NDArray (*)(Operand);
using Binary = NDArray (*)(Operand, Operand);
using Id = std::size_t;

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed), max_size_(chance(0.03) ? 200000 : 6000) {}

  RandomProgram run() {
    add_input(random_shape(), random_dtype());
    for (int steps = between(3, 22); steps > 0; --steps) {
      try {
        step();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
        // Such as a bitwise op on floats. Errors have tests of their own.
      }
    }
    for (Id id = 0; id < arrays_.size(); ++id) {
      if (!used_[id] || chance(0.08)) program_.outputs.push_back(id);
    }
    return std::move(program_);
  }

 private:
  int between(std::int64_t low, std::int64_t high) {
    return static_cast<int>(low + static_cast<std::int64_t>(random_() % (high - low + 1)));
  }
  bool chance(double probability) { return between(0, 9999) < probability * 10000; }
  template <class T>
  T any_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  DType random_dtype() {
    return chance(0.55) ? DType::Float32 : all_dtypes()[between(0, std::ssize(all_dtypes()) - 1)];
  }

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

  Id add_input(const Shape& shape, DType dtype) {
    const NDArray zeros = lz::zeros(shape);
    if (zeros.size() > 4 * max_size_) throw Error("too large");
    Doubles values(zeros.size());
    const bool has_specials = chance(0.2);
    const double unit = is_floating(dtype) ? 0.25 : 1;
    for (double& value : values) {
      value = between(-12, 12) * unit;
      if (has_specials && chance(0.04))
        value = any_of<double>({kNan, kInf, -kInf, -0.0, 1e30, 1e-40});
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

  // An exact value; more often a recent one, so that chains form.
  Id pick() {
    while (true) {
      const std::int64_t last = std::ssize(arrays_) - 1;
      const Id id = chance(0.6) ? last : between(0, last);
      if (program_.values[id].tolerance.relative == 0) return id;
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

  void step() {
    const int choice = between(0, 99);
    const Id x = pick();
    if (choice < 10) {
      unary(x);
    } else if (choice < 36) {
      binary(x);
    } else if (choice < 43) {
      function(x);
    } else if (choice < 64) {
      view(x);
    } else if (choice < 79) {
      reduction(x);
    } else if (choice < 89) {
      product(x);
    } else {
      other(x);
    }
  }

  void unary(Id x) {
    const auto op =
        any_of<Unary>({&lz::operator-, &lz::operator~, &lz::operator!, abs, sign, square, floor,
                       ceil, round, trunc, sqrt, relu, relu, isnan, isfinite});
    const DType dtype = random_dtype();
    if (chance(0.3)) {
      add([=](const Values& v) { return v[x].astype(dtype); }, {x});
    } else {
      add([=](const Values& v) { return op(v[x]); }, {x});
    }
  }

  void binary(Id x) {
    const auto op = chance(0.6)
                        ? any_of<Binary>({&lz::operator+, &lz::operator-, &lz::operator*})
                        : any_of<Binary>({&lz::operator/, &lz::operator%, floor_divide, fmod, maximum, minimum, copysign,
                                          &lz::operator==, &lz::operator<, &lz::operator>=, &lz::operator&, &lz::operator|,
                                          &lz::operator^, &lz::operator<<, &lz::operator>>, logical_and});
    const bool reads_sign = op == &lz::operator/ || op == floor_divide || op == copysign;
    if (chance(0.3) && !reads_sign) {
      const NDArrayOrScalar number =
          chance(0.5) ? NDArrayOrScalar(between(0, 5)) : between(-8, 8) * 0.3;
      const bool first = chance(0.3);
      add([=](const Values& v) { return first ? op(number, v[x]) : op(v[x], number); }, {x});
      return;
    }
    Id y = partner(x);
    if (chance(0.3)) std::swap(x, y);
    if (op == copysign || (reads_sign && program_.values[y].tolerance.ignores_sign_of_zero))
      y = with_plain_signs(y);
    add([=](const Values& v) { return op(v[x], v[y]); }, {x, y});
  }

  void function(Id x) {
    if (chance(0.2)) {
      const auto op = any_of<Binary>({power, arctan2, hypot});
      const Id a = with_plain_signs(summable(x));
      const Id b = with_plain_signs(summable(partner(x)));
      add_inexact([=](const Values& v) { return op(v[a], v[b]); }, {a, b});
      return;
    }
    const auto op = any_of<Unary>({exp, exp, log, tanh, tanh, erf, sigmoid, gelu, gelu, silu, sin,
                                   cos, expm1, log1p, arctan, sinh, arcsinh, cbrt, exp2});
    if ((op == gelu || op == silu) &&
        !all_elements(x, [](double v) { return !(std::abs(v) > 1e4); }))
      return;
    add_inexact([=](const Values& v) { return op(v[x]); }, {x});
  }

  void view(Id x) {
    const Shape shape = arrays_[x].shape();
    const int choice = between(0, 9);
    if (choice < 3) {
      std::vector<int> order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      for (int i = 1; i < std::ssize(order); ++i) std::swap(order[i], order[between(0, i)]);
      add([=](const Values& v) { return transpose(v[x], order); }, {x});
    } else if (choice < 6) {
      Shape target;
      std::int64_t left = arrays_[x].size();
      for (int i = between(0, 4); i > 0; --i) {
        const std::int64_t size = any_of<int>({1, 2, 2, 3, 4, 6, 8, 17, 37});
        if (left % size != 0) continue;
        target.push_back(size);
        left /= size;
      }
      target.push_back(left);
      if (chance(0.5)) std::ranges::reverse(target);
      add([=](const Values& v) { return reshape(v[x], target); }, {x});
    } else if (choice < 9) {
      const std::vector<Index> index = random_index(shape);
      add([=](const Values& v) { return v[x](index); }, {x});
    } else {
      Shape target(between(0, 1), between(1, 6));
      for (const std::int64_t size : shape) target.push_back(size == 1 ? between(1, 9) : size);
      add([=](const Values& v) { return broadcast_to(v[x], target); }, {x});
    }
  }

  void reduction(Id x) {
    using Reduce = NDArray (*)(const NDArray&, const Axes&, KeepDims, SourceLocation);
    const std::vector<int> axes = random_axes(x);
    const KeepDims keep = chance(0.6) ? keepdims : KeepDims::No;
    if (chance(0.2)) {
      const int which = between(0, 3);
      const Id y = summable(x);
      add_inexact(
          [=](const Values& v) {
            if (which < 2) return which == 0 ? softmax(v[y], axes) : log_softmax(v[y], axes);
            return which == 2 ? layer_norm(v[y], 2, 1, 1e-2, axes) : var(v[y], axes, keep);
          },
          {y});
      return;
    }
    const auto op =
        any_of<Reduce>({sum, sum, sum, mean, max, max, min, prod, argmax, argmin, any, all});
    if (op == mean || (op == sum && is_floating(arrays_[x].dtype()))) x = summable(x);
    if (op == prod && is_floating(arrays_[x].dtype()))
      x = add([x](const Values& v) { return sign(v[x]); }, {x});
    const Id y =
        add([=](const Values& v) { return op(v[x], axes, keep, {}); }, {x}, op == max || op == min);
    if (keep == keepdims && chance(0.6)) add([=](const Values& v) { return v[x] - v[y]; }, {x, y});
  }

  void product(Id x) {
    if (arrays_[x].ndim() == 0 || arrays_[x].shape(-1) > 4096) return;
    x = summable(x);
    const Shape left = arrays_[x].shape();
    Shape shape = chance(0.5) || left.size() < 3
                      ? Shape{}
                      : broadcastable_to(Shape(left.begin(), left.end() - 2));
    const bool is_transposed = chance(0.4);
    const std::int64_t columns = std::min<std::int64_t>(random_extent(), 130);
    shape.push_back(is_transposed ? columns : left.back());
    shape.push_back(is_transposed ? left.back() : columns);
    if (chance(0.1)) shape = {left.back()};
    Id y = summable(add_input(shape, chance(0.85) ? arrays_[x].dtype() : random_dtype()));
    if (is_transposed && shape.size() > 1)
      y = add([y](const Values& v) { return swapaxes(v[y], -1, -2); }, {y});
    const bool swaps = chance(0.2) && left.size() > 1 && shape.size() > 1;
    Id last = add(
        [=](const Values& v) {
          return swaps ? matmul(swapaxes(v[y], -1, -2), swapaxes(v[x], -1, -2))
                       : matmul(v[x], v[y]);
        },
        {x, y}, true);
    for (int i = between(0, 3); i > 0 && program_.values[last].tolerance.relative == 0; --i) {
      const int choice = between(0, 9);
      if (choice < 6) {
        binary(last);
      } else if (choice < 8) {
        unary(last);
      } else {
        function(last);
      }
      last = arrays_.size() - 1;
    }
  }

  void other(Id x) {
    const Shape shape = arrays_[x].shape();
    const int axis = shape.empty() ? 0 : between(0, std::ssize(shape) - 1);
    const int choice = shape.empty() ? 0 : between(0, 4);
    if (choice == 0) {
      const Id a = partner(x);
      const Id b = partner(x);
      add([=](const Values& v) { return where(v[a] > 0, v[x], v[b]); }, {x, a, b});
    } else if (choice == 1) {
      Shape other = shape;
      other[axis] = random_extent();
      const Id y = chance(0.3) ? x : add_input(other, arrays_[x].dtype());
      add([=](const Values& v) { return concatenate({v[y], v[x], -v[y]}, axis); }, {x, y});
    } else if (choice == 2) {
      const std::int64_t extent = shape[axis];
      const Id y = add_input(Shape(between(0, 2), any_of<int>({1, 2, 5, 19})), DType::Int32);
      add([=](const Values& v) { return take(v[x], v[y] % (2 * extent) - extent, axis); }, {x, y});
    } else if (choice == 3) {
      const std::vector<Index> index = random_index(shape);
      const Id y = chance(0.5)
                       ? add([=](const Values& v) { return abs(v[x](index)); }, {x})
                       : add_input(broadcastable_to(arrays_[x](index).shape()), random_dtype());
      add([=](const Values& v) { return v[x].at(index).set(v[y]); }, {x, y});
    } else {
      const int key = between(0, 1000);
      const bool counts = chance(0.5);
      add(
          [=](const Values& v) {
            return v[x] + (counts ? arange(shape.back()) : random::uniform(key, shape));
          },
          {x});
    }
  }

  std::mt19937_64 random_;
  std::int64_t max_size_;
  RandomProgram program_;
  Values arrays_;
  std::vector<bool> used_;
};

}  // namespace

RandomProgram RandomProgram::generate(std::uint64_t seed) {
  const SettingsGuard reference(Device::reference());
  return Generator(seed).run();
}

std::vector<NDArray> RandomProgram::make_inputs() const {
  std::vector<NDArray> inputs;
  for (const Value& value : values) {
    if (value.compute) continue;
    inputs.push_back(
        from_bytes(value.expected.to_bytes(), value.expected.shape(), value.expected.dtype()));
  }
  return inputs;
}

std::vector<NDArray> RandomProgram::record(const std::vector<NDArray>& inputs) const {
  std::vector<NDArray> arrays;
  arrays.reserve(values.size());
  auto input = inputs.begin();
  for (const Value& value : values)
    arrays.push_back(value.compute ? value.compute(arrays) : *input++);
  return arrays;
}

std::vector<NDArray> RandomProgram::record_outputs(const std::vector<NDArray>& inputs) const {
  const std::vector<NDArray> arrays = record(inputs);
  std::vector<NDArray> results;
  results.reserve(outputs.size());
  for (const std::size_t id : outputs) results.push_back(arrays[id]);
  return results;
}

::testing::AssertionResult RandomProgram::check(const std::vector<NDArray>& results) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = values[outputs[i]];
    if (auto result = matches(results[i], value.expected, value.tolerance); !result) {
      return result << ", in output " << i << " of shape " << value.expected.shape();
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace lazuli::testing
