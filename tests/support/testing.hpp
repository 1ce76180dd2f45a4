// What the tests share.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <lazuli/lazuli.hpp>
#include <limits>
#include <string>
#include <vector>

#include "backends/opencl/traits.hpp"

namespace lz = lazuli;

namespace lazuli::testing {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Longs = std::vector<std::int64_t>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Restores the process's settings when it goes.
class SettingsGuard {
 public:
  SettingsGuard() = default;
  explicit SettingsGuard(Device device) { set_default_device(device); }
  SettingsGuard(Device device, int threads) : SettingsGuard(device) { set_thread_count(threads); }
  SettingsGuard(const SettingsGuard&) = delete;
  SettingsGuard& operator=(const SettingsGuard&) = delete;
  ~SettingsGuard();

 private:
  Device device_ = default_device();
  int threads_ = thread_count();
  bool fusion_ = fusion_enabled();
  std::string product_backend_ = product_backend();
};

// The same, and meanwhile oneDNN runs every product that it can.
class OneDnnGuard : SettingsGuard {
 public:
  OneDnnGuard() { set_product_backend("onednn"); }
};

// Tests name their devices, so that listing them loads no driver. "opencl" is LAZULI_DEVICE if that
// is an OpenCL device, and else the first. "opencl_gpu" is the same, with the kernels of a GPU.
Device test_device(const std::string& name);
// That OpenCL device once more, with other traits.
Device opencl_variant(const std::function<void(ocl::Traits&)>& change);
void shape_as_gpu(ocl::Traits& traits);
bool has_onednn();
// Those of this build that run generated code; and the same with the reference.
std::vector<std::string> backend_names();
std::vector<std::string> device_names();

// A fixture whose tests run once on each device, which is then the default.
class OnEveryDevice : public ::testing::TestWithParam<std::string> {
  SettingsGuard settings_{test_device(GetParam())};
};

#define RUN_ON(Suite, names)                                    \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(names), \
                           [](const auto& test) { return test.param; })
#define RUN_ON_EVERY_DEVICE(Suite) RUN_ON(Suite, device_names())
#define RUN_ON_EVERY_BACKEND(Suite) RUN_ON(Suite, backend_names())

// The same for each backend and each of some values.
template <class Value>
class OnEveryBackendWith : public ::testing::TestWithParam<std::tuple<std::string, Value>> {
 protected:
  static const Value& value() { return std::get<1>(OnEveryBackendWith::GetParam()); }

 private:
  SettingsGuard settings_{test_device(std::get<0>(OnEveryBackendWith::GetParam()))};
};

// Keeps the letters and digits of the value.
std::string test_name(const std::string& device, const std::string& value);

#define RUN_ON_EVERY_BACKEND_WITH(Suite, values)                                                  \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                               \
                           ::testing::Combine(::testing::ValuesIn(backend_names()), values),      \
                           [](const auto& test) {                                                 \
                             return test_name(std::get<0>(test.param),                            \
                                              ::testing::PrintToString(std::get<1>(test.param))); \
                           })

// A folder of the test's own, removed when it goes.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] std::filesystem::path write(const std::string& name,
                                            const std::string& bytes) const;
  [[nodiscard]] std::string read(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

// All but the complex ones.
std::vector<DType> real_dtypes();
// The two parts of complex numbers, along a new last axis.
NDArray parts_of(const NDArray& z);

// Evaluated arrays, so that what is done with them is not folded into their creation.
NDArray evaluated(NDArray x);
NDArray noise(int key, const Shape& shape, DType dtype = DType::Float32);
NDArray of(DType dtype, const Doubles& values);

// The values repeated to a length that crosses both a kernel's main loop and its tail.
inline constexpr std::size_t kTiled = 37;
template <class T>
std::vector<T> tiled(const std::vector<T>& values) {
  std::vector<T> result;
  while (result.size() < kTiled) result.push_back(values[result.size() % values.size()]);
  return result;
}
inline NDArray tiled(DType dtype, const Doubles& values) { return of(dtype, tiled(values)); }
inline NDArray f32(const Doubles& values) { return tiled(DType::Float32, values); }

struct Tolerance {
  double relative = 0;
  double absolute = 0;
  bool ignores_sign_of_zero = false;
};

// NaN matches NaN. A complex number is its two parts. With no tolerance, a zero must have the right
// sign.
::testing::AssertionResult holds(const NDArray& actual, const Doubles& expected,
                                 Tolerance tolerance = {});
::testing::AssertionResult holds_tiled(const NDArray& actual, const Doubles& expected,
                                       Tolerance tolerance = {});
::testing::AssertionResult matches(const NDArray& actual, const NDArray& expected,
                                   Tolerance tolerance = {});

// Runs `function` on the default device and on the reference, and compares.
using Function = std::function<NDArray(const std::vector<NDArray>&)>;
::testing::AssertionResult agrees_with_reference(const Function& function,
                                                 const std::vector<NDArray>& inputs,
                                                 Tolerance tolerance = {});

// The same for many, which are evaluated together: a driver builds one program far sooner than
// many.
class Comparisons {
 public:
  Comparisons() = default;
  Comparisons(const Comparisons&) = delete;
  Comparisons& operator=(const Comparisons&) = delete;
  // Makes the comparisons.
  ~Comparisons();

  void add(const Function& function, const std::vector<NDArray>& inputs, Tolerance tolerance = {});

 private:
  std::vector<NDArray> actual_;
  std::vector<std::pair<NDArray, Tolerance>> expected_;
};

// Whether `action` throws a lazuli::Error whose message has all of these parts.
::testing::AssertionResult fails_with(const std::function<void()>& action,
                                      std::initializer_list<std::string> parts);
// How often `part` occurs.
int count(const std::string& text, const std::string& part);
::testing::AssertionResult has(const std::string& text, const std::string& part);

// Evaluates the arrays, and returns how many steps that ran.
int launches(const std::vector<NDArray>& arrays);

}  // namespace lazuli::testing
