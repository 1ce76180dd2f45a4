// The steps of which random programs are made.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/api/bridge.hpp"
#include "tests/support/program_science.hpp"

namespace lazuli::testing {
namespace {

using Operand = const NDArrayOrScalar&;
using Unary = NDArray (*)(Operand);
using Binary = NDArray (*)(Operand, Operand);

class Generator : ScienceBuilder {
 public:
  explicit Generator(std::uint64_t seed, std::int64_t extent = -1, std::int64_t size = -1)
      : ScienceBuilder(seed) {
    stretched_ = {extent, size};
  }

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
  void step() {
    const int choice = between(0, 153);
    const Id x = pick();
    if (choice < 10) {
      unary(x);
    } else if (choice < 36) {
      binary(x);
    } else if (choice < 43) {
      function(x);
    } else if (choice < 64) {
      view(x);
      note_linear(x);
    } else if (choice < 79) {
      reduction(x);
    } else if (choice < 89) {
      product(x);
    } else if (choice < 100) {
      other(x);
    } else if (choice > 143) {
      science(x);
    } else if (choice > 135) {
      in_control(x);
    } else if (choice > 127) {
      pattern(x);
    } else if (choice > 125) {
      collective(x);
    } else if (choice > 119) {
      gradient();
    } else if (arrays_[x].ndim() == 0) {
      return;
    } else if (choice < 106) {
      rearrangement(x);
      note_linear(x);
    } else if (choice < 113) {
      along_axis(x);
    } else {
      convolution(x);
    }
  }

  void unary(Id x) {
    const auto op =
        any_of<Unary>({&lz::operator-, &lz::operator~, &lz::operator!, abs, sign, square, floor,
                       ceil, round, trunc, sqrt, relu, relu, isnan, isinf, isfinite,
                       [](Operand a) { return stop_gradient(a.array()); }});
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
                                          &lz::operator==, &lz::operator!=, &lz::operator<, &lz::operator>=, &lz::operator&, &lz::operator|,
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
    if (chance(0.08)) {
      const auto exponent = any_of<double>({3, 4, 7, 0.5, 1.5, -1, -2, -0.5});
      const Id a = with_plain_signs(summable(x));
      if (!is_floating(arrays_[a].dtype())) return;
      add_inexact([=](const Values& v) { return power(v[a], exponent); }, {a});
      return;
    }
    if (chance(0.2)) {
      const auto op = any_of<Binary>({power, arctan2, hypot});
      const Id a = with_plain_signs(summable(x));
      const Id b = with_plain_signs(summable(partner(x)));
      add_inexact([=](const Values& v) { return op(v[a], v[b]); }, {a, b});
      return;
    }
    // Those that are inlined, or can be post-ops, have more ways to go wrong.
    const auto op =
        chance(0.6)
            ? any_of<Unary>({exp, log, tanh, erf, sigmoid, gelu, silu, sin, cos})
            : any_of<Unary>({exp2, expm1, log2, log10, log1p, cbrt, rsqrt, tan, arcsin, arccos,
                             arctan, sinh, cosh, arcsinh, arccosh, arctanh, erfc, erfinv, lgamma});
    if ((op == gelu || op == silu || op == Unary(lgamma)) &&
        !all_elements(x, [](double v) { return !(std::abs(v) > 1e4); }))
      return;
    if (op == rsqrt && program_.values[x].tolerance.ignores_sign_of_zero) x = with_plain_signs(x);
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
    const Id last = add(
        [=](const Values& v) {
          return swaps ? matmul(swapaxes(v[y], -1, -2), swapaxes(v[x], -1, -2))
                       : matmul(v[x], v[y]);
        },
        {x, y}, true);
    note_linear(chance(0.5) ? x : y);
    epilogue(last);
  }

