// For the libraries that are built on the public ops, such as the ONNX importer. Each of these
// affects only its own thread, for as long as it lives.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lazuli/device.hpp"

namespace lazuli::detail {

// New arrays go to this device.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice();

 private:
  std::optional<Device> outer_;
};

// Errors name this op, and what is recorded gets this position. `op` must outlive it.
class Attribution {
 public:
  Attribution(std::string_view op, const std::string& file, int line);

 private:
  std::shared_ptr<const void> operation_;
};

}  // namespace lazuli::detail
