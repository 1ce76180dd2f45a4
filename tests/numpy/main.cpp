// Runs each op on each type, on the default device, and prints a line of JSON for against_numpy.py.
#include <cmath>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>

#include "tests/numpy/ops.hpp"

namespace lazuli::testing {
namespace {

using Json = nlohmann::json;

NDArray as_input(const NDArray& values, DType dtype) {
  return values.to(Device::reference()).astype(dtype).to(default_device());
}

// Integers wrap, so these have the ends of every type.
NDArray edges(DType dtype, bool has_extremes) {
  using Limits = std::numeric_limits<double>;
  if (is_complex(dtype)) {  // tests/science has the special values of the functions.
    const std::vector<std::complex<double>> values{
        {0, 0},     {1, 0},      {0, -1},
        {-0.5, 2},  {3, -4},     {-2, 0},
        {-2, -0.0}, {0.1, 0.25}, {Limits::quiet_NaN(), Limits::quiet_NaN()}};
    return as_input(array(values), dtype);
  }
  if (is_floating(dtype)) {
    std::vector<double> values{0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, 2, 3, -3, 0.1, -7.25};
    values.insert(values.end(), {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()});
    if (has_extremes) {
      values.insert(values.end(), {6e-8, 1e-40, Limits::denorm_min(), 88.5, -104, 300, 65504, 3e9,
                                   -1e19, 3.4e38, Limits::max()});
    }
    return as_input(array(values), dtype);
  }
  std::vector<std::int64_t> values{0, 1, 2, 3, 7, 8, 0, 31, 64};
  if (has_extremes) {
    const auto top = std::uint64_t{1} << (8 * itemsize(dtype) - 1);
    values.insert(values.end(),
                  {-1, -2, -7, static_cast<std::int64_t>(top), static_cast<std::int64_t>(top - 1)});
  }
  return as_input(array(values), dtype);
}

std::vector<std::pair<NDArray, NDArray>> operands(Operands kind, DType dtype) {
  if (kind == Operands::Rough) {
    if (itemsize(dtype) < 4 || (is_integer(dtype) && dtype != DType::Int32)) return {};
    const auto drawn = [&](int key, std::int64_t side) {
      const auto part = [&](int number) { return random::uniform(number, {3, side, side}, -2, 2); };
      return as_input(is_complex(dtype) ? complex(part(key), part(key + 2)) : part(key), dtype);
    };
    return {{drawn(1, 4), drawn(2, 4)}, {drawn(1, 0), drawn(2, 0)}};
  }
  const NDArray all = edges(dtype, kind != Operands::Totals);
  const NDArray column = all(Slice{}, newaxis);
  if (kind == Operands::Edges) return {{all, all}};
  if (kind == Operands::Pairs) return {{column, all}};
  std::vector<std::pair<NDArray, NDArray>> pairs;
  if (kind == Operands::Mixed) {
    for (const DType other : all_dtypes()) {
      if (other != DType::BFloat16) pairs.emplace_back(column, edges(other, true));
    }
    return pairs;
  }
  for (const NDArray& values : {all, all(Slice{0, 6})}) {
    const auto drawn = [&](int key) {
      return as_input(take(values, random::randint(key, {3, 4, 5}, 0, values.size())), dtype);
    };
    pairs.emplace_back(drawn(1), drawn(2));
  }
  pairs.emplace_back(zeros({3, 0, 5}, dtype), zeros({3, 0, 5}, dtype));
  return pairs;
}

Json describe(const NDArray& x) {
  const Shape shape = x.shape();
  return {{"dtype", dtype_name(x.dtype())},
          {"shape", std::vector(shape.begin(), shape.end())},
          {"bytes", x.to_bytes()}};
}

void print_case(Operands kind, const NumpyOp& op, const NDArray& a, const NDArray& b) {
  Json line{{"expression", op.expression},
            {"rough", kind == Operands::Rough},
            {"a", describe(a)},
            {"b", describe(b)}};
  try {
    line["result"] = describe(op.ours(a, b));
  } catch (const Error& error) {
    line["error"] = error.what();
  }
  std::cout << line << '\n';
}

}  // namespace
}  // namespace lazuli::testing

int main() try {
  using namespace lazuli;
  for (const auto& [kind, ops] : testing::numpy_ops()) {
    for (const DType dtype : all_dtypes()) {
      if (dtype == DType::BFloat16) continue;  // NumPy lacks it.
      for (const auto& [a, b] : testing::operands(kind, dtype)) {
        for (const testing::NumpyOp& op : ops) testing::print_case(kind, op, a, b);
      }
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
