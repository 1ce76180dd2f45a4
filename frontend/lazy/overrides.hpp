// Guards that change how one thread records ops, for as long as they live.
#pragma once

#include <optional>

#include "lazuli/device.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

// While it lives, this thread's new arrays go to this device.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice();

 private:
  std::optional<Device> outer_;
};

// While it lives, this thread's gathers and scatters leave their indices to the kernels. It is for
// indices that lazuli has made itself, and for work that is evaluated before the user sees it.
class DeferredIndexChecks {
 public:
  DeferredIndexChecks();
  DeferredIndexChecks(const DeferredIndexChecks&) = delete;
  DeferredIndexChecks& operator=(const DeferredIndexChecks&) = delete;
  ~DeferredIndexChecks();
};

}  // namespace lazuli::detail
#pragma GCC visibility pop

namespace lazuli::frontend {

using detail::DefaultDevice;
using detail::DeferredIndexChecks;

// That of this thread's innermost DefaultDevice.
std::optional<Device> device_override();
// Whether this thread has a DeferredIndexChecks.
bool defers_index_checks();

}  // namespace lazuli::frontend
