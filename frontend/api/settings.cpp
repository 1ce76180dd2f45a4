#include "lazuli/settings.hpp"

#include <malloc.h>

#include <atomic>
#include <cstdlib>

#include "backends/registry.hpp"
#include "frontend/driver/settings.hpp"
#include "frontend/lazy/overrides.hpp"
#include "frontend/lazy/plan_cache.hpp"
#include "runtime/cached.hpp"
#include "runtime/clearable.hpp"
#include "runtime/counters.hpp"

namespace lazuli {
namespace {

std::atomic<Device>& default_device_setting() {
  static std::atomic<Device> device = [] {
    const char* name = std::getenv("LAZULI_DEVICE");
    return name == nullptr || *name == '\0' ? backends::first_device()
                                            : backends::device_named("LAZULI_DEVICE", name);
  }();
  return device;
}

frontend::Settings& settings() { return frontend::Settings::of_process(); }

}  // namespace

Device default_device() {
  const std::optional<Device> overridden = frontend::device_override();
  return overridden ? *overridden : default_device_setting().load();
}
void set_default_device(Device device) { default_device_setting() = device; }
int thread_count() { return settings().threads; }
void set_thread_count(int count) {
  settings().threads = frontend::checked_thread_count("set_thread_count", count, cat(count));
}
bool fusion_enabled() { return settings().fusion; }
void set_fusion_enabled(bool enabled) { settings().fusion = enabled; }

std::string product_backend() { return std::string(backends::name_of(settings().products.load())); }
void set_product_backend(std::string_view name) {
  settings().products = backends::preference_named("set_product_backend", name);
}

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

Stats stats() {
  const runtime::Counters& counters = runtime::counters;
  std::size_t pooled_bytes = 0;
  for (runtime::Pool* pool : backends::pools()) pooled_bytes += pool->free_bytes();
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
  backends::clear_kernel_caches();
  runtime::Storage::clear_packs();
  for (runtime::Pool* pool : backends::pools()) pool->release_all();
  malloc_trim(0);  // Or the C library would keep what plans and primitives had.
}

}  // namespace lazuli
