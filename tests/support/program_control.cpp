#include "tests/support/program_control.hpp"

#include <tuple>

#include "frontend/lazy/node.hpp"

namespace lazuli::testing {
namespace {

using Counter = const NDArrayOrScalar&;

// The same elements in other places.
NDArray stirred(const NDArray& x, int how) {
  if (how == 0 || x.ndim() == 0) return x;
  return how == 1 ? flip(x, -1) : how == 2 ? roll(x, 1, 0) : x.at(0).set(x(-1));
}

NDArray plain(const NDArray& x) { return x.astype(x.dtype()); }

}  // namespace

// The steps after `x` up to `y`, on another array in the place of `x`.
ControlBuilder::Chain ControlBuilder::chain(Id x, Id y) const {
  std::vector<Function> steps;
  for (Id id = x + 1; id <= y; ++id) steps.push_back(program_.values[id].compute);
  return [=](const Values& values, const NDArray& start) {
    Values all(values.begin(), values.begin() + x);
    all.push_back(start);
    for (const Function& step : steps) all.push_back(step ? step(all) : values[all.size()]);
    return plain(all.back());
  };
}

void ControlBuilder::filled_by_steps(Id x) {
  const int axis = between(0, arrays_[x].ndim() - 1), form = between(0, 2), steps = between(1, 5);
  const std::int64_t extent = arrays_[x].shape(axis);
  const int size = between(1, std::min<std::int64_t>(extent, 3));
  add(
      [=](const Values& v) {
        const auto step = [&](Counter i, const NDArray& a) {
          const NDArray from = (i * 3 + 1) % (extent - size + 1), to = i % (extent - size + 1);
          if (form == 0)
            return dynamic_update_slice(a, dynamic_slice(a, from, size, axis), to, axis);
          std::vector<Index> source(axis, Slice{}), target = source;
          source.emplace_back(from - extent);
          target.emplace_back(to);
          if (form == 2 && axis > 0) source[0] = target[0] = i % a.shape(0);
          const NDArray swapped = a.at(target).set(a(source));
          return swapped.at(source).set(maximum(a(target), swapped(source)));
        };
        return fori_loop(0, steps, step, plain(v[x]));
      },
      {x}, true);
}

void ControlBuilder::in_control(Id y) {
  if (y == 0 || chance(0.2)) return filled_by_steps(y);
  const Id x = y - between(1, std::min<Id>(y, 4));
  // A state is never weak, and the steps that follow one could tell.
  if (program_.values[x].tolerance.relative != 0 || detail::Internals::is_weak(arrays_[x])) return;
  const Chain f = chain(x, y);
  const int steps = between(0, 4), how = between(0, 3), choice = between(0, 5);
  const bool holds = chance(0.5);
  const Id flag = add_input({}, DType::Int32);
  const auto compute = [=](const Values& v) {
    const NDArray first = zeros(v[y].shape(), v[y].dtype()), truth = (v[flag] < 100) == holds;
    using State = std::tuple<NDArray, NDArray, NDArray>;
    const auto step = [&](Counter i, const State& state) {
      const auto& [given, newer, older] = state;
      return State(where(i >= 0, given, stirred(given, how)),
                   where(i % 3 == 0, f(v, given), stirred(older, how)), newer);
    };
    const auto branch = [&](const NDArrayOrScalar& predicate, const NDArray& given) {
      return cond(
          predicate, [&] { return f(v, given); }, [&] { return stirred(plain(v[y]), how); });
    };
    switch (choice) {
      case 0: return std::get<2>(fori_loop(0, steps, step, State(v[x], first, plain(v[y]))));
      case 1: {
        const auto row = [&](const NDArray& last, const NDArray& given) {
          return std::pair(branch(truth, given), stirred(last, how));
        };
        return scan(row, first, stack({v[x], v[x], v[x]})).second;
      }
      case 2: {
        using Counted = std::pair<NDArray, State>;
        const auto next = [&](const Counted& c) {
          return Counted(c.first + 1, step(c.first, c.second));
        };
        const auto goes_on = [&](const Counted& c) { return c.first < v[flag] % 4; };
        return std::get<1>(
            while_loop(goes_on, next, Counted(v[flag] * 0, {v[x], first, first})).second);
      }
      case 3: return branch(truth, v[x]);
      case 4: {
        const auto outer = [&](Counter i, const State& state) {
          return fori_loop(0, i + 1, step, state);
        };
        return std::get<1>(fori_loop(0, steps, outer, State(v[x], first, first)));
      }
      default: {
        // A checkpoint is an op only where a derivative may follow.
        const auto saved = [&](const NDArray& any) {
          return std::pair(any,
                           checkpoint([&](const NDArray& given) { return f(v, given); })(v[x]));
        };
        return value_and_grad(saved)(zeros({})).first.second;
      }
    }
  };
  add(compute, {x, y, flag});
}

}  // namespace lazuli::testing
