#include "lazuli/settings.hpp"

#include <malloc.h>

#include <atomic>
#include <charconv>
#include <cstdlib>

#include "frontend/devices.hpp"
#include "frontend/planner.hpp"
#include "frontend/record.hpp"
#include "runtime/cached.hpp"
#include "runtime/clearable.hpp"
#include "runtime/counters.hpp"
#include "runtime/parallel.hpp"

namespace lazuli {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int checked_thread_count(std::string_view what, int count, std::string_view given) {
  if (count < 1 || count > runtime::kMaxThreads) {
    Site{what}.fail('"', given, "\" is not a whole number from 1 to ", runtime::kMaxThreads);
  }
  return count;
}

constinit thread_local std::optional<Device> thread_device;

std::atomic<Device>& default_device_setting() {
  static std::atomic<Device> device = [] {
    const std::string_view name = variable("LAZULI_DEVICE");
    return name.empty() ? frontend::first_device() : frontend::device_named("LAZULI_DEVICE", name);
  }();
  return device;
}

struct Settings {
  Settings() {
    if (const std::string_view text = variable("LAZULI_THREADS"); !text.empty()) {
      int count = 0;
      const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
      threads = checked_thread_count("LAZULI_THREADS", end == text.end() ? count : 0, text);
    }
  }

  std::atomic<int> threads{runtime::default_thread_count()};
  std::atomic<bool> fusion{true};
  std::atomic<passes::PassSet> disabled_passes{0};
};

Settings& settings() {
  static Settings instance;
  return instance;
}

}  // namespace

detail::DefaultDevice::DefaultDevice(Device device)
    : outer_(std::exchange(thread_device, device)) {}
detail::DefaultDevice::~DefaultDevice() { thread_device = outer_; }

Device default_device() { return thread_device ? *thread_device : default_device_setting().load(); }
void set_default_device(Device device) { default_device_setting() = device; }
int thread_count() { return settings().threads; }
void set_thread_count(int count) {
  settings().threads = checked_thread_count("set_thread_count", count, cat(count));
}
bool fusion_enabled() { return settings().fusion; }
void set_fusion_enabled(bool enabled) { settings().fusion = enabled; }

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const passes::Pass& pass : passes::pipeline()) names.emplace_back(pass.name);
  return names;
}

void set_pass_enabled(std::string_view name, bool enabled) {
  const Site site{"set_pass_enabled"};
  const std::size_t position = frontend::find_pass(site, name);
  if (!enabled && passes::pipeline()[position].role == passes::Pass::Role::Required) {
    site.fail("no plan can run without the pass ", name);
  }
  if (enabled) {
    settings().disabled_passes &= ~(passes::PassSet{1} << position);
  } else {
    settings().disabled_passes |= passes::PassSet{1} << position;
  }
}

frontend::PlanSettings frontend::PlanSettings::current() {
  PlanSettings result{runtime::granted_threads(thread_count()), settings().disabled_passes};
  if (fusion_enabled()) return result;
  for (std::size_t i = 0; i < passes::pipeline().size(); ++i) {
    if (passes::pipeline()[i].role == passes::Pass::Role::Fuses)
      result.disabled |= passes::PassSet{1} << i;
  }
  return result;
}

Stats stats() {
  const runtime::Counters& counters = runtime::counters;
  std::size_t pooled_bytes = 0;
  for (runtime::Pool* pool : frontend::pools()) pooled_bytes += pool->free_bytes();
  return {.kernels_launched = counters.launches.events,
          .kernels_compiled = counters.compiles.events,
          .library_kernels_created = counters.library_setups.events,
          .plans_built = counters.plans.events,
          .plan_cache_hits = counters.plan_hits.events,
          .pass_seconds = counters.plans.seconds(),
          .compile_seconds = counters.compiles.seconds(),
          .library_setup_seconds = counters.library_setups.seconds(),
          .live_bytes = runtime::Account::process().used(),
          .peak_bytes = runtime::Account::process().peak(),
          .pooled_bytes = pooled_bytes,
          .cached_bytes = runtime::Cached::total_bytes()};
}

void clear_caches() {
  runtime::Clearable::clear_all();
  frontend::clear_plans();
  runtime::Storage::clear_packs();
  for (runtime::Pool* pool : frontend::pools()) pool->release_all();
  malloc_trim(0);  // Or the C library would keep what plans and primitives had.
}

}  // namespace lazuli
