// Where arrays live and graphs run.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/detail/opaque.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// A place to compute. An op's operands must share one: nothing moves between devices unasked.
class Device {
 public:
  /// The host's processor, with generated kernels and oneDNN.
  static constexpr Device cpu() { return Device(kCpu); }
  /// A slow, plain interpreter that optimises nothing. It is there to check other devices.
  static constexpr Device reference() { return Device(kReference); }
  /// An OpenCL device. GPUs have the lowest numbers. Throws if there is no such device.
  static Device opencl(int number = 0);
  /// The device called "cpu", "reference", "opencl" or "opencl:N". Throws for any other name.
  static Device from_name(std::string_view name);

  /// The name that `from_name` accepts.
  [[nodiscard]] std::string name() const;
  /// A line about it, for people.
  [[nodiscard]] std::string description() const;

  /// Whether both are the same device.
  friend constexpr bool operator==(Device, Device) = default;

 private:
  friend struct detail::DeviceInternals;
  static constexpr std::int32_t kCpu = -1;
  static constexpr std::int32_t kReference = -2;
  constexpr explicit Device(std::int32_t id) : id_(id) {}

  std::int32_t id_;  // From 0 on, an OpenCL device's number.
};

/// Every device that can be used. The first call loads the system's OpenCL drivers.
std::vector<Device> all_devices();
/// Writes the name.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace lazuli
#pragma GCC visibility pop
