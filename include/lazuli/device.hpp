// Where arrays live and graphs run.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace lazuli {

/// A place to compute. An op's operands must share one: nothing moves between devices unasked.
class Device {
 public:
  /// The host's processor, with generated kernels and oneDNN.
  static constexpr Device cpu() { return Device(Kind::Cpu); }
  /// A slow, plain interpreter that optimises nothing. It is there to check other devices.
  static constexpr Device reference() { return Device(Kind::Reference); }
  /// The device called "cpu" or "reference". Throws for any other name.
  static Device from_name(std::string_view name);

  /// The name that `from_name` accepts.
  [[nodiscard]] std::string name() const;
  /// A line about it, for people.
  [[nodiscard]] std::string description() const;

  /// Whether both are the same device.
  friend constexpr bool operator==(Device, Device) = default;

 private:
  enum class Kind : std::uint8_t { Cpu, Reference };
  constexpr explicit Device(Kind kind) : kind_(kind) {}

  Kind kind_;
};

/// Every device that can be used.
std::vector<Device> all_devices();
/// Writes the name.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace lazuli
