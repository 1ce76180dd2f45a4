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
  SettingsGuard(const SettingsGuard&) = delete;
  SettingsGuard& operator=(const SettingsGuard&) = delete;
  ~SettingsGuard();

 private:
  Device device_ = default_device();
  int threads_ = thread_count();
  bool fusion_ = fusion_enabled();
};

// A fixture whose tests run once on each device, which is then the default.
class OnEveryDevice : public ::testing::TestWithParam<Device> {
  SettingsGuard settings_{GetParam()};
};

#define RUN_ON_EVERY_DEVICE(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(lazuli::all_devices()), \
                           ::testing::PrintToStringParamName())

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

// NaN matches NaN. With no tolerance, a zero must have the right sign.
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

// Whether `action` throws a lazuli::Error whose message has all of these parts.
::testing::AssertionResult fails_with(const std::function<void()>& action,
                                      std::initializer_list<std::string> parts);
// How often `part` occurs.
int count(const std::string& text, const std::string& part);
::testing::AssertionResult has(const std::string& text, const std::string& part);

// Evaluates the arrays, and returns how many steps that ran.
int launches(const std::vector<NDArray>& arrays);

}  // namespace lazuli::testing