  void epilogue(Id last) {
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

  void convolution(Id x) {
    const std::int64_t size = arrays_[x].size();
    if (arrays_[x].ndim() < 3 || size > max_size_)
      x = add_input({between(1, 2), any_of<int>({1, 3, 4, 8, 18}), between(1, 9), between(1, 9)},
                    random_dtype());
    x = summable(x);
    const auto numbers = [&](int low, int high) {
      Shape list(arrays_[x].ndim() - 2, 0);
      for (std::int64_t& number : list) number = chance(0.5) ? low : between(low, high);
      return list;
    };
    const Shape window = numbers(1, 3);
    if (chance(0.25)) {
      const PoolOptions options{numbers(1, 3), numbers(0, 1), numbers(0, 1), numbers(1, 2),
                                chance(0.5)};
      add([=](const Values& v) { return max_pool(v[x], window, options); }, {x}, true);
      return;
    }
    const std::int64_t channels = arrays_[x].shape(1);
    const std::int64_t groups = chance(0.6) ? 1
                                : channels % 2 == 0 && chance(0.5)
                                    ? 2
                                    : std::max<std::int64_t>(channels, 1);
    const std::int64_t outputs = any_of<int>({1, 1, 2, 5, 17});
    const bool is_transposed = chance(0.3);
    ConvOptions options{numbers(1, 3), numbers(0, 2), numbers(0, 3), numbers(1, 2), groups};
    if (is_transposed) options.output_padding = numbers(0, 2);
    Shape shape =
        is_transposed ? Shape{channels, outputs} : Shape{groups * outputs, channels / groups};
    for (const std::int64_t taps : window) shape.push_back(taps);
    const Id w = summable(add_input(shape, arrays_[x].dtype()));
    const Id last = add(
        [=](const Values& v) {
          return is_transposed ? conv_transpose(v[x], v[w], options) : conv(v[x], v[w], options);
        },
        {x, w}, true);
    note_linear(chance(0.5) ? x : w);
    epilogue(last);
  }

  void rearrangement(Id x) {
    const int axis = between(-arrays_[x].ndim(), -1);
    const int choice = between(0, 9);
    const int a = between(0, 3);
    const int b = between(1, 3);
    const int c = between(1, 2);
    add(
        [=](const Values& v) {
          switch (choice) {
            case 0: return pad(v[x], Widths(-axis, {a, b - 1}), 1);
            case 1: return pad(v[x], Widths(-axis, {b, c}), static_cast<PadMode>(a));
            case 2: return roll(v[x], a - b, axis);
            case 3: return repeat(v[x], b, axis);
            case 4: return tile(v[x], {c, b});
            case 5: return tril(v[x], a - b);
            case 6: return stack({v[x], flip(v[x], axis)}, axis);
            case 7: return resize(v[x], {a + b}, {.method = Interpolation::Nearest});
            default: return sliding_windows(v[x], a + 1, axis, b, c);
          }
        },
        {x});
  }

  void along_axis(Id x) {
    const int axis = between(0, arrays_[x].ndim() - 1);
    const std::int64_t extent = arrays_[x].shape(axis);
    const int choice = between(0, 5);
    if (choice == 0) {
      x = summable(x);
      const bool multiplies = chance(0.3);
      add(
          [=](const Values& v) {
            return multiplies ? cumprod(sign(v[x]), axis) : cumsum(v[x], axis);
          },
          {x}, true);
      return;
    }
    if (choice == 1) {
      const Order order = chance(0.5) ? Order::Ascending : Order::Descending;
      const int count = between(0, extent);
      const bool is_whole = chance(0.5);
      add(
          [=](const Values& v) {
            return is_whole ? sort(v[x], axis, order) : top_k(v[x], count, axis, order).indices;
          },
          {x});
      return;
    }
    Shape shape = arrays_[x].shape();
    shape[axis] = random_extent();
    const Id updates = choice > 2 ? summable(add_input(shape, arrays_[x].dtype())) : x;
    for (std::int64_t& size : shape) size = chance(0.3) ? 1 : size;
    shape[axis] = choice > 2 ? arrays_[updates].shape(axis) : shape[axis];
    const Id y = add_input(shape, DType::Int32);
    const auto combine = static_cast<Combine>(between(0, 4));
    if (combine == Combine::Add || combine == Combine::Multiply) x = summable(x);
    add(
        [=](const Values& v) {
          const NDArray indices = v[y] % (2 * extent) - extent;
          if (choice == 2) return take_along_axis(v[x], indices, axis);
          const NDArray given = combine == Combine::Multiply ? sign(v[updates]) : v[updates];
          return scatter(v[x], indices, given, axis, combine);
        },
        {x, y, updates}, true);
  }

  void note_linear(Id operand) { linear_steps_.emplace_back(arrays_.size() - 1, operand); }

  void collective(Id x) {
    const int choice = between(0, 2);
    add(
        [=](const Values& v) {
          if (choice == 0) return detail::sum_over_ranks({&v[x], 1})[0];
          return choice == 1 ? detail::gather_from_ranks(v[x])
                             : detail::broadcast_from_rank(v[x], 0);
        },
        {x}, true);
  }

  // The backward pass of a step that only moves, adds and multiplies, so that it is exact too.
  void gradient() {
    if (linear_steps_.empty()) return;
    const auto [y, x] = any_of(linear_steps_);
    const auto is_finite = [](double v) { return std::isfinite(v); };
    if (!is_floating(arrays_[x].dtype()) || arrays_[x].dtype() != arrays_[y].dtype() ||
        !all_elements(x, is_finite) || !all_elements(y, is_finite))
      return;
    const Id cotangent = summable(add_input(arrays_[y].shape(), arrays_[y].dtype()));
    add(
        [=, forward = program_.values[y].compute](const Values& v) {
          auto step = [&, all = v](const NDArray& argument) mutable {
            all[x] = argument;
            return forward(all);
          };
          return vjp(step, v[x], v[cotangent]).second;
        },
        {x, cotangent}, true);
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

  std::vector<std::pair<Id, Id>> linear_steps_;  // Values, each with an operand.
};

}  // namespace

RandomProgram RandomProgram::generate(std::uint64_t seed) {
  const SettingsGuard reference(Device::reference());
  return Generator(seed).run();
}

RandomProgram RandomProgram::generate(std::uint64_t seed, std::int64_t size) {
  const SettingsGuard reference(Device::reference());
  // Each seed is asked for several times in a row.
  thread_local std::pair<std::uint64_t, std::int64_t> chosen{0, -1};
  if (chosen.first != seed) {
    Longs extents;
    for (const Value& value : generate(seed).values) {
      if (value.compute) continue;
      std::ranges::copy_if(value.expected.shape(), std::back_inserter(extents),
                           [](std::int64_t extent) { return extent > 1; });
    }
    chosen = {seed, extents.empty() ? -1 : extents[seed / 6 % extents.size()]};
  }
  try {
    return Generator(seed, chosen.second, size).run();
  } catch (const Error&) {  // Its first input has become too large.
    return generate(seed);
  }
}

}  // namespace lazuli::testing
