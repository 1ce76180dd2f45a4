#include "lazuli/device.hpp"

#include <ostream>

#include "backends/registry.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/settings.hpp"

namespace lazuli {

Device Device::opencl(int number) { return backends::opencl_device("Device::opencl", number); }
Device Device::from_name(std::string_view name) {
  return backends::device_named("Device::from_name", name);
}
std::string Device::name() const { return backends::name_of(*this); }
std::string Device::description() const { return backends::describe(*this, thread_count()); }

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

std::vector<Device> all_devices() { return backends::list_devices(); }

void synchronize(Device device) {
  if (runtime::Accelerator* place = backends::place_of(device)) place->finish();
}

void synchronize() { synchronize(default_device()); }

}  // namespace lazuli
