#include "frontend/lazy/overrides.hpp"

#include <utility>

namespace lazuli {
namespace {

constinit thread_local std::optional<Device> thread_device;
constinit thread_local int deferrals = 0;

}  // namespace

detail::DefaultDevice::DefaultDevice(Device device)
    : outer_(std::exchange(thread_device, device)) {}
detail::DefaultDevice::~DefaultDevice() { thread_device = outer_; }
std::optional<Device> frontend::device_override() { return thread_device; }

detail::DeferredIndexChecks::DeferredIndexChecks() { ++deferrals; }
detail::DeferredIndexChecks::~DeferredIndexChecks() { --deferrals; }
bool frontend::defers_index_checks() { return deferrals > 0; }

}  // namespace lazuli
