#include "tests/support/testing.hpp"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iterator>

namespace lazuli::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

SettingsGuard::~SettingsGuard() {
  set_default_device(device_);
  set_thread_count(threads_);
  set_fusion_enabled(fusion_);
  set_product_backend(product_backend_);
  for (const std::string& pass : pass_names()) set_pass_enabled(pass, true);
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = ::testing::TempDir() + "lazuli-XXXXXX";
  path_ = mkdtemp(pattern.data());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name,
                                             const std::string& bytes) const {
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

std::string TemporaryFolder::read(const std::string& name) const {
  std::ifstream file(path_ / name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

NDArray evaluated(NDArray x) {
  eval(x);
  return x;
}

std::vector<DType> real_dtypes() {
  std::vector<DType> types;
  std::ranges::remove_copy_if(all_dtypes(), std::back_inserter(types), is_complex);
  return types;
}

NDArray parts_of(const NDArray& z) { return stack({real(z), imag(z)}, -1); }

NDArray noise(int key, const Shape& shape, DType dtype) {
  if (is_complex(dtype)) {
    Shape pairs = shape;
    pairs.push_back(2);
    return from_bytes(noise(key, pairs, finfo(dtype).dtype).to_bytes(), shape, dtype);
  }
  if (!default_device().name().starts_with("opencl"))
    return evaluated(random::normal(key, shape, 0, 1, dtype));
  // Drawn on the host, which saves the driver a build.
  const Device device = default_device();
  const SettingsGuard host(test_device(device_names()[0] == "cpu" ? "cpu" : "reference"));
  return random::normal(key, shape, 0, 1, dtype).to(device);
}

NDArray of(DType dtype, const Doubles& values) {
  return array(values).to(Device::reference()).astype(dtype).to(default_device());
}

namespace {

// Of a weak float, these are the float32 values, which `to_vector<double>` alone would not give.
Doubles elements_of(const NDArray& x) {
  if (is_complex(x.dtype())) {
    const SettingsGuard host(Device::reference());
    return elements_of(from_bytes(x.to_bytes(), {2 * x.size()}, finfo(x.dtype()).dtype));
  }
  if (x.dtype() != DType::Float32) return x.to_vector<double>();
  const Floats values = x.to_vector<float>();
  return {values.begin(), values.end()};
}

}  // namespace

AssertionResult holds(const NDArray& actual, const Doubles& expected, Tolerance tolerance) {
  const Doubles values = elements_of(actual);
  if (values.size() != expected.size()) {
    return AssertionFailure() << values.size() << " elements, expected " << expected.size();
  }
  const bool checks_sign =
      tolerance.relative == 0 && tolerance.absolute == 0 && !tolerance.ignores_sign_of_zero;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double a = values[i];
    const double b = expected[i];
    const bool same = a == b && (!checks_sign || std::signbit(a) == std::signbit(b));
    const bool close = a != b && std::isfinite(b) &&
                       std::abs(a - b) <= tolerance.absolute + tolerance.relative * std::abs(b);
    if (!same && !close && !(std::isnan(a) && std::isnan(b))) {
      return AssertionFailure() << "element " << i << " is " << a << ", expected " << b;
    }
  }
  return AssertionSuccess();
}

AssertionResult holds_tiled(const NDArray& actual, const Doubles& expected, Tolerance tolerance) {
  return holds(actual, tiled(expected), tolerance);
}

AssertionResult matches(const NDArray& actual, const NDArray& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return AssertionFailure() << actual.dtype() << actual.shape() << ", expected "
                              << expected.dtype() << expected.shape();
  }
  if (is_floating(actual.dtype()) || is_complex(actual.dtype()))
    return holds(actual, elements_of(expected), tolerance);
  const Longs a = actual.to_vector<std::int64_t>();
  const Longs b = expected.to_vector<std::int64_t>();
  const auto [left, right] = std::mismatch(a.begin(), a.end(), b.begin());
  if (left == a.end()) return AssertionSuccess();
  return AssertionFailure() << "element " << left - a.begin() << " is " << *left << ", expected "
                            << *right;
}

namespace {

NDArray on_reference(const Function& function, const std::vector<NDArray>& inputs) {
  const SettingsGuard reference(Device::reference());
  std::vector<NDArray> copies;
  for (const NDArray& input : inputs) copies.push_back(input.to(Device::reference()));
  return function(copies);
}

}  // namespace

AssertionResult agrees_with_reference(const Function& function, const std::vector<NDArray>& inputs,
                                      Tolerance tolerance) {
  const NDArray actual = function(inputs);
  return matches(actual, on_reference(function, inputs), tolerance);
}

void Comparisons::add(const Function& function, const std::vector<NDArray>& inputs,
                      Tolerance tolerance) {
  actual_.push_back(function(inputs));
  expected_.emplace_back(on_reference(function, inputs), tolerance);
}

Comparisons::~Comparisons() {
  const auto compare = [&] {
    eval(actual_);
    for (std::size_t i = 0; i < actual_.size(); ++i) {
      const auto& [expected, tolerance] = expected_[i];
      const std::string graph = Graph::of({expected}).text();
      EXPECT_TRUE(matches(actual_[i], expected, tolerance))
          << "comparison " << i << ":\n"
          << graph.substr(graph.size() - std::min<std::size_t>(graph.size(), 400));
    }
  };
  EXPECT_NO_THROW(compare());
}

int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

AssertionResult has(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return AssertionSuccess();
  return AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

AssertionResult fails_with(const std::function<void()>& action,
                           std::initializer_list<std::string> parts) {
  try {
    action();
  } catch (const Error& error) {
    for (const std::string& part : parts) {
      if (AssertionResult found = has(error.what(), part); !found) return found;
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "nothing was thrown";
}

int launches(const std::vector<NDArray>& arrays) {
  const auto before = stats().kernels_launched;
  eval(arrays);
  return static_cast<int>(stats().kernels_launched - before);
}

}  // namespace lazuli::testing
